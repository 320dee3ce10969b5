import type { BillingTraits, RequestCostProfile } from "../domain/pricing/request-cost-profile";
import { type Provider, PROVIDER_DESCRIPTORS } from "./registry";

/** The highest fee that any provider has published for one search. */
const MAX_SEARCH_FEE_USD = 0.035;

// Gateways relay other providers' models under their own ids, so every descriptor's patterns apply at every door.
const AUTONOMOUS_MODEL_PATTERNS = PROVIDER_DESCRIPTORS.flatMap(({ autonomousModels }) => autonomousModels ?? []);
const SEARCHING_MODEL_PATTERNS = PROVIDER_DESCRIPTORS.flatMap(({ searchingModels }) => searchingModels ?? []);

export function getBillingTraits(provider: Provider, modelId: string, profile: RequestCostProfile): BillingTraits {
  const requestFeeUsd = provider.getRequestFeeUsd?.(profile) ?? 0;
  const isAutonomous = AUTONOMOUS_MODEL_PATTERNS.some((pattern) => pattern.test(modelId));
  const runsSearch =
    requestFeeUsd === 0 &&
    (profile.requestsSearch || SEARCHING_MODEL_PATTERNS.some((pattern) => pattern.test(modelId)));
  const searchTool = runsSearch ? "web search" : undefined;
  return {
    serverTool: isAutonomous ? "a model that runs tools or picks models by itself" : searchTool,
    hasUncountableCost: isAutonomous,
    impliedSearchCount: runsSearch ? 1 : 0,
    searchFeeUsd: provider.getSearchFeeUsd?.(modelId) ?? MAX_SEARCH_FEE_USD,
    requestFeeUsd,
    isOutputLimitComplete: profile.acceptsOutputLimit && !provider.hasUnboundedReasoning,
    areFailuresFree: provider.areFailuresFree ?? false,
  };
}
