import { randomUUID } from "node:crypto";
import { expect, vi } from "vitest";
import { ADMIN_CALLER } from "../../../src/domain/auth/agents";
import { systemClock } from "../../../src/lib/clock";
import { postgresTest } from "../../support/database";
import { waitUntil } from "../../support/helpers";
import {
  createExternalCallWait,
  createReplyWait,
  createReviewWait,
  createTickWait,
  getOutcome,
  startFlows,
} from "./support";

/** Returns the lease holder and a follower. */
async function startWorkers(rateLimits = {}, options = {}) {
  const limits = { createPerSecPerController: Infinity, maxActivePerController: Infinity, ...rateLimits };
  const holder = await startFlows({ flows: { rateLimits: limits }, ...options });
  return [holder, await holder.startPeer()];
}

/** Sends `count` concurrent requests, alternating between `workers`. */
const sendToAll = (workers, count, send) =>
  Promise.all(Array.from({ length: count }, (_, index) => send(workers[index % workers.length], index)));

const countStatus = (responses, expectedStatus) => responses.filter(({ status }) => status === expectedStatus).length;

postgresTest("a cached flow is read and changed at the revision that another worker wrote", async () => {
  const [holder, follower] = await startWorkers();
  let flow = await holder.scout.createRunning({ budgetUsd: 2 });
  for (const [writer, reader] of [
    [holder, follower],
    [follower, holder],
  ]) {
    expect(await reader.scout.read(flow)).toEqual(flow);
    const saved = await writer.scout.change(flow, "state", { statePatch: { key: randomUUID() } });
    expect(await reader.scout.tryChange(flow, "finish")).toMatchObject({ status: 409, body: { current: saved } });
    flow = saved;
  }
});

postgresTest("concurrent creates with one idempotency key create one flow", async () => {
  const workers = await startWorkers();
  const responses = await sendToAll(workers, 10, ({ scout }) => scout.tryCreate({ idempotencyKey: "key" }));
  expect([countStatus(responses, 201), countStatus(responses, 200)]).toEqual([1, 9]);
  expect(new Set(responses.map(({ body }) => body.flowId)).size).toBe(1);
});

postgresTest("the limit on live flows is shared", async () => {
  const workers = await startWorkers({ maxActivePerController: 5 });
  const responses = await sendToAll(workers, 20, ({ scout }) => scout.tryCreate());
  expect([countStatus(responses, 201), countStatus(responses, 429)]).toEqual([5, 15]);

  const [{ scout }, follower] = workers;
  const { body: flow } = responses.find(({ status }) => status === 201);
  await scout.change(await scout.change(flow, "cancel-request"), "cancel");
  expect((await follower.scout.tryCreate()).status).toBe(201);
  expect((await scout.tryCreate()).body.code).toBe("max_active");
});

postgresTest("the create rate limit is shared, and its window slides", async () => {
  const workers = await startWorkers({ createPerSecPerController: 5 });
  const [{ scout, clock }, follower] = workers;
  const createFlows = async () => countStatus(await sendToAll(workers, 12, ({ scout }) => scout.tryCreate()), 201);
  await scout.create();
  await follower.scout.create();
  clock.advance({ seconds: 0.6 });
  expect(await createFlows()).toBe(3);
  expect((await follower.scout.tryCreate()).body).toMatchObject({ code: "rate_limit", retryAfterMs: 400 });
  await follower.other.create();
  clock.advance({ seconds: 0.4 });
  expect(await createFlows()).toBe(2);
});

postgresTest("the ping rate limit is shared, and its row is deleted when the flow ends", async () => {
  const workers = await startWorkers({ pingPerMinPerFlow: 3 });
  const [{ scout, purser }] = workers;
  const flow = await scout.createRunning();
  const responses = await sendToAll(workers, 10, ({ scout }) => scout.tryChange(flow, "ping"));
  expect([countStatus(responses, 200), countStatus(responses, 429)]).toEqual([3, 7]);

  const rateLimitRows = purser.worker.store.database.selectFrom("rateLimits").selectAll();
  expect(await rateLimitRows.execute()).toHaveLength(1);
  await scout.change(flow, "finish");
  expect(await rateLimitRows.execute()).toEqual([]);
});

