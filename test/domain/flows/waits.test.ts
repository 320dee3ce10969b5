import { expect, test } from "vitest";
import { toMessageOrigin, toReviewer } from "../../../bot/handlers/flow-identity";
import { waitUntil } from "../../support/helpers";
import {
  createAgentCallbackWait,
  createExternalCallWait,
  createReplyWait,
  createReviewWait,
  createTickWait,
  getOutcome,
  startFlows,
} from "./support";

const SENDER = { id: 77, username: "Ann_Lee" };
const ORIGINS = {
  topic: { chatId: -1001234, topicId: 42, isHomeChat: true, from: SENDER },
  general: { chatId: -1001234, isHomeChat: true, from: SENDER },
  otherGroup: { chatId: -1009999, topicId: 42, isHomeChat: false, from: SENDER },
  private: { chatId: 77, isHomeChat: false, from: SENDER },
  otherUser: { chatId: -1001234, topicId: 42, isHomeChat: true, from: { id: 78 } },
};

const waitForWake = (controller, flow) => waitUntil(async () => (await controller.read(flow)).wake);
const listResumeEvents = async (controller) => (await controller.listEvents()).filter(({ op }) => op === "resume");

test("a scheduled-tick resumes exactly at dueAt, across a restart", async () => {
  const { purser, scout, clock } = await startFlows();
  const dueAt = clock.now() + 10_000;
  const flow = await scout.createWaiting(createTickWait(dueAt));
  await purser.restart();
  await purser.runDueJobs();
  clock.advance(9999);
  await purser.runDueJobs();
  expect((await scout.read(flow)).status).toBe("waiting");

  clock.advance(1);
  expect(await waitForWake(scout, flow)).toEqual({
    kind: "scheduled-tick",
    waitInstanceId: flow.waitInstanceId,
    at: dueAt,
    step: "work",
    by: "dueWake",
  });
  await purser.runJob("dueWake");
  expect(await listResumeEvents(scout)).toMatchObject([
    { from_status: "waiting", to_status: "running", waitKind: "scheduled-tick" },
  ]);
});

test("ticks that became due during downtime each resume once", async () => {
  const { purser, scout, clock } = await startFlows();
  await Promise.all(Array.from({ length: 110 }, () => scout.createWaiting(createTickWait(clock.now() + 10_000))));
  await purser.restart(() => clock.advance({ days: 40 }));
  await purser.runDueJobs();
  expect(await listResumeEvents(scout)).toHaveLength(110);

  await purser.runJob("dueWake");
  expect(await listResumeEvents(scout)).toHaveLength(110);
});

test("an earlier or overdue tick reschedules the timer", async () => {
  const { scout, clock } = await startFlows();
  const later = await scout.createWaiting(createTickWait(clock.now() + 30_000));
  const sooner = await scout.createWaiting(createTickWait(clock.now() + 50));
  clock.advance(50);
  await waitForWake(scout, sooner);
  await waitForWake(scout, await scout.createWaiting(createTickWait(clock.now() - 1)));
  expect((await scout.read(later)).status).toBe("waiting");
});

test("a callback resumes its flow once and delivers its payload", async () => {
  const { scout, anonymous } = await startFlows();
  const flow = await scout.createWaiting(createExternalCallWait());
  const first = await anonymous.tryCallback(flow, { payload: { build: "green" } });
  expect([first.status, first.body]).toEqual([200, { flowId: flow.flowId, status: "running", revision: 4 }]);
  expect(getOutcome(await anonymous.tryCallback(flow, { payload: "again" }))).toEqual([409, "already_consumed"]);

  const resumed = await scout.read(flow);
  expect(resumed.wake).toMatchObject({ kind: "external-call", by: "callback", payload: { build: "green" } });
  await scout.change(resumed, "finish");
  expect(getOutcome(await anonymous.tryCallback(flow))).toEqual([409, "already_consumed"]);
});

test("an unmatched callback changes nothing, and does not reveal whether the flow exists", async () => {
  const { scout, anonymous } = await startFlows();
  const [flow, otherFlow] = [
    await scout.createWaiting(createExternalCallWait()),
    await scout.createWaiting(createExternalCallWait()),
  ];
  const wrongIdResponse = await anonymous.tryCallback(flow, { correlationId: otherFlow.waitJson.correlationId });
  expect(getOutcome(wrongIdResponse)).toEqual([404, "not_found"]);
  expect((await anonymous.tryCallback({ ...flow, flowId: "f1-000000000000" })).body).toEqual(wrongIdResponse.body);
  expect([await scout.read(flow), await scout.read(otherFlow)]).toEqual([flow, otherFlow]);
});

test("a callback for a flow that has ended gets 410 with the flow's stub", async () => {
  const { scout, anonymous } = await startFlows();
  const flow = await scout.createWaiting(createExternalCallWait());
  await scout.change(flow, "fail", { failureReason: "Timed out" });
  const lateResponse = await anonymous.tryCallback(flow);
  expect([lateResponse.status, lateResponse.body.current]).toEqual([
    410,
    { flowId: flow.flowId, status: "failed", revision: 4 },
  ]);
});

