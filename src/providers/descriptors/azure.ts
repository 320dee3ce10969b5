import type { ProviderDescriptor } from "../descriptor";

export const descriptor: ProviderDescriptor = {
  name: "azure",
  displayName: "Azure OpenAI",
  wire: "openai",
  hosts: ["*.openai.azure.com", "*.cognitiveservices.azure.com", "*.services.ai.azure.com"],
  auth: "api-key",
  hasDeployments: true,
  sdk: {
    label: "AzureOpenAI SDK clients",
    baseUrlVariable: "AZURE_OPENAI_ENDPOINT",
    keyVariable: "AZURE_OPENAI_API_KEY",
    baseUrlSuffix: "",
  },
};
