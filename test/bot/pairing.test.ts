import { expect, test } from "vitest";
import { BOT, GROUP_ID, OPERATOR_ID } from "../support/fake-telegram";
import { startPurser } from "../support/purser";
import { startChat } from "./chat-fixture";

async function startPairing(options = {}) {
  const chat = await startChat({ paired: false, ...options });
  const getSetupStatus = async () => (await chat.purser.get("/telegram")).body;
  return { ...chat, getSetupStatus, links: (await chat.purser.post("/telegram/pairing")).body };
}

test("the private link persistently pairs its user and chat, which then receives the queued alerts", async () => {
  const { telegram, purser, links, getSetupStatus, isFrozen } = await startPairing();
  expect(links.privateUrl).toMatch(new RegExp(`^https://t\\.me/${BOT.username}\\?start=[\\w-]{32,64}$`));
  expect(await getSetupStatus()).toMatchObject({ configured: true, paired: false, pairingOpen: true, chatId: null });

  telegram.openLink(links.privateUrl);
  telegram.sendUserMessage("/freeze", { chatId: OPERATOR_ID });
  await telegram.waitForMessage("Paired");
  expect((await telegram.waitForMessage("Changes applied")).chatId).toBe(OPERATOR_ID);
  await purser.restart();

  expect(await isFrozen()).toBe(true);
  expect(await getSetupStatus()).toEqual({
    configured: true,
    botUsername: BOT.username,
    paired: true,
    pairingOpen: false,
    chatId: OPERATOR_ID,
    operators: [OPERATOR_ID],
    topicId: null,
    problems: [],
  });
});

test("the group link pairs the group, and the test alert is sent to its alerts topic", async () => {
  const { telegram, purser, links, getSetupStatus } = await startPairing();

  telegram.openLink(links.groupUrl);
  await telegram.waitForMessage("Paired");
  const testAlertResponse = purser.post("/alerts/test");

  expect(await telegram.waitForMessage("test alert")).toMatchObject({
    chatId: GROUP_ID,
    topicId: telegram.topics[0].id,
  });
  expect((await testAlertResponse).body).toEqual({ delivered: true });
  expect(await getSetupStatus()).toMatchObject({ chatId: GROUP_ID, topicId: telegram.topics[0].id, problems: [] });
});

test("pairing rejects a used, replaced, expired, missing, forwarded or anonymously sent code", async () => {
  const { telegram, purser, clock, links: replacedLinks, getSetupStatus } = await startPairing();
  const links = (await purser.post("/telegram/pairing")).body;
  const startCommand = `/start ${new URL(links.privateUrl).searchParams.get("start")}`;

  telegram.openLink(replacedLinks.privateUrl, { from: 98 });
  telegram.sendUserMessage("/start", { from: 98, chatId: 98 });
  telegram.sendUserMessage(startCommand, { from: 98, forward_origin: { type: "hidden_user" } });
  telegram.sendUserMessage(startCommand, { from: 1087968824, sender_chat: { id: GROUP_ID } });
  telegram.openLink(links.privateUrl);
  telegram.openLink(links.groupUrl, { from: 99 });
  await telegram.waitUntilIdle();
  const expiredLinks = (await purser.post("/telegram/pairing")).body;
  clock.advance({ minutes: 10 });
  telegram.openLink(expiredLinks.privateUrl, { from: 97 });
  await telegram.waitUntilIdle();

  expect(await getSetupStatus()).toMatchObject({ operators: [OPERATOR_ID], chatId: OPERATOR_ID });
});

test("pairing again replaces and notifies the previous operator", async () => {
  const { telegram, purser, links, isFrozen } = await startPairing();
  telegram.openLink(links.privateUrl);
  await telegram.waitForMessage("Paired");

  telegram.openLink((await purser.post("/telegram/pairing")).body.privateUrl, { from: 99 });
  telegram.sendUserMessage("/freeze", { chatId: OPERATOR_ID });
  expect((await telegram.waitForMessage("no longer")).chatId).toBe(OPERATOR_ID);
  await telegram.waitUntilIdle();

  expect(await isFrozen()).toBe(false);
});

test("environment variables override pairing, and the reply names them", async () => {
  const { telegram, links, getSetupStatus } = await startPairing({ paired: true });

  telegram.openLink(links.privateUrl, { from: 99 });

  expect((await telegram.waitForMessage("Paired")).text).toMatch(
    /PURSER_TELEGRAM_OPERATORS[^]*PURSER_TELEGRAM_CHAT_ID/,
  );
  expect(await getSetupStatus()).toMatchObject({ operators: [OPERATOR_ID], chatId: GROUP_ID });
});

test("/topic new in a group moves alerts there from a private chat", async () => {
  const { telegram, links, queueAlerts, waitForEmptyOutbox } = await startPairing();
  telegram.openLink(links.privateUrl);
  await waitForEmptyOutbox();

  await telegram.sendCommand("/topic new");
  await queueAlerts("Moved");

  expect(await telegram.waitForMessage("Moved")).toMatchObject({ chatId: GROUP_ID, topicId: telegram.topics[0].id });
});

test("GET /telegram diagnoses a deleted topic, missing admin rights and an invalid token", async () => {
  const { telegram, purser, waitForEmptyOutbox } = await startChat();
  const listProblems = async () => (await purser.get("/telegram")).body.problems.map(({ problem }) => problem);
  await waitForEmptyOutbox();

  telegram.topics[0].deleted = true;
  expect(await listProblems()).toEqual(["The alerts topic has been deleted."]);
  telegram.group.isAdmin = false;
  expect(await listProblems()).toEqual([expect.stringContaining("not an admin")]);
  await purser.restart(() => (purser.env.PURSER_TELEGRAM_TOKEN = "1:wrong-secret"));
  expect(await listProblems()).toEqual(["Telegram does not accept the bot's token."]);
  expect((await purser.post("/telegram/pairing")).status).toBe(502);
});

test("without a bot token, the routes report that no bot is configured", async () => {
  const purser = await startPurser({ bare: true });

  expect((await purser.get("/telegram")).body).toMatchObject({ configured: false, paired: false, problems: [{}] });
  expect((await purser.post("/telegram/pairing")).body.message).toContain("PURSER_TELEGRAM_TOKEN");
  expect((await purser.post("/alerts/test")).body).toEqual({ delivered: false });
});