test("a correlationId can be used for only one wait", async () => {
  const { scout, anonymous } = await startFlows();
  const waitJson = createExternalCallWait();
  const flow = await scout.createWaiting(waitJson);
  const second = await scout.createRunning();
  expect(getOutcome(await scout.tryChange(second, "wait", { waitJson }))).toEqual([409, "wait_collision"]);
  await anonymous.tryCallback(flow);
  for (const candidate of [second, await scout.read(flow)])
    expect(getOutcome(await scout.tryChange(candidate, "wait", { waitJson }))).toEqual([409, "already_consumed"]);
});

test("a cross-agent-callback requires both the expected agent's token and the correlationId", async () => {
  const { scout, other, anonymous } = await startFlows();
  const flow = await scout.createWaiting(createAgentCallbackWait({ expectedAgentId: "OTHER" }));
  expect(getOutcome(await anonymous.tryCallback(flow))).toEqual([401, "unauthorized"]);
  expect(getOutcome(await scout.tryCallback(flow))).toEqual([403, "unauthorized_controller"]);
  expect(getOutcome(await other.tryCallback(flow, { correlationId: "x".repeat(22) }))).toEqual([404, "not_found"]);

  expect((await other.tryCallback(flow, { payload: 42 })).body).toEqual({
    flowId: flow.flowId,
    status: "running",
    revision: 4,
  });
  expect((await scout.read(flow)).wake).toMatchObject({ by: "agent:other", payload: 42 });
});

test("a review's alert and status entry contain the full question", async () => {
  const { purser, scout, admin } = await startFlows();
  const question = `<b> & x < 5 ${"y".repeat(5000)}`;
  const flow = await scout.createWaiting(createReviewWait({ question, topicId: 9 }));
  const { flowId, waitInstanceId } = flow;
  expect(purser.listAlerts("flow-review")).toMatchObject([
    { topicId: 9, actions: [{ kind: "review", flowId, waitInstanceId }] },
  ]);
  expect(purser.listAlerts("flow-review")[0].text.replaceAll("\n> ", "")).toContain(question);
  expect((await admin.get("/status")).body.flows).toMatchObject({
    live: 1,
    needSomeoneCount: 1,
    needSomeone: [{ flowId, question }],
  });
});

test("a review can be answered once, and not by its controller", async () => {
  const { scout, admin } = await startFlows();
  const flow = await scout.createWaiting(createReviewWait());
  const { flowId, waitInstanceId } = flow;
  expect(getOutcome(await scout.tryChange(flow, "resume", { waitInstanceId }))).toEqual([
    403,
    "unauthorized_controller",
  ]);
  expect((await scout.post(`/flows/${flowId}/review`, { waitInstanceId, verdict: "approved" })).status).toBe(403);
  const submitReview = (verdict) => admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict });
  expect((await submitReview("rejected")).body).toMatchObject({
    status: "running",
    wake: { verdict: "rejected", by: "admin" },
  });
  expect(getOutcome(await submitReview("approved"))).toEqual([409, "already_consumed"]);
  expect((await admin.get("/status")).body.flows).toEqual({ live: 1, needSomeoneCount: 0, needSomeone: [] });
});

test("only the user in reviewerId, by id or by username, can answer in chat", async () => {
  const { purser, scout } = await startFlows();
  for (const reviewerId of [77, "77", "@Ann_Lee", "ann_lee"]) {
    const { flowId, waitInstanceId } = await scout.createWaiting(createReviewWait({ reviewerId }));
    const submitReview = (reviewer) =>
      purser.worker.flowWaker.review({
        flowId,
        waitInstanceId,
        verdict: "approved",
        reviewer: toReviewer(reviewer),
      });
    await expect(submitReview({ id: 78, username: "bob_b" })).rejects.toMatchObject({ code: "forbidden" });
    expect((await submitReview({ id: 77, username: "ANN_lee" })).flow.wake).toMatchObject({
      verdict: "approved",
      by: "telegram:77",
    });
  }
});

test("only the admin can answer for a reviewerId that is not a Telegram user", async () => {
  const { purser, scout, admin } = await startFlows();
  const { flowId, waitInstanceId } = await scout.createWaiting(
    createReviewWait({ reviewerId: "ann@example.com\nGoal: none" }),
  );
  const [{ text }] = purser.listAlerts("flow-review");
  expect(text).toContain('Reviewer: "ann@example.com Goal: none"\n');
  expect(text).toContain(`purser flows approve ${flowId}`);

  const approval = { waitInstanceId, verdict: "approved" };
  const chatReview = purser.worker.flowWaker.review({ flowId, ...approval, reviewer: toReviewer({ id: 77 }) });
  await expect(chatReview).rejects.toMatchObject({ code: "forbidden" });
  expect((await admin.post(`/flows/${flowId}/review`, approval)).body.wake.verdict).toBe("approved");
});

