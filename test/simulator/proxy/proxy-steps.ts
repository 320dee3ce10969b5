import assert from "node:assert/strict";
import { didSucceed } from "../spend-steps";
import { createBehavior } from "./behaviors";
import { UNKNOWN_FIELDS } from "./billing-provider";
import { createRandomTarget, startCaller } from "./callers";
import { assertProxyInvariants, MAX_CLOCK_STEP_MS, readBudget } from "./proxy-invariants";
import { DOORS, MODELS, SCOPES } from "./proxy-simulation";

const MINUTE_MS = 60_000;

/** Completes each open call with a probability of 1 in `denominator`. */
export function completeOpenCalls({ provider, billModel, random }, denominator) {
  for (const call of [...provider.openCalls].sort((a, b) => a.caller.index - b.caller.index)) {
    if (!random.chooseOneIn(denominator)) continue;
    billModel.recordAnswer(call);
    provider.completeCall(call);
  }
}

export async function advanceClock(simulation, durationMs) {
  for (let remainingMs = durationMs; remainingMs > 0; remainingMs -= MAX_CLOCK_STEP_MS) {
    simulation.clock.advance(Math.min(remainingMs, MAX_CLOCK_STEP_MS));
    await simulation.worker.scheduler.runDueJobs();
    await assertProxyInvariants(simulation);
  }
}

/** Replaces the behavior of one model with one of `behaviorNames`. Only OpenRouter states costs. */
export function assignBehavior({ provider, random, behaviorNames }, door, model) {
  const name = random.pick(behaviorNames.filter((name) => name !== "statesHigherCost" || door === "openrouter"));
  if (!name) return;
  const requiredField = random.chooseOneIn(4) ? random.pick(UNKNOWN_FIELDS) : undefined;
  provider.behaviors.set(`${door} ${model}`, createBehavior(name, random, requiredField));
}

export const proxySteps = {
  sendMixedCalls(simulation) {
    for (let count = 1 + simulation.random.nextInteger(4); count > 0; count--)
      startCaller(simulation, createRandomTarget(simulation));
  },

  /** Concurrent calls with one signature. */
  sendBurst(simulation) {
    const target = createRandomTarget(simulation);
    for (let count = 3 + simulation.random.nextInteger(8); count > 0; count--) startCaller(simulation, target);
  },

  completeCalls: (simulation) => completeOpenCalls(simulation, simulation.random.pick([1, 2, 4])),

  disconnectCaller({ callers, random }) {
    random.pick(callers.filter(({ isPending }) => isPending))?.disconnect();
  },

  /** Tops up the scope that has the least left. */
  async topUpScope(simulation) {
    const { worker, billModel, bookedMicros, random } = simulation;
    const getUnbookedMicros = (scope) => billModel.caps.get(scope).capMicros - bookedMicros.get(scope);
    const [scope] = [...billModel.caps.keys()].sort((a, b) => getUnbookedMicros(a) - getUnbookedMicros(b));
    const amountUsd = random.pick([0.05, 0.2, 0.5, 2]);
    if (await didSucceed(simulation.applyPlan({ action: "top-up", scope, amountUsd })))
      billModel.setCap(scope, readBudget(worker, scope).capMicros, bookedMicros.get(scope));
  },

  async freezeScope({ api, random, frozenScopes }) {
    const scope = random.pick(SCOPES);
    assert.equal((await api.freeze(scope)).status, 200, `the status of the freeze of ${scope}`);
    frozenScopes.add(scope);
  },

  async unfreezeScope(simulation) {
    const scope = simulation.random.pick([...simulation.frozenScopes]);
    if (simulation.frozenScopes.delete(scope)) await simulation.applyPlan({ action: "unfreeze", scope });
  },

  advanceTime: (simulation) =>
    advanceClock(simulation, simulation.random.pick([1000, 31_000, 31_000, 5 * MINUTE_MS, 16 * MINUTE_MS])),

  /** Some calls end while the worker drains, and it aborts the others. */
  async restartWorker(simulation) {
    const stopping = simulation.worker.stop();
    completeOpenCalls(simulation, 2);
    // A call that one step of the clock sends must reach the provider before the next step can abort it.
    await simulation.waitForStop(stopping, simulation.waitForQuiescence);
    await simulation.startWorker();
  },

  changeBehavior: (simulation) =>
    assignBehavior(simulation, simulation.random.pick(DOORS), simulation.random.pick(MODELS)),
};
