import type { ProviderDescriptor } from "../descriptor";

export const descriptor: ProviderDescriptor = {
  name: "together_ai",
  displayName: "Together AI",
  wire: "openai",
  hosts: ["api.together.ai", "api.together.xyz"],
  outputLimitField: "max_tokens",
};