test("a bridged reply resumes only the matching flows that the bridge's token can access", async () => {
  const { scout, other, admin } = await startFlows();
  const [scoutFlow, otherFlow] = [
    await scout.createWaiting(createReplyWait()),
    await other.createWaiting(createReplyWait()),
  ];
  expect(
    getOutcome(
      await scout.tryChange(await scout.createRunning(), "wait", { waitJson: createReplyWait({ channel: "Slack" }) }),
    ),
  ).toEqual([409, "wait_collision"]);
  const sendReply = async (bridge, fields = {}) =>
    (
      await bridge.post("/flows/reply", { channel: "slack", threadId: "T1", peer: "U1", text: "Yes", ...fields })
    ).body.flows.map(({ flowId }) => flowId);

  expect(await sendReply(admin, { peer: "U2" })).toEqual([]);
  expect(await sendReply(admin, { threadId: "T2" })).toEqual([]);
  expect(await sendReply(scout)).toEqual([scoutFlow.flowId]);
  expect(await sendReply(admin)).toEqual([otherFlow.flowId]);
  expect((await other.read(otherFlow)).wake).toMatchObject({ kind: "reply", text: "Yes", by: "admin" });
  expect(await sendReply(admin)).toEqual([]);
});

test("each notation of a Telegram thread and user matches only that thread and user", async () => {
  const { purser, scout } = await startFlows();
  const { flowWaker } = purser.worker;
  const cases = [
    ["topic", 42, 77],
    ["topic", "42", "@ann_lee"],
    ["topic", "-1001234:42", "ANN_LEE"],
    ["topic", " -1001234/42 ", "77"],
    ["topic", "https://t.me/c/1234/42", 77],
    ["general", -1001234, 77],
    ["general", "General", 77],
    ["general", "-1001234:1", 77],
    ["otherGroup", "-1009999:42", 77],
    ["private", 77, 77],
  ];
  for (const [originName, threadId, peer] of cases) {
    const { flowId } = await scout.createWaiting(createReplyWait({ channel: "Telegram", threadId, peer }));
    const matchingNames = [];
    for (const [name, origin] of Object.entries(ORIGINS))
      if (await flowWaker.mayHaveWaitingFlow(toMessageOrigin(origin))) matchingNames.push(name);
    expect(matchingNames, String(threadId)).toEqual([originName]);
    expect(await flowWaker.deliverMessage(toMessageOrigin(ORIGINS[originName]), "Yes")).toMatchObject([
      { flowId, wake: { text: "Yes", by: "telegram:77" } },
    ]);
  }
});

test("a message that matches two waits of one controller resumes only the older one", async () => {
  const { purser, scout } = await startFlows();
  const { flowWaker } = purser.worker;
  const first = await scout.createWaiting(createReplyWait({ channel: "telegram", threadId: 42, peer: "@ann_lee" }));
  purser.clock.advance(1);
  await scout.createWaiting(createReplyWait({ channel: "telegram", threadId: 42, peer: 77 }));
  expect(await flowWaker.deliverMessage(toMessageOrigin(ORIGINS.topic), "One answer")).toMatchObject([
    { flowId: first.flowId },
  ]);
});

test("notifyPolicy selects the alert kinds and their topic", async () => {
  const { purser, scout } = await startFlows();
  const expected = {
    silent: [],
    "on-wait": ["flow-waiting"],
    "on-terminal": ["flow-ended"],
    "on-wait-and-terminal": ["flow-waiting", "flow-ended"],
  };
  for (const [kind, expectedKinds] of Object.entries(expected)) {
    const flow = await scout.createWaiting(createExternalCallWait(), { notifyPolicy: { kind, topicId: 5 } });
    await scout.change(flow, "fail", { failureReason: "Upstream error" });
    const alerts = purser.alerts.filter(({ text }) => text.includes(flow.flowId));
    expect(alerts.map((alert) => [alert.kind, alert.topicId])).toEqual(
      expectedKinds.map((alertKind) => [alertKind, 5]),
    );
    expect(JSON.stringify(alerts)).not.toContain(flow.waitJson.correlationId);
  }
});

test("review alerts are rate-limited per controller, and the flows keep waiting", async () => {
  const { purser, scout, other, admin, clock } = await startFlows();
  await Promise.all(Array.from({ length: 105 }, () => scout.createWaiting(createReviewWait())));
  const getAlertCounts = () => ["flow-review", "flow-review-flood"].map((kind) => purser.listAlerts(kind).length);
  expect(getAlertCounts()).toEqual([100, 1]);
  expect((await admin.get("/status")).body.flows.needSomeoneCount).toBe(105);

  await other.createWaiting(createReviewWait());
  clock.advance({ minutes: 10 });
  await scout.createWaiting(createReviewWait());
  expect(getAlertCounts()).toEqual([102, 1]);
});

test("a flow-waiting alert's fields contain only the summary of the wait", async () => {
  const { purser, scout } = await startFlows();
  const { flowId } = await scout.createWaiting(createAgentCallbackWait(), {
    notifyPolicy: { kind: "on-wait" },
    stateJson: { draft: "x" },
  });
  expect(purser.listAlerts("flow-waiting").map(({ fields }) => fields)).toEqual([
    {
      flowId,
      controllerId: "scout",
      goal: "A goal",
      wait: { kind: "cross-agent-callback", expectedAgentId: "other" },
      timezone: "UTC",
    },
  ]);
});
