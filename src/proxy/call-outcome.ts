import { calculateCostNanos } from "../domain/pricing/cost";
import type { Prices } from "../domain/pricing/prices";
import { countInputTokens, countOutputTokens, selectSide, type Usage } from "../domain/pricing/usage";
import type { Call } from "../domain/spend/calls";
import { NO_COST } from "../domain/spend/ledger";
import type { ProxiedOutcome } from "../domain/spend/proxied-calls";
import type { StoredItem } from "../domain/spend/stored-items";
import { SECOND_MS } from "../lib/clock";
import { maxBigInt, toNanos } from "../lib/money";
import type { UsageMeter } from "../providers/endpoints/usage-meter";
import { observeSettlement } from "./excess";
import type { RelayResult } from "./relay";
import { type PaidCall, priceResponse } from "./response-pricing";
import { estimateInputTokens, estimateOutputTokens, exceedsTokenLimit } from "./usage-estimate";

/** Faster than the providers that stop billing on a disconnect generate hidden reasoning. */
const MAX_TOKENS_PER_SECOND = 400;

const findReportedInput = ({ usage }: UsageMeter): Usage | undefined =>
  countInputTokens(usage) > 0 ? selectSide(usage, "input") : undefined;

/** A complete response is booked at its usage. A count that is zero or absent is estimated from bytes. */
function settleCompleteResponse(paidCall: PaidCall, prices: Prices): ProxiedOutcome {
  const { call, profile, hold, meter } = paidCall;
  const missingCounts: ProxiedOutcome["missingCounts"] = [];
  let { usage } = meter;
  const mayHaveOutput = meter.contentBytes > 0 || meter.hasMediaOutput || meter.wasTruncated;
  // An empty response that reports zero for both counts was not billed.
  const isEmpty = meter.hasFinalUsage && !mayHaveOutput && countOutputTokens(usage) === 0;
  if (!meter.statedCost?.usd && countInputTokens(usage) === 0 && !isEmpty) {
    missingCounts.push("input");
    usage = { ...usage, input: estimateInputTokens(profile, hold) };
  }
  if (!meter.statedCost?.usd && countOutputTokens(usage) === 0 && mayHaveOutput) {
    missingCounts.push("output");
    const textTokens = estimateOutputTokens(meter.contentBytes, call.maxOutputTokens);
    const usesLimit = meter.hasMediaOutput || meter.wasTruncated;
    const unit = meter.hasMediaOutput ? hold.estimate.outputUnit : "output";
    usage = { ...usage, [unit]: usesLimit ? Math.max(textTokens, call.maxOutputTokens) : textTokens };
  }

  const { settlement, unpricedUsage } = priceResponse(paidCall, usage, prices);
  settlement.estimated ||= missingCounts.length > 0;
  return {
    settlement,
    unpricedUsage,
    missingCounts,
    observation: meter.hasFailed ? undefined : observeSettlement(paidCall, settlement),
    truncatingLimit: meter.wasTruncated && hold.isOutputLimitLowered ? hold.estimate.outputLimit : undefined,
  };
}

/** The provider stopped generating, at an error or a disconnect, so the output is bounded by what it had sent. */
function settleStoppedResponse(paidCall: PaidCall, hiddenTokens: number, prices: Prices): ProxiedOutcome {
  const { call, profile, hold, meter } = paidCall;
  const input = findReportedInput(meter) ?? { input: estimateInputTokens(profile, hold) };
  const outputTokens = Math.min(meter.contentBytes + hiddenTokens, call.maxOutputTokens);
  const { settlement } = priceResponse(paidCall, { ...input, [hold.estimate.outputUnit]: outputTokens }, prices);
  return { settlement: { ...settlement, estimated: true } };
}

/** The provider may have gone on generating, so the call is booked at its hold, with the reported input if there is one. */
function settleCutResponse(paidCall: PaidCall): ProxiedOutcome {
  const { call, rateCard, hold, meter } = paidCall;
  const { inputUnit, outputUnit, multiplier, feeNanos } = hold.estimate;
  const reportedInput = findReportedInput(meter);
  const outputTokens = Math.max(call.maxOutputTokens, estimateOutputTokens(meter.contentBytes, call.maxOutputTokens));
  const output = { [outputUnit]: outputTokens };
  const heldUsage = { ...(reportedInput ?? { [inputUnit]: call.inputTokens }), ...output };
  const heldNanos = calculateCostNanos(rateCard, heldUsage, multiplier) + feeNanos;
  const settlement = {
    // The hold may assume cache reads, but only reported ones count as a saving.
    usage: { ...(reportedInput ?? { input: call.inputTokens }), ...output },
    costNanos: maxBigInt(
      maxBigInt(heldNanos, reportedInput ? 0n : call.holdNanos),
      toNanos(meter.statedCost?.usd ?? 0),
    ),
    estimated: true,
    providerId: meter.providerId,
  };
  const hasOverrun = exceedsTokenLimit(meter.contentBytes, call.maxOutputTokens);
  return { settlement, observation: hasOverrun ? observeSettlement(paidCall, settlement) : undefined };
}

function isFreeFailure({ traits, meter }: PaidCall): boolean {
  const hasOutput = meter.contentBytes > 0 || meter.hasMediaOutput || countOutputTokens(meter.usage) > 0;
  const hasOtherCost = meter.searchCount > 0 || meter.extraPasses.length > 0 || Boolean(meter.statedCost?.usd);
  return !hasOutput && !hasOtherCost && (traits.areFailuresFree || meter.wasRejected);
}

/** Returns what to book for a call that the provider may have billed. An estimate errs high. */
export function buildPaidOutcome(
  paidCall: PaidCall,
  result: RelayResult,
  { wasBillingStopped, prices }: { wasBillingStopped: boolean; prices: Prices },
): ProxiedOutcome {
  const { meter } = paidCall;
  if (meter.hasFailed && isFreeFailure(paidCall)) return { settlement: NO_COST };
  if (meter.hasFinalUsage) return settleCompleteResponse(paidCall, prices);
  if (meter.hasFailed) return settleStoppedResponse(paidCall, 0, prices);
  if (meter.isComplete && result.failure === undefined) return settleCompleteResponse(paidCall, prices);
  if (!wasBillingStopped) return settleCutResponse(paidCall);
  return settleStoppedResponse(paidCall, Math.ceil((result.durationMs / SECOND_MS) * MAX_TOKENS_PER_SECOND), prices);
}

/** Returns the items that the provider stored, each with an upper bound on the tokens that a reference to it adds. */
export function listStoredItems(meter: UsageMeter, call: Call): StoredItem[] {
  if (meter.storedIds.length === 0) return [];
  // A failed or unreported call can be booked at less than the provider stored, so its held counts apply.
  const usage = meter.hasFinalUsage ? meter.usage : {};
  const outputTokens = countOutputTokens(usage) || Math.max(call.maxOutputTokens, meter.contentBytes);
  const historyTokens = (countInputTokens(usage) || call.inputTokens) + outputTokens;
  return meter.storedIds.map(({ id, scope }) => ({
    id,
    tokenCount: scope === "output" ? outputTokens : historyTokens,
    isConversation: scope === "conversation",
  }));
}
