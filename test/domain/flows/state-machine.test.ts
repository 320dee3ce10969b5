import { expect, test } from "vitest";
import { createExternalCallWait, createReviewWait, createTickWait, getOutcome, startFlows } from "./support";

const INVALID = "invalid_transition";
const CANCELING = "cancel_requested";
const OPERATIONS = ["start", "wait", "resume", "state", "ping", "finish", "fail", "cancel-request", "cancel"];
const TERMINAL_RESULTS = OPERATIONS.map(() => "already_terminal");
// One column per entry of OPERATIONS.
// prettier-ignore
const EXPECTED_RESULTS = {
  queued: ["running", INVALID, INVALID, "queued", INVALID, INVALID, INVALID, "queued", INVALID],
  running: ["running", "waiting", INVALID, "running", "running", "succeeded", "failed", "running", INVALID],
  waiting: [INVALID, INVALID, "running", "waiting", INVALID, INVALID, "failed", "waiting", INVALID],
  "queued, cancel requested": [CANCELING, CANCELING, INVALID, "queued", INVALID, INVALID, INVALID, "queued", "cancelled"],
  "running, cancel requested": [CANCELING, CANCELING, INVALID, "running", "running", "succeeded", "failed", "running", "cancelled"],
  "waiting, cancel requested": [CANCELING, CANCELING, "running", "waiting", INVALID, INVALID, "failed", "waiting", "cancelled"],
  succeeded: TERMINAL_RESULTS,
  failed: TERMINAL_RESULTS,
  cancelled: TERMINAL_RESULTS,
  lost: TERMINAL_RESULTS,
};
const HTTP_STATUS_BY_ERROR = { [INVALID]: 422, [CANCELING]: 409, already_terminal: 410 };

test("every operation in every status matches EXPECTED_RESULTS, and a rejected one changes nothing", async () => {
  const { purser, scout, clock } = await startFlows();
  const requestCancel = async (flow) => scout.change(await flow, "cancel-request");
  const flowFactories = {
    async lost() {
      const flow = await scout.createRunning();
      clock.advance({ hours: 7 });
      await purser.runJob("maintenanceSweep");
      return scout.read(flow);
    },
    queued: () => scout.create(),
    running: () => scout.createRunning(),
    waiting: () => scout.createWaiting(createExternalCallWait()),
    "queued, cancel requested": () => requestCancel(flowFactories.queued()),
    "running, cancel requested": () => requestCancel(flowFactories.running()),
    "waiting, cancel requested": () => requestCancel(flowFactories.waiting()),
    succeeded: async () => scout.change(await scout.createRunning(), "finish"),
    failed: async () => scout.change(await scout.createRunning(), "fail", { failureReason: "Upstream error" }),
    cancelled: async () => scout.change(await requestCancel(scout.create()), "cancel"),
  };

  for (const [initialState, createFlow] of Object.entries(flowFactories)) {
    for (const [index, operation] of OPERATIONS.entries()) {
      const before = await createFlow();
      expect(before.status).toBe(initialState.split(",")[0]);
      const fields = {
        start: { currentStep: "next" },
        wait: { waitJson: createReviewWait() },
        resume: { waitInstanceId: before.waitInstanceId ?? "none" },
        state: { statePatch: { a: 1 } },
        fail: { failureReason: "Upstream error" },
      }[operation];
      const expected = EXPECTED_RESULTS[initialState][index];
      expect(getOutcome(await scout.tryChange(before, operation, fields)), `${operation} from ${initialState}`).toEqual(
        [HTTP_STATUS_BY_ERROR[expected] ?? 200, expected],
      );

      const after = await scout.read(before);
      const isRepeat = operation === "cancel-request" && initialState.includes("cancel requested");
      if (HTTP_STATUS_BY_ERROR[expected] || operation === "ping" || isRepeat) expect(after).toEqual(before);
      else expect(after).toMatchObject({ status: expected, revision: before.revision + 1 });
      expect(await scout.listEvents(`flowId=${before.flowId}`)).toHaveLength(after.revision);
    }
  }
});

