import { expect, test } from "vitest";
import { PurserClient } from "../../src/client";
import { BOT, GROUP_ID, OPERATOR_ID } from "../support/fake-telegram";
import { hasKeypad, getButtonLabels, startChat } from "./chat-fixture";

const NON_OPERATOR_ID = 99;

async function startFlowChat(options = {}) {
  const chat = await startChat(options);
  const scout = await chat.purser.addAgent("scout");
  const getFlow = async ({ flowId }) => (await scout.get(`/flows/${flowId}`)).body;
  async function applyOperation(flow, operation, fields = {}) {
    const reply = await scout.post(`/flows/${flow.flowId}/${operation}`, {
      expectedRevision: (await getFlow(flow)).revision,
      ...fields,
    });
    expect(reply.status, reply.body.message).toBe(200);
    return reply.body;
  }
  let flowCount = 0;
  async function createRunningFlow(fields = {}) {
    const created = await scout.post("/flows", {
      ownerKey: "o",
      idempotencyKey: `k${++flowCount}`,
      goal: `Goal ${flowCount}`,
      ...fields,
    });
    return applyOperation(created.body, "start", { currentStep: "draft" });
  }
  const createWaitingFlow = async (waitJson, fields = {}) =>
    applyOperation(await createRunningFlow(fields), "wait", { waitJson });
  return { ...chat, scout, getFlow, applyOperation, createRunningFlow, createWaitingFlow };
}

test("a long review question with markup is sent verbatim with its buttons, and is not logged", async () => {
  const { telegram, purser, createWaitingFlow, queueAlerts, waitForEmptyOutbox } = await startFlowChat();
  await waitForEmptyOutbox();
  telegram.messages.length = 0;
  const question = `<b> & x < 5 ${"0123456789".repeat(500)}`;

  await createWaitingFlow({ kind: "human-review", question });
  await telegram.waitForMessage("x < 5");
  await queueAlerts("Later");
  await waitForEmptyOutbox();

  const [first, second, later] = telegram.messages;
  expect((first.text + second.text).replaceAll("\n> ", "")).toContain(question);
  expect([first, second, later].map(getButtonLabels)).toEqual([[], ["Approve", "Reject"], []]);
  expect(later.text).toBe("Later");
  expect(telegram.getCalls("sendMessage").filter(({ payload }) => payload.parse_mode)).toEqual([]);
  expect(purser.logLines.join("")).not.toContain("x < 5");
});

test.each([
  ["Approve", "Reject", "approved"],
  ["Reject", "Approve", "rejected"],
])(
  "%s resumes the flow once, and a non-operator's press, a second press and %s are ignored",
  async (label, otherLabel, verdict) => {
    const { telegram, createWaitingFlow, getFlow } = await startFlowChat();
    const flow = await createWaitingFlow({ kind: "human-review", question: "Send it?" });
    const alert = await telegram.waitForMessage("Send it?");

    telegram.pressButton(alert, otherLabel, { from: NON_OPERATOR_ID });
    for (const buttonLabel of [label, label, otherLabel]) telegram.pressButton(alert, buttonLabel);
    await telegram.waitUntil(() => telegram.toasts.length === 4 && alert.editCount > 0);

    expect(await getFlow(flow)).toMatchObject({
      status: "running",
      revision: flow.revision + 1,
      wake: { verdict, by: `telegram:${OPERATOR_ID}` },
    });
    expect(alert).toMatchObject({
      text: expect.stringMatching(new RegExp(`Send it\\?\n\n. ${verdict} by Sam`, "iu")),
      buttons: [],
    });
  },
);

test("an Approve button works after a restart, but not for the flow's next review", async () => {
  const { telegram, purser, createWaitingFlow, applyOperation, getFlow } = await startFlowChat();
  const flow = await createWaitingFlow({ kind: "human-review", question: "First?" });
  const first = { ...(await telegram.waitForMessage("First?")) };
  await purser.restart();
  telegram.pressButton(first, "Approve");
  await telegram.waitUntilIdle();
  await applyOperation(flow, "wait", { waitJson: { kind: "human-review", question: "Second?" } });

  telegram.pressButton(first, "Approve");
  await telegram.waitUntilIdle();

  expect((await getFlow(flow)).status).toBe("waiting");
});

test("Approve on a flow at its budget opens one top-up plan, which resumes the flow when committed", async () => {
  const { telegram, scout, createRunningFlow, getFlow, submitPin } = await startFlowChat();
  const flow = await createRunningFlow({ budgetUsd: 1 });
  await scout.spendUsd(0.9, { flowId: flow.flowId });
  await scout.reserveUsd(0.5, { flowId: flow.flowId });
  const alert = await telegram.waitForMessage("at its budget");

  telegram.pressButton(alert, "Approve");
  telegram.pressButton(alert, "Approve");
  const keypad = await telegram.waitForMessage(hasKeypad);
  expect((await getFlow(flow)).status).toBe("waiting");
  await submitPin(keypad);

  expect((await scout.reserveUsd(0.5, { flowId: flow.flowId })).status).toBe(201);
  expect(telegram.findMessages("📝")).toHaveLength(1);
});

