import { setTimeout as delay } from "node:timers/promises";
import type * as ClientModule from "../../src/client";
import { createApiClient } from "../support/api";
import { FLOW_RATE_LIMITS } from "./api-load";
import { createFixture, runBenchmark, startInProcessWorker, startWorkerProcess } from "./fixture";
import { startBullMq } from "./flows-peer";
import {
  formatNumber,
  getPercentile,
  hasFlag,
  measureInterleaved,
  measureLongestStallMs,
  measureMedianMs,
  measureRate,
  printResult,
} from "./measure";

const [SMALL_FLOW_COUNT, LARGE_FLOW_COUNT] = [100, 100_000];
const WAKE_COUNT = 2000;
const WAKE_SPAN_MS = 4000;
const BACKLOG_SIZE = 10_000;
const REPLAY_STEP_COUNT = 1000;
const STATE = { topic: "a short piece of work", attempt: 1 };
const FLOW_SETTINGS = { sweepGraceMs: 0, rateLimits: FLOW_RATE_LIMITS };

const getPreciseTime = () => performance.timeOrigin + performance.now();

async function createFlowFixture(thresholds = {}) {
  const fixture = await createFixture({ settings: { flows: { ...FLOW_SETTINGS, thresholds } } });
  const worker = await startInProcessWorker(fixture);
  const caller = worker.agents.authenticate(fixture.token);
  const { flowRegistry } = worker;
  let flowCount = 0;

  const change = (flow, name, fields = {}) =>
    flowRegistry.change(caller, flow.flowId, name, { expectedRevision: flow.revision, ...fields });
  const create = async () =>
    (
      await flowRegistry.create(caller, {
        ownerKey: "bench",
        idempotencyKey: `key-${flowCount++}`,
        goal: "Bench",
        stateJson: STATE,
      })
    ).flow;
  const createRunning = async () => change(await create(), "start", { currentStep: "work" });
  const buildScheduledWait = (dueAt) => ({ kind: "scheduled-tick", dueAt });
  const createWaiting = async (waitJson) => change(await createRunning(), "wait", { waitJson });
  async function runFlowLifecycle() {
    const flow = await createWaiting(buildScheduledWait(Date.now() + 3_600_000));
    await change(await change(flow, "resume", { waitInstanceId: flow.waitInstanceId }), "finish");
  }
  return {
    fixture,
    worker,
    caller,
    change,
    create,
    createRunning,
    buildScheduledWait,
    createWaiting,
    runFlowLifecycle,
  };
}

async function repeatConcurrently(count, work) {
  let startedCount = 0;
  const runLoop = async () => {
    while (startedCount < count) await work(startedCount++);
  };
  await Promise.all(Array.from({ length: 256 }, runLoop));
}

/** Half of the flows have a `scheduled-tick` wait due in 7 days, and half an `external-call` wait. */
async function createFixtureWithWaitingFlows(count) {
  const flows = await createFlowFixture();
  const buildExternalCallWait = (index) => ({
    kind: "external-call",
    serviceId: "ci",
    correlationId: String(index).padStart(22, "0"),
  });
  await repeatConcurrently(count, (index) =>
    flows.createWaiting(
      index % 2 ? buildExternalCallWait(index) : flows.buildScheduledWait(Date.now() + 7 * 86_400_000 + index),
    ),
  );
  return flows;
}

async function measureThroughput(runJob) {
  const flows = await createFlowFixture();
  const rates = await measureInterleaved(5, {
    purser: () => measureRate(64, 1000, flows.runFlowLifecycle),
    ...(runJob && { bullmq: () => measureRate(64, 1000, () => runJob(STATE)) }),
  });
  printResult("Flows in process, 64 callers, five changes each", `${formatNumber(rates.purser)} flows/s`);
  if (runJob) {
    printResult(
      "BullMQ, 64 callers, appendfsync always",
      `${formatNumber(rates.bullmq)} jobs/s; Purser is ${formatNumber(rates.purser / rates.bullmq)}×`,
      {
        text: "at least 2×",
        isMet: rates.purser >= 2 * rates.bullmq,
      },
    );
  }
  await flows.worker.stop();
}

