import { IANAZone } from "luxon";
import type { Grain } from "../../contracts/summaries";
import type { Database } from "../../db/database";
import { getWindowSpan } from "../../domain/spend/budget-windows";
import { DAY_MS, MINUTE_MS } from "../../lib/clock";
import type { ReportQuery, TimeRange } from "./query";
import { listActiveDays, QUARTER_HOUR_MS } from "./rollup-repository";

/** An hour, day or month, clamped to the range of its report. */
export interface Period extends TimeRange {
  label: string;
}

export const WINDOW_BY_GRAIN = { hour: "hourly", day: "daily", month: "monthly" } as const;

/** Formats times as ISO 8601 in `timeZone`. An offset lookup is slow, so that of the last quarter hour is cached. */
export function createLocalTimeFormatter(timeZone: string): (at: number) => string {
  const zone = IANAZone.create(timeZone);
  let [cachedQuarterIndex, cachedOffsetMs, offsetText] = [NaN, NaN, ""];
  return (at) => {
    const quarterIndex = Math.floor(at / QUARTER_HOUR_MS);
    if (quarterIndex !== cachedQuarterIndex) {
      const offsetMs = zone.offset(at) * MINUTE_MS;
      if (offsetMs !== cachedOffsetMs) offsetText = zone.formatOffset(at, "short");
      [cachedQuarterIndex, cachedOffsetMs] = [quarterIndex, offsetMs];
    }
    return new Date(at + cachedOffsetMs).toISOString().slice(0, -1) + offsetText;
  };
}

/** Returns a function from a time to the hour, day or month that contains it, with a budget window's boundaries. */
export function createPeriodFinder(grain: Exclude<Grain, "total">, timeZone: string): (at: number) => Period {
  const formatLocalTime = createLocalTimeFormatter(timeZone);
  return (at) => {
    const { startsAt, resetsAt } = getWindowSpan(WINDOW_BY_GRAIN[grain], at, timeZone);
    const isoText = formatLocalTime(at);
    // An hour's label includes the offset, since one local hour repeats when daylight saving time ends.
    const label =
      grain === "hour" ? `${isoText.slice(0, 13)}:00${isoText.slice(23)}` : isoText.slice(0, grain === "day" ? 10 : 7);
    return { label, from: startsAt, to: resetsAt! };
  };
}

/** Returns the periods of a report that can contain calls, in ascending order and not overlapping. */
export async function listPeriods(database: Database, { from, to, grain, timeZone }: ReportQuery): Promise<Period[]> {
  if (grain === "total") return [{ label: "total", from, to }];
  const findPeriod = createPeriodFinder(grain, timeZone);
  const periods: Period[] = [];
  let coveredUntil = from;
  for (const dayStart of await listActiveDays(database, { from, to })) {
    for (let at = Math.max(dayStart, coveredUntil); at < Math.min(dayStart + DAY_MS, to); at = coveredUntil) {
      const period = findPeriod(at);
      const clampedPeriod = { ...period, from: Math.max(period.from, coveredUntil), to: Math.min(period.to, to) };
      periods.push(clampedPeriod);
      coveredUntil = clampedPeriod.to;
    }
  }
  return periods;
}
