import fc from "fast-check";
import { expect, test } from "vitest";
import { usesPostgres } from "../../support/database";
import { SlidingWindowRateLimiter } from "../../../src/lib/sliding-window-rate-limiter";
import { createFakeClock } from "../../support/clock";
import { createExternalCallWait, startFlows } from "./support";

const runConcurrently = (count, operation) => Promise.all(Array.from({ length: count }, operation));
const startWithRateLimits = (rateLimits = {}) => startFlows({ flows: { rateLimits } });

test("the create rate limit is 10 per second per controller, and ignores idempotent replays", async () => {
  const { scout, other, clock } = await startWithRateLimits();
  await scout.create({ idempotencyKey: "first" });
  await runConcurrently(20, () => scout.create({ idempotencyKey: "first" }));
  for (const { status } of await runConcurrently(20, () => other.tryCreate({ controllerId: "scout" })))
    expect(status).toBe(403);
  clock.advance(600);
  await runConcurrently(9, () => scout.create());

  // One worker measures the window in monotonic time. Several workers share only the wall clock.
  if (!usesPostgres) clock.set(clock.now() + 60_000);
  expect(await scout.tryCreate()).toMatchObject({
    status: 429,
    headers: { "retry-after": "1" },
    body: { error: "quota_exceeded", code: "rate_limit", retryAfterMs: 400 },
  });
  expect((await scout.tryCreate({ idempotencyKey: "first" })).status).toBe(200);
  await runConcurrently(10, () => other.create());
  clock.advance(400);
  expect([(await scout.tryCreate()).status, (await scout.tryCreate()).status]).toEqual([201, 429]);
});

test("setting the clock back does not block creates", async () => {
  const { scout, clock } = await startWithRateLimits({ createPerSecPerController: 1 });
  await scout.create();
  clock.jump({ hours: -1 });
  clock.advance({ seconds: 1 });
  expect([(await scout.tryCreate()).status, (await scout.tryCreate()).status]).toEqual([201, 429]);
});

test("a controller can have at most 50 live flows, also across a restart", async () => {
  const { purser, scout, other } = await startWithRateLimits({ createPerSecPerController: Infinity });
  const responses = await runConcurrently(60, () => scout.tryCreate());
  const flows = responses.filter(({ status }) => status === 201).map(({ body }) => body);
  expect(flows).toHaveLength(50);
  const refused = await scout.tryCreate();
  expect(refused.body).toEqual({ error: "quota_exceeded", code: "max_active", message: expect.stringContaining("50") });
  expect(refused.headers["retry-after"]).toBeUndefined();
  await other.create();

  const cancelFlow = async (flow) => scout.change(await scout.change(flow, "cancel-request"), "cancel");
  await cancelFlow(flows[0]);
  await scout.create();
  await cancelFlow(flows[1]);
  await purser.restart();
  expect([(await scout.tryCreate()).status, (await scout.tryCreate()).status]).toEqual([201, 429]);
});

test("the ping rate limit is 60 per minute per flow, and ignores unauthorized pings", async () => {
  const { scout, other, clock } = await startWithRateLimits();
  const [flow, second] = [await scout.createRunning(), await scout.createRunning()];
  await runConcurrently(61, () => other.tryChange(flow, "ping"));
  await runConcurrently(60, () => scout.change(flow, "ping"));
  expect(await scout.tryChange(flow, "ping")).toMatchObject({
    status: 429,
    body: { code: "rate_limited", retryAfterMs: 60_000 },
  });
  await scout.change(second, "ping");
  await scout.change(flow, "cancel-request");
  clock.advance({ minutes: 1 });
  expect((await scout.change(flow, "ping")).heartbeatAt).toBe(clock.now());
});

test("a rolled-back create consumes no quota and is not cached", async () => {
  const { purser, scout } = await startWithRateLimits({ createPerSecPerController: 1, maxActivePerController: 1 });
  const { store, flowQuotas, flowStore, flowStateMachine } = purser.worker;
  const { flowId } = await store.write((transaction) =>
    transaction.runAndRollBack(() => {
      flowQuotas.admitCreate(transaction, "scout");
      return flowStore.find(
        flowStateMachine.create(transaction, "scout", { ownerKey: "o", idempotencyKey: "k", goal: "g" }).flowId,
      );
    }),
  );
  expect((await scout.get(`/flows/${flowId}`)).status).toBe(404);
  expect((await scout.tryCreate()).status).toBe(201);
});