async function measureSteps() {
  const { PurserClient }: typeof ClientModule = require("../../dist/src/client"); // eslint-disable-line @typescript-eslint/no-var-requires
  const fixture = await createFixture({ settings: { flows: FLOW_SETTINGS } });
  const workerProcess = await startWorkerProcess(fixture);
  const { flows } = new PurserClient({ url: workerProcess.url, token: fixture.token });
  const buildFlow = (idempotencyKey) => ({ ownerKey: "steps", idempotencyKey, goal: "Bench" });
  let flowCount = 0;
  const runThreeSteps = () =>
    flows.run(buildFlow(`key-${flowCount++}`), async (step) => {
      for (const name of ["a", "b", "c"]) await step.run(name, async () => STATE);
      return STATE;
    });
  const { rate } = await measureInterleaved(5, { rate: () => measureRate(64, 2000, runThreeSteps) });
  printResult("flows.run through the client, 64 callers, three steps each", `${formatNumber(rate)} flows/s`, {
    text: "at least 1,100",
    isMet: rate >= 1100,
  });

  // Each run stops after the last stored step, so the flow stays live and the next run replays it.
  async function runUntilLastStep() {
    const controller = new AbortController();
    const run = flows.run({ ...buildFlow("replay"), signal: controller.signal }, async (step) => {
      for (let index = 0; index < REPLAY_STEP_COUNT; index++) await step.run(`step-${index}`, async () => STATE);
      controller.abort();
    });
    await run.catch((error) => {
      if (error !== controller.signal.reason) throw error;
    });
  }
  await runUntilLastStep();
  const replayMs = await measureMedianMs(9, runUntilLastStep);
  printResult(`Replaying ${formatNumber(REPLAY_STEP_COUNT)} stored steps`, `${formatNumber(replayMs)} ms`, {
    text: "under 200 ms",
    isMet: replayMs < 200,
  });
  await workerProcess.stop();
}

const buildDueTimes = () => {
  const first = Date.now() + 1500;
  return Array.from({ length: WAKE_COUNT }, (_, index) => first + Math.floor((index * WAKE_SPAN_MS) / WAKE_COUNT));
};
const formatPercentiles = (latenciesMs) =>
  `p50 ${formatNumber(getPercentile(latenciesMs, 0.5))} ms, p99 ${formatNumber(getPercentile(latenciesMs, 0.99))} ms`;

/** Time from `dueAt` until the wake is committed and a long poll of the event log returns it. */
async function measureWakeLatency(flows, runJob) {
  const { flowEventLog } = flows.worker;
  const running = [];
  await repeatConcurrently(WAKE_COUNT, async () => running.push(await flows.createRunning()));
  const times = buildDueTimes();
  const waiting = await Promise.all(
    running.map((flow, index) => flows.change(flow, "wait", { waitJson: flows.buildScheduledWait(times[index]) })),
  );
  const dueAts = new Map(waiting.map((flow) => [flow.flowId, flow.waitJson.dueAt]));

  const latenciesMs = [];
  for (let after = waiting.at(-1).eventSeq; latenciesMs.length < WAKE_COUNT; ) {
    const { events, next } = await flowEventLog.read({ after, wait: 10, limit: 1000 }, "bench");
    for (const { flowId } of events) latenciesMs.push(getPreciseTime() - dueAts.get(flowId));
    after = next;
  }
  printResult(
    `Wake latency, ${formatNumber(WAKE_COUNT)} due in ${WAKE_SPAN_MS / 1000} s, ${formatNumber(LARGE_FLOW_COUNT)} waiting`,
    formatPercentiles(latenciesMs),
    {
      text: "p99 at most 10 ms",
      isMet: getPercentile(latenciesMs, 0.99) <= 10,
    },
  );
  if (!runJob) return;
  const measureJobLatency = async (dueAt) => {
    const timestamp = Date.now();
    return (await runJob(STATE, { timestamp, delay: dueAt - timestamp })) - dueAt;
  };
  printResult(
    "BullMQ's delayed jobs, with no others waiting",
    formatPercentiles(await Promise.all(buildDueTimes().map(measureJobLatency))),
  );
}

