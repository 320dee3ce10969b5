import { inspect } from "node:util";
import { expect, test } from "vitest";
import { newCorrelationId, PurserClient, RefusedError } from "../../src/client";
import { createReplyWait, createReviewWait, createTickWait, startFlows, startPaidFlows } from "../domain/flows/support";
import { PIN } from "../support/api";
import { findFreePort, waitUntil } from "../support/helpers";
import { startLossyProxy } from "./lossy-proxy";

const NEW_FLOW = { ownerKey: "owner", idempotencyKey: "key", goal: "A goal" };
const RESERVE_REQUEST = { door: "openai", modelId: "m", inputTokens: 0, maxOutputTokens: 10_000 };
const INITIATIVE = { id: "launch", title: "Launch", phases: [{ id: "a/b c?", name: "Only" }] };

const createClient = (purser, { token }, options = {}) =>
  new PurserClient({ url: purser.worker.url, token, ...options });
const createRunningFlow = async (flows, fields = {}) =>
  flows.start(await flows.create({ ...NEW_FLOW, ...fields }), "work");

test("each operation is applied once when the first response to every request is lost", async () => {
  const { purser, scout } = await startPaidFlows();
  let requestCount = 0;
  const { flows, spend } = createClient(purser, scout, {
    url: await startLossyProxy(purser, () => requestCount++ % 2 === 0),
  });
  const correlationId = newCorrelationId();

  let flow = await createRunningFlow(flows);
  const { reserveId } = await spend.reserve({ ...RESERVE_REQUEST, flowId: flow.flowId });
  expect(await spend.settle(reserveId, { inputTokens: 0, outputTokens: 5000 })).toEqual({ costUsd: 0.05 });
  await spend.release((await spend.reserve(RESERVE_REQUEST)).reserveId);
  flow = await flows.wait(await flows.saveState(flow, { n: 1 }), {
    kind: "external-call",
    serviceId: "ci",
    correlationId,
  });
  await flows.callBack(flow.flowId, correlationId, "green");
  flow = await flows.untilWoken(flow);
  expect(flow.wake.payload).toBe("green");
  flow = await flows.finish(await flows.resume(await flows.wait(flow, createReplyWait())), "done");

  expect(flow).toMatchObject({
    status: "succeeded",
    result: "done",
    costUsd: 0.05,
    controllerInstanceId: flows.instanceId,
  });
  expect((await scout.listEvents()).map(({ op }) => op).join()).toBe(
    "create,start,state,wait,resume,wait,resume,finish",
  );
  expect((await spend.calls()).map(({ state }) => state)).toEqual(["released", "settled"]);
});

test("a non-idempotent request is not retried after a lost response", async () => {
  const { purser, admin } = await startFlows();
  let requestCount = 0;
  const { flows } = createClient(purser, admin, { url: await startLossyProxy(purser, () => ++requestCount) });
  const message = { channel: "slack", threadId: "T1", peer: "U1", text: "Yes" };
  await expect(flows.deliverReply(message)).rejects.toMatchObject({ code: "unreachable", status: 0 });
  expect(requestCount).toBe(1);
});

test("a revision conflict is thrown with the current record", async () => {
  const { purser, scout } = await startPaidFlows();
  const { flows } = createClient(purser, scout);
  const flow = await createRunningFlow(flows);
  await flows.saveState(flow, { by: "first" });
  await expect(flows.saveState(flow, { by: "second" })).rejects.toMatchObject({
    code: "revision_conflict",
    status: 409,
    details: { current: { stateJson: { by: "first" } } },
  });
});

test("a refusal is thrown as a RefusedError with its reason", async () => {
  const { purser, scout } = await startPaidFlows();
  const { spend } = createClient(purser, scout);
  await spend.freeze();
  const refusal = await spend.reserve(RESERVE_REQUEST).catch((error) => error);
  expect(refusal).toBeInstanceOf(RefusedError);
  expect(refusal).toMatchObject({ reason: "frozen", retryable: false });
});

test("untilWoken resolves across a worker restart, and for a wake that precedes the call", async () => {
  const { purser, scout, clock } = await startFlows({ env: { PURSER_PORT: String(await findFreePort()) } });
  const { flows } = createClient(purser, scout, { retryForMs: 0 });
  const flow = await flows.wait(await createRunningFlow(flows), createTickWait(clock.now() + 10_000));
  const woken = flows.untilWoken(flow);
  await waitUntil(() => purser.worker.flowEventLog.pollCount === 1);

  await purser.restart(async () => {
    await expect(flows.get(flow.flowId)).rejects.toMatchObject({ code: "unreachable" });
    clock.advance({ minutes: 1 });
  });
  expect((await woken).wake.by).toBe("dueWake");
  expect(await createClient(purser, scout).flows.untilWoken(flow)).toEqual(await woken);
});

