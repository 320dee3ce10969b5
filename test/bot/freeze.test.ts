import { expect, test, vi } from "vitest";
import { PIN } from "../support/api";
import { BOT, BOT_TOKEN, GROUP_ID, OPERATOR_ID, createErrorResponse } from "../support/fake-telegram";
import { registerCleanup, waitUntil } from "../support/helpers";
import { sqliteTest } from "../support/database";
import { runCli } from "../support/processes";
import { getButtonLabels, startChat } from "./chat-fixture";

test("/freeze blocks reserves, replies in its chat, and raises an alert in the alerts topic", async () => {
  const { telegram, purser } = await startChat();

  const reply = await telegram.sendCommand("/FREEZE@Purser_Test_Bot", { chatId: OPERATOR_ID });

  expect(reply.text).toContain("Frozen: all");
  expect((await purser.reserve()).body.reason).toBe("frozen");
  expect(await telegram.waitForMessage(`All spending was frozen by Telegram user ${OPERATOR_ID}`)).toMatchObject({
    chatId: GROUP_ID,
    topicId: telegram.topics[0].id,
  });
});

test.each([
  ["/freeze Scout", ["agent:scout"]],
  ["/freeze agent: “scout”", ["agent:scout"]],
  ["/freeze\u00a0agent scout", ["agent:scout"]],
  ["/freeze openai, scout!", ["agent:scout", "key:openai"]],
  ["/freeze!!", ["all"]],
])("%s freezes %j", async (text, scopes) => {
  const { telegram, purser } = await startChat();
  await purser.addAgent("scout");

  await telegram.sendCommand(text);

  expect((await purser.get("/status")).body.freezes.map(({ scope }) => scope).sort()).toEqual(scopes);
});

test.each([
  ["@purser_test_bot /freeze", ["all"], null],
  ["@Purser_Test_Bot, freeze coder-2", ["agent:coder-2"], null],
  ["/freeze @purser_test_bot coder-2", ["agent:coder-2"], null],
  ["/freeze coder-2 @purser_test_bot", ["agent:coder-2"], null],
  ["/freeze coder-2 stuck in a loop", ["agent:coder-2"], "stuck in a loop"],
  ["/freeze agent coder-2 – stuck, again", ["agent:coder-2"], "stuck, again"],
  ["/freeze coder-2: all night\nin a loop", ["agent:coder-2"], "all night in a loop"],
  ["/freeze coder-2 and openai too expensive", ["agent:coder-2", "key:openai"], "too expensive"],
  [`/freeze coder-2 pin=${PIN}.`, ["agent:coder-2"], "pin=…."],
  ["/freeze all going to bed", ["all"], "going to bed"],
  ["/freeze something is wrong", ["all"], "something is wrong"],
  ["/freeze coder-2 opneai", ["all"], "coder-2 opneai"],
  ["/freeze coder-2 agent:unknown", ["all"], "coder-2 agent:unknown"],
])("%j freezes %j with the reason %j", async (text, scopes, reason) => {
  const { telegram, purser } = await startChat();
  await purser.addAgent("coder-2");

  await telegram.sendCommand(text);

  const { freezes } = (await purser.get("/status")).body;
  expect(freezes.map(({ scope }) => scope).sort()).toEqual(scopes);
  expect(freezes[0].reason).toBe(reason);
});

test("/freeze with an unknown target freezes all and reports that", async () => {
  const { telegram, isFrozen } = await startChat();

  expect((await telegram.sendCommand("/freeze scuot")).text).toContain(
    '"scuot" is not a known key, agent or flow, so all is frozen',
  );
  expect(await isFrozen()).toBe(true);
});

test("a /freeze queued behind 150 messages during downtime applies before the first reserve", async () => {
  const { telegram, purser, clock } = await startChat();

  await purser.restart(() => {
    for (let count = 0; count < 150; count++) telegram.sendUserMessage("Unrelated message", { from: 99 });
    telegram.sendUserMessage("/freeze");
    clock.advance({ hours: 20 });
  });

  expect((await purser.reserve()).body.reason).toBe("frozen");
});