test("a reply wait is resumed only by a new message from its peer in its thread", async () => {
  const { telegram, createWaitingFlow, applyOperation, getFlow } = await startFlowChat();
  const topicId = telegram.addTopic("Drafts");
  const waitJson = { kind: "reply", channel: "telegram", threadId: topicId, peer: NON_OPERATOR_ID };
  const earlierUpdate = telegram.sendUserMessage("Before the wait", { from: NON_OPERATOR_ID, topicId });
  await telegram.waitUntilIdle();
  const flow = await createWaitingFlow(waitJson);

  telegram.replayUpdate(earlierUpdate);
  telegram.sendUserMessage("Wrong person", { topicId });
  telegram.sendUserMessage("Wrong thread", { from: NON_OPERATOR_ID });
  telegram.sendUserMessage("Wrong group", { from: NON_OPERATOR_ID, topicId, chatId: -77 });
  telegram.sendUserMessage("Forwarded", { from: NON_OPERATOR_ID, topicId, forward_origin: { type: "hidden_user" } });
  telegram.sendUserMessage("/freeze", { from: NON_OPERATOR_ID, topicId });
  const replyUpdate = telegram.sendUserMessage("/tmp is fine, go", { from: NON_OPERATOR_ID, topicId });
  await telegram.waitUntilIdle();
  expect((await getFlow(flow)).wake).toMatchObject({ text: "/tmp is fine, go", by: `telegram:${NON_OPERATOR_ID}` });

  await applyOperation(flow, "wait", { waitJson });
  telegram.replayUpdate(replyUpdate);
  await telegram.waitUntilIdle();
  expect((await getFlow(flow)).status).toBe("waiting");
});

test("a flow's alert is sent to its topicId, or to the alerts topic if that does not exist", async () => {
  const { telegram, createWaitingFlow, applyOperation, createRunningFlow } = await startFlowChat();
  const topicId = telegram.addTopic("Drafts");

  await applyOperation(await createRunningFlow({ notifyPolicy: { kind: "on-terminal", topicId } }), "finish");
  await createWaitingFlow({ kind: "human-review", question: "Anyone?", topicId: 9999 });

  expect(await telegram.waitForMessage("has succeeded")).toMatchObject({ chatId: GROUP_ID, topicId });
  const redirectedAlert = await telegram.waitForMessage("meant for topic 9999");
  expect(redirectedAlert.topicId).toBe(telegram.topics.find(({ name }) => name.includes("Alerts")).id);
  expect(getButtonLabels(redirectedAlert)).toEqual(["Approve", "Reject"]);
  expect(telegram.topics).toHaveLength(2);
});

test("/flows lists live flows, and resends their reviews with working buttons", async () => {
  const { telegram, createRunningFlow, createWaitingFlow, getFlow } = await startFlowChat();
  const privateChat = { chatId: OPERATOR_ID };
  expect((await telegram.sendCommand("/flows", privateChat)).text).toBe("No flow is live.");
  await createRunningFlow({ goal: "=SUM(A1) <i>\nnext line", budgetUsd: 2 });
  await createWaitingFlow({ kind: "external-call", serviceId: "ci", correlationId: "secret-correlation-id-0001" });
  const flow = await createWaitingFlow({ kind: "human-review", question: "Ship?" });

  const { text } = await telegram.sendCommand("/flows", privateChat);
  telegram.pressButton(
    await telegram.waitForMessage((message) => message.chatId === OPERATOR_ID && message.text.includes("Ship?")),
    "Approve",
  );
  await telegram.waitUntilIdle();

  expect(text).toContain("3 live flows, 1 waiting for a person");
  expect(text).toContain('scout: "=SUM(A1) <i> next line"\n   running · step draft · $0.00 of $2.00');
  expect(text).toContain('waits for a callback from "ci"');
  expect(text).not.toContain("secret-correlation");
  expect((await getFlow(flow)).wake.verdict).toBe("approved");
});

