import type { ProviderDescriptor } from "../descriptor";

export const descriptor: ProviderDescriptor = {
  name: "deepseek",
  displayName: "DeepSeek",
  wire: "openai",
  baseUrl: "https://api.deepseek.com",
  outputLimitField: "max_tokens",
  usageFields: { cachedInputTokens: ["prompt_cache_hit_tokens"] },
};
