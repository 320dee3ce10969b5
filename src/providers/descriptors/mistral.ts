import type { ProviderDescriptor } from "../descriptor";

export const descriptor: ProviderDescriptor = {
  name: "mistral",
  displayName: "Mistral",
  wire: "openai",
  baseUrl: "https://api.mistral.ai",
  outputLimitField: "max_tokens",
  streamsUsageUnasked: true,
  usageFields: { cachedInputTokens: ["num_cached_tokens"] },
};
