import { BILLING_UNITS, type BillingUnitDefinition } from "../contracts/billing-units";
import {
  calculateExactCost,
  calculateUnpricedSurcharge,
  getRequestFeeNanos,
  hasApprovedRate,
  listUnpricedUnits,
  roundUpToNanos,
} from "../domain/pricing/cost";
import { describeTier, describeUnit } from "../domain/pricing/cost-estimate";
import type { Prices } from "../domain/pricing/prices";
import type { RateCard } from "../domain/pricing/rate-card";
import type { BillingTraits, RequestCostProfile } from "../domain/pricing/request-cost-profile";
import { findUnpricedTier, getBilledTierMultiplier } from "../domain/pricing/tiers";
import { addUsage, type Usage } from "../domain/pricing/usage";
import type { Call } from "../domain/spend/calls";
import type { Door } from "../domain/spend/doors";
import type { ProxiedHold } from "../domain/spend/hold-calculator";
import type { Settlement } from "../domain/spend/ledger";
import { isRefusal } from "../domain/spend/refusal";
import { maxBigInt, toNanos } from "../lib/money";
import type { UsageMeter } from "../providers/endpoints/usage-meter";

/** A call that was admitted at a paid door, with what its response reported. */
export interface PaidCall {
  call: Call;
  door: Door;
  profile: RequestCostProfile;
  traits: BillingTraits;
  rateCard: RateCard;
  hold: ProxiedHold;
  meter: UsageMeter;
}

export interface PricedResponse {
  settlement: Settlement;
  /** Describes a billed unit or tier that has no approved rate. */
  unpricedUsage?: string;
}

const needsOwnPrice = ({ unpricedMultiple }: BillingUnitDefinition): boolean => unpricedMultiple !== undefined;

/** Calculates the cost of `reportedUsage` and of everything else that the response shows was billed. */
export function priceResponse(paidCall: PaidCall, reportedUsage: Usage, prices: Prices): PricedResponse {
  const { call, door, profile, traits, hold, meter } = paidCall;
  let hasUncountedCost = profile.hasUncountableCost || traits.hasUncountableCost || meter.ranUncountableTool;
  let usesEstimatedPrice = false;
  const findRateCard = (modelId: string | undefined): RateCard => {
    if (modelId === undefined || modelId.toLowerCase() === call.modelId.toLowerCase()) return paidCall.rateCard;
    const quote = prices.quote(door, modelId);
    if (isRefusal(quote)) hasUncountedCost = true;
    else usesEstimatedPrice ||= quote.estimated;
    return isRefusal(quote) ? paidCall.rateCard : quote;
  };

  // A response names a dated version of the requested model, so its name counts only if it may be another model.
  const rateCard = findRateCard(profile.fallbackModelIds.length > 0 ? meter.servedModelId : undefined);
  const tierMultiplier = getBilledTierMultiplier(rateCard, profile.tiers, meter.tiers);
  let usage = reportedUsage;
  let tokenCost = calculateExactCost(rateCard, usage, tierMultiplier);
  for (const pass of meter.extraPasses) {
    tokenCost += calculateExactCost(findRateCard(pass.modelId), pass.usage, tierMultiplier);
    // A call's row shows the tokens of its own model.
    if (pass.modelId === undefined || pass.modelId === meter.servedModelId) usage = addUsage(usage, pass.usage);
  }
  const searchCount = Math.max(meter.searchCount, traits.impliedSearchCount);
  if (searchCount > 0) usage = addUsage(usage, { search: searchCount });

  const unpricedTier = findUnpricedTier(rateCard, meter.tiers);
  const { providerId, statedCost } = meter;
  const unpricedUnits = listUnpricedUnits(rateCard, usage);
  // A stated cost of 0 for priced tokens means that the charge is made elsewhere.
  if (statedCost && (statedCost.usd > 0 || tokenCost === 0n)) {
    // The stated cost includes every fee and tier. It does not lower an approved token rate.
    const approvedNanos = unpricedTier === undefined ? roundUpToNanos(tokenCost) : 0n;
    const statedNanos = toNanos(statedCost.usd);
    const costNanos = maxBigInt(approvedNanos, statedNanos);
    const estimated = usesEstimatedPrice || (costNanos > statedNanos && unpricedUnits.includes("cachedInput"));
    return { settlement: { usage, costNanos, estimated, tierMultiplier, providerId } };
  }

  const hasSearchRate = searchCount === 0 || hasApprovedRate(rateCard, "search");
  const searchFeeNanos = hasSearchRate ? rateCard.rates.search : toNanos(traits.searchFeeUsd);
  const feeNanos =
    BigInt(searchCount) * searchFeeNanos +
    getRequestFeeNanos(rateCard, traits) +
    (hasUncountedCost ? hold.estimate.allowanceNanos : 0n);
  const costNanos = roundUpToNanos(tokenCost + calculateUnpricedSurcharge(rateCard, usage, tierMultiplier)) + feeNanos;
  const estimated =
    usesEstimatedPrice ||
    hasUncountedCost ||
    toNanos(traits.requestFeeUsd) > rateCard.rates.request ||
    unpricedUnits.length > 0 ||
    unpricedTier !== undefined;
  const unpricedUnit = unpricedUnits.find((unit) => needsOwnPrice(BILLING_UNITS[unit]));
  return {
    settlement: { usage, costNanos, estimated, tierMultiplier, providerId },
    unpricedUsage: unpricedUnit ? describeUnit(unpricedUnit) : unpricedTier && describeTier(unpricedTier),
  };
}