async function measureScaling(small, large) {
  const createGetRequest = (path) => async (flows) => {
    const { status } = await createApiClient(() => flows.worker.url, flows.fixture.token).get(path);
    if (status !== 200) throw new Error(`GET ${path} returned status ${status}`);
  };
  const operations = {
    "Listing 50 waiting flows": ({ worker }) =>
      worker.flowReader.listFlows({ status: "waiting", controllerId: "bench", limit: 50 }),
    "GET /flows?limit=50": createGetRequest("/flows?limit=50"),
    "GET /flows/waiting?waitKind=reply": createGetRequest("/flows/waiting?waitKind=reply"),
    "GET /flows/events?limit=50": createGetRequest("/flows/events?limit=50"),
    "The overview in /status": ({ worker }) => worker.flowReader.getOverview(),
    Sweeping: ({ worker }) => worker.flowSweeper.markLost({ limit: 100 }),
    "Creating a flow, and ending it": async (flows) => flows.change(await flows.createRunning(), "finish"),
  };
  for (const [name, work] of Object.entries(operations)) {
    const ms = await measureInterleaved(7, {
      small: () => measureMedianMs(40, () => work(small)),
      large: () => measureMedianMs(40, () => work(large)),
    });
    printResult(
      `${name}, ${formatNumber(LARGE_FLOW_COUNT)} waiting`,
      `${formatNumber(ms.large)} ms, ${formatNumber(ms.large / ms.small)}× with ${SMALL_FLOW_COUNT}`,
      {
        text: "at most 2×",
        isMet: ms.large <= 2 * ms.small,
      },
    );
  }
}

/** Runs each job against a backlog of `BACKLOG_SIZE` flows, as after a long outage. */
async function measureJobStalls() {
  const flows = await createFlowFixture({ queuedLostMs: 1 });
  const { scheduler } = flows.worker;
  const measureJobStall = async (title, job, countRemaining) => {
    const stallMs = await measureLongestStallMs(job);
    if (countRemaining() > 0) throw new Error(`${title} left ${countRemaining()} flows unprocessed`);
    printResult(`Longest stall: ${title}`, `${formatNumber(stallMs)} ms`, {
      text: "at most 50 ms",
      isMet: stallMs <= 50,
    });
  };
  const createTimerCounter = (timer) => () => flows.worker.flowStore.countByTimer(timer);

  await scheduler.stop();
  await repeatConcurrently(BACKLOG_SIZE, () => flows.createWaiting(flows.buildScheduledWait(Date.now())));
  await measureJobStall(
    `dueWake, ${formatNumber(BACKLOG_SIZE)} due`,
    () => (scheduler.start(), scheduler.runNow("dueWake")),
    createTimerCounter("scheduled-tick"),
  );
  await repeatConcurrently(BACKLOG_SIZE, flows.create);
  await delay(5);
  await measureJobStall(
    `maintenanceSweep, ${formatNumber(BACKLOG_SIZE)} lost`,
    () => scheduler.runNow("maintenanceSweep"),
    createTimerCounter("queued"),
  );
}

runBenchmark(async () => {
  const runJob = hasFlag("peers") ? await startBullMq() : undefined;
  await measureThroughput(runJob);
  await measureSteps();
  const [small, large] = [
    await createFixtureWithWaitingFlows(SMALL_FLOW_COUNT),
    await createFixtureWithWaitingFlows(LARGE_FLOW_COUNT),
  ];
  await measureScaling(small, large);
  await measureWakeLatency(large, runJob);
  await measureJobStalls();
});
