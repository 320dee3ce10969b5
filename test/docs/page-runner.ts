import fs from "node:fs";
import path from "node:path";
import { expect } from "vitest";
import { parse } from "yaml";
import { writeSettings } from "../support/settings";
import { listCodeBlocks } from "./markdown";

const escapeRegExp = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

/**
 * Consumes the code blocks of `page` in order. Each method takes a substring of the next block, and throws if that
 * block does not contain it. So a new block fails the test until a scenario runs it, or skips it with a reason.
 */
export function createPageRunner(page, sandbox) {
  const blocks = listCodeBlocks(page);
  const replacements = new Map([[":4042", `:${sandbox.port}`]]);

  function takeBlock(substring) {
    const block = blocks.shift();
    expect(block?.text, `the next code block of ${page}`).toContain(substring);
    return block.text;
  }

  /** Returns the next block with its placeholders replaced. Throws if it would connect to or listen on another host. */
  function takeText(substring) {
    let text = takeBlock(substring);
    for (const [placeholder, value] of replacements) text = text.replaceAll(placeholder, value);
    expect(text).not.toMatch(/:\/\/(?!(\S*@)?(127\.0\.0\.1|localhost)\b)|0\.0\.0\.0/);
    return text;
  }

  return {
    replace: (placeholder, value) => void replacements.set(placeholder, value),
    takeText,
    run: (substring) => sandbox.run(takeText(substring)),
    spawn: (substring, cwd?) => sandbox.spawn(takeText(substring), cwd),

    /** Saves a block whose first line is a comment with a file name. Settings are added to the existing ones. */
    saveFile(name) {
      const text = `${takeText(` ${name}\n`)}\n`;
      const file = path.resolve(sandbox.directory, name.replace("~", sandbox.userHome));
      if (!name.endsWith("purser.yaml")) return fs.appendFileSync(file, text);
      const [saved, added] = [parse(fs.readFileSync(file, "utf8")), parse(text)];
      writeSettings(sandbox.home, { ...saved, ...added, doors: { ...saved.doors, ...added.doors } });
    },

    /** Takes a block of sample output. `expectIn` asserts that `output` contains each line, with any numbers. */
    takeSample(substring) {
      const patterns = takeText(substring)
        .split("\n")
        .map((line) => new RegExp(escapeRegExp(line).replace(/\d+(\\\.\d+)*/g, "[\\d.]+")));
      return { expectIn: (output) => patterns.forEach((pattern) => expect(output).toMatch(pattern)) };
    },

    /** Skips blocks that this test cannot run. `_reason` documents why at the call site. */
    skip: (_reason, ...substrings) => substrings.forEach(takeBlock),

    expectNoBlockLeft: () => expect(blocks, `the code blocks of ${page} that were not run or skipped`).toEqual([]),
  };
}
