import type { Store } from "../../db/store";
import { DAY_MS, HOUR_MS } from "../../lib/clock";
import { maxBigInt, minBigInt, toNanos } from "../../lib/money";
import { formatDate } from "../../lib/time-zone";
import type { Bill, BillingPeriod } from "../../providers/billing-api";
import type { Summaries } from "../summaries/summaries";
import { type HourlyAmount, listOpenHoldAmounts } from "./reconciliation-repository";

export interface BillComparison {
  bill: Bill;
  /** Such as "2024-07-01", or "2024-07-01/2024-07-03" for a bill that covers several days. */
  day: string;
  billedNanos: bigint;
  bookedNanos: bigint;
  /** The billed amount that neither bookings nor open holds account for, or 0 if it is within the tolerance. */
  excessNanos: bigint;
}

// Providers round differently, so an excess of up to one cent or 1% is ignored.
const TOLERANCE_NANOS = 10_000_000n;
const TOLERANCE_DIVISOR = 100n;

const formatPeriod = ({ from, to }: BillingPeriod): string =>
  formatDate(from, "UTC") + (to - from > DAY_MS ? `/${formatDate(to - DAY_MS, "UTC")}` : "");

const sumRange = (amounts: HourlyAmount[], from: number, to: number): bigint =>
  amounts.reduce((sum, { hourStart, nanos }) => (hourStart >= from && hourStart < to ? sum + nanos : sum), 0n);

/** Compares each bill with the bookings of `doorNames`. `bills` must be sorted, and fetched before this call. */
export async function compareBills(
  store: Store,
  summaries: Summaries,
  bills: Bill[],
  doorNames: string[],
): Promise<BillComparison[]> {
  if (bills.length === 0) return [];
  // Holds are read before bookings, so a call that settles in between is counted twice rather than missed.
  const heldAmounts = await store.read((queryable) => listOpenHoldAmounts(queryable, doorNames));
  const range = { from: bills[0]!.from - HOUR_MS, to: bills.at(-1)!.to, timeZone: "UTC" };
  const doorSummaries = await Promise.all(
    doorNames.map((door) => summaries.getSummary({ ...range, grain: "hour", filter: { door }, top: 1 })),
  );
  const bookedAmounts = doorSummaries.flatMap(({ rows }) =>
    rows.map(({ period, costNanos }) => ({ hourStart: period.from, nanos: costNanos })),
  );

  const comparisons: BillComparison[] = [];
  for (const bill of bills) {
    const { from, to } = bill;
    const billedNanos = toNanos(bill.billedUsd);
    const bookedNanos = sumRange(bookedAmounts, from, to);
    // A call admitted just before midnight may be billed on the next day, leaving the previous bill below its bookings.
    const previous = comparisons.at(-1);
    const previousHourNanos = sumRange(bookedAmounts, from - HOUR_MS, from);
    const carryOverNanos =
      previous?.bill.to === from
        ? minBigInt(previousHourNanos, maxBigInt(0n, previous.bookedNanos - previous.billedNanos))
        : previousHourNanos;
    const excessNanos = billedNanos - bookedNanos - carryOverNanos - sumRange(heldAmounts, from - HOUR_MS, to);
    const exceedsTolerance = excessNanos > maxBigInt(TOLERANCE_NANOS, bookedNanos / TOLERANCE_DIVISOR);
    comparisons.push({
      bill,
      day: formatPeriod(bill),
      billedNanos,
      bookedNanos,
      excessNanos: exceedsTolerance ? excessNanos : 0n,
    });
  }
  return comparisons;
}
