import { z } from "zod";
import { SECOND_MS } from "../../lib/clock";
import { aggregateDailyBills, amountSchema, type BillingApi, usdCurrencySchema } from "../billing-api";
import type { ProviderDescriptor } from "../descriptor";

const costBucketSchema = z
  .object({
    start_time: z.number().int(),
    results: z.array(z.object({ amount: z.object({ value: amountSchema, currency: usdCurrencySchema }) })),
  })
  .transform(({ start_time, results }) => ({
    startsAt: start_time * SECOND_MS,
    amountsUsd: results.map(({ amount }) => amount.value),
  }));

const billing: BillingApi = {
  accountScope: "organization",
  async fetchBills(client, { period: { from, to } }) {
    const query = { start_time: String(from / SECOND_MS), end_time: String(to / SECOND_MS), limit: "180" };
    return aggregateDailyBills(await client.getAllPages("/v1/organization/costs", query, costBucketSchema));
  },
};

export const descriptor: ProviderDescriptor = {
  name: "openai",
  displayName: "OpenAI",
  wire: "openai",
  baseUrl: "https://api.openai.com",
  autonomousModels: /deep-?research|(^|\/)gpt-[\d.]+-[a-z]+-pro\b/i,
  searchingModels: /-search-(preview|api)/i,
  getSearchFeeUsd: (modelId) => (/search|^gpt-4/i.test(modelId) ? 0.025 : 0.01),
  sdk: {
    label: "OpenAI SDKs",
    baseUrlVariable: "OPENAI_BASE_URL",
    keyVariable: "OPENAI_API_KEY",
    baseUrlSuffix: "/v1",
  },
  billing,
};
