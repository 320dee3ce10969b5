import { DateTime } from "luxon";
import type { FileSettings } from "../../config/settings-schema";
import type { Database } from "../../db/database";
import { minBigInt, toNanos } from "../../lib/money";
import { END_OF_TIME, type ReportQuery, type TimeRange } from "./query";
import { listActiveDays } from "./rollup-repository";
import { listSpendGroups } from "./summary-repository";
import { getUnitStart } from "./time-range";

/** The `reports` section of purser.yaml, with the current time and the time zone of its expiry dates. */
export type AdjustmentOptions = FileSettings["reports"] & { now: number; timeZone: string };

/** The differences between gross and net spend in one range. */
export interface Adjustments {
  discounts: { door: string; percent: number; nanos: bigint }[];
  /** `remainingNanos` is the unused and unexpired credit at the end of the range. */
  credits: { door: string; expires?: string; nanos: bigint; remainingNanos: bigint }[];
  subscriptions: { name: string; nanos: bigint }[];
}

const PARTS_PER_MILLION = 1_000_000n;

export const sumNanos = (items: { nanos: bigint }[]): bigint => items.reduce((sum, { nanos }) => sum + nanos, 0n);

export function calculateNetNanos(grossNanos: bigint, { discounts, credits, subscriptions }: Adjustments): bigint {
  return grossNanos - sumNanos(discounts) - sumNanos(credits) + sumNanos(subscriptions);
}

/** Replays each door's spend from the start of the ledger. Applies discounts first, then credits in order of expiry. */
async function calculateDeductions(
  database: Database,
  range: TimeRange,
  options: AdjustmentOptions,
): Promise<Omit<Adjustments, "subscriptions">> {
  const discounts = options.discounts.map((discount) => ({ ...discount, nanos: 0n }));
  const credits = options.credits
    .map(({ door, amountUsd, expires }) => ({
      door,
      expires,
      expiresAt: expires
        ? DateTime.fromISO(expires, { zone: options.timeZone }).endOf("day").toMillis() + 1
        : END_OF_TIME,
      nanos: 0n,
      remainingNanos: toNanos(amountUsd),
    }))
    .sort((a, b) => a.expiresAt - b.expiresAt);
  if (discounts.length + credits.length === 0) return { discounts, credits };

  const boundaries = [...new Set([0, range.from, range.to, ...credits.map(({ expiresAt }) => expiresAt)])]
    .filter((at) => at >= 0 && at <= range.to)
    .sort((a, b) => a - b);
  const intervals = boundaries.slice(1).map((to, index) => ({ from: boundaries[index]!, to }));

  for (const { rangeIndex, name, costNanos } of await listSpendGroups(database, { ranges: intervals, by: "door" })) {
    const { from, to } = intervals[rangeIndex]!;
    let dueNanos = costNanos;
    const applyDeduction = (deduction: { nanos: bigint }, nanos: bigint): void => {
      dueNanos -= nanos;
      if (from >= range.from) deduction.nanos += nanos;
    };
    for (const discount of discounts.filter(({ door }) => door === name))
      applyDeduction(discount, (dueNanos * BigInt(Math.round(discount.percent * 10_000))) / PARTS_PER_MILLION);
    for (const credit of credits.filter(({ door, expiresAt }) => door === name && to <= expiresAt)) {
      const usedNanos = minBigInt(dueNanos, credit.remainingNanos);
      credit.remainingNanos -= usedNanos;
      applyDeduction(credit, usedNanos);
    }
  }
  const asOf = Math.min(range.to - 1, options.now);
  return {
    discounts,
    credits: credits.map(({ expiresAt, ...credit }) =>
      expiresAt <= asOf ? { ...credit, remainingNanos: 0n } : credit,
    ),
  };
}

function prorateMonthlyFee(feeNanos: bigint, { from, to }: TimeRange, timeZone: string): bigint {
  if (from >= to) return 0n;
  let totalNanos = 0n;
  for (let monthStart = getUnitStart("month", from, timeZone), monthEnd; monthStart < to; monthStart = monthEnd) {
    monthEnd = getUnitStart("month", monthStart, timeZone, 1);
    const monthLengthMs = BigInt(monthEnd - monthStart);
    const getAccruedNanos = (at: number): bigint => (feeNanos * BigInt(at - monthStart)) / monthLengthMs;
    totalNanos += getAccruedNanos(Math.min(to, monthEnd)) - getAccruedNanos(Math.max(from, monthStart));
  }
  return totalNanos;
}

/** Subscriptions accrue from the month of the first call to the end of today. */
async function calculateSubscriptions(
  database: Database,
  query: ReportQuery,
  { subscriptions, now }: AdjustmentOptions,
): Promise<Adjustments["subscriptions"]> {
  if (subscriptions.length === 0) return [];
  const { timeZone } = query;
  const firstActiveDay = (await listActiveDays(database, { from: 0, to: END_OF_TIME }))[0] ?? now;
  const range = {
    from: Math.max(query.from, getUnitStart("month", firstActiveDay, timeZone)),
    to: Math.min(query.to, getUnitStart("day", now, timeZone, 1)),
  };
  return subscriptions.map(({ name, usdPerMonth }) => ({
    name,
    nanos: prorateMonthlyFee(toNanos(usdPerMonth), range, timeZone),
  }));
}

/** `database` must be a snapshot. */
export async function calculateAdjustments(
  database: Database,
  query: ReportQuery,
  options: AdjustmentOptions,
): Promise<Adjustments> {
  return {
    ...(await calculateDeductions(database, query, options)),
    subscriptions: await calculateSubscriptions(database, query, options),
  };
}