test("a /freeze replayed after an unfreeze and a restart is ignored", async () => {
  const { telegram, purser, isFrozen } = await startChat();
  const update = telegram.sendUserMessage("/freeze");
  telegram.replayUpdate(update);
  await telegram.waitForMessage("Frozen: all");
  await purser.apply({ action: "unfreeze", scope: "all" });

  await purser.restart(() => telegram.replayUpdate(update));
  await telegram.waitUntilIdle();

  expect(await isFrozen()).toBe(false);
  expect(telegram.findMessages(/frozen: all/i)).toHaveLength(1);
});

test("/freeze is ignored if forwarded, anonymous, edited, for another bot or from a non-operator", async () => {
  const { telegram, isFrozen } = await startChat({ env: { PURSER_TELEGRAM_OPERATORS: `${OPERATOR_ID},1087968824` } });

  telegram.sendUserMessage("/freeze", { from: 99 });
  telegram.sendUserMessage("/status", { from: 99, chatId: 99 });
  telegram.sendUserMessage("/freeze", { forward_origin: { type: "hidden_user", date: 1, sender_user_name: "Kim" } });
  telegram.sendUserMessage("/freeze", { from: 1087968824, sender_chat: { id: GROUP_ID, type: "supergroup" } });
  telegram.sendUserMessage("/freeze@another_bot");
  telegram.sendUserMessage("@another_bot /freeze");
  telegram.replayUpdate({ edited_message: { ...telegram.sendUserMessage("hello").message, text: "/freeze" } });
  await telegram.waitForMessage("because it was forwarded");
  await telegram.waitForMessage("because it was sent anonymously");

  expect(await isFrozen()).toBe(false);
  expect(telegram.findMessages(({ topicId }) => topicId === undefined)).toHaveLength(2);
});

test("an unknown command gets a reply only in the bot's own chats, or if it resembles /freeze", async () => {
  const { telegram } = await startChat();

  telegram.sendUserMessage("/weather");
  expect((await telegram.sendCommand("/stop", { chatId: OPERATOR_ID })).text).toContain("nothing was done");
  expect((await telegram.sendCommand("/frezze")).text).toContain("no command /frezze");
  expect(telegram.findMessages("/weather")).toEqual([]);
});

test("a /freeze to a new bot is not deduplicated against the old bot's message ids", async () => {
  const { telegram, purser, isFrozen } = await startChat();
  const { message } = telegram.sendUserMessage("/status", { chatId: OPERATOR_ID });
  await telegram.waitUntilIdle();

  await purser.restart(() => {
    BOT.id += 1;
    registerCleanup(() => void (BOT.id -= 1));
    telegram.sendUserMessage("/freeze", { chatId: OPERATOR_ID, message_id: message.message_id });
  });

  await waitUntil(isFrozen);
});

test("a /freeze that contains the PIN applies to its target, and is deleted without echoing the PIN", async () => {
  const { telegram, purser, isFrozen } = await startChat();
  await purser.addAgent("scout");

  telegram.sendUserMessage(`/freeze scout ${PIN}`);
  await telegram.waitForMessage("Your message was deleted");
  await telegram.waitForMessage("Frozen: agent:scout. No new paid call is admitted there.");

  expect([await isFrozen("agent:scout"), await isFrozen("all")]).toEqual([true, false]);
  expect(telegram.findMessages(PIN)).toEqual([]);
});

test("a button press on an inaccessible message gets its reply in the alerts topic", async () => {
  const { telegram, queueAlerts } = await startChat();
  await queueAlerts({ text: "Cap warning", actions: [{ kind: "freeze", scope: "all" }] });
  const alert = await telegram.waitForMessage("Cap warning");

  const { callback_query } = telegram.pressButton(alert, "Freeze");
  callback_query.message = { chat: callback_query.message.chat, message_id: alert.id, date: 0 };

  expect((await telegram.waitForMessage("Frozen: all")).topicId).toBe(telegram.topics[0].id);
});

