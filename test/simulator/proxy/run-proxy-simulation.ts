import { createStepError, expandWeights } from "../steps";
import { BEHAVIOR_NAMES } from "./behaviors";
import { isUsageReported } from "./bill-model";
import { assertProxyInvariants, MAX_CLOCK_STEP_MS } from "./proxy-invariants";
import { createProxySimulation, DOORS, MODELS } from "./proxy-simulation";
import { advanceClock, assignBehavior, completeOpenCalls, proxySteps } from "./proxy-steps";

/** The relative frequency of each step. The weights add up to 100. */
const WEIGHTS: Record<keyof typeof proxySteps, number> = {
  sendMixedCalls: 17,
  sendBurst: 15,
  completeCalls: 30,
  disconnectCaller: 3,
  topUpScope: 17,
  freezeScope: 3,
  unfreezeScope: 7,
  advanceTime: 4,
  restartWorker: 2,
  changeBehavior: 2,
};
const WEIGHTED_STEP_NAMES = expandWeights(WEIGHTS);

/** Completes every call, so that the last check finds no open hold and no waiting caller. */
async function finishCallers(simulation) {
  while (simulation.activity.getAdmittedCount() > 0 || simulation.callers.some(({ isPending }) => isPending)) {
    if (simulation.provider.openCalls.size === 0) await advanceClock(simulation, MAX_CLOCK_STEP_MS);
    completeOpenCalls(simulation, 1);
    await assertProxyInvariants(simulation);
  }
}

function countResults({ callers, billModel: { calls } }) {
  const countCalls = (predicate) => calls.filter(predicate).length;
  return {
    requests: callers.length,
    providerCalls: calls.length,
    exactBookings: countCalls((call) => !call.errorStatus && isUsageReported(call)),
    retriedRequests: callers.filter(({ attemptCount }) => attemptCount > 1).length,
    continuedConversations: countCalls(({ body }) => body.previous_response_id),
    callsWithNewBehavior: countCalls(({ allowance }) => allowance),
    ...Object.fromEntries(BEHAVIOR_NAMES.map((name) => [name, countCalls(({ behavior }) => behavior?.name === name)])),
  };
}

/**
 * Drives the proxy over HTTP. Unless `behaviorNames` is given, the provider is honest if `seed` is a multiple of 3.
 * The seed fixes every random choice, but not the order in which concurrent requests arrive.
 */
export async function runProxySimulation(
  seed: number,
  stepCount: number,
  { injectBug = undefined, behaviorNames = seed % 3 === 0 ? [] : BEHAVIOR_NAMES } = {},
) {
  const simulation = Object.assign(await createProxySimulation(seed, injectBug), { behaviorNames });
  const executedSteps: string[] = [];
  try {
    for (const door of DOORS) for (const model of MODELS) assignBehavior(simulation, door, model);
    while (executedSteps.length < stepCount) {
      const name = simulation.random.pick(WEIGHTED_STEP_NAMES);
      executedSteps.push(name);
      await proxySteps[name](simulation);
      await assertProxyInvariants(simulation);
    }
    await finishCallers(simulation);
    return { steps: executedSteps, counts: countResults(simulation) };
  } catch (error) {
    throw createStepError(seed, executedSteps, error);
  } finally {
    await simulation.close();
  }
}
