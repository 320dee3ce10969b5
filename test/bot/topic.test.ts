import { expect, test } from "vitest";
import { BOT, GROUP_ID, OPERATOR_ID, createErrorResponse, createRateLimitResponse } from "../support/fake-telegram";
import { startChat } from "./chat-fixture";

const ALERTS_TOPIC_NAME = "💰 Routing & Spend Alerts";
const LIFELINE_CHAT_ID = -1009;

test("a restart creates no second topic and resends no alert", async () => {
  const { telegram, purser, queueAlerts, waitForEmptyOutbox } = await startChat();
  await queueAlerts("First");
  await waitForEmptyOutbox();

  await purser.restart();
  await queueAlerts("Second");
  await waitForEmptyOutbox();

  expect(telegram.topics).toMatchObject([{ name: ALERTS_TOPIC_NAME, chatId: GROUP_ID }]);
  expect(telegram.messages.every(({ topicId }) => topicId === telegram.topics[0].id)).toBe(true);
  expect([telegram.findMessages("First").length, telegram.findMessages("Second").length]).toEqual([1, 1]);
});

test("a configured topic is used, and none is created", async () => {
  const { telegram, waitForEmptyOutbox } = await startChat({
    beforeStart: (telegram) => ({ PURSER_TELEGRAM_TOPIC_ID: String(telegram.addTopic("Mine")) }),
  });
  await waitForEmptyOutbox();

  expect(telegram.topics).toHaveLength(1);
  expect(telegram.messages).toMatchObject([{ topicId: telegram.topics[0].id }]);
});

test("a deleted topic is replaced once, and later alerts are sent to the replacement", async () => {
  const { telegram, purser, queueAlerts, waitForEmptyOutbox } = await startChat();

  telegram.topics[0].deleted = true;
  await queueAlerts(...["One", "Two", "Three"].map((text) => ({ text, urgent: true })));
  await waitForEmptyOutbox();
  await purser.restart();

  expect(telegram.topics).toHaveLength(2);
  const { id } = telegram.topics[1];
  expect(telegram.findMessages(({ topicId }) => topicId === id).map(({ text }) => text)).toEqual([
    "One",
    "Two",
    "Three",
  ]);
  expect((await purser.get("/telegram")).body.topicId).toBe(id);

  telegram.topics[1].deleted = true;
  await queueAlerts("Four");
  expect((await telegram.waitForMessage("Four")).topicId).toBe(telegram.topics[2].id);
});

test("a missing replacement topic is not replaced again until /topic new", async () => {
  const { telegram, queueAlerts, waitForEmptyOutbox } = await startChat();

  telegram.injectFailure("sendMessage", createErrorResponse(400, "message thread not found"), {
    when: (payload) => payload.message_thread_id,
  });
  await queueAlerts({ text: "One", urgent: true }, { text: "Two", urgent: true });
  await waitForEmptyOutbox();
  expect(telegram.topics).toHaveLength(2);
  expect(await telegram.waitForMessage("Two")).toMatchObject({
    topicId: undefined,
    text: expect.stringContaining("/topic new"),
  });

  telegram.clearFailures();
  await telegram.sendCommand("/topic new");
  await queueAlerts("Three");
  expect((await telegram.waitForMessage("Three")).topicId).toBe(telegram.topics[2].id);
});

test("if the createForumTopic response is lost, the topic id is recovered from forum_topic_created", async () => {
  const { telegram, purser, queueAlerts } = await startChat({
    beforeStart(telegram) {
      telegram.injectFailure("createForumTopic", "lost-reply");
      telegram.injectFailure("getUpdates", "reset");
    },
  });
  expect(await telegram.waitForMessage("Changes applied")).toMatchObject({ chatId: GROUP_ID, topicId: undefined });

  await purser.restart(telegram.clearFailures);
  await queueAlerts("Later");

  expect((await telegram.waitForMessage("Later")).topicId).toBe(telegram.topics[0].id);
  expect(telegram.getCalls("createForumTopic")).toHaveLength(1);
});

test("an unconfirmed topic creation ignores other topics, and is retried only by /topic new", async () => {
  const { telegram, purser, queueAlerts } = await startChat({
    beforeStart: (telegram) => telegram.injectFailure("createForumTopic", "html-502", { times: 1 }),
  });
  await telegram.waitForMessage("send /topic new");
  telegram.addTopic(ALERTS_TOPIC_NAME);
  telegram.addTopic("Another", { from: BOT });

  await purser.restart();
  await queueAlerts("Before /topic new");
  expect((await telegram.waitForMessage("Before /topic new")).topicId).toBeUndefined();
  expect(telegram.getCalls("createForumTopic")).toHaveLength(1);

  expect((await telegram.sendCommand("/topic new")).text).toContain("Created");
  expect((await telegram.sendCommand("/topic NEW")).text).toContain("already");
  await queueAlerts("After /topic new");
  expect((await telegram.waitForMessage("After /topic new")).topicId).toBe(telegram.topics[2].id);
  expect(telegram.topics).toHaveLength(3);
});

test("a replayed forum_topic_created does not restore a deleted topic's id", async () => {
  const { telegram, purser, queueAlerts, waitForEmptyOutbox } = await startChat();
  const [{ id }] = telegram.topics;
  telegram.topics[0].deleted = true;
  telegram.injectFailure("createForumTopic", "reset");
  await queueAlerts("One");
  await waitForEmptyOutbox();

  telegram.sendUserMessage(undefined, {
    topicId: id,
    message_id: id,
    forum_topic_created: { name: ALERTS_TOPIC_NAME },
    from: BOT.id,
  });
  await telegram.waitUntilIdle();

  expect((await purser.get("/telegram")).body.topicId).toBeNull();
});

