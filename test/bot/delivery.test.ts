import { expect, test } from "vitest";
import { OPERATOR_ID, createErrorResponse, createRateLimitResponse } from "../support/fake-telegram";
import { waitUntil } from "../support/helpers";
import { getButtonLabels, startChat } from "./chat-fixture";

const createNumberedAlerts = (count, getOverrides = (_index) => ({})) =>
  Array.from({ length: count }, (_, index) => ({ text: `Alert ${index}.`, ...getOverrides(index) }));
const extractAlertNumbers = (messages) =>
  messages.flatMap(({ text }) => [...text.matchAll(/Alert (\d+)\./g)].map(([, digits]) => Number(digits)));
const createRange = (count) => [...Array(count).keys()];

test("400 refusals by one cap, across a restart, send one alert", async () => {
  const { telegram, purser, waitForEmptyOutbox } = await startChat({ dailyCapUsd: 1 });
  const sendOverCapReserves = () => Promise.all(Array.from({ length: 200 }, () => purser.reserveUsd(2)));

  await sendOverCapReserves();
  await telegram.waitForMessage("Cap reached");
  await purser.restart();
  await sendOverCapReserves();
  await waitForEmptyOutbox();

  expect(telegram.findMessages("Cap reached").map(getButtonLabels)).toEqual([
    [expect.stringMatching(/^Top up \$\d+\.00$/), "Freeze"],
  ]);
});

test("a 10 s Telegram outage delays an alert without blocking admission", async () => {
  const { telegram, purser, clock, waitForEmptyOutbox } = await startChat({ dailyCapUsd: 1 });

  telegram.injectFailure("*", "reset");
  const recoveryAt = clock.now() + 10_000;
  expect((await purser.reserveUsd(2)).status).toBe(402);
  await telegram.waitUntil(
    async () => (await purser.reserveUsd(0.001)).status === 201 && clock.now() >= recoveryAt,
    1000,
  );
  telegram.clearFailures();

  await telegram.waitForMessage("Cap reached");
  await waitForEmptyOutbox();
  expect(telegram.findMessages("Cap reached")).toHaveLength(1);
});

test("after a 429 and its retry_after, urgent alerts are sent first and the rest are merged", async () => {
  const { telegram, queueAlerts, waitForEmptyOutbox } = await startChat();
  telegram.calls.length = telegram.messages.length = 0;

  telegram.injectFailure("sendMessage", createRateLimitResponse(3), { times: 1 });
  await queueAlerts(...createNumberedAlerts(30, (index) => ({ urgent: index >= 27 })));
  await waitForEmptyOutbox();

  const [rateLimitedCall, nextCall] = telegram.getCalls("sendMessage");
  expect(nextCall.at - rateLimitedCall.at).toBeGreaterThanOrEqual(3000);
  expect(telegram.messages.map((message) => extractAlertNumbers([message]))).toEqual([
    [27],
    [28],
    [29],
    createRange(27),
  ]);
});

test("a backlog is sent within a group's 20 messages per minute, after any newer urgent alert", async () => {
  const { telegram, queueAlerts, createBacklog, waitForEmptyOutbox } = await startChat();
  await createBacklog(
    createNumberedAlerts(40, (index) => ({ text: `Alert ${index}. ${"x".repeat(2000)}` })),
    16,
  );

  await queueAlerts({ text: "Urgent alert", urgent: true });
  await waitForEmptyOutbox(5000);

  expect(telegram.messages[16].text).toBe("Urgent alert");
  expect(extractAlertNumbers(telegram.messages)).toEqual(createRange(40));
  // The fake rejects a 21st message within a minute, so exceeding the limit would add a call.
  expect(telegram.getCalls("sendMessage")).toHaveLength(telegram.messages.length);
});

test("a backlog of review alerts does not delay a cap warning", async () => {
  const { telegram, purser, createBacklog, waitForEmptyOutbox } = await startChat({
    dailyCapUsd: 1,
    settings: { spend: { runaway: { usdPer10Min: 5 } } },
  });
  const createReviewAction = (index) => ({ kind: "review", flowId: `f${index}`, waitInstanceId: "w" });
  await createBacklog(
    createNumberedAlerts(30, (index) => ({ kind: "flow-review", actions: [createReviewAction(index)] })),
    14,
  );

  await purser.spendUsd(0.6);
  // The fake clock does not advance here, so the alert arrives only if the rate limiter does not delay it.
  await waitUntil(() => telegram.findMessages("50% reached")[0]);

  await waitForEmptyOutbox(5000);
  expect(extractAlertNumbers(telegram.messages)).toEqual(createRange(30));
});

