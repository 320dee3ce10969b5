import { DateTime } from "luxon";
import type { CapPreview, CapPreviewQuery } from "../../contracts/cap-preview";
import type { Database } from "../../db/database";
import { getWindowSpan } from "../../domain/spend/budget-windows";
import {
  getScopeName,
  isTagScope,
  isTokenScope,
  isWildcardScope,
  normalizeTagValue,
  parseTagScope,
  type Scope,
} from "../../domain/spend/scope";
import { createValidationError } from "../../lib/errors";
import { maxBigInt, toNanos, toUsd } from "../../lib/money";
import { buildSummary, type SummaryQuery, type SummaryRow } from "./summary";

export interface CapPreviewRequest extends CapPreviewQuery {
  scope: Scope;
}

const DAY_COUNT = 30;
/** The number of a wildcard's most expensive values that are examined. It keeps a summary within its row limit. */
const MAX_VALUE_COUNTS = { hour: 60, day: 1000, month: 1000, total: 10_000 };

type RangeQuery = Pick<SummaryQuery, "from" | "to" | "grain" | "timeZone">;

/** The spend of `scope` by period. For a wildcard, each value has its own rows. */
async function listScopeRows(database: Database, scope: Scope, range: RangeQuery): Promise<SummaryRow[]> {
  const listRows = async (query: Partial<SummaryQuery>): Promise<SummaryRow[]> =>
    (await buildSummary(database, { top: MAX_VALUE_COUNTS[query.grain ?? range.grain], ...range, ...query })).rows;
  if (scope === "all") return listRows({});
  if (isTokenScope(scope)) throw createValidationError("scope", `"${scope}" is a child token, which has no history`);
  if (!isTagScope(scope)) return listRows({ filter: { [scope.slice(0, scope.indexOf(":"))]: getScopeName(scope) } });

  const { key, value } = parseTagScope(scope);
  if (isWildcardScope(scope)) return (await listRows({ by: `tag:${key}` })).filter(({ name }) => name !== "");
  // A filter is case-sensitive and a scope is not.
  const names = (await listRows({ by: `tag:${key}`, grain: "total" })).map(({ name }) => name);
  const rows: SummaryRow[] = [];
  for (const spelling of new Set([value, ...names.filter((name) => normalizeTagValue(name) === value)]))
    for (const row of await listRows({ filter: { tag: [[key, spelling]] } })) rows.push(row);
  return rows.sort((first, second) => first.period.from - second.period.from);
}

/** Replays the booked spend of the last 30 days against a cap. `database` must be a snapshot. */
export async function buildCapPreview(
  database: Database,
  request: CapPreviewRequest,
  { now, timeZone }: { now: number; timeZone: string },
): Promise<CapPreview> {
  const { scope, window, capUsd } = request;
  const today = DateTime.fromMillis(now, { zone: timeZone }).startOf("day");
  const firstDayAt = today.minus({ days: DAY_COUNT - 1 }).toMillis();
  const getWindowStart = (time: number): number =>
    window === "lifetime" ? 0 : getWindowSpan(window, time, timeZone).startsAt;

  const grain = window === "hourly" ? "hour" : "day";
  const listRows = (range: Omit<RangeQuery, "timeZone">): Promise<SummaryRow[]> =>
    listScopeRows(database, scope, { ...range, timeZone });
  // The first window can begin before the first day.
  const from = getWindowStart(firstDayAt);
  const earlierRows = from < firstDayAt ? await listRows({ from, to: firstDayAt, grain: "total" }) : [];
  const recentRows = await listRows({ from: firstDayAt, to: today.plus({ days: 1 }).toMillis(), grain });

  const bookedNanosByWindow = new Map<string, bigint>();
  const addRow = ({ name, costNanos }: SummaryRow, windowStart: number): bigint => {
    const key = `${windowStart} ${normalizeTagValue(name)}`;
    bookedNanosByWindow.set(key, (bookedNanosByWindow.get(key) ?? 0n) + costNanos);
    return bookedNanosByWindow.get(key)!;
  };
  for (const row of earlierRows) addRow(row, from);

  const reachedDates = new Set<string>();
  let peakNanos = 0n;
  let current = { periodStart: -1, windowStart: 0, date: "" };
  for (const row of recentRows.filter(({ costNanos }) => costNanos > 0n)) {
    const periodStart = row.period.from;
    // Luxon is slow, and a wildcard has many rows for each period.
    if (periodStart !== current.periodStart) {
      const date = DateTime.fromMillis(periodStart, { zone: timeZone }).toISODate()!;
      current = { periodStart, windowStart: getWindowStart(periodStart), date };
    }
    const bookedNanos = addRow(row, current.windowStart);
    peakNanos = maxBigInt(peakNanos, bookedNanos);
    if (bookedNanos >= toNanos(capUsd)) reachedDates.add(current.date);
  }
  return {
    ...request,
    dayCount: DAY_COUNT,
    reachedDayCount: reachedDates.size,
    reachedDates: [...reachedDates],
    peakUsd: toUsd(peakNanos),
  };
}
