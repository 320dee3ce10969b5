import assert from "node:assert/strict";
import { openStore } from "../../src/db/open-store";
import { createSpendComponents } from "../../src/runtime/spend-components";
import { createErrorResponse, createRateLimitResponse } from "../support/fake-telegram-chats";
import { takeOverLease, waitUntilAdmitting } from "./cluster-lease";
import { wakeIfDue } from "./flow-model";
import { requestAdmission, recordFreeze, createRandomRequest } from "./spend-steps";
import { SCOPES } from "./simulation";

const MINUTE_MS = 60_000;

/** Runs the jobs that are due at the new time, and applies their expected effects to the model. */
export async function runDueJobsAndModel(simulation) {
  await simulation.waitForHolder();
  const { spendModel } = simulation;
  const { worker } = simulation.holder;
  await worker.scheduler.runDueJobs();
  for (const job of ["reserveExpiry", "dueWake"]) await worker.scheduler.runNow(job);
  spendModel.bookExpiredHolds();
  for (const flow of simulation.flows) wakeIfDue(flow, spendModel.now);
  // The worker deletes expired plans after a delay, and setting the clock back does not restore them.
  simulation.openPlans = simulation.openPlans.filter(({ expiresAt }) => spendModel.now < expiresAt + 10 * MINUTE_MS);
}

export const faultSteps = {
  async advanceTime(simulation) {
    simulation.advanceTime(
      simulation.random.pick([1000, 20_000, MINUTE_MS, 4 * MINUTE_MS, 16 * MINUTE_MS, 60 * MINUTE_MS]),
    );
    await runDueJobsAndModel(simulation);
  },

  async jumpClock(simulation) {
    simulation.spendModel.now += simulation.random.pick([-26 * 60, -90, -5, 5, 90, 26 * 60, 31 * 24 * 60]) * MINUTE_MS;
    for (const { clock } of simulation.processes) clock.set(simulation.spendModel.now);
    await runDueJobsAndModel(simulation);
  },

  async restartWorker(simulation) {
    await simulation.stopProcess(simulation.holder);
    simulation.advanceTime(simulation.random.pick([0, MINUTE_MS, 20 * MINUTE_MS, 24 * 60 * MINUTE_MS]));
    simulation.holder = await simulation.startProcess();
    await runDueJobsAndModel(simulation);
  },

  /** The lease holder stalls and a standby takes over. The previous holder must then refuse a call. */
  async changeLease(simulation) {
    const stalledHolder = simulation.holder;
    await waitUntilAdmitting(simulation, stalledHolder);
    const standby = await simulation.startProcess();
    await takeOverLease(simulation, standby);
    simulation.holder = standby;

    const result = await requestAdmission(simulation, createRandomRequest(simulation), stalledHolder.worker);
    assert.equal(result.reason, "lease-liveness-unconfirmed", "the admission result of a replaced lease holder");
    await simulation.stopProcess(stalledHolder);
    await runDueJobsAndModel(simulation);
  },

  /** Freezes through a separate database connection, as the CLI does. */
  async freezeFromCli(simulation, label) {
    const scope = simulation.random.pick(SCOPES);
    const store = await openStore(simulation.worker.settings);
    const { freezes, outbox } = createSpendComponents({ ...simulation.worker, store });
    outbox.onRaised.subscribe(({ kind }) => simulation.countAlert(kind));
    await freezes.freeze({ scope, actor: "cli", reason: label });
    await store.close();
    recordFreeze(simulation, scope, label);
  },

  async failStorage(simulation, label) {
    const { store, freezes } = simulation.worker;
    const scope = simulation.random.pick(SCOPES);
    store.driver.db.pragma("query_only = true");
    assert.equal(
      (await simulation.awaitWithTimers(requestAdmission(simulation, createRandomRequest(simulation)))).reason,
      "ledger-error",
      "the admission result while writes fail",
    );
    await freezes.freeze({ scope, actor: "simulator", reason: label });
    store.driver.db.pragma("query_only = false");
    await store.write(() => {});
    recordFreeze(simulation, scope, label);
  },

  failTelegram({ telegram, random }) {
    const failure = random.pick([
      "reset",
      "html-502",
      "lost-reply",
      createRateLimitResponse(3),
      createErrorResponse(500, "Internal Server Error"),
    ]);
    telegram.injectFailure(random.pick(["*", "sendMessage", "createForumTopic", "getUpdates"]), failure, {
      times: random.pick([1, 3, Infinity]),
    });
  },

  restoreTelegram: ({ telegram }) => telegram.clearFailures(),

  deleteTopic({ telegram }) {
    for (const topic of telegram.topics) topic.deleted = true;
  },
};
