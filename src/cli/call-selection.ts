import { type Command } from "commander";
import { type CallSelectionInput, DIMENSIONS, PERIOD_NAMES } from "../contracts/summaries";
import { parseReportWords, type ReportWords, splitReportWords } from "../reporting/report-words";

export interface SelectionOptions extends Omit<CallSelectionInput, "tag" | "period" | "timezone"> {
  tag?: string[];
  utc?: boolean;
}

export const PERIOD_HELP = `a period (${PERIOD_NAMES.join(", ")}, 2024-07 or 2024-07-31)`;

/** Adds the options by which `spend` and `calls` select calls. */
export function addSelectionOptions(command: Command): Command {
  command
    .option("--from <time>", "such as 2024-07-01 or 2024-07-01T14:00")
    .option("--to <time>", "a date includes its whole day")
    .option("--utc", "use UTC instead of your time zone")
    .option(
      "--tag <key=value>",
      "only calls with this tag; repeatable; KEY= gives the calls without it",
      (tag: string, tags: string[] = []) => [...tags, tag],
    );
  for (const name of DIMENSIONS) command.option(`--${name} <name>`, `only this ${name}'s calls`);
  return command;
}

/** Combines positional words with options, which take precedence, into the parameters of a request. */
export function parseSelection<Options extends SelectionOptions>(
  args: string[],
  { utc, ...options }: Options,
  syntax: { command: string; usage: string; extraFields: readonly (keyof ReportWords)[] },
): ReportWords & Omit<Options, "utc"> & { timezone?: string } {
  // The shell has already split a tag, whose value may contain spaces.
  const inputs = args.flatMap((arg) => (arg.includes("=") ? arg : splitReportWords(arg)));
  const words = parseReportWords(inputs, { ...syntax, now: Date.now() });
  const tags = [...(words.tag ?? []), ...(options.tag ?? [])];
  return { ...words, ...options, tag: tags.length > 0 ? tags : undefined, timezone: utc ? "UTC" : undefined };
}
