import { clampNumber, divideOrZero, type TokenRates, type UsageSums } from "./model-usage";

/** The nano-dollars by which each cause changed the cost of an average call. They add up to the whole change. */
export type CallCostChange = Record<"estimates" | "rate" | "output" | "context" | "cache", number>;

const countUncachedTokens = (call: UsageSums): number => Math.max(0, call.inputTokens - call.cachedInputTokens);

const calculateCachedAndOutputCost = (call: UsageSums, rates: TokenRates): number =>
  call.cachedInputTokens * rates.cachedInput + call.outputTokens * rates.output;

/** Rollups do not separate one-hour cache writes, so their share is inferred from the booked cost. */
function inferUncachedRate(call: UsageSums, rates: TokenRates): number {
  const uncachedTokens = countUncachedTokens(call);
  if (uncachedTokens === 0) return rates.input;
  const writeShare = Math.min(1, call.cacheWriteTokens / uncachedTokens);
  const blendRates = (writeRate: number): number => rates.input + writeShare * (writeRate - rates.input);
  const bookedRate = (call.costNanos - calculateCachedAndOutputCost(call, rates)) / uncachedTokens;
  return clampNumber(bookedRate, blendRates(rates.cacheWrite), blendRates(rates.cacheWrite1h));
}

/**
 * The cached tokens that a working cache gives `current`. When the input changes, either its cached prefix or its
 * uncached suffix may have changed, so any amount from the usual count to the usual share is expected.
 */
function getExpectedCachedTokens(usual: UsageSums, current: UsageSums): number {
  const atUsualShare = divideOrZero(usual.cachedInputTokens, usual.inputTokens) * current.inputTokens;
  return clampNumber(current.cachedInputTokens, usual.cachedInputTokens, atUsualShare);
}

/** An estimate has an upper bound as its usage, so it explains the other causes' changes, up to its own amount. */
function attributeToEstimates(change: CallCostChange, usual: UsageSums, current: UsageSums): void {
  const getEstimatedShare = (call: UsageSums): number => divideOrZero(call.estimatedNanos, call.costNanos);
  const addedShare = getEstimatedShare(current) - getEstimatedShare(usual);
  const limitNanos = addedShare * (addedShare > 0 ? current.costNanos : usual.costNanos);
  // Cache writes are always reported ones. Their booking is marked as estimated if the price has no rate for them.
  const addedWrites = current.cacheWriteTokens - usual.cacheWriteTokens;
  const addedUncachedTokens = countUncachedTokens(current) - countUncachedTokens(usual);
  const writeShare = clampNumber(addedWrites / addedUncachedTokens || 0, 0, 1);
  const movable = { ...change, cache: change.cache * (1 - writeShare) };
  for (const cause of ["rate", "output", "context", "cache"] as const) {
    const movedNanos = clampNumber(movable[cause], 0, limitNanos - change.estimates);
    change[cause] -= movedNanos;
    change.estimates += movedNanos;
  }
}

/** Splits the difference between two average calls to one model. What their tokens do not explain is `rate`. */
export function splitCallCostChange(usual: UsageSums, current: UsageSums, rates: TokenRates): CallCostChange {
  const [usualRate, currentRate] = [inferUncachedRate(usual, rates), inferUncachedRate(current, rates)];
  const [usualUncachedTokens, currentUncachedTokens] = [countUncachedTokens(usual), countUncachedTokens(current)];
  const output = (current.outputTokens - usual.outputTokens) * rates.output;
  const input =
    (current.cachedInputTokens - usual.cachedInputTokens) * rates.cachedInput +
    (currentUncachedTokens * currentRate - usualUncachedTokens * usualRate);
  const missedTokens = getExpectedCachedTokens(usual, current) - current.cachedInputTokens;
  const cache =
    missedTokens * ((missedTokens > 0 ? currentRate : usualRate) - rates.cachedInput) +
    Math.min(usualUncachedTokens, currentUncachedTokens) * (currentRate - usualRate);
  const rate = current.costNanos - usual.costNanos - input - output;
  const change = { estimates: 0, rate, output, context: input - cache, cache };

  attributeToEstimates(change, usual, current);
  // Above a model's long-context threshold, more input also raises every rate.
  if (rates.hasLongContextRates && change.context * change.rate > 0) {
    const movedNanos = clampNumber(change.rate, 0, 2 * change.context);
    change.context += movedNanos;
    change.rate -= movedNanos;
  }
  return change;
}
