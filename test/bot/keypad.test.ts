import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { PIN } from "../support/api";
import { OPERATOR_ID, createErrorResponse } from "../support/fake-telegram";
import { hasKeypad, getButtonLabels, startChat } from "./chat-fixture";

const PRIVATE_CHAT = { chatId: OPERATOR_ID };
const SECOND_OPERATOR_ID = 777;
const getDailyCapUsd = async (purser, scope = "all") => (await purser.getBudget(scope)).windows.daily.capUsd;

/** Starts a chat in which agent `scout` has been frozen from its runaway alert, and the $4 daily cap is used up. */
async function startWithFrozenAgent() {
  const chat = await startChat({ dailyCapUsd: 4 });
  const { telegram, purser } = chat;
  const [scout, writer] = [await purser.addAgent("scout"), await purser.addAgent("writer")];
  await scout.spendUsd(3.5);
  telegram.pressButton(await telegram.waitForMessage(/Runaway: scout .* "m"/), "Freeze");
  await telegram.waitForMessage("Frozen: agent:scout");
  await writer.spendUsd(0.5);
  return { ...chat, scout, writer };
}

test("the Freeze button of a runaway alert freezes only that agent", async () => {
  const { scout, writer } = await startWithFrozenAgent();

  expect((await scout.reserveUsd(0.1)).body.reason).toBe("frozen");
  expect((await writer.reserveUsd(0.1)).body.reason).toBe("cap-exceeded");
});

test("/topup raises the cap and leaves a freeze in effect", async () => {
  const { telegram, submitPin, scout, writer } = await startWithFrozenAgent();

  const keypad = await telegram.sendCommand("/topup 5");
  expect(keypad.text).toContain("overall daily cap: $4.00 → $9.00");
  expect(getButtonLabels(keypad)).toEqual(expect.arrayContaining([..."0123456789", "OK", "Cancel"]));

  expect(await submitPin(keypad)).toContain("✅ Done. Still frozen: agent:scout.");
  expect(keypad).toMatchObject({ editCount: 1, buttons: [] });
  expect((await writer.reserveUsd(0.1)).status).toBe(201);
  expect((await scout.reserveUsd(0.1)).body.reason).toBe("frozen");
});

test("/unfreeze without a target removes the only freeze", async () => {
  const { telegram, submitPin, scout } = await startWithFrozenAgent();
  await submitPin(await telegram.sendCommand("/topup 5"));

  const keypad = await telegram.sendCommand("/unfreeze");
  await submitPin(keypad);

  expect(keypad).toMatchObject({ editCount: 1, buttons: [] });
  expect((await scout.reserveUsd(0.1)).status).toBe(201);
});

test("a PIN entered on the keypad appears in no Bot API request, log line or database file", async () => {
  const { telegram, purser, submitPin, waitForEmptyOutbox } = await startWithFrozenAgent();

  for (const command of ["/topup 5", "/unfreeze"]) await submitPin(await telegram.sendCommand(command));
  await waitForEmptyOutbox();

  expect(telegram.findMessages(`by Telegram user ${OPERATOR_ID}, with the PIN`).length).toBeGreaterThan(0);
  const files = fs.readdirSync(purser.home).filter((name) => name.startsWith("purser.db"));
  const fileContents = files.map((name) => fs.readFileSync(path.join(purser.home, name), "latin1"));
  expect(JSON.stringify([telegram.calls.map(({ payload }) => payload), purser.logLines, fileContents])).not.toContain(
    PIN,
  );
  expect(fileContents.join("")).not.toMatch(/pin:[\w-]{12}:\d/);
});

test("/topup and /cap accept informally formatted amounts", async () => {
  const { telegram, purser, submitPin } = await startChat({ dailyCapUsd: 1 });
  await purser.addAgent("scout");
  await purser.spendUsd(1);

  await submitPin(await telegram.sendCommand("/topup $2,50", PRIVATE_CHAT));
  expect(await getDailyCapUsd(purser)).toBe(3.5);
  await submitPin(await telegram.sendCommand("/CAP daily 10 usd", PRIVATE_CHAT));
  expect(await getDailyCapUsd(purser)).toBe(10);
  await submitPin(await telegram.sendCommand("/cap\u00a0“Scout”\u00a0daily\u00a0‘2’", PRIVATE_CHAT));
  expect(await getDailyCapUsd(purser, "agent:scout")).toBe(2);
});

test("an invalid or ambiguous command gets an explanation and no keypad", async () => {
  const { telegram } = await startChat();

  for (const [text, expectedText] of [
    ["/topup 1,000", "Did you mean 1000 or 1.00?"],
    ["/topup", "Give one amount in US dollars. For example"],
    ["/topup €5", "not an amount in US dollars"],
    ["/topup 0", "greater than 0"],
    ["/cap scuot daily 5", '"scuot" is not a known scope'],
    ["/unfreeze", "Nothing is frozen."],
  ])
    expect(await telegram.sendCommand(text, PRIVATE_CHAT)).toMatchObject({
      text: expect.stringContaining(expectedText),
      buttons: [],
    });
});

