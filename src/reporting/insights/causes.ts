import type { FindingKind } from "../../contracts/insights";
import { type CallCostChange, splitCallCostChange } from "./call-cost-change";
import { type AgentComparison, divideOrZero, getAverageCall, type ModelComparison, sumValues } from "./model-usage";

export type CauseName = keyof CallCostChange | "volume" | "switch" | "repeats";

/** A part of the difference between an agent's spend and its baseline. */
export interface Cause {
  name: CauseName;
  extraNanos: number;
  /** The model that contributed most. */
  model: ModelComparison;
}

export interface Finding {
  kind: FindingKind;
  extraNanos: bigint;
  /** The largest of its causes. */
  cause: Cause;
}

const KINDS_BY_CAUSE: Record<CauseName, FindingKind> = {
  cache: "cache-miss",
  volume: "call-volume",
  switch: "model-change",
  rate: "model-change",
  context: "context-growth",
  output: "output-growth",
  repeats: "repeated-request",
  estimates: "estimates",
};

/** A finding below this share of the agent's largest one is added to that one. */
const MIN_FINDING_SHARE = 0.01;

export const countAddedCalls = ({ current, baseline }: ModelComparison): number =>
  current.ordinary.calls - baseline.ordinary.calls;

/** What one call costs before any change of its tokens. For a new model, that is its current cost. */
export const getUsualCallNanos = ({ usualCall, current }: ModelComparison): number =>
  (usualCall ?? getAverageCall(current.ordinary)).costNanos;

export const findMaximum = <Item>(items: readonly Item[], getValue: (item: Item) => number): Item =>
  items.reduce((maximum, item) => (getValue(item) > getValue(maximum) ? item : maximum));

function listModelCauses(model: ModelComparison): Cause[] {
  const { current, baseline, usualCall, rates } = model;
  const { calls } = current.ordinary;
  const change = usualCall && calls > 0 ? splitCallCostChange(usualCall, getAverageCall(current.ordinary), rates) : {};
  return [
    { name: "repeats", extraNanos: current.repeated.costNanos - baseline.repeated.costNanos, model },
    ...Object.entries<number>(change).map(([name, nanos]) => ({
      name: name as CauseName,
      extraNanos: nanos * calls,
      model,
    })),
  ];
}

/** Calls that one model lost and another gained are a switch. The other gains and losses are volume. */
function listCallCountCauses(models: ModelComparison[]): Cause[] {
  const gainingModels = models.filter((model) => countAddedCalls(model) > 0);
  const losingModels = models.filter((model) => countAddedCalls(model) < 0);
  const getAddedNanos = (model: ModelComparison): number => countAddedCalls(model) * getUsualCallNanos(model);
  const gainedCalls = sumValues(gainingModels, countAddedCalls);
  const lostCalls = -sumValues(losingModels, countAddedCalls);
  const lostCallNanos = divideOrZero(-sumValues(losingModels, getAddedNanos), lostCalls);
  const movedCalls = Math.min(gainedCalls, lostCalls);
  const baselineCalls = sumValues(models, ({ baseline }) => baseline.ordinary.calls);
  const baselineCallNanos = sumValues(models, ({ baseline }) => baseline.ordinary.costNanos) / baselineCalls;

  const gains = gainingModels.flatMap((model): Cause[] => {
    const callNanos = getUsualCallNanos(model);
    const surplusCalls = countAddedCalls(model) * (1 - movedCalls / gainedCalls);
    // What a new model costs above the agent's usual call is due to the model, even for an additional call.
    const isNewModel = !model.usualCall && baselineCalls > 0;
    const volumeNanos = surplusCalls * (isNewModel ? Math.min(callNanos, baselineCallNanos) : callNanos);
    const replacedNanos = (countAddedCalls(model) - surplusCalls) * lostCallNanos;
    return [
      { name: "volume", extraNanos: volumeNanos, model },
      { name: "switch", extraNanos: getAddedNanos(model) - volumeNanos - replacedNanos, model },
    ];
  });
  const losses = losingModels.map(
    (model): Cause => ({ name: "volume", extraNanos: getAddedNanos(model) * (1 - movedCalls / lostCalls), model }),
  );
  return [...gains, ...losses];
}

export function listCauses(models: ModelComparison[]): Cause[] {
  return [...listCallCountCauses(models), ...models.flatMap(listModelCauses)];
}

/** Returns at most one finding of each kind. Their `extraNanos` add up to exactly `totalNanos - baselineNanos`. */
export function listFindings({ models, totalNanos, baselineNanos }: AgentComparison): Finding[] {
  const causes = listCauses(models);
  const findings = [...new Set(causes.map(({ name }) => KINDS_BY_CAUSE[name]))].map((kind): Finding => {
    const kindCauses = causes.filter(({ name }) => KINDS_BY_CAUSE[name] === kind);
    const nanos = sumValues(kindCauses, ({ extraNanos }) => extraNanos);
    const cause = findMaximum(kindCauses, ({ extraNanos }) => extraNanos * Math.sign(nanos));
    return { kind, extraNanos: BigInt(Math.round(nanos)), cause };
  });

  const getMagnitude = ({ extraNanos }: Finding): number => Math.abs(Number(extraNanos));
  const largest = findMaximum(findings, getMagnitude);
  const others = findings.filter(
    (finding) => finding !== largest && getMagnitude(finding) > MIN_FINDING_SHARE * getMagnitude(largest),
  );
  const extraNanos = others.reduce((rest, finding) => rest - finding.extraNanos, totalNanos - baselineNanos);
  return extraNanos === 0n ? others : [{ ...largest, extraNanos }, ...others];
}