test("/flows ID lists each step with its duration and cost", async () => {
  const { telegram, purser, scout } = await startFlowChat();
  const { flows } = new PurserClient({ url: purser.worker.url, token: scout.token });
  const flowId = await flows.run({ ownerKey: "o", idempotencyKey: "k", goal: "Publish" }, async (step) => {
    await step.run(
      "draft <b>",
      async ({ flowId, stepName }) => void (await scout.spendUsd(0.02, { flowId, stepName })),
    );
    return step.flowId;
  });
  const { text } = await telegram.sendCommand(`/flows ${flowId}`, { chatId: OPERATOR_ID });
  expect(text).toMatch(/✅ draft <b>: [\d.]+ m?s · \$0\.02/);
  expect((await telegram.sendCommand("/flows f0", { chatId: OPERATOR_ID })).text).toBe('No flow found with id "f0".');
});

test("/initiatives lists flagged initiatives first", async () => {
  const { telegram, purser, clock } = await startChat();
  const phases = [
    { id: "plan", name: "Plan" },
    { id: "build", name: "Build" },
  ];
  await purser.post("/initiatives", {
    id: "flagged",
    title: "Flagged",
    description: "",
    phases,
    needsUser: true,
    needsUserReason: "Pick a name",
  });
  clock.advance({ minutes: 1 });
  await purser.post("/initiatives", { id: "unflagged", title: "Unflagged", description: "", phases });

  expect((await telegram.sendCommand("/initiatives")).text).toMatch(
    /^2 active initiatives, 1 flagged\n• Flagged \(flagged\)\n +Phase 1 of 2: Plan.*\n.*Pick a name.*\n• Unflagged/,
  );
});

test.each(["question", "document"])("a reply to a review's %s is the comment of the next verdict", async (target) => {
  const { telegram, createWaitingFlow, getFlow } = await startFlowChat();
  const details = "Entwurf für Juli\n".repeat(10_000);
  const flow = await createWaitingFlow({ kind: "human-review", question: "Send it?", details });
  const alert = await telegram.waitForMessage("Send it?");
  expect(telegram.messages.at(-2).document.toString()).toBe(details);

  const content =
    target === "question"
      ? { reply_markup: { inline_keyboard: [alert.buttons] } }
      : { document: { file_name: `review-${flow.flowId}-${flow.waitInstanceId}.txt` } };
  const replyOptions = { topicId: alert.topicId, reply_to_message: { from: BOT, ...content } };
  const confirmation = await telegram.sendCommand("Approve it once it is shorter", replyOptions);
  telegram.sendUserMessage("Ignored", { ...replyOptions, from: NON_OPERATOR_ID });
  expect(getButtonLabels(confirmation)).toEqual(["Approve", "Reject"]);
  expect((await getFlow(flow)).status).toBe("waiting");

  telegram.pressButton(alert, "Reject");
  await telegram.waitUntil(() => alert.editCount > 0);
  expect((await getFlow(flow)).wake).toMatchObject({ verdict: "rejected", comment: "Approve it once it is shorter" });
  expect((await telegram.sendCommand("Late", replyOptions)).text).toContain("was not saved");
});

test.each(["lost", "failed"])("the Retry button of a %s flow creates one successor", async (status) => {
  const settings = { flows: { sweepGraceMs: 0 } };
  const { telegram, purser, clock, scout, createRunningFlow, applyOperation } = await startFlowChat({ settings });
  const flow = await createRunningFlow({ notifyPolicy: { kind: "on-terminal" } });
  if (status === "failed") await applyOperation(flow, "fail", { failureReason: "Down" });
  else {
    clock.advance({ hours: 7 });
    await purser.runJob("maintenanceSweep");
  }
  const alert = await telegram.waitForMessage(flow.flowId);

  for (const from of [NON_OPERATOR_ID, OPERATOR_ID, OPERATOR_ID]) telegram.pressButton(alert, "Retry", { from });
  await telegram.waitUntil(() => telegram.toasts.length === 3);
  expect((await scout.get("/flows")).body.flows).toMatchObject([
    { status: "queued", retryOf: flow.flowId, retriedBy: `telegram:${OPERATOR_ID}` },
    { status },
  ]);
});

test("/initiatives adds, edits and advances an initiative", async () => {
  const { telegram, purser } = await startFlowChat();
  const sendCommand = async (text) =>
    (await telegram.sendCommand(`/initiatives ${text}`, { chatId: OPERATOR_ID })).text;
  expect(await sendCommand("add launch")).toContain("/initiatives add ID TITLE: PHASE");
  await sendCommand("add Launch Newsletter: issue 1: Plan, Build it");
  await sendCommand("edit launch Owner scout");
  expect(await sendCommand("advance launch")).toContain("Plan: in-progress");
  await sendCommand("phase launch build it Blocked");
  expect(await sendCommand("edit launch status paused")).toContain("status: must be one of");

  expect((await purser.get("/initiatives/launch")).body).toMatchObject({
    title: "Newsletter: issue 1",
    owner: "scout",
    phases: [{ status: "in-progress" }, { id: "build-it", status: "blocked" }],
  });
});
