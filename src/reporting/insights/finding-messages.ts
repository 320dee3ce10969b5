import { CACHE_MISS_ADVICE, LOOP_ADVICE } from "../../domain/alerts/templates/insight-templates";
import { formatNanos } from "../../lib/money";
import { formatCount, quoteInline } from "../../lib/text";
import { type CauseName, countAddedCalls, type Finding, findMaximum, getUsualCallNanos } from "./causes";
import {
  type AgentComparison,
  divideOrZero,
  getAverageCall,
  type ModelComparison,
  NO_USAGE,
  sumValues,
  type UsageSums,
} from "./model-usage";

interface MessageInput extends AgentComparison {
  model: ModelComparison;
  modelName: string;
  /** The model's average call in the period. */
  call: UsageSums;
  usualCall: UsageSums;
}

const MAX_MODEL_LENGTH = 60;

const formatModel = ({ modelId }: ModelComparison): string => quoteInline(modelId, MAX_MODEL_LENGTH);
const formatCost = (nanos: number): string => formatNanos(BigInt(Math.round(nanos)));
const formatInteger = (value: number): string => Math.round(value).toLocaleString("en-US");
const formatAverageCount = (value: number): string =>
  value < 10 ? `${Number(value.toFixed(1))}` : formatInteger(value);
const formatPercent = (part: number, whole: number): string => `${Math.round(100 * divideOrZero(part, whole))}%`;

function describeVolume({ agent, models, historyDayCount }: MessageInput): string {
  const callCount = sumValues(models, ({ current }) => current.ordinary.calls);
  const usualCount = sumValues(models, ({ baseline }) => baseline.ordinary.calls);
  const comparison =
    historyDayCount > 0 ? `against ${formatAverageCount(usualCount)} usually` : "and none in the seven days before";
  return `${agent} made ${formatCount(Math.round(callCount), "call")}, ${comparison}.`;
}

function describeSwitch({ agent, models, model, modelName, call }: MessageInput): string {
  const previousModel = findMaximum(
    models.filter((other) => other !== model),
    (other) => (countAddedCalls(other) < 0 ? -countAddedCalls(other) : -1 / other.baseline.ordinary.calls),
  );
  return (
    `${agent} made ${formatCount(model.current.ordinary.calls, "call")} to ${modelName}, ` +
    `against ${formatAverageCount(model.baseline.ordinary.calls)} usually. They cost ${formatCost(call.costNanos)} each, ` +
    `and its calls to ${formatModel(previousModel)} cost ${formatCost(getUsualCallNanos(previousModel))}.`
  );
}

function describeCache({ agent, modelName, call, usualCall }: MessageInput): string {
  const compareShares = (field: "cachedInputTokens" | "cacheWriteTokens", action: string): string =>
    `${formatPercent(call[field], call.inputTokens)} ${action}, against ${formatPercent(usualCall[field], usualCall.inputTokens)}`;
  const reads = `${agent} read ${compareShares("cachedInputTokens", `of its input to ${modelName} from the prompt cache`)} usually.`;
  if (call.cacheWriteTokens === 0) return reads;
  return `${reads} It wrote ${compareShares("cacheWriteTokens", "to the cache")}.`;
}

function describeRepeats({ agent, models, modelName }: MessageInput): string {
  const repeatCount = sumValues(models, ({ current }) => current.repeated.calls);
  const usualCount = sumValues(models, ({ baseline }) => baseline.repeated.calls);
  const comparison = usualCount > 0 ? `, against ${formatAverageCount(usualCount)} usually` : "";
  return `${agent} repeated an identical request to ${modelName} ${formatCount(repeatCount, "time")}${comparison}.`;
}

const DESCRIBERS: Record<CauseName, (input: MessageInput) => string> = {
  volume: describeVolume,
  switch: describeSwitch,
  cache: describeCache,
  repeats: describeRepeats,
  context: ({ agent, modelName, call, usualCall }) =>
    `${agent} sent ${formatInteger(call.inputTokens)} input tokens per call to ${modelName}, against ${formatInteger(usualCall.inputTokens)} usually.`,
  output: ({ agent, modelName, call, usualCall }) =>
    `${agent} received ${formatInteger(call.outputTokens)} output tokens per call from ${modelName}, against ${formatInteger(usualCall.outputTokens)} usually.`,
  rate: ({ agent, modelName, call, usualCall }) =>
    `${agent} paid ${formatCost(call.costNanos)} per call to ${modelName}, against ${formatCost(usualCall.costNanos)} usually. Its token counts do not explain this amount.`,
  estimates: ({ agent, modelName, model, call, usualCall }) =>
    `${formatCost(model.current.ordinary.estimatedNanos)} of ${agent}'s spend on ${modelName} is estimated: ` +
    `${formatPercent(call.estimatedNanos, call.costNanos)}, against ${formatPercent(usualCall.estimatedNanos, usualCall.costNanos)} usually.`,
};

const ADVICE: Record<CauseName, string> = {
  volume: "If that is unexpected, check what starts it, or lower its cap.",
  switch: "If it does not need that model, change its settings or restrict its allowed models.",
  cache: CACHE_MISS_ADVICE,
  repeats: LOOP_ADVICE,
  context: "Shorten or compact its conversations, or send smaller tool results.",
  output: "Lower its output limit or its reasoning effort.",
  rate: "Check the model's price, the service tier, and fees such as web searches.",
  estimates:
    "Estimates err high. Look for interrupted calls, expired holds and stale prices, and run: purser spend reconcile",
};

/** Says what changed, with its figures. Unless the finding is a saving, it also says what to do. */
export function buildFindingMessage(comparison: AgentComparison, { cause, extraNanos }: Finding): string {
  const { name, model } = cause;
  const description = DESCRIBERS[name]({
    ...comparison,
    model,
    modelName: formatModel(model),
    call: getAverageCall(model.current.ordinary),
    usualCall: model.usualCall ?? NO_USAGE,
  });
  return extraNanos > 0n ? `${description} ${ADVICE[name]}` : description;
}
