import type { ProviderDescriptor } from "../descriptor";

export const descriptor: ProviderDescriptor = {
  name: "gemini",
  displayName: "Gemini",
  wire: "gemini",
  baseUrl: "https://generativelanguage.googleapis.com",
  getSearchFeeUsd: (modelId) => (/^gemini-[12]\b/.test(modelId) ? 0.035 : 0.014),
  areFailuresFree: true,
  sdk: {
    label: "Gemini SDKs (give @google/generative-ai this URL as its baseUrl option)",
    baseUrlVariable: "GOOGLE_GEMINI_BASE_URL",
    keyVariable: "GEMINI_API_KEY",
    baseUrlSuffix: "",
  },
};