test.each([
  ["an outage at the first start", "*", "reset"],
  ["a rate limit on creating it", "createForumTopic", createRateLimitResponse(2)],
])("%s delays the topic's creation without duplicating it", async (_, method, failure) => {
  const { telegram, waitForEmptyOutbox } = await startChat({
    beforeStart: (telegram) => telegram.injectFailure(method, failure),
  });
  await telegram.waitUntil(() => telegram.getCalls("getMe").length > 2);

  telegram.clearFailures();
  await waitForEmptyOutbox();

  expect(telegram.topics).toHaveLength(1);
  expect(telegram.messages).toMatchObject([{ topicId: telegram.topics[0].id }]);
});

test("with topic id 1, alerts are sent to General without message_thread_id", async () => {
  const { telegram } = await startChat({ env: { PURSER_TELEGRAM_TOPIC_ID: "1" } });

  expect(telegram.messages).toMatchObject([{ chatId: GROUP_ID }]);
  expect(telegram.getCalls("sendMessage")[0].payload).not.toHaveProperty("message_thread_id");
  expect(telegram.topics).toEqual([]);
});

test.each([
  ["topics disabled", (telegram) => void (telegram.group.forum = false), GROUP_ID, "Turn on Topics"],
  [
    "no right to manage topics",
    (telegram) => void (telegram.group.canManageTopics = false),
    GROUP_ID,
    "the right to manage topics",
  ],
  ["a wrong topic id", () => ({ PURSER_TELEGRAM_TOPIC_ID: "77" }), GROUP_ID, "Correct that setting"],
  ["a bot that was kicked", (telegram) => void (telegram.group.kicked = true), OPERATOR_ID, "Add the bot to the group"],
  ["a wrong chat id", () => ({ PURSER_TELEGRAM_CHAT_ID: "-5" }), OPERATOR_ID, "PURSER_TELEGRAM_CHAT_ID"],
  [
    "a lifeline chat and topics disabled",
    (telegram) => {
      telegram.group.forum = false;
      telegram.chats.set(LIFELINE_CHAT_ID, {});
      return { PURSER_TELEGRAM_LIFELINE_CHAT_ID: String(LIFELINE_CHAT_ID) };
    },
    LIFELINE_CHAT_ID,
    "Turn on Topics",
  ],
  [
    "a wrong lifeline chat and topics disabled",
    (telegram) => ((telegram.group.forum = false), { PURSER_TELEGRAM_LIFELINE_CHAT_ID: String(LIFELINE_CHAT_ID) }),
    GROUP_ID,
    "Turn on Topics",
  ],
])(
  "with %s, the alert is sent to the lifeline, and both it and GET /telegram include the fix",
  async (_, beforeStart, chatId, fix) => {
    const { telegram, purser, waitForEmptyOutbox } = await startChat({ beforeStart });
    await waitForEmptyOutbox();

    expect(telegram.messages).toMatchObject([{ chatId, topicId: undefined, text: expect.stringContaining(fix) }]);
    expect(telegram.topics).toEqual([]);
    expect(JSON.stringify((await purser.get("/telegram")).body.problems)).toContain(fix);
  },
);

test("after topics are enabled, alerts are sent to the alerts topic instead of the lifeline", async () => {
  const { telegram, clock, queueAlerts, waitForEmptyOutbox } = await startChat({
    beforeStart: (telegram) => void (telegram.group.forum = false),
  });
  await waitForEmptyOutbox();

  telegram.group.forum = true;
  clock.advance({ seconds: 10 });
  await queueAlerts("Fixed");

  expect(await telegram.waitForMessage("Fixed")).toMatchObject({ text: "Fixed", topicId: telegram.topics[0].id });
});

test("a closed topic is not replaced", async () => {
  const { telegram, queueAlerts } = await startChat();

  telegram.topics[0].closed = true;
  await queueAlerts("Alert");

  expect((await telegram.waitForMessage("Alert")).text).toContain("Reopen it");
  expect(telegram.topics).toHaveLength(1);
});

test("an alert stays queued while every chat rejects it", async () => {
  const { telegram, purser, queueAlerts, waitForEmptyOutbox } = await startChat();
  telegram.group.kicked = true;
  telegram.chats.get(OPERATOR_ID).blocked = true;

  await queueAlerts("Kept");
  await telegram.waitUntil(async () => (await purser.get("/healthz")).body.status === "degraded", 60_000);
  telegram.group.kicked = false;
  await waitForEmptyOutbox(10_000);

  expect(telegram.findMessages("Kept")).toHaveLength(1);
  expect((await purser.get("/healthz")).body.status).toBe("ok");
});

test("after a migration to a supergroup, its chat id is used and stored", async () => {
  const { telegram, purser, queueAlerts, waitForEmptyOutbox } = await startChat({
    beforeStart: (telegram) => void (telegram.group.forum = false),
  });
  await waitForEmptyOutbox();

  telegram.group.migratedToChatId = -1007;
  telegram.chats.set(-1007, { forum: true, isAdmin: true, canManageTopics: true });
  await queueAlerts("Moved");
  expect(await telegram.waitForMessage("Moved")).toMatchObject({ chatId: -1007, topicId: telegram.topics[0].id });

  await purser.restart();
  expect((await purser.get("/telegram")).body).toMatchObject({ chatId: -1007, problems: [] });
});

test("/topic here moves alerts to that topic", async () => {
  const { telegram, queueAlerts } = await startChat();
  const topicId = telegram.addTopic("Money");

  await telegram.sendCommand("/topic here", { topicId });
  await queueAlerts("Here");

  expect((await telegram.waitForMessage("Here")).topicId).toBe(topicId);
  expect((await telegram.sendCommand("/topic")).text).toContain(`topic ${topicId}`);
});