postgresTest("the storage quota is shared, and each of its alerts is raised once", async () => {
  const workers = await startWorkers({ maxStorageMbPerController: 1 });
  const stateJson = { text: "x".repeat(60_000) };
  const responses = await sendToAll(workers, 30, ({ scout }) => scout.tryCreate({ stateJson }));
  expect(countStatus(responses, 201)).toBe(18);
  expect(workers.flatMap(({ purser }) => purser.listAlerts("flow-storage"))).toHaveLength(2);
});

postgresTest("the limit on review alerts is shared", async () => {
  const workers = await startWorkers();
  await sendToAll(workers, 110, ({ scout }) => scout.createWaiting(createReviewWait()));
  const countAlerts = (kind) => workers.flatMap(({ purser }) => purser.listAlerts(kind)).length;
  expect([countAlerts("flow-review"), countAlerts("flow-review-flood")]).toEqual([100, 1]);
});

postgresTest.each([0, 1])("a long poll on worker %i wakes only for a matching event of the other", async (index) => {
  const workers = await startWorkers();
  const [reader, writer] = [workers[index], workers[1 - index]];
  const poll = reader.scout.get("/flows/events?wait=30");
  await waitUntil(() => reader.purser.worker.flowEventLog.pollCount === 1);
  await writer.other.create();
  await reader.purser.worker.store.synchronize();
  const { flowId } = await writer.scout.create();
  reader.clock.advance(25);
  expect((await poll).body).toMatchObject({ events: [{ flowId }], next: 2 });
});

postgresTest("a reader that alternates between workers receives every event once, in order", async () => {
  const workers = await startWorkers({}, { clock: systemClock });
  const writes = sendToAll(workers, 4, async ({ scout }) => {
    for (let index = 0; index < 15; index++) await scout.createRunning();
  });
  const sequenceNumbers = [];
  for (let after = 0, pollIndex = 0; after < 120; pollIndex++) {
    const { body } = await workers[pollIndex % 2].scout.get(`/flows/events?wait=30&after=${after}`);
    sequenceNumbers.push(...body.events.map(({ seq }) => seq));
    after = body.next;
  }
  await writes;
  expect(sequenceNumbers).toEqual(Array.from({ length: 120 }, (_, index) => index + 1));
});

postgresTest("a scheduled-tick that a follower commits wakes at its due time, between cron runs", async () => {
  const [holder, follower] = await startWorkers();
  const { clock, purser } = holder;
  await purser.runJob("dueWake");
  const dueAt = clock.now() + 1500;
  const onScheduled = vi.fn();
  purser.worker.onFlowScheduled.subscribe(onScheduled);
  const flow = await follower.scout.createWaiting(createTickWait(dueAt));
  // Each worker reads the change feed every 200 ms.
  clock.advance({ seconds: 0.2 });
  await waitUntil(() => onScheduled.mock.calls.length > 0);

  const poll = holder.scout.get(`/flows/events?wait=30&after=${flow.eventSeq}`);
  clock.advance({ seconds: 1.3 });
  expect((await poll).body.events).toMatchObject([{ op: "resume", at: dueAt }]);
});

const RESUME_CASES = {
  callback: [createExternalCallWait, ({ anonymous }, flow) => anonymous.tryCallback(flow)],
  review: [
    createReviewWait,
    ({ admin }, { flowId, waitInstanceId }) =>
      admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict: "approved" }),
  ],
  reply: [
    createReplyWait,
    async ({ scout }) => {
      const { body } = await scout.post("/flows/reply", { channel: "slack", threadId: "T1", peer: "U1", text: "Yes" });
      return { status: body.flows.length > 0 ? 200 : 409 };
    },
  ],
};