test("only the operator who opened a keypad can use it", async () => {
  const { telegram, purser, submitPin } = await startChat({
    env: { PURSER_TELEGRAM_OPERATORS: `${OPERATOR_ID},${SECOND_OPERATOR_ID}` },
  });
  const keypad = await telegram.sendCommand("/cap daily 7");

  for (const from of [SECOND_OPERATOR_ID, 99]) {
    telegram.enterPin(keypad, PIN, { from });
    telegram.pressButton(keypad, "Cancel", { from });
    telegram.pressButton(keypad, "1", { from });
  }
  await telegram.waitUntil(() => telegram.toasts.length === 18);
  expect(await getDailyCapUsd(purser)).toBe(100);

  expect(await submitPin(keypad)).toContain("✅");
});

test("the keypad ignores a replayed digit and a second OK, and ⌫ deletes one digit", async () => {
  const { telegram, purser } = await startChat();
  const keypad = await telegram.sendCommand("/cap daily 7");

  telegram.replayUpdate(telegram.pressButton(keypad, PIN[0]));
  for (const key of ["9", "⌫", ...PIN.slice(1), "OK", "OK"]) telegram.pressButton(keypad, key);
  await telegram.waitUntil(() => telegram.toasts.length === 10 && keypad.editCount > 0);

  expect(keypad).toMatchObject({ text: expect.stringContaining("✅ Done."), editCount: 1 });
  expect(purser.listAlerts("plan-committed")).toHaveLength(2);
});

test("a wrong PIN can be retried, and five failures lock out only that operator", async () => {
  const { telegram, purser, submitPin } = await startChat();
  const firstKeypad = await telegram.sendCommand("/cap daily 7");
  expect(await submitPin(firstKeypad, "111111")).toContain("Wrong PIN. 4 more");
  expect(await submitPin(firstKeypad)).toContain("✅");

  const secondKeypad = await telegram.sendCommand("/cap daily 8");
  telegram.enterPin(secondKeypad, "12");
  for (let attempt = 0; attempt < 5; attempt++) telegram.enterPin(secondKeypad, "111111");
  await telegram.waitForMessage("5 wrong PINs in a row");
  expect(await submitPin(await telegram.sendCommand("/cap daily 8"))).toContain("Too many wrong PINs");

  expect(await getDailyCapUsd(purser)).toBe(7);
  await purser.apply({ action: "caps-adjust", scope: "all", dailyCapUsd: 9 });
});

test.each([
  ["Cancel", ({ telegram }, keypad) => telegram.pressButton(keypad, "Cancel"), "Cancelled"],
  ["the plan's expiry", ({ clock }) => clock.advance({ minutes: 10 }), "expired"],
  ["a restart", ({ purser }) => purser.restart(), "restarted"],
  ["a new /freeze", ({ telegram }) => telegram.sendUserMessage("/freeze"), "has changed since"],
])("after %s, an open keypad cannot commit its unfreeze", async (_, interrupt, outcome) => {
  const chat = await startChat();
  await chat.purser.freeze();
  const keypad = await chat.telegram.sendCommand("/unfreeze all");
  const keypadSnapshot = { ...keypad };

  await interrupt(chat, keypad);
  chat.telegram.enterPin(keypadSnapshot, PIN);
  await chat.telegram.waitUntil(() => chat.telegram.toasts.length >= 7 && keypad.text.includes(outcome));

  expect(keypad.buttons).toEqual([]);
  expect(await chat.isFrozen()).toBe(true);
});

test("an /unfreeze that arrives more than 10 minutes after it was sent opens no keypad", async () => {
  const { telegram, purser, clock } = await startChat();
  await purser.freeze();

  await purser.restart(() => {
    telegram.sendUserMessage("/unfreeze");
    clock.advance({ minutes: 11 });
  });

  await telegram.waitForMessage("was not carried out");
  expect(telegram.findMessages(hasKeypad)).toEqual([]);
});

test("/unfreeze is accepted when the local clock is an hour ahead of Telegram's", async () => {
  const { telegram, purser, clock, submitPin, isFrozen } = await startChat();
  await purser.freeze();

  await submitPin(await telegram.sendCommand("/unfreeze", { date: Math.floor(clock.now() / 1000) - 3600 }));

  expect(await isFrozen()).toBe(false);
});

test("with several freezes, /unfreeze offers a button for each scope", async () => {
  const { telegram, purser, submitPin, isFrozen } = await startChat();
  await purser.addAgent("scout");
  await Promise.all([purser.freeze("agent:scout"), purser.freeze("key:openai")]);

  telegram.pressButton(await telegram.sendCommand("/unfreeze"), "Unfreeze agent:scout");
  await submitPin(await telegram.waitForMessage(hasKeypad));

  expect([await isFrozen("agent:scout"), await isFrozen("key:openai")]).toEqual([false, true]);
});

