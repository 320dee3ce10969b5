import type { Command } from "commander";
import picocolors from "picocolors";

export const colour = picocolors.createColors(Boolean(process.stdout.isTTY) && !process.env.NO_COLOR);

export interface JsonOption {
  json?: boolean;
}

export function addJsonOption(command: Command): Command {
  return command.option("--json", "print JSON");
}

export function addExamples(command: Command, examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  purser ${example}`).join("\n")}`);
}

export function printLine(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** Prints `data` as JSON if `--json` is set, and otherwise `render(data)`. */
export function printResult<Data>(data: Data, { json }: JsonOption, render: (data: Data) => string): void {
  printLine(json ? JSON.stringify(data, null, 2) : render(data));
}

/** While `operation` is pending, shows `label` and the elapsed time if stderr is a terminal. */
export async function withProgress<T>(label: string, operation: Promise<T>): Promise<T> {
  if (!process.stderr.isTTY) return operation;
  const startedAt = Date.now();
  const timer = setInterval(
    () => process.stderr.write(`\r${label}… ${Math.round((Date.now() - startedAt) / 1000)} s`),
    250,
  );
  try {
    return await operation;
  } finally {
    clearInterval(timer);
    process.stderr.write("\r\x1b[K");
  }
}

/** Such as "2024-07-01 09:00:00". */
export const formatUtcTime = (at: number): string => new Date(at).toISOString().slice(0, 19).replace("T", " ");

export const capitalise = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);
