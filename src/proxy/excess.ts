import { calculateCostNanos, getRequestFeeNanos } from "../domain/pricing/cost";
import { type CostExcess, EXCESS_SAFETY_FACTOR, findServerTool, NO_EXCESS } from "../domain/pricing/cost-estimate";
import { countInputTokens, countOutputTokens, selectSide, type Usage } from "../domain/pricing/usage";
import type { Settlement } from "../domain/spend/ledger";
import type { SignatureObservation } from "../domain/spend/signatures";
import type { PaidCall } from "./response-pricing";

/** A stated cost is a rounded floating-point number, so a smaller difference is not a higher rate. */
const RATE_TOLERANCE = 1.01;
const ROUNDING_TOLERANCE_NANOS = 1000;
/** No tier or route multiplies a rate by more. The rest of a higher bill is treated as a fee. */
const MAX_RATE_MULTIPLIER = 10;

/** Attributes the part of a bill that the approved rates do not explain to a higher rate or to a fee. */
function measureCostExcess(
  paidCall: PaidCall,
  settlement: Settlement,
): Pick<CostExcess, "rateMultiplier" | "feeNanos"> {
  const { rateCard, hold, traits, meter } = paidCall;
  const { tierMultiplier, allowanceNanos } = hold.estimate;
  const { usage } = settlement;
  const tokenNanos = Number(calculateCostNanos(rateCard, usage.search ? { ...usage, search: 0 } : usage));
  const billedNanos = Number(settlement.costNanos - allowanceNanos - getRequestFeeNanos(rateCard, traits));
  const explainedNanos = tokenNanos * tierMultiplier;
  if (billedNanos <= explainedNanos * RATE_TOLERANCE + ROUNDING_TOLERANCE_NANOS) return NO_EXCESS;
  if (findServerTool(paidCall) !== undefined || meter.statedCost?.includesFee || meter.searchCount > 0)
    return { rateMultiplier: 1, feeNanos: Math.ceil(billedNanos - explainedNanos) };
  const rateMultiplier = Math.min(MAX_RATE_MULTIPLIER, Math.ceil((100 * billedNanos) / tokenNanos) / 100);
  return { rateMultiplier, feeNanos: Math.max(0, Math.ceil(billedNanos - tokenNanos * rateMultiplier)) };
}

/** A provider that ignores one limit can send as much under a lower one, so later holds must cover the whole output. */
function measureOutputExcess(outputTokens: number, outputLimit: number): number {
  if (outputTokens <= outputLimit) return 0;
  return Math.max(outputTokens - outputLimit, Math.ceil(outputTokens / EXCESS_SAFETY_FACTOR));
}

/** The cost of the images, characters or seconds that were billed beyond those that were held. */
function measureMediaExcessNanos({ rateCard, hold }: PaidCall, usage: Usage): number {
  const { usageBound } = hold.estimate;
  if (!usageBound) return 0;
  const [billedNanos, heldNanos] = [usage, usageBound.usage].map((items) =>
    calculateCostNanos(rateCard, selectSide(items, "fee")),
  );
  return Math.max(0, Number(billedNanos! - heldNanos!));
}

/** Compares what a call was billed with the bound that followed from its request. */
export function observeSettlement(paidCall: PaidCall, settlement: Settlement): SignatureObservation {
  const { call, profile, hold } = paidCall;
  const isWithinHold = settlement.costNanos <= call.holdNanos;
  // The allowance covers the tokens that provider-side tools add.
  if (isWithinHold && findServerTool(paidCall) !== undefined) return { isWithinHold, excess: NO_EXCESS };

  const { inputTokens: heldInputTokens, outputLimit } = hold.estimate;
  const inputTokens = Math.max(0, countInputTokens(settlement.usage) - heldInputTokens);
  const outputTokens = measureOutputExcess(countOutputTokens(settlement.usage), outputLimit * profile.choiceCount);
  const { rateMultiplier, feeNanos: unexplainedNanos } = measureCostExcess(paidCall, settlement);
  const feeNanos = unexplainedNanos + measureMediaExcessNanos(paidCall, settlement.usage);
  const hasExcess = inputTokens > 0 || outputTokens > 0 || rateMultiplier > 1 || feeNanos > 0;
  return { isWithinHold, excess: hasExcess ? { inputTokens, outputTokens, rateMultiplier, feeNanos } : NO_EXCESS };
}
