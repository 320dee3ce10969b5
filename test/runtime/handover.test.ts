import { expect, test } from "vitest";
import { listWorkers } from "../../src/db/worker-repository";
import { HEARTBEAT_TIMEOUT_MS } from "../../src/runtime/worker-registry";
import { createFakeClock } from "../support/clock";
import { waitUntil } from "../support/helpers";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { CALL_COST_USD, createStreamingFixture } from "../support/streaming-fixture";
import { startProxyWithOpenCall } from "./open-call";

async function startHolder(dailyCapUsd = 100) {
  const fixture = await createStreamingFixture();
  const holder = await fixture.start();
  await fixture.goLiveAndVerify(dailyCapUsd);
  return { fixture, holder };
}

const waitForListening = (worker) => waitUntil(() => worker.result.stdout.includes("Listening on"));

test("a stop beside a standby fails no call on a keep-alive connection, and an open stream ends whole", async () => {
  const { fixture, holder } = await startHolder();
  const standby = await fixture.startStandby();
  const stream = await fixture.openStream();
  const stopCallers = fixture.startCallers(4, () => ({ keepAlive: true }));
  await waitUntil(() => fixture.provider.requests.length > 20);

  holder.child.kill("SIGTERM");
  await waitForListening(standby);
  const requestCount = fixture.provider.requests.length;
  await waitUntil(() => fixture.provider.requests.length > requestCount + 20);
  expect(await fixture.callProxy()).toBe("ok");
  expect(holder.result.code).toBeUndefined();
  fixture.finishStreams();

  expect(await stream.outcome).toBe("ok");
  expect((await holder.ended).code).toBe(0);
  expect(Object.keys(await stopCallers())).toEqual(["ok"]);
  await waitUntil(async () => (await fixture.get("/status")).body.openHolds === 0);
  expect((await fixture.getBudget()).windows.daily.committedUsd).toBeCloseTo(
    fixture.provider.requests.length * CALL_COST_USD,
    8,
  );
  expect((await runCli(fixture, ["verify"])).code).toBe(0);
});

test("a waiting call and a long poll survive a handover, and the successor's freeze stops another call", async () => {
  const { fixture, holder } = await startHolder(1);
  const standby = await fixture.startStandby();
  const { reserveId } = (await fixture.reserveUsd(0.998)).body;
  const scout = await fixture.addAgent("scout");
  const waitingCall = fixture.callProxy();
  const body = { model: "m", messages: [{ role: "user", content: "Hello" }], max_tokens: 1000 };
  const frozenCall = scout.post("/doors/openai/v1/chat/completions", body);
  const longPoll = fixture.get("/flows/events?wait=30");
  await waitUntil(async () => (await fixture.get("/metrics")).body.includes("taskflow_long_polls 1"));

  holder.child.kill("SIGTERM");
  await waitForListening(standby);
  expect(await longPoll).toMatchObject({ status: 200, body: { events: [] } });
  expect((await runCli(fixture, ["freeze", "scout"])).code).toBe(0);
  expect((await frozenCall).headers["x-purser-refusal"]).toBe("frozen");
  await fixture.settle({ reserveId });

  expect(await waitingCall).toBe("ok");
  expect((await holder.ended).code).toBe(0);
});

test("a worker that stops alone is degraded, and hands over to a successor that starts later", async () => {
  const { fixture, holder } = await startHolder();
  const stream = await fixture.openStream();

  holder.child.kill("SIGTERM");
  await waitUntil(async () => (await fixture.get("/healthz")).body.status === "degraded");
  expect(await fixture.callProxy()).toMatch(/^503/);
  await waitForListening(fixture.spawn());

  expect(await fixture.callProxy()).toBe("ok");
  fixture.finishStreams();
  expect(await stream.outcome).toBe("ok");
  expect((await holder.ended).code).toBe(0);
});

test("the 15 open streams of a killed worker are booked at takeover, and a declared hold stays open", async () => {
  const { fixture, holder } = await startHolder(10);
  const { reserveId } = (await fixture.reserveUsd(0.1)).body;
  for (let i = 0; i < 15; i++) await fixture.openStream({ max_tokens: 8000 });
  const { committedUsd } = (await fixture.getBudget()).windows.daily;

  await holder.kill();
  await fixture.start();

  expect(await fixture.getBudget()).toMatchObject({ heldUsd: 0.1, windows: { daily: { committedUsd } } });
  expect((await fixture.listCalls()).filter(({ state }) => state === "expired")).toHaveLength(15);
  expect((await fixture.findCall(reserveId)).state).toBe("open");
});

/** Two workers in this process, so only the heartbeat can tell whether the first, with one open call, is alive. */
async function startWithOpenCall() {
  const { proxy, openCall: reply, finishCall } = await startProxyWithOpenCall();
  const successor = await startPurser({ home: proxy.purser.home, clock: createFakeClock(), bare: true });
  const advanceClocks = async (durationMs, ...pursers) => {
    for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs += 1000) {
      for (const { clock, worker } of pursers) {
        clock.advance(1000);
        await worker.store.writeWithoutLease(() => {});
      }
    }
  };
  return { owner: proxy.purser, successor, reply, finishCall, advanceClocks };
}

test("the holds of a worker without heartbeats are booked, and its late settlement replaces the estimate", async () => {
  const { successor, reply, finishCall, advanceClocks } = await startWithOpenCall();

  await advanceClocks(HEARTBEAT_TIMEOUT_MS + 2000, successor);
  await waitUntil(async () => (await successor.listCalls())[0].state === "expired");
  expect(listWorkers(successor.worker.store)).toMatchObject([{ id: successor.worker.workerId }]);

  finishCall();
  await reply;
  await waitUntil(async () => (await successor.listCalls())[0].state === "settled");
  expect((await successor.getBudget()).windows.daily.committedUsd).toBe(0.006);
});

test("after a handover, heartbeats keep a hold open past its expiry, until the call is cut at 10 minutes", async () => {
  const { owner, successor, reply, advanceClocks } = await startWithOpenCall();
  const stopped = owner.worker.stop();
  await waitUntil(() => owner.worker.url === undefined);

  successor.clock.set(successor.clock.now() + 30 * 60_000);
  await advanceClocks(2 * HEARTBEAT_TIMEOUT_MS, owner, successor);
  owner.clock.advance({ minutes: 9 });
  await successor.runJob("reserveExpiry");
  expect((await successor.listCalls())[0].state).toBe("open");

  owner.clock.advance({ minutes: 1 });
  await stopped;
  expect((await reply).status).toBe(502);
  expect(await successor.listCalls()).toMatchObject([{ state: "settled", estimated: true }]);
});

test("an event that the predecessor appends ends a long poll at the successor", async () => {
  const { owner, successor, finishCall, advanceClocks } = await startWithOpenCall();
  const stopped = owner.worker.stop();
  await waitUntil(() => owner.worker.url === undefined);
  await advanceClocks(1000, successor);
  const flow = { controllerId: "c", ownerKey: "o", idempotencyKey: "k", goal: "g" };
  const { flowId } = (await successor.post("/flows", flow)).body;
  const longPoll = successor.get("/flows/events?after=1&wait=30");
  await waitUntil(() => successor.worker.flowEventLog.pollCount === 1);

  const { store, flowStore, flowEventLog } = owner.worker;
  await store.write((transaction) => flowEventLog.append(transaction, "ping", flowStore.find(flowId), undefined));
  await advanceClocks(1000, successor);

  expect((await longPoll).body.events).toMatchObject([{ seq: 2, flowId }]);
  finishCall();
  await stopped;
});