test("a multi-part alert that starts at the per-minute limit does not delay an urgent alert", async () => {
  const { telegram, queueAlerts, createBacklog } = await startChat();
  await createBacklog([...createNumberedAlerts(15, () => ({ text: "x".repeat(2000) })), "y".repeat(5000)], 16);

  await queueAlerts({ text: "Urgent alert", urgent: true });

  await waitUntil(() => telegram.findMessages("Urgent alert")[0]);
});

test("merged alerts keep their buttons, labelled with their scopes", async () => {
  const { telegram, purser, queueAlerts, isFrozen } = await startChat();
  await purser.addAgent("scout");

  await queueAlerts(
    ...["all", "agent:scout", "all"].map((scope) => ({ text: "Cap warning", actions: [{ kind: "freeze", scope }] })),
  );
  const mergedMessage = await telegram.waitForMessage("Cap warning");
  telegram.pressButton(mergedMessage, "Freeze agent:scout");
  await telegram.waitUntilIdle();

  expect(getButtonLabels(mergedMessage)).toEqual(["Freeze all", "Freeze agent:scout"]);
  expect([await isFrozen("all"), await isFrozen("agent:scout")]).toEqual([false, true]);
});

test("merged alerts have one top-up button for a scope, with the latest amount", async () => {
  const { telegram, queueAlerts } = await startChat();

  await queueAlerts(
    ...[5, 50].map((amountUsd) => ({ text: "Cap warning", actions: [{ kind: "top-up", scope: "all", amountUsd }] })),
  );

  expect(getButtonLabels(await telegram.waitForMessage("Cap warning"))).toEqual(["Top up $50.00"]);
});

test("an alert with rejected content is resent truncated, and no merged alert is lost", async () => {
  const { telegram, queueAlerts, waitForEmptyOutbox } = await startChat();
  telegram.injectFailure("sendMessage", createErrorResponse(400, "ENTITIES_TOO_LONG"), {
    when: ({ text }) => text.includes("y".repeat(1500)),
  });
  telegram.injectFailure("sendMessage", createErrorResponse(400, "can't parse entities"), {
    when: ({ text }) => text.includes("unparsable"),
  });

  await queueAlerts("Alert 0.", `Alert 1. ${"y".repeat(2000)}`, "unparsable", "Alert 2. \ud83d");
  await waitForEmptyOutbox(1000);

  expect(extractAlertNumbers(telegram.messages)).toEqual([0, 1, 2]);
  expect(telegram.findMessages("Alert 1.")[0].text).toMatch(/y…$/);
  expect(telegram.findMessages("Telegram refused the text of an alert (example)")).toHaveLength(1);
});

test("the retry of a multi-part alert resumes after the parts that were sent", async () => {
  const { telegram, queueAlerts, waitForEmptyOutbox } = await startChat();
  telegram.messages.length = 0;
  const text = `${"😀".repeat(3000)}END`;

  telegram.injectFailure("sendMessage", "html-502", { times: 2, when: (payload) => payload.text.endsWith("END") });
  await queueAlerts(text);
  await waitForEmptyOutbox();

  expect(telegram.messages.map((message) => message.text).join("")).toBe(text);
});

test("an alert is sent with its image, or without it if sendPhoto fails", async () => {
  const { telegram, queueAlerts, waitForEmptyOutbox } = await startChat();
  const image = Buffer.from([0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0, 0xff]);
  const imageBase64 = image.toString("base64");

  await queueAlerts({ text: "Digest – one", imageBase64 }, { text: `Digest two ${"z".repeat(1100)}`, imageBase64 });
  await waitForEmptyOutbox();
  telegram.injectFailure("sendPhoto", createErrorResponse(400, "not enough rights to send photos to the chat"), {
    times: 1,
  });
  telegram.injectFailure("sendPhoto", "html-502");
  await queueAlerts({ text: "Digest three", imageBase64 }, { text: "Digest four", imageBase64 });
  await waitForEmptyOutbox();

  expect(telegram.messages.slice(1).map(({ text, photo }) => [text.slice(0, 12), photo])).toEqual([
    ["Digest – one", image],
    ["", image],
    ["Digest two z", undefined],
    ["Digest three", undefined],
    ["Digest four", undefined],
  ]);
});

