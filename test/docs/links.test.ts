import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/helpers";
import { listBrokenLinks, listPages } from "./markdown";

test.each(["README.md", "CHANGELOG.md", ...listPages("docs")])("every relative link of %s resolves", (page) => {
  expect(listBrokenLinks(page)).toEqual([]);
});

test("a missing file, image or anchor is a broken link", () => {
  const page = path.join(createTempDirectory(), "page.md");
  const validLinks = "[a](#1-run-purser-init) [b](page.md#1-run-purser-init-1) [c](https://example.com) `[d](code.md)`";
  const brokenLinks = "[e](missing.md) [f](page.md#comment) ![g](missing.png)";
  const headings = "# 1. Run `purser init`\n## 1. Run `purser init`\n```sh\n# comment\n```";
  fs.writeFileSync(page, `${headings}\n${validLinks} ${brokenLinks}`);
  expect(listBrokenLinks(page)).toEqual(["missing.md", "page.md#comment", "missing.png"]);
});
