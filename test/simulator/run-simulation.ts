import assert from "node:assert/strict";
import { buildBudgetViews } from "../../src/domain/spend/views";
import { verifyLedger } from "../../src/operations/verify";
import { faultSteps } from "./fault-steps";
import { flowSteps } from "./flow-steps";
import { WINDOWS } from "./spend-model";
import { spendSteps } from "./spend-steps";
import { createSimulation, SCOPES } from "./simulation";
import { createStepError, expandWeights } from "./steps";

const STEPS = { ...spendSteps, ...flowSteps, ...faultSteps };

/** The relative frequency of each step. The weights add up to 1,000. */
const WEIGHTS: Record<keyof typeof STEPS, number> = {
  reserveCalls: 270,
  settleCall: 180,
  createChildToken: 16,
  revokeChildToken: 4,
  releaseCall: 25,
  correctCall: 15,
  freezeScope: 8,
  planUnfreeze: 45,
  planCap: 35,
  planPrice: 7,
  commitPlan: 110,
  topUpScope: 30,
  createFlow: 20,
  changeFlow: 130,
  advanceTime: 55,
  jumpClock: 15,
  restartWorker: 4,
  changeLease: 3,
  freezeFromCli: 3,
  failStorage: 3,
  failTelegram: 9,
  restoreTelegram: 11,
  deleteTopic: 2,
};

const toMicros = (usd) => (usd === null ? undefined : Math.round(usd * 1e6));

/** Compares the worker with the model. It runs after every step. */
async function assertInvariants({ worker, spendModel, flows, childTokens, telegram, alertCounts, fatalErrors }) {
  await worker.store.synchronize();
  const scopes = [...SCOPES, "tag:customer=z", ...(childTokens.at(-1)?.scopes ?? [])];
  for (const { scope, frozen, windows } of await worker.store.read(() => buildBudgetViews(worker, scopes))) {
    assert.equal(frozen, spendModel.frozenScopes.has(scope), `whether ${scope} is frozen`);
    for (const window of WINDOWS) {
      const { cap, booked, held } = spendModel.getUsage(scope, window);
      const { capUsd, committedUsd, untracked } = windows[window];
      assert.deepEqual(
        [toMicros(capUsd), toMicros(committedUsd)],
        [cap, untracked && cap === undefined ? 0 : booked + held],
        `the ${window} cap and total of ${scope}`,
      );
    }
  }

  const { problems, calls } = await verifyLedger(worker.store.database);
  assert.deepEqual(problems, [], "totals against the ledger");
  assert.equal(calls, spendModel.calls.length, "the number of calls in the ledger");

  for (const { flowId, status, revision } of flows) {
    const flow = await worker.store.read(() => worker.flowStore.find(flowId));
    assert.deepEqual([flow.status, flow.revision], [status, revision], `the status and revision of flow ${flowId}`);
  }
  for (const [kind, count] of Object.entries(spendModel.alertCounts))
    assert.equal(alertCounts[kind] ?? 0, count, `the number of ${kind} alerts`);
  assert.ok(telegram.topics.filter(({ deleted }) => !deleted).length <= 1, "there is more than one topic");
  assert.deepEqual(fatalErrors, []);
}

/** After Telegram recovers, every freeze alert must be delivered. */
async function waitForFreezeAlerts(simulation) {
  simulation.telegram.clearFailures();
  const isDelivered = (label) => simulation.telegram.messages.some(({ text }) => text.includes(label));
  await simulation.runTimersUntil(() => simulation.expectedFreezeReasons.every(isDelivered), simulation.holder, 2000);
}

/** Runs in a new home directory. `seed` determines every step; only the timing of Telegram's replies can vary. */
export async function runSimulation(seed: number, stepCount: number, injectBug?) {
  return runSteps(await createSimulation(seed, injectBug), { seed, stepCount });
}

/** Closes `simulation` afterwards. `steps` and `weights` add to the default ones, or replace them. */
export async function runSteps(simulation, { seed, stepCount, steps = {}, weights = {} }) {
  const weightedStepNames = expandWeights({ ...WEIGHTS, ...weights });
  const executedSteps: string[] = [];
  try {
    while (executedSteps.length < stepCount) {
      const name = simulation.random.pick(weightedStepNames);
      await (steps[name] ?? STEPS[name])(simulation, `step ${executedSteps.push(name)}.`);
      await assertInvariants(simulation);
    }
    await waitForFreezeAlerts(simulation);
    return {
      steps: executedSteps,
      counts: { admittedCalls: simulation.spendModel.calls.length, chatMessages: simulation.telegram.messages.length },
    };
  } catch (error) {
    throw createStepError(seed, executedSteps, error);
  } finally {
    await simulation.close();
  }
}
