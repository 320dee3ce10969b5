import { asAmount, asObject } from "../../lib/json/json-value";
import type { ProviderDescriptor } from "../descriptor";

export const descriptor: ProviderDescriptor = {
  name: "perplexity",
  displayName: "Perplexity",
  wire: "openai",
  baseUrl: "https://api.perplexity.ai",
  unversionedRoutes: /^\/chat\/completions$/,
  outputLimitField: "max_tokens",
  streamsUsageUnasked: true,
  // The highest fee of any model, at the default search context size and at the most expensive search options.
  getRequestFeeUsd: ({ requestsSearch }) => (requestsSearch ? 0.022 : 0.006),
  usageFields: {
    readStatedCost({ cost }) {
      const usd = asAmount(asObject(cost).total_cost);
      return usd === undefined ? undefined : { usd, includesFee: true };
    },
  },
};
