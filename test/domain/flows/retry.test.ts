import { expect, test, vi } from "vitest";
import { PurserClient } from "../../../src/client";
import { verifyFlows } from "../../../src/operations/flow-divergence";
import { postgresTest } from "../../support/database";
import { runCli } from "../../support/processes";
import { createExternalCallWait, createReviewWait, getOutcome, startFlows, startPaidFlows } from "./support";

const KEYS = { ownerKey: "blog", idempotencyKey: "post-17", goal: "Publish" };

const failFlow = async (api, flow) => api.change(await api.read(flow), "fail", { failureReason: "Down" });
const tryRetry = (api, { flowId }) => api.post(`/flows/${flowId}/retry`);

test("concurrent retries create one successor, with the state, the step and the unread verdict", async () => {
  const { purser, scout, admin } = await startFlows();
  const flow = await scout.createWaiting(createReviewWait(), { ...KEYS, stateJson: { draft: "text" } });
  await admin.post(`/flows/${flow.flowId}/review`, { waitInstanceId: flow.waitInstanceId, verdict: "approved" });
  await failFlow(scout, flow);

  const responses = await Promise.all([scout, admin, scout].map((api) => tryRetry(api, flow)));
  expect(responses.map(({ status }) => status).sort()).toEqual([200, 200, 201]);
  const successor = responses[0].body;
  expect(responses.map(({ body }) => body)).toEqual([successor, successor, successor]);
  expect(successor).toMatchObject({
    ...KEYS,
    status: "queued",
    currentStep: "work",
    retryOf: flow.flowId,
    budgetUsd: null,
  });
  expect(successor).toMatchObject({ stateJson: { draft: "text" }, wake: { verdict: "approved" } });
  expect(await scout.read(flow)).toMatchObject({ status: "failed", successorId: successor.flowId });
  expect(await verifyFlows(purser.worker.store.database)).toMatchObject({ flows: 2, divergences: [] });
});

test("the keys resolve to the latest successor, also after a restart", async () => {
  const { purser, scout } = await startFlows();
  let flow = await scout.create(KEYS);
  for (let retryCount = 0; retryCount < 3; retryCount++) {
    await failFlow(scout, await scout.change(flow, "start", { currentStep: "work" }));
    flow = (await tryRetry(scout, flow)).body;
  }
  await purser.restart();
  expect(await scout.tryCreate(KEYS)).toMatchObject({ status: 200, body: { flowId: flow.flowId, status: "queued" } });
});

test.each([
  [0.4, 0.6],
  [1, 0],
])("with $%d of a $1 budget held, the successor gets $%d, whatever create asks for", async (heldUsd, budgetUsd) => {
  const { scout } = await startPaidFlows({ dailyCapUsd: 10 });
  const flow = await scout.createRunning({ ...KEYS, budgetUsd: 1 });
  await scout.reserveUsd(heldUsd, { flowId: flow.flowId });
  await tryRetry(scout, await failFlow(scout, flow));

  const successor = await scout.createRunning({ ...KEYS, budgetUsd: 5 });
  expect(successor).toMatchObject({ budgetUsd, costUsd: 0 });
  expect((await scout.reserveUsd(budgetUsd + 0.01, { flowId: successor.flowId })).status).toBe(402);
});

test("a retry is refused for a live flow, another controller, a cancel request and a freeze", async () => {
  const { scout, other, admin } = await startFlows();
  const [flow, frozenFlow] = [await scout.createRunning(), await scout.createRunning()];
  expect(getOutcome(await tryRetry(scout, flow))).toEqual([422, "invalid_transition"]);
  await admin.change(flow, "cancel-request");
  await failFlow(scout, flow);
  for (const api of [other, scout])
    expect(getOutcome(await tryRetry(api, flow))).toEqual([403, "unauthorized_controller"]);
  expect((await tryRetry(admin, flow)).status).toBe(201);

  await admin.post("/routing-spend/freeze", { scope: `flow:${frozenFlow.flowId}` });
  expect(getOutcome(await tryRetry(admin, await failFlow(scout, frozenFlow)))).toEqual([409, "conflict"]);
});

test("a successor can wait on the correlationId that no callback consumed", async () => {
  const { scout } = await startFlows();
  const waitJson = createExternalCallWait();
  await tryRetry(scout, await failFlow(scout, await scout.createWaiting(waitJson, KEYS)));
  expect(getOutcome(await scout.tryCallback(await scout.createWaiting(waitJson, KEYS)))).toEqual([200, "running"]);
});

test("after purser flows retry, flows.run replays the succeeded steps and runs the failed one", async () => {
  const { purser, scout } = await startFlows();
  const { flows } = new PurserClient({ url: purser.worker.url, token: scout.token });
  const writeDraft = vi.fn(() => "draft");
  const publish = vi.fn().mockRejectedValueOnce(new Error("Down")).mockResolvedValue(" published");
  const runFlow = () =>
    flows.run(KEYS, async (step) => (await step.run("a", writeDraft)) + (await step.run("b", publish)));
  await expect(runFlow()).rejects.toThrow("Down");

  const { flowId } = await scout.create(KEYS);
  expect((await runCli(purser, ["flows", "retry", flowId])).stdout).toContain(`${flowId} has the successor`);
  expect(await runFlow()).toBe("draft published");
  expect(writeDraft).toHaveBeenCalledOnce();
});

postgresTest("retries through two workers create one successor", async () => {
  const { scout, startPeer } = await startFlows();
  const peer = await startPeer();
  const flow = await failFlow(scout, await peer.scout.createRunning(KEYS));
  const responses = await Promise.all([scout, peer.scout].map((api) => tryRetry(api, flow)));
  expect(responses.map(({ status }) => status).sort()).toEqual([200, 201]);
  expect((await peer.scout.create(KEYS)).flowId).toBe(responses[0].body.flowId);
});
