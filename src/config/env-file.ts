import dotenv from "dotenv";
import { PurserError } from "../lib/errors";
import { readTextFile, writePrivateFile } from "./home";

export interface EnvEntry {
  value: string;
  line: number;
}

function readLines(file: string): string[] {
  return readTextFile(file).split("\n");
}

function parseLine(text: string): [name: string, value: string] | undefined {
  const [entry] = Object.entries(dotenv.parse(text));
  return entry && [entry[0].toUpperCase(), entry[1].trim()];
}

/** Parses each line separately, because dotenv silently skips a malformed line, which could hold the bot token. */
export function readEnvFile(file: string): Map<string, EnvEntry> {
  const entries = new Map<string, EnvEntry>();
  readLines(file).forEach((text, index) => {
    if (/^\s*(#|$)/.test(text)) return;
    const line = index + 1;
    const createLineError = (problem: string): PurserError =>
      new PurserError("bad_setting", `${file} line ${line}: ${problem}`);

    const entry = parseLine(text);
    if (!entry) throw createLineError("expected NAME=value, in a file saved as UTF-8.");
    const [name, value] = entry;
    if (value === "") return;
    const previousEntry = entries.get(name);
    if (previousEntry && previousEntry.value !== value)
      throw createLineError(`${name} is set differently on line ${previousEntry.line}. Remove one of the two lines.`);
    entries.set(name, { value, line });
  });
  return entries;
}

/** Skips the lines that `readEnvFile` would reject, for a command that must work with an invalid file. */
export function readValidEnvEntries(file: string): Map<string, EnvEntry> {
  return new Map(
    readLines(file).flatMap((text, index) => {
      const [name, value] = parseLine(text) ?? [];
      return name && value ? [[name, { value, line: index + 1 }]] : [];
    }),
  );
}

/** Sets the variables in `values`, and leaves every other line unchanged. */
export function updateEnvFile(file: string, values: Record<string, string>): void {
  const unchangedLines = readLines(file).filter((text) => !Object.hasOwn(values, parseLine(text)?.[0] ?? ""));
  const newLines = Object.entries(values).map(
    ([name, value]) => `${name}=${value.includes("#") ? `'${value}'` : value}`,
  );
  writePrivateFile(file, `${[unchangedLines.join("\n").trimEnd(), ...newLines].join("\n").trimStart()}\n`);
}