test("a Freeze button applies once and only for an operator, and a later press gets a new button", async () => {
  const { telegram, purser, isFrozen } = await startChat({ dailyCapUsd: 1 });
  telegram.injectFailure(
    "answerCallbackQuery",
    createErrorResponse(400, "query is too old and response timeout expired"),
  );
  await purser.spendUsd(0.6);
  const alert = await telegram.waitForMessage("50% reached");
  expect(getButtonLabels(alert)).toContain("Freeze");

  telegram.pressButton(alert, "Freeze", { from: 99 });
  await telegram.waitUntilIdle();
  expect(await isFrozen()).toBe(false);

  const [firstPress] = [telegram.pressButton(alert, "Freeze"), telegram.pressButton(alert, "Freeze")];
  await telegram.waitForMessage("All spending was frozen");
  await purser.apply({ action: "unfreeze", scope: "all" });
  await purser.restart(() => telegram.replayUpdate(firstPress));
  await telegram.waitUntilIdle();

  expect(await isFrozen()).toBe(false);
  expect(telegram.findMessages(/^🧊 .*frozen: all/i)).toHaveLength(1);

  telegram.pressButton(alert, "Freeze");
  const newButtonMessage = await telegram.waitForMessage("all can still spend");
  expect(await isFrozen()).toBe(false);
  telegram.pressButton(newButtonMessage, "Freeze");
  await telegram.waitUntil(isFrozen);
});

test("with 500 alerts queued, /freeze applies immediately and its reply is sent first", async () => {
  const { telegram, createBacklog, isFrozen, clock } = await startChat();
  const createAlert = (_, index) => ({ text: `Alert ${index} ${"x".repeat(900)}`, urgent: index % 2 === 0 });
  await createBacklog(Array.from({ length: 500 }, createAlert), 18);

  const sentAt = clock.now();
  telegram.sendUserMessage("/freeze");
  await waitUntil(() => telegram.findMessages("Frozen: all").length > 0);

  expect(await isFrozen()).toBe(true);
  expect(telegram.messages[18]).toMatchObject({ text: expect.stringContaining("Frozen: all"), sentAt });
});

test("a hanging sendMessage request does not delay the next /freeze", async () => {
  const { telegram, isFrozen } = await startChat();
  telegram.injectFailure("sendMessage", "hang", { when: ({ text }) => text.includes("Today") });

  telegram.sendUserMessage("/status");
  await waitUntil(() => telegram.getCalls("sendMessage").some(({ payload }) => payload.text.includes("Today")));
  await telegram.sendCommand("/freeze");

  expect(await isFrozen()).toBe(true);
});

test("a 409 from getUpdates degrades health and raises one alert until polling recovers", async () => {
  const { telegram, purser, clock, isFrozen } = await startChat();
  await telegram.waitUntilIdle();

  telegram.injectFailure("getUpdates", createErrorResponse(409, "terminated by other getUpdates request"));
  await telegram.waitForMessage("Another program is reading this bot's messages");
  await telegram.waitUntil(() => telegram.getCalls("getUpdates").length > 6, 1000);
  expect((await purser.get("/healthz")).body.status).toBe("degraded");
  expect((await purser.reserve()).status).toBe(201);

  telegram.clearFailures();
  await telegram.sendCommand("/freeze");
  expect(await isFrozen()).toBe(true);
  expect((await purser.get("/healthz")).body.status).toBe("ok");

  clock.advance({ minutes: 1 });
  telegram.sendUserMessage("hello");
  await telegram.waitForMessage("receiving chat commands again");
  expect(telegram.findMessages("Another program")).toHaveLength(1);
});