test("create is idempotent under concurrency and across a restart", async () => {
  const { purser, scout, other } = await startFlows();
  const key = { idempotencyKey: "once" };
  const responses = await Promise.all(Array.from({ length: 10 }, () => scout.tryCreate(key)));
  expect(responses.map(({ status }) => status).sort()).toEqual([...Array(9).fill(200), 201]);
  const { flowId } = responses[0].body;

  await purser.restart();
  expect(await scout.tryCreate({ ...key, goal: "Another" })).toMatchObject({
    status: 200,
    body: { flowId, goal: "A goal" },
  });
  expect((await scout.tryCreate({ ...key, ownerKey: "someone" })).status).toBe(201);
  expect((await other.tryCreate(key)).status).toBe(201);
});

test("exactly one concurrent change succeeds, and the others get revision_conflict with the current flow", async () => {
  const { scout } = await startFlows();
  const flow = await scout.createRunning();
  const responses = await Promise.all(
    Array.from({ length: 20 }, (_, index) => scout.tryChange(flow, "state", { statePatch: { index } })),
  );

  const [winner, ...losers] = responses.sort((left, right) => left.status - right.status);
  expect(winner.status).toBe(200);
  for (const loser of losers)
    expect(loser).toMatchObject({ status: 409, body: { error: "revision_conflict", current: winner.body } });
});

test("a wait is resumed once, and its waitInstanceId cannot resume a later wait", async () => {
  const { scout, anonymous } = await startFlows();
  const flow = await scout.createWaiting(createExternalCallWait());
  const { waitInstanceId } = flow;
  const responses = await Promise.all(
    [1, 2, 3].flatMap(() => [scout.tryChange(flow, "resume", { waitInstanceId }), anonymous.tryCallback(flow)]),
  );
  expect(responses.map(getOutcome).sort()).toEqual([[200, "running"], ...Array(5).fill([409, "already_consumed"])]);

  const waitingAgain = await scout.change(await scout.read(flow), "wait", { waitJson: createExternalCallWait() });
  expect(waitingAgain.wake).toBeNull();
  expect(getOutcome(await scout.tryChange(waitingAgain, "resume", { waitInstanceId }))).toEqual([
    409,
    "already_consumed",
  ]);
});

test("a state change replaces top-level keys and stores controllerInstanceId", async () => {
  const { scout } = await startFlows();
  const flow = await scout.create({ stateJson: { kept: 1, nested: { a: 1 } } });
  const saved = await scout.change(flow, "state", {
    statePatch: { nested: { b: 2 }, added: null },
    controllerInstanceId: "pid-7",
  });
  expect(saved.stateJson).toEqual({ kept: 1, nested: { b: 2 }, added: null });
  expect(saved.controllerInstanceId).toBe("pid-7");
});

test("a change that is retried with the same requestId is applied once", async () => {
  const { scout } = await startFlows();
  const flow = await scout.createRunning();
  const ended = await scout.change(flow, "finish", { requestId: "r1", result: [1] });
  expect(await scout.change(flow, "finish", { requestId: "r1", result: [1] })).toEqual(ended);
  expect(getOutcome(await scout.tryChange(flow, "finish", { requestId: "r2" }))).toEqual([410, "already_terminal"]);
});

