import { expect, test } from "vitest";
import {
  createAgentCallbackWait,
  createExternalCallWait,
  createReplyWait,
  createReviewWait,
  getOutcome,
  startFlows,
} from "./support";

test("private fields appear in no event, log line, metric or response to another token", async () => {
  const { purser, scout, other, anonymous, admin, clock } = await startFlows({ env: { PURSER_LOG_LEVEL: "debug" } });
  const createSentinel = (name) => `SENTINEL_${name}_0123456789`;
  const numericSentinels = { topicId: 918273645, dueAt: 4102444800123, deadline: 1719900000456 };
  const waits = [
    { kind: "scheduled-tick", dueAt: numericSentinels.dueAt },
    createReviewWait({
      question: createSentinel("question"),
      reviewerId: createSentinel("who"),
      topicId: numericSentinels.topicId,
    }),
    createReplyWait({
      channel: createSentinel("channel"),
      threadId: createSentinel("thread"),
      peer: createSentinel("peer"),
    }),
    createExternalCallWait({
      serviceId: createSentinel("service"),
      correlationId: createSentinel("id1"),
      deadline: numericSentinels.deadline,
    }),
    createAgentCallbackWait({
      threadId: createSentinel("thread"),
      correlationId: createSentinel("id2"),
      expectedAgentId: createSentinel("agent"),
    }),
  ];
  const fields = {
    goal: createSentinel("goal"),
    ownerKey: createSentinel("owner"),
    stateJson: { [createSentinel("key")]: createSentinel("value") },
    notifyPolicy: { kind: "on-wait-and-terminal" },
  };
  const responses = [];
  const sendUnauthorizedRequests = async (flow) => {
    responses.push(await other.get(`/flows/${flow.flowId}`), await other.reserveUsd(0.1, { flowId: flow.flowId }));
    for (const name of ["cancel-request", "ping", "finish"]) responses.push(await other.tryChange(flow, name, {}));
    for (const caller of [other, anonymous])
      responses.push(await caller.tryCallback(flow, { correlationId: "x".repeat(22) }));
  };

  const flows = await Promise.all(waits.map((wait) => scout.createWaiting(wait, fields)));
  for (const flow of flows) await sendUnauthorizedRequests(flow);
  responses.push(
    await other.tryCallback(flows[4]),
    await anonymous.tryCallback(flows[3], { payload: createSentinel("payload") }),
  );
  await scout.change(await scout.read(flows[0]), "fail", {
    failureReason: createSentinel("reason"),
    result: createSentinel("result"),
  });
  clock.advance({ days: 31 });
  await purser.runJob("maintenanceSweep");
  for (const flow of flows) await sendUnauthorizedRequests(flow);
  responses.push(await other.get("/flows"), await other.get("/flows/waiting"), await admin.get("/metrics"));
  const events = await admin.listEvents();
  await purser.worker.stop();

  expect(purser.alerts.map(({ text }) => text).join()).toContain(createSentinel("question"));
  const publicOutput = JSON.stringify([
    responses,
    events,
    purser.logLines,
    purser.alerts.map(({ logText, text }) => logText ?? text),
  ]);
  expect(publicOutput).not.toMatch(new RegExp(["sentinel", ...Object.values(numericSentinels)].join("|"), "i"));
  const expectedKeys = [
    "seq",
    "at",
    "flowId",
    "revision",
    "currentStep",
    "from_status",
    "to_status",
    "waitKind",
    "controllerId",
    "op",
  ];
  for (const event of events) expect(Object.keys(event)).toEqual(expectedKeys);
});

test("another agent can only read a flow's stub and request its cancellation", async () => {
  const { scout, other, admin } = await startFlows();
  const flow = await scout.createRunning();
  const { flowId } = flow;
  expect(await other.read(flow)).toEqual({ flowId, status: "running", revision: 2 });
  expect(await admin.read(flow)).toEqual(flow);
  for (const response of [
    await other.tryChange(flow, "finish"),
    await other.tryChange(flow, "finish", { controllerId: "scout" }),
    await admin.tryChange(flow, "finish", { controllerId: "other" }),
    await other.get("/flows?controllerId=scout"),
    await other.get("/flows/events?controllerId=scout"),
  ])
    expect(getOutcome(response)).toEqual([403, "unauthorized_controller"]);
  expect([
    await other.listEvents(),
    await other.listEvents(`flowId=${flowId}`),
    (await other.get("/flows?ownerKey=owner")).body.flows,
  ]).toEqual([[], [], []]);

  expect(await other.change(flow, "cancel-request")).toEqual({ flowId, status: "running", revision: 3 });
  expect((await scout.change(await scout.read(flow), "cancel")).cancelRequestedBy).toBe("agent:other");
  expect((await other.tryChange(flow, "cancel-request")).body.current).toEqual({
    flowId,
    status: "cancelled",
    revision: 4,
  });
});

test("the admin can act as any controller, and names are case-insensitive", async () => {
  const { scout, admin } = await startFlows();
  const flow = await admin.createRunning({ controllerId: "SCOUT", idempotencyKey: "k" });
  expect(await scout.create({ controllerId: "Scout", idempotencyKey: "k" })).toEqual(flow);
  expect((await admin.create({ controllerId: "NightlyJob" })).controllerId).toBe("NightlyJob");
  expect((await admin.create()).controllerId).toBe("admin");
});