test("/mute delays only non-urgent alerts until it expires, across a restart", async () => {
  const { telegram, purser, clock, queueAlerts } = await startChat();
  expect((await telegram.sendCommand("/mute 1h 30 min")).text).toMatch(/Muted until 1 Jul 10:3\d/);

  await purser.restart();
  await queueAlerts("Non-urgent alert", { text: "Urgent alert", urgent: true });
  await telegram.waitForMessage("Urgent alert");
  // The fake records a message before the dispatcher deletes its alert from the outbox.
  await waitUntil(async () => (await purser.worker.outbox.countPending()) === 1);
  clock.advance({ minutes: 80 });
  expect((await telegram.sendCommand("/status")).text).toMatch(/Muted until 1 Jul 10:3\d; 1 waiting/);
  expect(telegram.findMessages("Non-urgent alert")).toEqual([]);

  clock.advance({ minutes: 10 });
  expect((await telegram.waitForMessage("Non-urgent alert")).text).toMatch(/\(Raised 1 Jul 09:0\d\)/);
});

test("the command in the reply to /mute ends the mute", async () => {
  const { telegram, queueAlerts } = await startChat();
  const [offeredCommand] = /\/\w+/.exec((await telegram.sendCommand("/mute 8h")).text);
  await queueAlerts("Delayed alert");

  expect((await telegram.sendCommand(offeredCommand)).text).toContain("Unmuted");
  await telegram.waitForMessage("Delayed alert");
});

test("/mute off delivers the delayed alerts", async () => {
  const { telegram, queueAlerts } = await startChat();
  await telegram.sendCommand("/mute");
  await queueAlerts("Delayed alert");

  await telegram.sendCommand("/MUTE Off");
  expect((await telegram.waitForMessage("Delayed alert")).text).toBe("Delayed alert");
});

test("/mute rejects an invalid duration and mutes nothing", async () => {
  const { telegram, queueAlerts } = await startChat();

  for (const text of ["/mute 8 days", "/mute soon", "/mute -1h", "/mute 1 2"])
    expect((await telegram.sendCommand(text, { chatId: OPERATOR_ID })).text).toContain(
      "Expected a duration of up to 7 days",
    );
  await queueAlerts("Unmuted alert");
  await telegram.waitForMessage("Unmuted alert");
});

test("a 24-hour Telegram outage causes few retries, and loses no alert, cap enforcement or /freeze", async () => {
  const { telegram, purser, clock, queueAlerts, waitForEmptyOutbox, isFrozen } = await startChat({ dailyCapUsd: 1 });
  telegram.injectFailure("*", "html-502");
  telegram.calls.length = 0;

  await purser.spendUsd(1);
  expect((await purser.reserveUsd(0.01)).body.reason).toBe("cap-exceeded");
  for (const alert of createNumberedAlerts(24)) {
    const attemptCount = telegram.getCalls("sendMessage").length;
    await queueAlerts(alert);
    clock.advance({ hours: 1 });
    await telegram.waitUntil(() => telegram.getCalls("sendMessage").length > attemptCount, 10_000);
    if (alert.text === "Alert 11.") await purser.restart();
  }
  expect((await purser.get("/healthz")).body.status).toBe("degraded");
  expect(telegram.calls.length).toBeLessThan(500);

  telegram.sendUserMessage("/freeze");
  telegram.clearFailures();
  await telegram.waitUntil(isFrozen, 1000);
  await waitForEmptyOutbox(5000);

  expect(extractAlertNumbers(telegram.messages)).toEqual(createRange(24));
  expect(telegram.findMessages("Cap reached")).toHaveLength(1);
  expect(telegram.topics).toHaveLength(1);
  expect((await purser.get("/healthz")).body.status).toBe("ok");
});
