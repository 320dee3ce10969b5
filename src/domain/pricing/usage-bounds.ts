import { BILLING_UNITS, type BillingUnit } from "../../contracts/billing-units";
import { calculateExactCost, hasApprovedRate, hasTokenRates } from "./cost";
import type { RateCard } from "./rate-card";
import type { UsageBound } from "./request-cost-profile";
import { listUnits, type Usage } from "./usage";

/** The units of `usage` that cannot be booked at `rateCard`. A unit with a default multiple needs only its base rate. */
export function listMissingUnits(rateCard: RateCard, usage: Usage): BillingUnit[] {
  return listUnits(usage).filter((unit) => {
    if (usage[unit] === 0) return false;
    return "defaultMultiple" in BILLING_UNITS[unit] ? !hasTokenRates(rateCard) : !hasApprovedRate(rateCard, unit);
  });
}

export const isUsagePriced = (rateCard: RateCard, usage: Usage): boolean =>
  listMissingUnits(rateCard, usage).length === 0;

export const listModelBounds = (bounds: UsageBound[], modelId: string): UsageBound[] =>
  bounds.filter(({ modelPattern }) => modelPattern?.test(modelId) ?? true);

/** Returns the most expensive of the `bounds` for which `rateCard` has every rate. */
export function findMostExpensiveBound(rateCard: RateCard, bounds: UsageBound[]): UsageBound | undefined {
  const getCost = ({ usage }: UsageBound): bigint => calculateExactCost(rateCard, usage);
  const pricedBounds = bounds.filter(({ usage }) => isUsagePriced(rateCard, usage));
  return pricedBounds.reduce((max, bound) => (getCost(bound) > getCost(max!) ? bound : max), pricedBounds[0]);
}
