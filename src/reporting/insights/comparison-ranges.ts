import { DateTime } from "luxon";
import type { TimeRange } from "../summaries/query";
import { QUARTER_HOUR_MS } from "../summaries/rollup-repository";

export const BASELINE_DAY_COUNT = 7;
/** An agent that was active this shortly before the baseline's days is not new, so its idle days count. */
const LOOKBACK_DAY_COUNT = 30;

/** A part of the time before a period, or the period itself. */
export interface ComparisonRange extends TimeRange {
  /** 0 for the period, 1 to `BASELINE_DAY_COUNT` for the days before it, and one more for the lookback. */
  dayIndex: number;
  /** How many times this time of day occurs in the period. */
  weight: number;
}

const roundUp = (at: number): number => Math.ceil(at / QUARTER_HOUR_MS) * QUARTER_HOUR_MS;

/** Drops the part of `range` that is after `now`, and widens the rest to whole rollup buckets. */
export function alignPeriod(range: TimeRange, now: number): TimeRange {
  const from = range.from - (range.from % QUARTER_HOUR_MS);
  return { from, to: Math.max(from, roundUp(Math.min(range.to, now + 1))) };
}

/**
 * Returns the ranges before `period` in ascending order, then `period`. A period is some whole days and a remainder, so
 * each earlier day is split into the hours of that remainder and the rest. A morning is then compared with mornings.
 */
export function listComparisonRanges(period: TimeRange, timeZone: string): ComparisonRange[] {
  const [start, end] = [period.from, period.to].map((at) => DateTime.fromMillis(at, { zone: timeZone }));
  const wholeDayCount = Math.floor(end!.diff(start!, "days").days);
  const subtractDays = (time: DateTime, days: number): number => roundUp(time.minus({ days }).toMillis());
  const ranges: ComparisonRange[] = [{ ...period, dayIndex: 0, weight: 0 }];
  for (let dayIndex = 1; dayIndex <= BASELINE_DAY_COUNT; dayIndex++) {
    const [from, to] = [subtractDays(start!, dayIndex), subtractDays(start!, dayIndex - 1)];
    const splitAt = Math.min(Math.max(subtractDays(end!, wholeDayCount + dayIndex), from), to);
    ranges.unshift(
      { from, to: splitAt, dayIndex, weight: wholeDayCount + 1 },
      { from: splitAt, to, dayIndex, weight: wholeDayCount },
    );
  }
  const [from, to] = [BASELINE_DAY_COUNT + LOOKBACK_DAY_COUNT, BASELINE_DAY_COUNT].map((days) =>
    subtractDays(start!, days),
  );
  return [{ from: from!, to: to!, dayIndex: BASELINE_DAY_COUNT + 1, weight: 0 }, ...ranges];
}
