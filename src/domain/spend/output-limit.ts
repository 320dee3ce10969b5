import type { PricePoint } from "../../contracts/price-point";
import { type CostBound, findOutputLimitWithin, getBoundNanos } from "../pricing/cost-bound";
import type { ProxiedReservation } from "./reservation";

/** The lowest remainder among the caps of a call. */
export interface AvailableBudget {
  remainingNanos: bigint;
  /** What would remain if every open hold settled at $0. */
  unbookedNanos: bigint;
}

/** By default, one call takes at most this fraction of the remaining budget. */
export const BUDGET_SHARE_DIVISOR = 4n;
/** The longest of 530 recorded responses has 3,134 tokens. */
export const MIN_LOWERED_OUTPUT_LIMIT = 8192;
const MIN_TOKENS_AFTER_THINKING = 1024;
/** The lowest limit that every provider accepts. */
const MIN_CLAMPED_OUTPUT_LIMIT = 16;
/** The highest output limit that any provider has published. */
const MAX_KNOWN_OUTPUT_LIMIT = 384_000;

export const getMinClampedLimit = (thinkingBudget: number): number =>
  Math.max(MIN_CLAMPED_OUTPUT_LIMIT, thinkingBudget + 1);

function lowerOutputLimit(bound: CostBound, budget: AvailableBudget, reservation: ProxiedReservation): number {
  const { lowering } = reservation.outputLimitPolicy;
  if (lowering === "never" || (lowering === "if-needed" && getBoundNanos(bound) <= budget.unbookedNanos))
    return bound.outputLimit;
  const targetNanos = lowering === "default" ? budget.remainingNanos / BUDGET_SHARE_DIVISOR : budget.remainingNanos;
  const minLimit = Math.max(MIN_LOWERED_OUTPUT_LIMIT, reservation.profile.thinkingBudget + MIN_TOKENS_AFTER_THINKING);
  return Math.min(bound.outputLimit, Math.max(minLimit, findOutputLimitWithin(bound, targetNanos)));
}

/** Open holds clamp a limit only on the last attempt. Until then, the call waits for them to settle. */
function clampOutputLimit(bound: CostBound, budget: AvailableBudget, reservation: ProxiedReservation): number {
  if (getBoundNanos(bound) <= budget.unbookedNanos) return bound.outputLimit;
  const budgets = reservation.isTentative ? [budget.unbookedNanos] : [budget.remainingNanos, budget.unbookedNanos];
  const minLimit = getMinClampedLimit(reservation.profile.thinkingBudget);
  const limits = budgets.map((budgetNanos) => findOutputLimitWithin(bound, budgetNanos));
  return limits.find((limit) => limit >= minLimit) ?? bound.outputLimit;
}

/** Returns the output limit to hold and to send to the provider. It is at most `bound.outputLimit`. */
export function chooseOutputLimit(bound: CostBound, budget: AvailableBudget, reservation: ProxiedReservation): number {
  if (bound.costPerLimitToken === 0n) return bound.outputLimit;
  const outputLimit = lowerOutputLimit(bound, budget, reservation);
  if (reservation.outputLimitPolicy.clamping !== "on") return outputLimit;
  return clampOutputLimit({ ...bound, outputLimit }, budget, reservation);
}

/**
 * A request without a limit is held at the price's `maxOutputTokens`, which can be far below the model's real limit.
 * Returns whether to send the held limit to the provider, because a longer response could pass a cap.
 */
export function shouldEnforceListedLimit(
  bound: CostBound,
  { maxInputTokens = Infinity }: PricePoint,
  budget: AvailableBudget,
  { profile, outputLimitPolicy }: ProxiedReservation,
): boolean {
  if (profile.outputLimit !== undefined || outputLimitPolicy.lowering === "never") return false;
  // Some lists give the context window as the output limit. Servers reject a request that states it.
  if (bound.costPerLimitToken === 0n || bound.outputLimit >= maxInputTokens) return false;
  return getBoundNanos({ ...bound, outputLimit: MAX_KNOWN_OUTPUT_LIMIT }) > budget.remainingNanos;
}