test("two presses of Top up open one keypad, which works even if toasts and edits fail", async () => {
  const { telegram, purser } = await startChat({ dailyCapUsd: 2 });
  for (const method of ["answerCallbackQuery", "editMessageText"])
    telegram.injectFailure(method, createErrorResponse(400, "too old"));
  await purser.reserveUsd(2.5);
  const alert = await telegram.waitForMessage("Cap reached");
  await purser.spendUsd(2);

  telegram.pressButton(alert, alert.buttons[0].text);
  telegram.pressButton(alert, alert.buttons[0].text);
  telegram.enterPin(await telegram.waitForMessage(hasKeypad), PIN);
  await telegram.waitForMessage("✅ Done.");

  expect(telegram.findMessages(hasKeypad)).toHaveLength(1);
  expect(await getDailyCapUsd(purser)).toBe(5);
});

test("a message that contains the PIN is deleted, is not echoed, and commits nothing", async () => {
  const { telegram, purser } = await startChat();
  await purser.freeze();
  await telegram.sendCommand("/cap daily 7");

  const sentMessageIds = [
    "#",
    "/unfreeze #",
    "/unfreeze # all",
    "/topup $5 #",
    "/topup 5 scout #",
    "/cap daily 10 usd pin #",
    "/prices renew #",
    "/prices set openai m 1 10 #",
    "/pin #",
  ].map((text) => telegram.sendUserMessage(text.replace("#", PIN)).message.message_id);
  await telegram.waitUntil(() => telegram.findMessages("Your message was deleted").length === sentMessageIds.length);

  expect(telegram.deletedMessageIds.sort((a, b) => a - b)).toEqual(sentMessageIds);
  expect(telegram.findMessages(PIN)).toEqual([]);
  expect(await getDailyCapUsd(purser)).toBe(100);
  for (const text of ["/cap monthly 100000", "/prices set openai m 1 10 max 128000"])
    expect(hasKeypad(await telegram.sendCommand(text))).toBe(true);
});

test("the command in an unknown-price alert sets that model's price", async () => {
  const { telegram, purser, submitPin } = await startChat();
  await purser.reserve({ modelId: "New-2" });
  const [command] = /\/prices set \S+ \S+/.exec((await telegram.waitForMessage("unknown-price")).text);

  await submitPin(await telegram.sendCommand(`${command} $0,15 0.60`));

  expect((await purser.reserve({ modelId: "new-2" })).body.reserveUsd).toBe(0.0006);
  expect((await telegram.sendCommand("/prices new")).text).toMatch(
    /openai: 1 model.*\n {2}New-2: \$0\.15 \/ \$0\.60\n/i,
  );
});

test("Renew on a stale-price alert renews the prices", async () => {
  const { telegram, purser, clock, submitPin } = await startChat();
  clock.advance({ days: 46 });
  await purser.runJob("stalePrice");
  expect((await telegram.sendCommand("/prices")).text).toContain("🕰 stale");

  telegram.pressButton(await telegram.waitForMessage("Stale prices"), "Renew");
  await submitPin(await telegram.waitForMessage(hasKeypad));

  expect((await telegram.sendCommand("/prices")).text).not.toContain("stale");
});

test("the keypad is sent only after every part of a long plan has been sent", async () => {
  const { telegram, queueAlerts, submitPin } = await startChat();
  const points = Array.from({ length: 300 }, (_, index) => ({
    modelId: `model-${index}`,
    inPerMtok: 1,
    outPerMtok: 2,
  }));
  await queueAlerts({
    text: "New models",
    actions: [{ kind: "plan", label: "Approve all", request: { action: "price-set", door: "openai", points } }],
  });
  const alert = await telegram.waitForMessage("New models");

  telegram.injectFailure("sendMessage", createErrorResponse(400, "message is too long"), {
    when: ({ text }) => text.includes("model-150 "),
  });
  telegram.pressButton(alert, "Approve all");
  await telegram.waitForMessage("could not be sent in full");
  expect(telegram.findMessages(hasKeypad)).toEqual([]);

  telegram.clearFailures();
  const previousMessageId = telegram.lastMessageId;
  telegram.pressButton(alert, "Approve all");
  const keypad = await telegram.waitForMessage(hasKeypad);
  const planMessages = telegram.findMessages(({ id }) => id > previousMessageId && id <= keypad.id);
  expect(planMessages.length).toBeGreaterThan(3);
  expect(planMessages.flatMap(({ text }) => text.match(/model-\d+(?= \(new\): in \$1\.00, out \$2\.00)/g))).toEqual(
    points.map(({ modelId }) => modelId),
  );
  expect(await submitPin(keypad)).toContain("✅");
});
