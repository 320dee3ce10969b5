import { DateTime, type DateTimeUnit } from "luxon";
import type { PeriodName } from "../../contracts/summaries";
import { createValidationError } from "../../lib/errors";
import { sanitizeLine } from "../../lib/text";
import { END_OF_TIME, type TimeRange } from "./query";

/** Returns the start of the calendar `unit` that is `offset` units after the one that contains `at`. */
export function getUnitStart(unit: DateTimeUnit, at: number, timeZone: string, offset = 0): number {
  return DateTime.fromMillis(at, { zone: timeZone })
    .startOf(unit)
    .plus({ [unit]: offset })
    .startOf(unit)
    .toMillis();
}

const NAMED_PERIODS: Record<
  Exclude<PeriodName, "all">,
  [unit: DateTimeUnit, firstOffset: number, lastOffset: number]
> = {
  today: ["day", 0, 0],
  yesterday: ["day", -1, -1],
  week: ["day", -6, 0],
  month: ["month", 0, 0],
  "last-month": ["month", -1, -1],
  year: ["year", 0, 0],
};

export function getPeriodRange(period: PeriodName, now: number, timeZone: string): TimeRange {
  if (period === "all") return { from: 0, to: END_OF_TIME };
  const [unit, firstOffset, lastOffset] = NAMED_PERIODS[period];
  return {
    from: getUnitStart(unit, now, timeZone, firstOffset),
    to: getUnitStart(unit, now, timeZone, lastOffset + 1),
  };
}

const DATE_PATTERN = /^(2\d{3})(?:[-/.](\d{1,2})(?:[-/.](\d{1,2}))?)?$|^(2\d{3})(\d\d)(\d\d)$/;
// Parsed as milliseconds, a ten-digit number would be a time in early 1970.
const UNIX_SECONDS_PATTERN = /^\d{10}(\.\d+)?$/;
const UNIX_MILLISECONDS_PATTERN = /^-?\d+(\.\d+)?$/;

/** Parses Unix milliseconds or ISO 8601. Returns NaN for any other `text`. */
function parseInstant(text: string, timeZone: string): number {
  if (UNIX_MILLISECONDS_PATTERN.test(text)) return Math.ceil(Number(text));
  // A space either separates the date from the time, or is an offset's "+" that was not escaped in the URL.
  const isoText = text.replace(/^(\d{4}-\d\d-\d\d) +/, "$1T").replace(/ (?=\d\d:?\d\d$)/, "+");
  return /^\d{4}-/.test(isoText) ? DateTime.fromISO(isoText, { zone: timeZone }).toMillis() : NaN;
}

/** Returns the whole year, month or day that `input` names, or an empty range at the instant that it names. */
export function parseTime(input: string, field: string, now: number, timeZone: string): TimeRange {
  const text = input.trim().toUpperCase();
  const createError = (problem: string): Error =>
    createValidationError(field, `"${sanitizeLine(input, 40)}" ${problem}`);
  if (text === "TODAY" || text === "YESTERDAY") return getPeriodRange(text.toLowerCase() as PeriodName, now, timeZone);

  const [year, month, day] = DATE_PATTERN.exec(text)?.slice(1).filter(Boolean).map(Number) ?? [];
  if (year !== undefined) {
    const start = DateTime.fromObject({ year, month, day }, { zone: timeZone });
    if (!start.isValid) throw createError("is not a valid date. Write it as year-month-day.");
    return {
      from: start.toMillis(),
      to: getUnitStart(day ? "day" : month ? "month" : "year", start.toMillis(), timeZone, 1),
    };
  }

  if (UNIX_SECONDS_PATTERN.test(text)) throw createError("looks like Unix seconds. Use milliseconds.");
  const at = parseInstant(text, timeZone);
  if (Number.isNaN(at))
    throw createError("is not a time. Write it like 2024-07-31, 2024-07, 2024-07-31T14:00, or Unix milliseconds.");
  const clampedAt = Math.min(Math.max(at, 0), END_OF_TIME);
  return { from: clampedAt, to: clampedAt };
}

export interface TimeRangeInput {
  period?: PeriodName;
  from?: string;
  /** Inclusive if it is a date, and exclusive if it is an instant. */
  to?: string;
}

export function parseTimeRange({ period, from, to }: TimeRangeInput, now: number, timeZone: string): TimeRange {
  if (period && (from || to)) throw createValidationError("period", `"${period}" cannot be combined with from or to`);
  if (period) return getPeriodRange(period, now, timeZone);
  const range = {
    from: from ? parseTime(from, "from", now, timeZone).from : 0,
    to: to ? parseTime(to, "to", now, timeZone).to : END_OF_TIME,
  };
  if (range.to < range.from) throw createValidationError("to", `"${to}" is before from ("${from}")`);
  return range;
}
