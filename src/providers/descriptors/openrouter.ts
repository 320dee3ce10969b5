import { z } from "zod";
import { usdSchema } from "../../contracts/common";
import { MINUTE_MS } from "../../lib/clock";
import { amountSchema, type BillingApi, getUtcDay } from "../billing-api";
import { asAmount, asObject, type JsonObject } from "../../lib/json/json-value";
import type { ProviderDescriptor, StatedCost } from "../descriptor";

const MAX_CLOCK_SKEW_MS = 5 * MINUTE_MS;

const keyUsageSchema = z.object({
  data: z.object({
    usage: amountSchema,
    usage_daily: amountSchema,
    byok_usage: amountSchema.nullish(),
    byok_usage_daily: amountSchema.nullish(),
  }),
});

const generationSchema = z.object({
  data: z.object({
    total_cost: usdSchema,
    upstream_inference_cost: usdSchema.nullish(),
    is_byok: z.boolean().nullish(),
  }),
});

const billing: BillingApi = {
  accountScope: "api-key",

  // OpenRouter reports only a key's lifetime total and today's total. Their difference completes the last stored
  // bill, which is extended over any days without a fetch.
  async fetchBills(client, { now, previousBills }) {
    const { data } = await client.getJson("/v1/key", {}, keyUsageSchema);
    // A booking includes the upstream cost of a BYOK call, which `usage` omits.
    const byokTodayUsd = data.byok_usage_daily ?? 0;
    const todayBill = {
      ...getUtcDay(now),
      billedUsd: data.usage_daily + byokTodayUsd,
      earlierUsd: data.usage - data.usage_daily,
      earlierByokUsd: typeof data.byok_usage === "number" ? data.byok_usage - byokTodayUsd : undefined,
    };
    // Near midnight, `usage_daily` could refer to either day.
    if (now - todayBill.from < MAX_CLOCK_SKEW_MS || todayBill.to - now < MAX_CLOCK_SKEW_MS) return previousBills;

    const pastBills = previousBills.filter(({ from }) => from < todayBill.from);
    const lastBill = pastBills.pop();
    if (!lastBill) return [todayBill];
    const getIncreaseUsd = (total: "earlierUsd" | "earlierByokUsd"): number =>
      Math.max(0, (todayBill[total] ?? 0) - (lastBill[total] ?? Infinity));
    const billedUsd = Math.max(lastBill.billedUsd, getIncreaseUsd("earlierUsd") + getIncreaseUsd("earlierByokUsd"));
    return [...pastBills, { ...lastBill, to: todayBill.from, billedUsd }, todayBill];
  },

  // A model's upstream endpoints have different prices, so even a booking with exact usage can differ from the bill.
  async fetchCallCostUsd(client, providerId) {
    const generation = (await client.findJson("/v1/generation", { id: providerId }, generationSchema))?.data;
    // With the operator's own upstream key (BYOK), `total_cost` is only OpenRouter's fee.
    return generation && generation.total_cost + (generation.is_byok ? generation.upstream_inference_cost ?? 0 : 0);
  },
};

/** With the operator's own upstream key (BYOK), `cost` is only OpenRouter's fee. */
function readStatedCost({ cost, is_byok, cost_details }: JsonObject): StatedCost | undefined {
  const ownUsd = asAmount(cost);
  const upstreamUsd = is_byok === true ? asAmount(asObject(cost_details).upstream_inference_cost) : undefined;
  return (ownUsd ?? upstreamUsd) === undefined ? undefined : { usd: (ownUsd ?? 0) + (upstreamUsd ?? 0) };
}

// Streams from other upstreams, such as Google, Groq and Bedrock, are billed in full after a disconnect.
const CANCELLABLE_UPSTREAMS = new Set<unknown>(["OpenAI", "Azure", "Anthropic", "Fireworks", "Together", "DeepSeek"]);

export const descriptor: ProviderDescriptor = {
  name: "openrouter",
  displayName: "OpenRouter",
  wire: "openai",
  baseUrl: "https://openrouter.ai/api",
  createErrorBody: ({ status, code, message }) => ({ error: { code: status, message, metadata: { reason: code } } }),
  // Its model list is public.
  keyCheckRoute: "/key",
  usageFields: { readStatedCost },
  callId: { header: "x-generation-id", pattern: /^gen-[\w-]{1,100}$/ },
  autonomousModels: /:online|@preset\/|^openrouter\/(auto|fusion)|(^|\/)perplexity\/sonar/i,
  areFailuresFree: true,
  stopsBillingOnDisconnect: (upstreamName) => CANCELLABLE_UPSTREAMS.has(upstreamName),
  billing,
  priceFeed: {
    format: "openrouter",
    // Without the query, the list omits embeddings models.
    url: "https://openrouter.ai/api/v1/models?output_modalities=all",
    // Other models listed at 0 are billed in a unit that the list omits, such as per song.
    freeModelPattern: /:free$|^openrouter\/free$/,
  },
};
