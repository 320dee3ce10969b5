import { stripVTControlCharacters } from "node:util";
import { expect, test } from "vitest";
import { formatTable } from "../../src/cli/table";

test("columns are aligned by display width, not by string length", () => {
  const rows = [
    ["日本語", "1"],
    ["e\u0301", "20"],
    ["\x1b[31mred\x1b[39m", "300"],
  ];

  expect(stripVTControlCharacters(formatTable(["Name", ">N"], rows)).split("\n")).toEqual([
    "Name      N",
    "日本語    1",
    "e\u0301        20",
    "red     300",
  ]);
});
