import { EXACT_UNITS_PER_NANO, roundUpToNanos } from "./cost";

/** An upper bound on the cost of a call, as a linear function of its output limit. Both costs are exact costs. */
export interface CostBound {
  fixedCost: bigint;
  /** 0 if lowering the limit would not lower the cost. */
  costPerLimitToken: bigint;
  /** Per choice. */
  outputLimit: number;
}

export function getBoundNanos({ fixedCost, costPerLimitToken, outputLimit }: CostBound): bigint {
  return roundUpToNanos(fixedCost + costPerLimitToken * BigInt(outputLimit));
}

/** The highest output limit, up to `bound.outputLimit`, that costs at most `budgetNanos`. 0 if there is none. */
export function findOutputLimitWithin(bound: CostBound, budgetNanos: bigint): number {
  const { fixedCost, costPerLimitToken, outputLimit } = bound;
  const outputBudget = budgetNanos * EXACT_UNITS_PER_NANO - fixedCost;
  if (outputBudget < 0n) return 0;
  return costPerLimitToken === 0n ? outputLimit : Math.min(outputLimit, Number(outputBudget / costPerLimitToken));
}
