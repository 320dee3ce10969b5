import { BILLING_UNITS, type BillingUnit, type BillingUnitDefinition } from "../../contracts/billing-units";
import { EXACT_UNITS_PER_NANO, hasApprovedRate, roundUpToNanos, toMillionths } from "./cost";
import { getRates, type RateCard } from "./rate-card";
import { countInputTokens, listUnits, type Usage } from "./usage";

export interface LineItem {
  unit: BillingUnit;
  quantity: number;
  /** Nano-dollars per million tokens, or per unit for a fee. It includes the context band and any stale markup. */
  rateNanos: number;
}

/**
 * What determines a booking's cost besides its usage and its call's price. It is stored as JSON in `bookings.pricing`,
 * so its keys are part of the database format.
 */
export interface PricingDetails {
  /** The multiplier of the tiers that served the call. Absent: 1. */
  tierMultiplier?: number;
  /** Present if a rate is not in the call's price, such as that of a fallback model. A unit may occur more than once. */
  lineItems?: LineItem[];
  /** Added for provider-side work that the response did not count. */
  allowanceNanos?: number;
  /** The cost that the provider stated. It is booked unless the line items cost more. */
  statedNanos?: number;
}

/** Without a `rateCard`, every rate is 0. With `surchargesUnpriced`, a unit that has no approved rate gets its highest plausible one. */
export function listLineItems(
  rateCard: RateCard | undefined,
  usage: Usage,
  { surchargesUnpriced = false } = {},
): LineItem[] {
  const rates = rateCard && getRates(rateCard, countInputTokens(usage));
  return listUnits(usage)
    .filter((unit) => usage[unit]! > 0)
    .map((unit) => {
      const { unpricedMultiple = 1 }: BillingUnitDefinition = BILLING_UNITS[unit];
      const multiple = surchargesUnpriced && rateCard && !hasApprovedRate(rateCard, unit) ? unpricedMultiple : 1;
      return { unit, quantity: usage[unit]!, rateNanos: Number(rates?.[unit] ?? 0) * multiple };
    });
}

export function calculateLineItemsNanos(lineItems: readonly LineItem[], tierMultiplier = 1): bigint {
  let exactCost = 0n;
  for (const { unit, quantity, rateNanos } of lineItems) {
    const scale = BILLING_UNITS[unit].side === "fee" ? EXACT_UNITS_PER_NANO : toMillionths(tierMultiplier);
    exactCost += BigInt(quantity) * BigInt(rateNanos) * scale;
  }
  return roundUpToNanos(exactCost);
}
