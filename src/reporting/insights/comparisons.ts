import type { PricePoint } from "../../contracts/price-point";
import { createRateCard } from "../../domain/pricing/rate-card";
import { maxBigInt } from "../../lib/money";
import { BASELINE_DAY_COUNT, type ComparisonRange } from "./comparison-ranges";
import {
  addWeightedUsage,
  type AgentComparison,
  divideOrZero,
  getAverageCall,
  type ModelComparison,
  type ModelUsage,
  NO_USAGE,
  type TokenRates,
  type UsageSums,
} from "./model-usage";
import type { PriceLookup, UsageRow } from "./usage-repository";

type GetWeight = (range: ComparisonRange) => number;

/** A row, with the range that its `rangeIndex` names. */
interface RangedRow extends Pick<UsageRow, "kind" | "agent" | "door" | "modelKey" | "costNanos"> {
  range: ComparisonRange;
  usage: UsageSums;
}

const TOKENS_PER_RATE = 1e6;

const isBaselineDay = ({ dayIndex }: ComparisonRange): boolean => dayIndex >= 1 && dayIndex <= BASELINE_DAY_COUNT;
const getPeriodWeight: GetWeight = ({ dayIndex }) => Number(dayIndex === 0);

function toRangedRow(row: UsageRow, range: ComparisonRange): RangedRow {
  const { kind, agent, door, modelKey, costNanos } = row;
  const { calls, inputTokens, cachedInputTokens, cacheWriteTokens, outputTokens } = row;
  const usage = {
    calls,
    costNanos: Number(costNanos),
    estimatedNanos: Number(row.estimatedNanos),
    inputTokens,
    cachedInputTokens,
    cacheWriteTokens,
    outputTokens,
  };
  return { kind, agent, door, modelKey, costNanos, range, usage };
}

function groupRows(rows: RangedRow[], getKey: (row: RangedRow) => string | number): RangedRow[][] {
  const groups = new Map<string | number, RangedRow[]>();
  for (const row of rows) {
    if (!groups.has(getKey(row))) groups.set(getKey(row), []);
    groups.get(getKey(row))!.push(row);
  }
  return [...groups.values()];
}

/** A free door has no price, and all of its rates are zero. */
function getTokenRates(point: PricePoint | undefined): TokenRates {
  const rateCard = point && createRateCard(0, point, null);
  const getRate = (unit: Exclude<keyof TokenRates, "hasLongContextRates">): number =>
    Number(rateCard?.rates[unit] ?? 0) / TOKENS_PER_RATE;
  return {
    input: getRate("input"),
    cachedInput: getRate("cachedInput"),
    cacheWrite: getRate("cacheWrite"),
    cacheWrite1h: getRate("cacheWrite1h"),
    output: getRate("output"),
    hasLongContextRates: Boolean(rateCard?.bands.length),
  };
}

function sumModelUsage(rows: RangedRow[], getWeight: GetWeight): ModelUsage {
  const sums: Record<UsageRow["kind"], UsageSums> = { all: NO_USAGE, repeated: NO_USAGE, unbilled: NO_USAGE };
  for (const { kind, range, usage } of rows) {
    const weight = getWeight(range);
    if (weight !== 0) sums[kind] = addWeightedUsage(sums[kind], usage, weight);
  }
  const { all, unbilled } = sums;
  // A correction, or a loop that crosses the start of the range, can make the repeats exceed the total.
  const repeatedScale = Math.min(1, divideOrZero(all.costNanos, sums.repeated.costNanos));
  const repeated = addWeightedUsage(NO_USAGE, sums.repeated, repeatedScale);
  repeated.estimatedNanos = repeated.costNanos * divideOrZero(all.estimatedNanos, all.costNanos);
  const ordinary = addWeightedUsage(addWeightedUsage(all, repeated, -1), unbilled, -1);
  // The rounding error of a weighted sum must not count as a call, and a cost needs a call to be attributed to.
  if (ordinary.calls < 1e-6) ordinary.calls = Number(ordinary.costNanos >= 1);
  return { ordinary, repeated };
}

function compareModel(rows: RangedRow[], historyDayCount: number, findPrice: PriceLookup): ModelComparison {
  const { door, modelKey } = rows[0]!;
  const baseline = sumModelUsage(rows, ({ weight }) => divideOrZero(weight, historyDayCount));
  const usualSums =
    baseline.ordinary.calls > 0
      ? baseline.ordinary
      : sumModelUsage(rows, (range) => Number(isBaselineDay(range))).ordinary;
  return {
    modelId: modelKey,
    rates: getTokenRates(findPrice(door, modelKey)),
    current: sumModelUsage(rows, getPeriodWeight),
    baseline,
    usualCall: usualSums.calls > 0 ? getAverageCall(usualSums) : undefined,
  };
}

function sumCostNanos(rows: RangedRow[], getWeight: GetWeight): bigint {
  return rows.reduce((sum, row) => (row.kind === "all" ? sum + row.costNanos * BigInt(getWeight(row.range)) : sum), 0n);
}

function compareAgent(rows: RangedRow[], findPrice: PriceLookup): AgentComparison {
  const baselineRows = rows.filter(({ range }) => isBaselineDay(range));
  const firstDayIndex = rows.reduce((maximum, { range }) => Math.max(maximum, range.dayIndex), 0);
  const historyDayCount = baselineRows.length > 0 ? Math.min(firstDayIndex, BASELINE_DAY_COUNT) : 0;
  return {
    agent: rows[0]!.agent,
    models: groupRows(rows, ({ door, modelKey }) => `${door} ${modelKey}`).map((modelRows) =>
      compareModel(modelRows, historyDayCount, findPrice),
    ),
    totalNanos: sumCostNanos(rows, getPeriodWeight),
    baselineNanos: sumCostNanos(baselineRows, ({ weight }) => weight) / BigInt(historyDayCount || 1),
    historyDayCount,
    peakDayNanos: groupRows(baselineRows, ({ range }) => range.dayIndex)
      .map((dayRows) => sumCostNanos(dayRows, () => 1))
      .reduce(maxBigInt, 0n),
  };
}

/** Compares each agent's usage in the period with its average over the days before, or those since its first call. */
export function compareAgents(rows: UsageRow[], ranges: ComparisonRange[], findPrice: PriceLookup): AgentComparison[] {
  const rangedRows = rows.map((row) => toRangedRow(row, ranges[row.rangeIndex]!));
  return groupRows(rangedRows, ({ agent }) => agent.toLowerCase()).map((agentRows) =>
    compareAgent(agentRows, findPrice),
  );
}