postgresTest.each(Object.keys(RESUME_CASES))("a %s that both workers receive resumes its flow once", async (kind) => {
  const [createWait, sendResume] = RESUME_CASES[kind];
  const workers = await startWorkers();
  const [holder, follower] = workers;
  const flow = await holder.scout.createWaiting(createWait());
  await follower.scout.read(flow);
  const responses = await sendToAll(workers, 10, (worker) => sendResume(worker, flow));
  expect([countStatus(responses, 200), countStatus(responses, 409)]).toEqual([1, 9]);
  expect((await follower.scout.listEvents()).map(({ op }) => op)).toEqual(["create", "start", "wait", "resume"]);
});

postgresTest("two workers cannot start waits with the same address", async () => {
  const workers = await startWorkers();
  const flows = await sendToAll(workers, 2, ({ scout }) => scout.createRunning());
  const responses = await sendToAll(workers, 2, ({ scout }, index) =>
    scout.tryChange(flows[index], "wait", { waitJson: createReplyWait() }),
  );
  expect(responses.map(getOutcome).sort()).toEqual([
    [200, "waiting"],
    [409, "wait_collision"],
  ]);
});

postgresTest("the status and the metrics of each worker count the flows of both", async () => {
  const workers = await startWorkers();
  await sendToAll(workers, 2, async ({ scout }) => {
    await scout.create();
    await scout.createWaiting(createReviewWait());
    await scout.change(await scout.createRunning(), "finish");
  });
  for (const { admin, purser } of workers) {
    const { flows } = (await admin.get("/status")).body;
    expect(flows).toMatchObject({ live: 4, needSomeoneCount: 2, needSomeone: { length: 2 } });
    const headers = { authorization: `Bearer ${purser.token}` };
    const metrics = await (await fetch(`${purser.worker.url}/metrics`, { headers })).text();
    for (const [state, count] of Object.entries({ queued: 2, running: 0, "human-review": 2 }))
      expect(metrics).toContain(`taskflow_live_flows{state="${state}"} ${count}\n`);
  }
});

postgresTest("concurrent creates of one initiative store it once, and both workers can change it", async () => {
  const workers = await startWorkers();
  const input = { id: "launch", title: "Launch", phases: ["a", "b", "c"].map((id) => ({ id, name: id })) };
  const responses = await sendToAll(workers, 6, ({ admin }) => admin.post("/initiatives", input));
  expect([countStatus(responses, 201), countStatus(responses, 409)]).toEqual([1, 5]);
  await sendToAll(workers, 3, ({ purser }, index) =>
    purser.worker.initiatives.setPhase("launch", input.phases[index].id, "done"),
  );
  for (const { admin } of workers) expect((await admin.get("/initiatives/launch")).body.status).toBe("completed");
});

postgresTest("a batch of creates or changes of uncached flows takes at most three round trips", async () => {
  const [holder, follower] = await startWorkers({ createPerSecPerController: 1000, maxActivePerController: 1000 });
  const flows = await sendToAll([holder], 40, ({ scout }) => scout.createRunning({ budgetUsd: 1 }));
  const { store, flowRegistry } = follower.purser.worker;
  const [begin, run, commit] = ["begin", "run", "commit"].map((name) => vi.spyOn(store.driver, name));
  const changes = [
    ["ping", () => ({})],
    ["wait", () => ({ waitJson: createExternalCallWait() })],
    ["wait", () => ({ waitJson: createReviewWait() })],
    ["finish", () => ({})],
  ];
  await sendToAll([follower], flows.length, (_, index) => {
    const { flowId, revision } = flows[index];
    const [name, createFields] = changes[index % changes.length];
    const input = { ownerKey: "owner", idempotencyKey: String(index), goal: "A goal", budgetUsd: 1 };
    return Promise.all([
      flowRegistry.change(ADMIN_CALLER, flowId, name, { expectedRevision: revision, ...createFields() }),
      flowRegistry.create(ADMIN_CALLER, input),
    ]);
  });

  const listCallOrders = ({ mock }) => mock.invocationCallOrder;
  const loadCounts = listCallOrders(commit).map((commitOrder) => {
    const beginOrder = listCallOrders(begin).findLast((order) => order < commitOrder) ?? 0;
    return listCallOrders(run).filter((order) => order > beginOrder && order < commitOrder).length;
  });
  expect(Math.max(...loadCounts)).toBe(1);
});
