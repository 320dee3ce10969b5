import type { ProviderDescriptor } from "../descriptor";

export const descriptor: ProviderDescriptor = {
  name: "groq",
  displayName: "Groq",
  wire: "openai",
  baseUrl: "https://api.groq.com",
  pathPrefix: "/openai",
  usageFields: { container: "x_groq" },
  autonomousModels: /(^|\/)compound/i,
  areFailuresFree: true,
  sdk: { label: "Groq SDKs", baseUrlVariable: "GROQ_BASE_URL", keyVariable: "GROQ_API_KEY", baseUrlSuffix: "" },
};