test("a malformed callback does not reveal whether its flow exists", async () => {
  const { scout, anonymous } = await startWithRateLimits();
  const getCallbackResponseBody = async (flow) => (await anonymous.tryCallback(flow, { correlationId: "short" })).body;
  expect(await getCallbackResponseBody(await scout.createRunning())).toEqual(
    await getCallbackResponseBody({ flowId: "f9-000000000000" }),
  );
});

test("oversized and unmatched callbacks do not block the matching one", async () => {
  const { scout, anonymous } = await startWithRateLimits();
  const flow = await scout.createWaiting(createExternalCallWait());
  expect((await anonymous.tryCallback(flow, { payload: "x".repeat(270_000) })).status).toBe(413);
  await runConcurrently(100, () => anonymous.tryCallback(flow, { correlationId: "x".repeat(22) }));
  expect((await anonymous.tryCallback(flow)).status).toBe(200);
});

test("SlidingWindowRateLimiter admits exactly when the window contains fewer than `limit` admissions", () => {
  const property = fc.property(
    fc.integer({ min: 1, max: 5 }),
    fc.array(fc.nat(400), { maxLength: 60 }),
    (limit, delaysMs) => {
      const clock = createFakeClock();
      const limiter = new SlidingWindowRateLimiter(clock, limit, 1000);
      const admissionTimes = [];
      for (const delayMs of delaysMs) {
        clock.advance(delayMs);
        const isBelowLimit = admissionTimes.filter((admittedAt) => clock.now() - admittedAt < 1000).length < limit;
        expect(limiter.getDelayMs("key") === 0).toBe(isBelowLimit);
        if (!isBelowLimit) continue;
        limiter.consume("key");
        admissionTimes.push(clock.now());
      }
    },
  );
  fc.assert(property, { seed: 4, numRuns: 100 });
});

test("SlidingWindowRateLimiter evicts the least recently used key above 10,000 keys", () => {
  const limiter = new SlidingWindowRateLimiter(createFakeClock(), 1, 1000);
  for (let key = 0; key <= 10_000; key++) limiter.consume(String(key));
  expect([limiter.getDelayMs("0"), limiter.getDelayMs("1"), limiter.getDelayMs("10000")]).toEqual([0, 1000, 1000]);
});

const startWithStorageQuota = () =>
  startWithRateLimits({ createPerSecPerController: Infinity, maxStorageMbPerController: 1 });
const LARGE_STATE = { text: "x".repeat(65_000) };

test("a frozen agent's flows are limited to its storage quota, also across a restart", async () => {
  const { purser, scout, other } = await startWithStorageQuota();
  await purser.freeze("agent:scout");

  const responses = await runConcurrently(40, () => scout.tryCreate({ stateJson: LARGE_STATE }));
  await purser.restart();

  expect(responses.filter(({ status }) => status === 201)).toHaveLength(16);
  expect(await scout.tryCreate()).toMatchObject({ status: 429, body: { code: "max_storage" } });
  expect((await other.tryCreate({ stateJson: LARGE_STATE })).status).toBe(201);
  expect(purser.listAlerts("flow-storage").map(({ fields }) => fields)).toEqual([
    { controllerId: "scout", usedMb: 0.8, limitMb: 1 },
    { controllerId: "scout", usedMb: 1, limitMb: 1 },
  ]);
});

test("audit events count towards the storage quota, and a flow beyond it can still end", async () => {
  const { scout } = await startWithStorageQuota();
  let flow = await scout.createRunning();
  await runConcurrently(17, () => scout.tryCreate({ stateJson: LARGE_STATE }));

  let response;
  while ((response = await scout.tryChange(flow, "start", { currentStep: "s".repeat(128) })).status === 200)
    flow = response.body;

  expect(response.body.code).toBe("max_storage");
  expect(flow.revision).toBeGreaterThan(100);
  expect((await scout.tryChange(flow, "finish", { result: LARGE_STATE })).status).toBe(200);
});

test("overwriting a flow's state does not accumulate towards the storage quota", async () => {
  const { purser, scout } = await startWithStorageQuota();
  let flow = await scout.createRunning();

  for (let count = 0; count < 30; count++) flow = await scout.change(flow, "state", { statePatch: LARGE_STATE });

  expect(purser.worker.flowStore.storageMeter.getUsedBytes("scout")).toBeLessThan(80_000);
});
