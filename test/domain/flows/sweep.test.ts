import { expect, test } from "vitest";
import { DAY_MS, HOUR_MS } from "../../../src/lib/clock";
import {
  createAgentCallbackWait,
  createExternalCallWait,
  createReplyWait,
  createReviewWait,
  createTickWait,
  startFlows,
} from "./support";

test("each state is marked lost exactly at its timeout, with one alert per flow", async () => {
  const { purser, scout, clock } = await startFlows();
  const startedAt = clock.now();
  const neverLost = await scout.createWaiting(createTickWait(startedAt + 900 * DAY_MS));
  const timeline = [
    [6 * HOUR_MS, [await scout.createRunning()]],
    [DAY_MS + HOUR_MS, [await scout.createWaiting(createExternalCallWait({ deadline: startedAt + DAY_MS }))]],
    [
      7 * DAY_MS,
      [
        await scout.create(),
        await scout.createWaiting(createReplyWait()),
        await scout.createWaiting(createExternalCallWait()),
        await scout.createWaiting(createAgentCallbackWait()),
      ],
    ],
    [20 * DAY_MS + HOUR_MS, [await scout.createWaiting(createExternalCallWait({ deadline: startedAt + 20 * DAY_MS }))]],
    [30 * DAY_MS, [await scout.createWaiting(createReviewWait())]],
  ];
  const sweepAndGetStatuses = async (elapsedMs, flows) => {
    clock.advance(startedAt + elapsedMs - clock.now());
    await purser.runJob("maintenanceSweep");
    return [...new Set(await Promise.all(flows.map(async (flow) => (await scout.read(flow)).status)))];
  };
  for (const [afterMs, flows] of timeline) {
    expect(await sweepAndGetStatuses(afterMs - 1, flows)).not.toContain("lost");
    expect(await sweepAndGetStatuses(afterMs, flows)).toEqual(["lost"]);
  }

  const eventCount = (await scout.listEvents()).length;
  expect(await sweepAndGetStatuses(800 * DAY_MS, [neverLost])).toEqual(["waiting"]);
  expect(await scout.listEvents()).toHaveLength(eventCount);
  expect(purser.listAlerts("flow-lost")).toHaveLength(8);
  expect(purser.listAlerts("flow-lost")[0].text).toContain("no heartbeat for 6 hours");
});

test("a review can be approved after 8 days, and is lost after 31", async () => {
  const { purser, scout, admin, clock } = await startFlows();
  const olderFlow = await scout.createWaiting(createReviewWait());
  clock.advance({ days: 23 });
  const newerFlow = await scout.createWaiting(createReviewWait());
  clock.advance({ days: 8 });
  await purser.runDueJobs();

  const approveReview = ({ flowId, waitInstanceId }) =>
    admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict: "approved" });
  expect((await approveReview(newerFlow)).body.status).toBe("running");
  expect(await approveReview(olderFlow)).toMatchObject({ status: 410, body: { current: { status: "lost" } } });
  expect(purser.listAlerts("flow-lost")).toMatchObject([{ text: expect.stringContaining(olderFlow.flowId) }]);
});

test("a heartbeat that precedes the sweep in the write queue prevents the timeout", async () => {
  const { purser, scout, clock } = await startFlows();
  const flow = await scout.createRunning();
  const { flowRegistry, flowSweeper, agents, scheduler } = purser.worker;
  await scheduler.stop();
  clock.advance({ hours: 7 });
  const ping = flowRegistry.change(agents.authenticate(scout.token), flow.flowId, "ping", {});
  expect(await flowSweeper.markLost({ limit: 10 })).toBe(0);
  expect(await ping).toMatchObject({ status: "running", revision: flow.revision });
});

test("a resume counts as a heartbeat, and another agent's cancel request does not", async () => {
  const { purser, scout, other, anonymous, clock } = await startFlows();
  const [inactiveFlow, waiting] = [await scout.createRunning(), await scout.createWaiting(createExternalCallWait())];
  clock.advance({ hours: 5 });
  await other.change(inactiveFlow, "cancel-request");
  await anonymous.tryCallback(waiting);
  clock.advance({ hours: 2 });
  await purser.runJob("maintenanceSweep");
  expect([(await scout.read(inactiveFlow)).status, (await scout.read(waiting)).status]).toEqual(["lost", "running"]);
});

test.each(["a start", "a clock jump"])("after %s no flow is marked lost for five minutes", async (cause) => {
  const { purser, scout, clock } = await startFlows();
  const [activeFlow, inactiveFlow] = [await scout.createRunning(), await scout.createRunning()];
  clock.advance({ minutes: 10 });
  if (cause === "a start") await purser.restart(() => clock.advance({ hours: 9 }));
  else clock.set(clock.now() + 9 * HOUR_MS);
  await purser.runDueJobs();
  clock.advance({ minutes: 4, seconds: 59 });
  await purser.runJob("maintenanceSweep");
  expect((await scout.read(inactiveFlow)).status).toBe("running");

  await scout.change(activeFlow, "ping");
  clock.advance({ seconds: 1 });
  await purser.runDueJobs();
  expect([(await scout.read(activeFlow)).status, (await scout.read(inactiveFlow)).status]).toEqual(["running", "lost"]);
});

test("a large batch of flows lost under configured thresholds raises one alert", async () => {
  const { purser, scout, clock } = await startFlows({
    flows: { sweepGraceMs: 0, thresholds: { queuedLostMs: 1000, runningLostMs: Infinity } },
  });
  await Promise.all(Array.from({ length: 130 }, () => scout.create()));
  const running = await scout.createRunning();
  clock.advance({ years: 1 });
  await purser.runJob("maintenanceSweep");
  expect(purser.listAlerts("flow-lost").map(({ text }) => /\d+ flows/.exec(text)[0])).toEqual([
    "100 flows",
    "30 flows",
  ]);
  expect((await scout.get("/flows?status=live")).body.flows).toEqual([running]);
});

test("large flows are swept and resumed in smaller batches within one job run", async () => {
  const { purser, scout, clock } = await startFlows();
  const largeFields = { stateJson: { text: "x".repeat(65_000) } };
  for (let count = 0; count < 14; count++)
    await Promise.all([
      scout.createRunning(largeFields),
      scout.createWaiting(createTickWait(clock.now() + HOUR_MS), largeFields),
    ]);
  clock.advance({ hours: 7 });
  await purser.runDueJobs();
  expect(purser.listAlerts("flow-lost").map(({ text }) => /\d+ flows/.exec(text)[0])).toEqual(["8 flows", "6 flows"]);
  expect((await scout.get("/flows/waiting")).body.flows).toEqual([]);
});
