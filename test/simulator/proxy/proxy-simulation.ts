import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setImmediate as yieldToEventLoop, setTimeout as sleep } from "node:timers/promises";
import { startWorker, type Worker } from "../../../src/runtime/worker";
import { ADMIN_TOKEN, createApiClient } from "../../support/api";
import { createFakeClock, subscribeToNoTicks } from "../../support/clock";
import { writeSettings } from "../../support/settings";
import { createSeededRandom } from "../random";
import { PRICE } from "./behaviors";
import { BillModel } from "./bill-model";
import { startBillingProvider } from "./billing-provider";
import { trackProxyActivity } from "./proxy-activity";

export const HOLD_WAIT_MS = 240_000;
export const TOP_UP_WAIT_MS = 120_000;
const IDLE_TIMEOUT_MS = 15 * 60_000;
const QUIESCENCE_TIMEOUT_MS = 30_000;

const DOOR_WIRES = {
  openai: "openai",
  openrouter: "openai",
  custom: "openai",
  anthropic: "anthropic",
  gemini: "gemini",
};
export const DOORS = Object.keys(DOOR_WIRES);
export const MODELS = ["m1", "m2"];

const AGENT_OPTIONS = {
  a: {},
  b: { keepOutputLimit: true },
  c: { clampOutput: true, topUpWaitSeconds: TOP_UP_WAIT_MS / 1000 },
};
export const AGENTS = Object.keys(AGENT_OPTIONS);
export const SCOPES = ["all", ...DOORS.map((door) => `key:${door}`), ...AGENTS.map((agent) => `agent:${agent}`)];

const CHAINS = {
  openai: ["openai", "custom", "openrouter"].map((door) => ({ door, modelId: "m1" })),
  anthropic: MODELS.map((modelId) => ({ door: "anthropic", modelId })),
  gemini: MODELS.map((modelId) => ({ door: "gemini", modelId })),
};

/** Starts a worker on a SQLite file and the provider. `injectBug` is applied to each worker that starts. */
export async function createProxySimulation(seed: number, injectBug?: (worker: Worker) => void) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "purser-simulator-"));
  const random = createSeededRandom(seed);
  // A run stays within this month, so each monthly cap applies to all of its calls.
  const clock = createFakeClock("2024-07-01T09:00:00Z");
  const billModel = new BillModel();
  const callers = [];
  const provider = await startBillingProvider({ seed, clock, callers, onCall: recordArrival });
  writeSettings(home, {
    doors: Object.fromEntries(
      DOORS.map((door) => [door, { wire: DOOR_WIRES[door], baseUrl: `${provider.url}/${door}` }]),
    ),
    chains: CHAINS,
    proxy: { holdWaitMs: HOLD_WAIT_MS, idleTimeoutMs: IDLE_TIMEOUT_MS },
    // A backup would take most of the run.
    jobs: { backup: "0 0 1 1 *", digest: "0 0 1 1 *" },
  });
  const activity = trackProxyActivity(clock);

  function recordArrival(call) {
    call.admission = activity.findAdmission(call.caller.index);
    if (!call.admission) simulation.violations.push(`${call.path} reached the provider without a hold`);
    billModel.recordArrival(call, ({ caller, admission }) => activity.findAdmission(caller.index) === admission);
    const frozenScope = call.scopes.find((scope) => simulation.frozenScopes.has(scope));
    if (frozenScope) simulation.violations.push(`${call.path} reached the provider after the freeze of ${frozenScope}`);
  }

  /** Whether nothing can happen until the provider responds or the clock advances. */
  function isQuiescent() {
    const { openCalls } = provider;
    return (
      activity.isIdle(callers.filter(({ isPending }) => isPending).length, openCalls.size) &&
      [...openCalls].every(({ arrivedAt }) => clock.monotonicNow() - arrivedAt < IDLE_TIMEOUT_MS)
    );
  }

  const simulation = {
    ...{ random, clock, provider, billModel, callers, activity },
    worker: undefined as Worker,
    api: createApiClient(() => simulation.worker.url),
    agentTokens: {},
    /** The scopes whose freeze has been acknowledged. */
    frozenScopes: new Set<string>(),
    /** Broken invariants that were detected outside a step. */
    violations: [] as string[],
    /** By scope, as of the last check. */
    bookedMicros: new Map(SCOPES.map((scope) => [scope, 0])),
    bookedMicrosByCallId: new Map<number, number>(),
    async startWorker() {
      simulation.worker = await startWorker({
        env: {
          ...{ PURSER_HOME: home, PURSER_PORT: "0", PURSER_TOKEN: ADMIN_TOKEN },
          ...Object.fromEntries(DOORS.map((door) => [`PURSER_KEY_${door.toUpperCase()}`, `provider-key-of-${door}`])),
        },
        clock,
        subscribeToTicks: subscribeToNoTicks,
        output: { write() {} },
        onFatal: (error) => simulation.violations.push(`fatal error: ${error.message}`),
      });
      // Hashing the PIN would take most of the run, and has its own tests.
      simulation.worker.pin.verify = async () => {};
      simulation.worker.health.reportUnexpectedError = (error, summary) =>
        simulation.violations.push(`${summary}: ${(error as Error).stack}`);
      simulation.worker.ledger.onBooked.subscribe((_, call, { costNanos }) =>
        simulation.bookedMicrosByCallId.set(call.id, Number(costNanos) / 1000),
      );
      injectBug?.(simulation.worker);
    },
    /** Resolves once the worker has stopped. It runs the clock, so that the calls that are still open are aborted. */
    async waitForStop(stopping: Promise<void>, beforeClockStep = async () => {}) {
      let isStopped = false;
      const stopped = stopping.finally(() => (isStopped = true));
      while (!isStopped) {
        await beforeClockStep();
        if (activity.getAdmittedCount() > 0) clock.advance(10_000);
        await sleep(1);
      }
      await stopped;
    },
    async waitForQuiescence() {
      const deadline = Date.now() + QUIESCENCE_TIMEOUT_MS;
      for (await yieldToEventLoop(); !isQuiescent(); await sleep(1)) {
        if (Date.now() < deadline) continue;
        throw new Error(
          `A call made no progress for ${QUIESCENCE_TIMEOUT_MS} ms: ${activity.describe()}, ${provider.openCalls.size} open at the provider`,
        );
      }
    },
    async applyPlan(request) {
      const plan = await simulation.worker.plans.render(request, "simulator");
      return simulation.worker.plans.commit({ ...plan, pin: "" }, "simulator");
    },
    async close() {
      provider.close();
      for (const caller of callers) caller.disconnect();
      await simulation.waitForStop(simulation.worker.stop());
      activity.restore();
      fs.rmSync(home, { recursive: true });
    },
  };

  await simulation.startWorker();
  for (const [name, options] of Object.entries(AGENT_OPTIONS))
    simulation.agentTokens[name] = (await simulation.applyPlan({ action: "agent-add", name, ...options })).token;
  const points = MODELS.map((modelId) => ({ modelId, ...PRICE }));
  const steps: object[] = DOORS.flatMap((door) => [
    { action: "go-live", door },
    { action: "price-set", door, points },
  ]);
  for (const scope of SCOPES.filter((scope) => scope === "all" || random.chooseOneIn(4))) {
    const capMicros = random.pick([200_000, 500_000, 2_000_000]);
    steps.push({ action: "caps-adjust", scope, monthlyCapUsd: capMicros / 1e6 });
    billModel.setCap(scope, capMicros, 0);
  }
  await simulation.applyPlan({ action: "batch", steps });
  return simulation;
}