test("untilWoken ends on a cancel request or an abort, and rejects for another controller's flow", async () => {
  const { purser, scout, other } = await startFlows();
  const { flows } = createClient(purser, scout);
  const flow = await flows.wait(await createRunningFlow(flows), createReviewWait());
  const abortController = new AbortController();
  const [aborted, woken] = [flows.untilWoken(flow, abortController), flows.untilWoken(flow)];
  await waitUntil(() => purser.worker.flowEventLog.pollCount === 2);
  abortController.abort();
  await expect(aborted).rejects.toMatchObject({ name: "AbortError" });

  const otherFlows = createClient(purser, other).flows;
  await expect(otherFlows.untilWoken(flow)).rejects.toMatchObject({ code: "unauthorized_controller" });
  await otherFlows.requestCancel(flow.flowId);
  expect((await flows.cancel(await woken)).status).toBe("cancelled");
});

test("withHeartbeat pings while the work runs, and aborts its signal on a cancel request", async () => {
  const { purser, scout, other, clock } = await startFlows({ flows: { rateLimits: { pingPerMinPerFlow: Infinity } } });
  const { flows } = createClient(purser, scout);
  const flow = await createRunningFlow(flows);
  const work = async (signal) => {
    clock.advance({ hours: 5 });
    await waitUntil(async () => (await scout.read(flow)).heartbeatAt === clock.now());
    expect(signal.aborted).toBe(false);
    await other.change(flow, "cancel-request");
    return waitUntil(() => signal.reason);
  };
  expect(await flows.withHeartbeat(flow, work, { everyMs: 10 })).toMatchObject({ code: "cancel_requested" });
});

test("list and follow iterate across pages", async () => {
  const { purser, scout } = await startFlows();
  const { flows } = createClient(purser, scout);
  const flowIds = [];
  for (const idempotencyKey of "abc") flowIds.push((await flows.create({ ...NEW_FLOW, idempotencyKey })).flowId);
  const listedFlowIds = [];
  for await (const { flowId } of flows.list({ limit: 2 })) listedFlowIds.unshift(flowId);
  expect(listedFlowIds).toEqual(flowIds);

  const followedSeqs = [];
  for await (const { seq } of flows.follow({ after: 1, limit: 1 })) {
    followedSeqs.push(seq);
    if (seq === 3) void scout.create();
    if (seq === 4) break;
  }
  expect(followedSeqs).toEqual([2, 3, 4]);
});

test("the admin's client commits plans and reads caps and summaries", async () => {
  const { purser, admin } = await startPaidFlows();
  const { spend } = createClient(purser, admin);
  await spend.commit(await spend.plan({ action: "caps-adjust", scope: "all", dailyCapUsd: 7 }), PIN);
  expect((await spend.caps())[0].windows.daily.capUsd).toBe(7);
  await admin.spendUsd(0.5);
  expect(await spend.summary({ grain: "total", by: "agent" })).toMatchObject({
    totalUsd: 0.5,
    rows: [{ name: "admin", costUsd: 0.5, calls: 1 }],
  });
});

test("the admin's client submits a review", async () => {
  const { purser, admin } = await startFlows();
  const { flows } = createClient(purser, admin);
  const flow = await flows.review(await flows.wait(await createRunningFlow(flows), createReviewWait()), "rejected");
  expect((await flows.fail(flow, "Rejected")).wake.verdict).toBe("rejected");
});

test("the admin's client creates, updates and removes an initiative", async () => {
  const { purser, admin } = await startFlows();
  const { initiatives } = createClient(purser, admin);
  await initiatives.create(INITIATIVE);
  await initiatives.update("launch", { needsUser: true });
  expect(await initiatives.digest()).toMatchObject([{ reason: "needs-user" }]);
  expect(await initiatives.setPhase("launch", "a/b c?", "done")).toEqual(await initiatives.get("launch"));
  expect(await initiatives.list({ status: "completed" })).toEqual([await initiatives.remove("launch")]);
});

test("an invalid option throws an error that names it", () => {
  expect(() => new PurserClient({ token: undefined })).toThrow(/^token:/);
  expect(() => new PurserClient({ token: "t", url: "localhost:4042" })).toThrow(/^url:/);
});

test("inspecting or serializing a client does not reveal its token", () => {
  const client = new PurserClient({ token: "purser-secret\n" });
  expect(inspect(client, { depth: 9 }) + JSON.stringify(client)).not.toContain("purser-secret");
});