test("oversized or mistyped input gets a 422 that names the field, and changes nothing", async () => {
  const { scout } = await startFlows();
  const flow = await scout.createRunning({ stateJson: { big: "x".repeat(40_000) } });
  const createString = (length) => "x".repeat(length);
  const tryWait = (waitJson) => scout.tryChange(flow, "wait", { waitJson });
  const cases = [
    ["ownerKey", scout.tryCreate({ ownerKey: createString(257) })],
    ["idempotencyKey", scout.tryCreate({ idempotencyKey: "" })],
    ["goal", scout.tryCreate({ goal: createString(1025) })],
    ["goal", scout.tryCreate({ goal: 7 })],
    ["stateJson", scout.tryCreate({ stateJson: { a: "é".repeat(33_000) } })],
    ["stateJson", scout.tryCreate({ stateJson: [1] })],
    ["budgetUsd", scout.tryCreate({ budgetUsd: -1 })],
    ["budgetUsd", scout.tryCreate({ budgetUsd: NaN })],
    ["budgetUSD", scout.tryCreate({ budgetUSD: 1 })],
    ["notifyPolicy.kind", scout.tryCreate({ notifyPolicy: { kind: "loud" } })],
    ["currentStep", scout.tryChange(flow, "start", { currentStep: createString(129) })],
    ["expectedRevision", scout.tryChange(flow, "finish", { expectedRevision: "2" })],
    ["expectedRevision", scout.tryChange(flow, "finish", { expectedRevision: undefined })],
    ["result", scout.tryChange(flow, "finish", { result: createString(66_000) })],
    ["failureReason", scout.tryChange(flow, "fail")],
    ["statePatch", scout.tryChange(flow, "state", { statePatch: { more: createString(40_000) } })],
    ["waitJson", tryWait(createReviewWait({ question: createString(8200) }))],
    ["waitJson.kind", tryWait({ kind: "nap" })],
    ["waitJson.dueAt", tryWait(createTickWait("tomorrow"))],
    ["waitJson.dueAt", tryWait(createTickWait(1_720_000_000))],
    ["waitJson.correlationId", tryWait(createExternalCallWait({ correlationId: createString(21) }))],
    ["waitJson.reviewerId", tryWait(createReviewWait({ reviewerId: true }))],
    ["waitJson.topicId", tryWait(createReviewWait({ topicId: "Planning" }))],
    ["waitJson.threadId", tryWait({ kind: "reply", channel: "Telegram", threadId: "Planning", peer: 5 })],
    ["waitJson.peer", tryWait({ kind: "reply", channel: "telegram", threadId: 5, peer: "Ann Lee" })],
    ["payload", scout.tryCallback(flow, { correlationId: createString(22), payload: createString(66_000) })],
    ["limit", scout.get("/flows?limit=1001")],
    ["status", scout.get("/flows?status=done")],
    ["before", scout.get("/flows?before=yesterday")],
    ["wait", scout.get("/flows/events?wait=-1")],
    ["after", scout.get("/flows/events?after=x")],
  ];
  for (const [field, response] of cases)
    expect(await response).toMatchObject({ status: 422, body: { error: "invalid_argument", field } });
  expect((await scout.get("/flows")).body.flows).toEqual([flow]);

  const maxSizeFields = {
    ownerKey: createString(256),
    goal: createString(1024),
    stateJson: { a: createString(65_536 - 8) },
  };
  expect((await scout.tryCreate(maxSizeFields)).status).toBe(201);
});

test("null fields, fractional timestamps and string topic ids are normalized", async () => {
  const { scout, clock } = await startFlows();
  const created = await scout.create({ controllerId: null, stateJson: null, notifyPolicy: null });
  expect(created).toMatchObject({ controllerId: "scout", stateJson: {}, notifyPolicy: { kind: "silent" } });
  const start = { currentStep: "a", statePatch: null, requestId: null, controllerInstanceId: null };
  expect((await scout.change(created, "start", start)).status).toBe("running");

  const getStoredWait = async (waitJson) => (await scout.createWaiting(waitJson)).waitJson;
  expect(await getStoredWait(createTickWait(clock.now() + 1000.25))).toEqual(createTickWait(clock.now() + 1001));
  expect(await getStoredWait(createReviewWait({ reviewerId: null, topicId: "42" }))).toEqual(
    createReviewWait({ topicId: 42 }),
  );
  expect(await getStoredWait(createExternalCallWait({ deadline: null }))).not.toHaveProperty("deadline");
});

test("ping and cancel-request ignore a stale expectedRevision", async () => {
  const { scout } = await startFlows();
  const flow = await scout.createRunning();
  expect((await scout.change(flow, "ping", { expectedRevision: 1 })).revision).toBe(flow.revision);
  expect((await scout.change(flow, "cancel-request", { expectedRevision: 1 })).cancelRequestedBy).toBe("agent:scout");
});
