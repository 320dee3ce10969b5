// The syntax that `purser spend`, `purser calls`, `/spend` and `/calls` share. The CLI loads it, so it imports little.
import { DIMENSIONS, type Grain, type Grouping, parseGrouping, type PeriodName } from "../contracts/summaries";
import { createValidationError } from "../lib/errors";
import { sanitizeLine } from "../lib/text";

export interface ReportWords {
  period?: PeriodName;
  /** Both are set, to the same text if one date is named. */
  from?: string;
  to?: string;
  grain?: Grain;
  by?: Grouping;
  thenBy?: Grouping;
  agent?: string;
  /** Each is `KEY=VALUE`. */
  tag?: string[];
  csv?: true;
  sort?: "cost";
}

export interface ReportWordsOptions {
  /** The command's name, and what it accepts, for an error message. */
  command: string;
  usage: string;
  /** The fields that the command accepts in addition to a period, an agent and tags. */
  extraFields: readonly (keyof ReportWords)[];
  now: number;
  findAgentName?: (word: string) => string | undefined;
}

export const SPEND_WORD_FIELDS = ["grain", "by", "thenBy", "csv"] as const;
const SELECTION_FIELDS = ["period", "from", "to", "agent"];

const PERIOD_PATTERNS: Record<PeriodName, RegExp> = {
  today: /^(today|day|daily)$/,
  yesterday: /^yesterday$/,
  week: /^((last-)?week|weekly|7d)$/,
  month: /^month(ly)?$/,
  "last-month": /^last-?month$/,
  year: /^year(ly)?$/,
  all: /^all$/,
};
const MONTH_NAMES = "january february march april may june july august september october november december".split(" ");
const DATE_PATTERN = /^2\d{3}(([-/.]\d{1,2}){0,2}|\d{4})$/;
const STOP_WORD_PATTERN = /^(by|per|then|and|for|of|in|on|from|to|as|this|the|most|tag)$/;

/** Splits at spaces and commas, except within double quotes, which it removes. */
export function splitReportWords(text: string): string[] {
  const words = text.replace(/\p{Cf}(?<!\u200d)/gu, "").match(/(?:["“„«][^"“”»]*["“”»]|[^\s,])+/g) ?? [];
  return words.map((word) => word.replace(/["“”„«»`]|^(--|—|–)(?=\p{L})|^['‘]|['’]$/gu, ""));
}

/** Converts a month's name to a date, in `year` or else in the last twelve months. */
function findMonth(word: string, year: string | undefined, now: number): string | undefined {
  const index = MONTH_NAMES.findIndex((name) => word === name || word === name.slice(0, 3));
  if (index === -1) return undefined;
  // The month has started in some time zone 14 hours before it starts in UTC.
  const date = new Date(now + 14 * 3_600_000);
  return `${year ?? date.getUTCFullYear() - Number(index > date.getUTCMonth())}-${String(index + 1).padStart(2, "0")}`;
}

/** Parses words such as `last month by customer csv`, in any order. Throws `invalid_argument` with the usage. */
export function parseReportWords(inputs: readonly string[], options: ReportWordsOptions): ReportWords {
  const { command, usage, extraFields, now, findAgentName } = options;
  const parsed: ReportWords = {};
  const remainingInputs = [...inputs];
  let followsBy = false;

  const selectGrouping = (grouping: Grouping): ReportWords => (parsed.by ? { thenBy: grouping } : { by: grouping });
  const parseWord = (word: string): ReportWords | undefined => {
    if (followsBy && (word === "hour" || word === "day" || word === "month")) return { grain: word };
    const period = (Object.keys(PERIOD_PATTERNS) as PeriodName[]).find((name) => PERIOD_PATTERNS[name].test(word));
    if (period) return { period };
    const dimension = DIMENSIONS.find((name) => word === name || word === `${name}s`);
    if (dimension) return selectGrouping(dimension);
    const agent = findAgentName?.(word.replace(/^agent:/, ""));
    if (agent) return { agent };
    const year = /^2\d{3}$/.exec(remainingInputs[0] ?? "")?.[0];
    const month = findMonth(word, year, now);
    if (month && year) remainingInputs.shift();
    const date = month ?? DATE_PATTERN.exec(word)?.[0];
    if (date) return parsed.from ? { to: date } : { from: date };
    if (word === "csv") return { csv: true };
    if (/^(cost|costliest|expensive|top)$/.test(word)) return { sort: "cost" };
    if (STOP_WORD_PATTERN.test(word)) return {};
    if (!followsBy && !word.startsWith("tag:")) return undefined;
    return selectGrouping(parseGrouping(`tag:${word.replace(/^tag:/, "")}`, command));
  };

  for (let input; (input = remainingInputs.shift()) !== undefined; ) {
    if (input.includes("=")) {
      (parsed.tag ??= []).push(input.replace(/^tag:/i, ""));
      continue;
    }
    let word = input.normalize("NFKC").toLowerCase();
    if (/^(last|agent:|tag:)$/.test(word) && remainingInputs.length > 0)
      word = `${word === "last" ? "last-" : word}${remainingInputs.shift()!.toLowerCase()}`;
    const fields = parseWord(word);
    const names = Object.keys(fields ?? {}) as (keyof ReportWords)[];
    const createError = (problem: string): Error =>
      createValidationError(command, `"${sanitizeLine(word, 40)}" ${problem}. ${usage}`);
    if (!fields) throw createError(`is not a period, grouping or ${findAgentName ? "agent" : "tag"}`);
    if (names.some((name) => !SELECTION_FIELDS.includes(name) && !extraFields.includes(name)))
      throw createError(`does not apply to ${command}`);
    const isRepeated = names.some((name) => name in parsed);
    Object.assign(parsed, fields);
    if (isRepeated || (parsed.period && parsed.from)) throw createError("conflicts with an earlier argument");
    followsBy = /^(by|per|then|tag)$/.test(word);
  }
  return parsed.from ? { to: parsed.from, ...parsed } : parsed;
}
