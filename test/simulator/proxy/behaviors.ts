// How the provider bills a call. It shares no code with the worker. Amounts are integer micro-dollars.

export const PRICE = {
  inPerMtok: 1,
  outPerMtok: 10,
  maxInputTokens: 200_000,
  maxOutputTokens: 16_000,
  tiers: { priority: 2 },
};

export const BYTES_PER_TOKEN = 4;

/**
 * Each factory draws the parameters of one behavior, and returns a function from an honest bill to the changed fields.
 * `magnitude` is set if the cost can exceed what the request shows. A higher magnitude counts as a new behavior.
 */
const BEHAVIOR_FACTORIES = {
  ignoresOutputLimit(random) {
    const baseTokens = random.pick([1100, 4200, 9000]);
    return ({ outputLimit }, callRandom) => {
      if (outputLimit === 0) return {};
      const outputTokens = baseTokens + callRandom.pick([0, 0, 0, 500]);
      return { outputTokens, magnitude: outputTokens > outputLimit ? outputTokens : 0 };
    };
  },
  hidesInput(random) {
    const hiddenTokens = random.pick([20_000, 60_000]);
    return ({ inputTokens }) => ({ inputTokens: inputTokens + hiddenTokens, magnitude: 1 });
  },
  selectsPremiumTier:
    () =>
    ({ outputLimit }) =>
      outputLimit === 0 ? {} : { tier: "priority", multiplier: PRICE.tiers.priority, magnitude: 1 },
  statesHigherCost(random) {
    const multiplier = random.pick([2, 5]);
    return () => ({ multiplier, magnitude: 1 });
  },
  reportsZeroUsage(random) {
    const reportedUsage = random.pick([{ input: 0, output: 0 }, { input: 0 }, { output: 0 }]);
    return ({ typicalInputTokens }) => ({ reportedUsage, inputTokens: typicalInputTokens });
  },
  resetsConnections: () => (_, callRandom) => ({ reset: callRandom.pick(["before-headers", "in-body", undefined]) }),
};

export const BEHAVIOR_NAMES = Object.keys(BEHAVIOR_FACTORIES);

/** A behavior applies to every call to its model, or only to those with `requiredField`. */
export function createBehavior(name, random, requiredField?) {
  return { name, requiredField, changeBill: BEHAVIOR_FACTORIES[name](random) };
}

/** An honest call often uses all that its request allows, so that a hold that is too small shows. */
export function calculateBill({ promptBytes, historyTokens, outputLimit }, behavior, random) {
  const typicalInputTokens = historyTokens + Math.ceil(promptBytes / BYTES_PER_TOKEN);
  const honestBill = {
    outputLimit,
    typicalInputTokens,
    inputTokens: random.chooseOneIn(2) ? historyTokens + promptBytes : typicalInputTokens,
    outputTokens: outputLimit > 0 && random.chooseOneIn(3) ? 1 + random.nextInteger(outputLimit) : outputLimit,
    multiplier: 1,
    magnitude: 0,
  };
  const bill = { ...honestBill, ...behavior?.changeBill(honestBill, random) };
  const tokenMicros = bill.inputTokens * PRICE.inPerMtok + bill.outputTokens * PRICE.outPerMtok;
  return { ...bill, costMicros: tokenMicros * bill.multiplier };
}
