import { expect, test, vi } from "vitest";
import { PurserClient } from "../../../src/client";
import { verifyFlows } from "../../../src/operations/flow-divergence";
import { runCli } from "../../support/processes";
import { getOutcome, startFlows } from "./support";

const KEYS = { ownerKey: "blog", idempotencyKey: "post-17", goal: "Publish" };
const LARGE_STATE = { stateJson: { text: "x".repeat(60_000) } };

async function createFixture(options = {}) {
  const fixture = await startFlows(options);
  const { purser, scout, clock } = fixture;
  const createClient = (token) => new PurserClient({ url: purser.worker.url, token }).flows;
  return {
    ...fixture,
    flows: createClient(scout.token),
    getUsedBytes: () => purser.worker.flowStore.storageMeter.getUsedBytes("scout"),
    prune: (fields = {}) => createClient(purser.token).prune({ before: clock.now() + 1, ...fields }),
    createFailed: async (fields) => scout.change(await scout.createRunning(fields), "fail", { failureReason: "Down" }),
  };
}

test("prune deletes the payloads of only the flows that ended before the time, and keeps their keys", async () => {
  const { purser, scout, admin, clock, prune, createFailed } = await createFixture();
  const oldFlow = await createFailed({ ...KEYS, ...LARGE_STATE });
  const liveFlow = await scout.createRunning(LARGE_STATE);
  await admin.post("/initiatives", { id: "a", title: "A", phases: [{ id: "p", name: "P", status: "done" }] });
  clock.advance({ days: 1 });
  const recentFlow = await createFailed(LARGE_STATE);

  expect(await prune({ before: clock.now() })).toMatchObject({ flowCount: 1, stepCount: 0 });
  const prunedFlow = await scout.create(KEYS);
  expect(prunedFlow).toEqual({ ...oldFlow, stateJson: {}, prunedAt: clock.now() });
  for (const flow of [liveFlow, recentFlow]) expect(await scout.read(flow)).toEqual(flow);
  expect(getOutcome(await scout.post(`/flows/${oldFlow.flowId}/retry`))).toEqual([409, "conflict"]);
  expect(await verifyFlows(purser.worker.store.database)).toMatchObject({ flows: 4, divergences: [] });
});

test("prune deletes steps in batches, a dry run predicts it, and a rerun runs no step", async () => {
  const { scout, flows, prune, getUsedBytes } = await createFixture();
  const work = vi.fn(() => "x".repeat(900_000));
  const runFlow = () =>
    flows.run(KEYS, async (step) => {
      for (const name of ["a", "b", "c", "d"]) await step.run(name, work);
      return "done";
    });
  await runFlow();
  const usedBytes = getUsedBytes();

  const prediction = await prune({ dryRun: true });
  expect([prediction.flowCount, prediction.stepCount, getUsedBytes()]).toEqual([1, 4, usedBytes]);
  expect(await prune()).toEqual(prediction);
  expect(getUsedBytes()).toBeLessThan(4096);
  expect(await prune()).toMatchObject({ flowCount: 0, stepCount: 0, freedBytes: 0 });
  expect(await flows.steps((await scout.create(KEYS)).flowId)).toEqual([]);
  await expect(runFlow()).rejects.toMatchObject({ code: "result_pruned" });
  expect(work).toHaveBeenCalledTimes(4);
});

test("prune continues over several requests", async () => {
  const { purser, prune } = await createFixture();
  const { store, flowStateMachine } = purser.worker;
  await store.write((transaction) => {
    for (let index = 0; index < 2100; index++) {
      const flow = flowStateMachine.create(transaction, "scout", { ...KEYS, idempotencyKey: `k${index}` });
      flowStateMachine.applyTransition(transaction, "mark-lost", flow);
    }
  });
  expect(await prune()).toMatchObject({ flowCount: 2100 });
});

test("purser flows prune frees the storage quota, which can then alert again", async () => {
  const { purser, scout, createFailed, getUsedBytes } = await createFixture({
    flows: { rateLimits: { maxStorageMbPerController: 1, createPerSecPerController: Infinity } },
  });
  async function fillQuota() {
    while (getUsedBytes() < 1024 * 1024) await createFailed(LARGE_STATE);
  }
  await fillQuota();
  expect((await scout.tryCreate()).body.code).toBe("max_storage");

  expect(await runCli(purser, ["flows", "prune", "--before", "soon"])).toMatchObject({
    stderr: expect.stringContaining('before: "soon"'),
  });
  expect((await runCli(purser, ["flows", "prune", "--before", "2099-01-01"])).stdout).toMatch(
    /^Pruned 18 flows .* freed 1\.0 MiB/,
  );
  await fillQuota();
  expect(purser.listAlerts("flow-storage")).toHaveLength(4);
});
