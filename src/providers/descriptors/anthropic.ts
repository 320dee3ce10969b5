import { z } from "zod";
import { DAY_MS } from "../../lib/clock";
import { aggregateDailyBills, amountSchema, type BillingApi, usdCurrencySchema } from "../billing-api";
import type { ProviderDescriptor } from "../descriptor";

const CENTS_PER_USD = 100;

const costBucketSchema = z
  .object({
    starting_at: z.string().datetime({ offset: true }),
    results: z.array(z.object({ amount: amountSchema, currency: usdCurrencySchema })),
  })
  .transform(({ starting_at, results }) => ({
    startsAt: Date.parse(starting_at),
    amountsUsd: results.map(({ amount }) => amount / CENTS_PER_USD),
  }));

const formatRfc3339 = (timestamp: number): string => new Date(timestamp).toISOString().replace(".000", "");

const billing: BillingApi = {
  accountScope: "organization",
  createHeaders: (key) => ({ "x-api-key": key, "anthropic-version": "2023-06-01" }),
  async fetchBills(client, { period: { from, to } }) {
    // The report rejects a range that starts today, which is the day before `to`.
    const startsAt = Math.min(from, to - 2 * DAY_MS);
    const query = { starting_at: formatRfc3339(startsAt), ending_at: formatRfc3339(to), limit: "31" };
    return aggregateDailyBills(await client.getAllPages("/v1/organizations/cost_report", query, costBucketSchema));
  },
};

export const descriptor: ProviderDescriptor = {
  name: "anthropic",
  displayName: "Anthropic",
  wire: "anthropic",
  baseUrl: "https://api.anthropic.com",
  getSearchFeeUsd: () => 0.01,
  areFailuresFree: true,
  sdk: {
    label: "Anthropic SDKs",
    baseUrlVariable: "ANTHROPIC_BASE_URL",
    keyVariable: "ANTHROPIC_API_KEY",
    baseUrlSuffix: "",
  },
  cacheRateMultiples: { cachedInput: 0.1, cacheWrite: 1.25, cacheWrite1h: 2 },
  billing,
};
