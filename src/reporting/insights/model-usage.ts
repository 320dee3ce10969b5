/** The sums of some calls. All are floating-point numbers, since a baseline is an average. */
export interface UsageSums {
  calls: number;
  costNanos: number;
  estimatedNanos: number;
  /** Includes `cachedInputTokens` and `cacheWriteTokens`. */
  inputTokens: number;
  cachedInputTokens: number;
  cacheWriteTokens: number;
  outputTokens: number;
}

export const NO_USAGE: Readonly<UsageSums> = {
  calls: 0,
  costNanos: 0,
  estimatedNanos: 0,
  inputTokens: 0,
  cachedInputTokens: 0,
  cacheWriteTokens: 0,
  outputTokens: 0,
};

const USAGE_FIELDS = Object.keys(NO_USAGE) as (keyof UsageSums)[];

export const divideOrZero = (dividend: number, divisor: number): number => (divisor > 0 ? dividend / divisor : 0);

export const clampNumber = (value: number, firstBound: number, secondBound: number): number =>
  Math.min(Math.max(value, Math.min(firstBound, secondBound)), Math.max(firstBound, secondBound));

export const sumValues = <Item>(items: readonly Item[], getValue: (item: Item) => number): number =>
  items.reduce((sum, item) => sum + getValue(item), 0);

/** Returns `sums` plus `weight` times `added`. No field of the result is negative. */
export function addWeightedUsage(sums: UsageSums, added: UsageSums, weight: number): UsageSums {
  const result = { ...NO_USAGE };
  for (const field of USAGE_FIELDS) result[field] = Math.max(0, sums[field] + weight * added[field]);
  return result;
}

export const getAverageCall = (sums: UsageSums): UsageSums =>
  addWeightedUsage(NO_USAGE, sums, divideOrZero(1, sums.calls));

/** One agent's use of one model in a span of time. */
export interface ModelUsage {
  /** The billed calls that were not part of a request loop. */
  ordinary: UsageSums;
  repeated: UsageSums;
}

/** Nano-dollars per token. */
export interface TokenRates {
  input: number;
  cachedInput: number;
  cacheWrite: number;
  cacheWrite1h: number;
  output: number;
  hasLongContextRates: boolean;
}

export interface ModelComparison {
  modelId: string;
  rates: TokenRates;
  current: ModelUsage;
  baseline: ModelUsage;
  /** The average ordinary call of the baseline, or else of the whole seven days. Undefined if the model is new. */
  usualCall: UsageSums | undefined;
}

export interface AgentComparison {
  agent: string;
  models: ModelComparison[];
  totalNanos: bigint;
  baselineNanos: bigint;
  /** The number of days that the baseline averages: from 0 for a new agent to 7. */
  historyDayCount: number;
  /** The spend of the most expensive of those days. */
  peakDayNanos: bigint;
}
