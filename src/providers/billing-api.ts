import { z } from "zod";
import { DAY_MS } from "../lib/clock";
import { MAX_USD } from "../lib/money";
import type { BillingClient } from "./billing-client";

/** Whole UTC days, in Unix milliseconds. `to` is exclusive. */
export interface BillingPeriod {
  from: number;
  to: number;
}

/** The amount billed for one UTC day, or for consecutive days that the provider reports only as a total. */
export interface Bill extends BillingPeriod {
  billedUsd: number;
  /** The total billed before `from`. Set by providers that report only running totals. */
  earlierUsd?: number;
  /** The same for calls that an upstream provider billed to the operator's own key (BYOK), which `earlierUsd` omits. */
  earlierByokUsd?: number;
}

export interface BillQuery {
  /** Ends with the current UTC day. */
  period: BillingPeriod;
  now: number;
  /** The stored result of the previous fetch. */
  previousBills: Bill[];
}

/** How to read one provider's cost reports. */
export interface BillingApi {
  /**
   * What one bill covers. An `organization` is read with `PURSER_ADMIN_KEY_<DOOR>`. An `api-key` is read with the
   * door's own key, and its history restarts when that key changes.
   */
  accountScope: "organization" | "api-key";
  /** Default: `authorization: Bearer <key>`. */
  createHeaders?(key: string): Record<string, string>;
  /** Returns bills sorted by `from`. Refetch the whole period if possible, since providers add to past days. */
  fetchBills(client: BillingClient, query: BillQuery): Promise<Bill[]>;
  /** Enables per-call corrections. Returns undefined while the provider has no record of `providerId`. */
  fetchCallCostUsd?(client: BillingClient, providerId: string): Promise<number | undefined>;
}

/** A number or a decimal string. A refund is negative. */
export const amountSchema = z
  .union([z.number(), z.string().min(1).transform(Number)])
  .pipe(z.number().min(-MAX_USD).max(MAX_USD));

export const usdCurrencySchema = z
  .string()
  .refine((currency) => currency.toLowerCase() === "usd", "must be USD")
  .nullish();

/** Returns the UTC day that contains `timestamp`. */
export function getUtcDay(timestamp: number): BillingPeriod {
  const from = timestamp - (timestamp % DAY_MS);
  return { from, to: from + DAY_MS };
}

/** Sums line items into one bill for each UTC day, sorted by day. A day with no amounts is billed at 0. */
export function aggregateDailyBills(buckets: { startsAt: number; amountsUsd: number[] }[]): Bill[] {
  const billsByDay = new Map<number, Bill>();
  for (const { startsAt, amountsUsd } of buckets) {
    const day = getUtcDay(startsAt);
    const billedUsd = amountsUsd.reduce((sum, amountUsd) => sum + amountUsd, billsByDay.get(day.from)?.billedUsd ?? 0);
    billsByDay.set(day.from, { ...day, billedUsd });
  }
  return [...billsByDay.values()].sort((a, b) => a.from - b.from);
}
