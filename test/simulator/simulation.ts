import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { startWorker, type Worker } from "../../src/runtime/worker";
import { createFakeClock, subscribeToNoTicks } from "../support/clock";
import { startDatabaseRelay } from "../support/database-relay";
import { startTelegramServer } from "../support/fake-telegram-server";
import { writeSettings } from "../support/settings";
import { electHolder } from "./cluster-lease";
import { SpendModel } from "./spend-model";
import { createSeededRandom } from "./random";

export const AGENTS = ["a", "b"];
export const DOORS = ["openai", "groq"];
export const SCOPES = ["all", "key:openai", "key:groq", "agent:a", "agent:b", "tag:customer=x", "tag:customer=y"];
/** Includes another spelling of x, and a value that only the wildcard caps. */
export const CUSTOMERS = ["x", "X", "y", "z"];

const YEARLY_SCHEDULE = "0 0 1 7 *";
const SETTINGS = {
  // The model does not cover these jobs, so they are scheduled beyond the end of a run.
  jobs: { backup: YEARLY_SCHEDULE, digest: YEARLY_SCHEDULE, maintenanceSweep: YEARLY_SCHEDULE },
  flows: {
    thresholds: { queuedLostMs: Infinity, runningLostMs: Infinity, humanReviewLostMs: Infinity },
    rateLimits: { createPerSecPerController: Infinity, maxActivePerController: Infinity },
  },
};

/**
 * Starts a worker, a fake Telegram and the model. `injectBug` is applied to each worker that starts. The database is
 * an SQLite file, or PostgreSQL at `databaseUrl`, which each worker reaches through a relay of its own.
 */
export async function createSimulation(seed: number, injectBug?: (worker: Worker) => void, databaseUrl?: string) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "purser-simulator-"));
  writeSettings(home, SETTINGS);
  const spendModel = new SpendModel(Date.parse("2024-07-30T21:00:00Z"));
  // Telegram's clock is monotonic, and advances while timers run. The worker's wall clock does neither.
  let telegramTime = spendModel.now;
  const telegram = await startTelegramServer({ now: () => telegramTime });

  async function startProcess() {
    const clock = createFakeClock(new Date(spendModel.now).toISOString());
    const relay = databaseUrl && (await startDatabaseRelay(databaseUrl));
    const worker = await startWorker({
      env: { PURSER_HOME: home, PURSER_PORT: "0", PURSER_TOKEN: "simulator", ...telegram.env, ...relay?.env },
      clock,
      subscribeToTicks: subscribeToNoTicks,
      output: { write() {} },
      onAlert: ({ kind }) => simulation.countAlert(kind),
      onFatal: (error) => simulation.fatalErrors.push(error),
    });
    // Hashing the PIN would take most of the run, and has its own tests.
    worker.pin.verify = async () => {};
    injectBug?.(worker);
    const process = { worker, clock, relay };
    simulation.processes.add(process);
    return process;
  }

  const routingRandom = createSeededRandom(`${seed} routing`);
  const simulation = {
    home,
    random: createSeededRandom(seed),
    spendModel,
    telegram,
    flows: [],
    childTokens: [],
    openPlans: [],
    /** The `reason` of each freeze whose alert must be delivered. */
    expectedFreezeReasons: [],
    alertCounts: {},
    countAlert: (kind) => void (simulation.alertCounts[kind] = (simulation.alertCounts[kind] ?? 0) + 1),
    fatalErrors: [],
    callers: {},
    processes: new Set<{ worker: Worker; clock; relay }>(),
    holder: undefined,
    /** The worker that gets the next request: the lease holder, or on PostgreSQL a random one. */
    get worker(): Worker {
      return (databaseUrl ? routingRandom.pick([...simulation.processes]) : simulation.holder).worker;
    },
    isCluster: databaseUrl !== undefined,
    /** Waits until one process has the lease and has started its jobs. On PostgreSQL, any timer can move the lease. */
    async waitForHolder() {
      if (databaseUrl) simulation.holder = await electHolder(simulation);
    },
    startProcess,
    async stopProcess(process) {
      simulation.processes.delete(process);
      await simulation.awaitWithTimers(process.worker.stop(), process);
      process.relay?.close();
    },
    /** Advances the timers of one process until `condition` is true, without advancing its wall clock. */
    async runTimersUntil(condition, { clock } = simulation.holder, stepMs = 100) {
      for (const deadline = Date.now() + 30_000; !condition(); await yieldToEventLoop()) {
        if (Date.now() > deadline) throw new Error(`Timed out after 30 s waiting for ${condition}`);
        telegramTime += stepMs;
        clock.advance(stepMs);
        clock.set(spendModel.now);
        await new Promise((resolve) => setTimeout(resolve, 1));
      }
    },
    async awaitWithTimers(promise, process = simulation.holder) {
      let isSettled = false;
      const settled = promise.finally(() => (isSettled = true));
      await Promise.race([settled, new Promise((resolve) => setTimeout(resolve, 20))]);
      await simulation.runTimersUntil(() => isSettled, process);
      return settled;
    },
    advanceTime(ms) {
      spendModel.now += ms;
      telegramTime += ms;
      for (const { clock } of simulation.processes) clock.advance(ms);
    },
    async applyPlan(request) {
      const plan = await simulation.worker.plans.render(request, "simulator");
      return simulation.worker.plans.commit({ ...plan, pin: "" }, "simulator");
    },
    async close() {
      for (const process of simulation.processes) await simulation.stopProcess(process);
      await telegram.close();
      fs.rmSync(home, { recursive: true });
    },
  };

  simulation.holder = await startProcess();
  spendModel.observeTime();
  const doorSteps = DOORS.flatMap((door) => [
    { action: "go-live", door },
    { action: "price-set", door, points: [{ modelId: "m", ...spendModel.rates }], freshnessSlaDays: 3650 },
  ]);
  const agentSteps = AGENTS.map((name) => ({ action: "agent-add", name }));
  await simulation.applyPlan({
    action: "batch",
    steps: [...doorSteps, ...agentSteps, { action: "caps-adjust", scope: "all", dailyCapUsd: 2 }],
  });
  spendModel.setCap("all", "daily", 2_000_000);
  for (const name of AGENTS) simulation.callers[name] = simulation.worker.agents.find(name);
  return simulation;
}
