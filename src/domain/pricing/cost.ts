import { BILLING_UNITS, type BillingUnit, type BillingUnitDefinition } from "../../contracts/billing-units";
import { divideRoundingUp, maxBigInt, toNanos } from "../../lib/money";
import { getRates, type RateCard } from "./rate-card";
import type { BillingTraits } from "./request-cost-profile";
import { addUsage, countInputTokens, listUnits, type Usage } from "./usage";

const MILLION = 1_000_000n;

/** An exact cost is an integer in this unit: rates are per million tokens, and multipliers are in millionths. */
export const EXACT_UNITS_PER_NANO = MILLION * MILLION;

export const toMillionths = (multiplier: number): bigint =>
  multiplier === 1 ? MILLION : BigInt(Math.round(multiplier * 1e6));

export const roundUpToNanos = (exactCost: bigint): bigint => divideRoundingUp(exactCost, EXACT_UNITS_PER_NANO);

/** Unrounded, so that the parts of one booking can be added first. `multiplier` applies to tokens, not to fees. */
export function calculateExactCost(rateCard: RateCard, usage: Usage, multiplier = 1): bigint {
  const rates = getRates(rateCard, countInputTokens(usage));
  let tokenCost = 0n;
  let feeNanos = 0n;
  for (const unit of listUnits(usage)) {
    const cost = BigInt(usage[unit]!) * rates[unit];
    if (BILLING_UNITS[unit].side === "fee") feeNanos += cost;
    else tokenCost += cost;
  }
  return tokenCost * toMillionths(multiplier) + feeNanos * EXACT_UNITS_PER_NANO;
}

export function calculateCostNanos(rateCard: RateCard, usage: Usage, multiplier = 1): bigint {
  return roundUpToNanos(calculateExactCost(rateCard, usage, multiplier));
}

/** The fee that every call is billed: the approved one, or the provider's documented one if that is higher. */
export function getRequestFeeNanos(rateCard: RateCard, traits: BillingTraits): bigint {
  return maxBigInt(rateCard.rates.request, toNanos(traits.requestFeeUsd));
}

/** How much less the cache reads cost than the same input would have without the cache. */
export function calculateCacheSavingNanos(rateCard: RateCard, usage: Usage, multiplier = 1): bigint {
  const { cachedInput = 0, cachedAudioInput = 0, ...otherItems } = usage;
  if (cachedInput + cachedAudioInput === 0) return 0n;
  const uncachedUsage = addUsage(otherItems, { input: cachedInput, audioInput: cachedAudioInput });
  const savingNanos =
    calculateCostNanos(rateCard, uncachedUsage, multiplier) - calculateCostNanos(rateCard, usage, multiplier);
  return maxBigInt(0n, savingNanos);
}

export function hasApprovedRate(rateCard: RateCard, unit: BillingUnit): boolean {
  const { point } = rateCard;
  if (point.free || point[BILLING_UNITS[unit].priceField] !== undefined) return true;
  const { combines }: BillingUnitDefinition = BILLING_UNITS[unit];
  return combines?.every((part) => hasApprovedRate(rateCard, part as BillingUnit)) ?? false;
}

/** False for a price that has only a fee such as `perSecondUsd`. It admits no call that is billed by tokens. */
export const hasTokenRates = ({ point }: RateCard): boolean =>
  point.inPerMtok > 0 || Boolean(point.free) || Boolean(point.perRequestUsd);

/** The units that `usage` has a quantity of, and that have no approved rate. */
export function listUnpricedUnits(rateCard: RateCard, usage: Usage): BillingUnit[] {
  return listUnits(usage).filter((unit) => usage[unit]! > 0 && !hasApprovedRate(rateCard, unit));
}

/** What must be added to `calculateExactCost` to charge each unpriced unit at its highest plausible rate. */
export function calculateUnpricedSurcharge(rateCard: RateCard, usage: Usage, multiplier: number): bigint {
  const rates = getRates(rateCard, countInputTokens(usage));
  let surcharge = 0n;
  for (const unit of listUnpricedUnits(rateCard, usage)) {
    const { unpricedMultiple = 1 }: BillingUnitDefinition = BILLING_UNITS[unit];
    surcharge += BigInt(usage[unit]! * (unpricedMultiple - 1)) * rates[unit];
  }
  return surcharge * toMillionths(multiplier);
}
