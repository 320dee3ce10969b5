import type { ProviderDescriptor } from "../descriptor";

export const descriptor: ProviderDescriptor = {
  name: "ollama",
  displayName: "Ollama",
  wire: "openai",
  hosts: ["localhost:11434", "127.0.0.1:11434"],
  outputLimitField: "max_tokens",
};