test("a revoked token degrades health and logs its fix, without blocking reserves", async () => {
  const { purser } = await startChat({ beforeStart: () => ({ PURSER_TELEGRAM_TOKEN: "123456:revoked-secret" }) });

  expect((await purser.get("/healthz")).body.status).toBe("degraded");
  expect((await purser.reserve()).status).toBe(201);
  await waitUntil(() => purser.logLines.some((line) => line.includes("Copy the token from BotFather")));
});

test("an existing webhook is deleted at start-up, and the queued /freeze applies", async () => {
  const { telegram, purser } = await startChat();

  await purser.restart(() => {
    telegram.hasWebhook = true;
    telegram.sendUserMessage("/freeze");
  });

  expect((await purser.reserve()).body.reason).toBe("frozen");
});

test("hanging Telegram requests block neither start-up nor shutdown", async () => {
  const { purser } = await startChat({ beforeStart: (telegram) => telegram.injectFailure("*", "hang") });

  expect((await purser.reserve()).status).toBe(201);
  await purser.worker.stop();
});

test("a server that ignores the long-poll timeout does not cause a busy loop", async () => {
  const { telegram, purser } = await startChat({
    beforeStart: (telegram) => telegram.injectFailure("getUpdates", { ok: true, result: [] }),
  });

  for (let count = 0; count < 20; count++) await purser.reserve();

  expect(telegram.getCalls("getUpdates").length).toBeLessThanOrEqual(3);
});

test("a /freeze is received when update ids restart at a lower value after an idle week", async () => {
  const { telegram, clock, isFrozen } = await startChat();
  const { update_id } = telegram.sendUserMessage("hello");
  await telegram.waitUntilIdle();

  clock.advance({ days: 8 });
  telegram.injectFailure("getUpdates", "reset", { times: 1 });
  telegram.restartUpdateIds(update_id - 3);
  await telegram.sendCommand("/freeze");

  expect(await isFrozen()).toBe(true);
});

test.each(["reset", "html-502"])(
  "after a %s failure, the bot token appears in no log line or HTTP response",
  async (failure) => {
    const { telegram, purser, queueAlerts } = await startChat();
    await telegram.waitUntilIdle();

    telegram.injectFailure("*", failure);
    await queueAlerts({ text: "Alert", urgent: true });
    await telegram.waitUntil(
      () => purser.logLines.join("").match(/not reaching Telegram|Cannot read chat commands/g)?.length === 2,
    );
    const output = JSON.stringify([
      purser.logLines,
      await purser.get("/telegram"),
      await purser.post("/telegram/pairing"),
    ]);

    expect(output).toContain("Telegram did not answer");
    expect(output).not.toContain(BOT_TOKEN.split(":")[1]);
  },
);

sqliteTest("a /freeze during a storage failure applies in memory and is redelivered after a restart", async () => {
  const { telegram, purser } = await startChat();
  purser.worker.store.driver.db.pragma("query_only = ON");
  // The home directory cannot be written either.
  vi.spyOn(purser.worker.freezes.pendingFreezes, "trySave").mockReturnValue(false);

  expect((await purser.reserve()).status).toBe(402);
  await telegram.waitForMessage("The database cannot be written");
  expect((await telegram.sendCommand("/freeze")).text).toContain("only in memory");
  const pollCount = telegram.getCalls("getUpdates").length;
  await telegram.waitUntil(() => telegram.getCalls("getUpdates").length > pollCount + 1);
  await purser.restart();
  await telegram.waitUntil(() => purser.worker.lease.role === "holder" && purser.worker.url);

  expect((await purser.reserve()).body.reason).toBe("frozen");
  expect(telegram.findMessages("only in memory")).toHaveLength(1);
});

test("an alert that the CLI raised in another process is delivered", async () => {
  const { telegram, purser } = await startChat();

  await runCli(purser, ["pin", "set", "--forgot"], "135790\n");

  await telegram.waitForMessage("PIN replaced from the terminal");
});
