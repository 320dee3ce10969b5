import { expect, test } from "vitest";
import { PIN } from "./support/api";
import { startFakeTelegram } from "./support/fake-telegram";
import { waitUntil } from "./support/helpers";
import { createPm2Runner } from "./support/pm2";
import { createProcessFixture, runCli } from "./support/processes";

const TOPIC = "💰 Routing & Spend Alerts";

test("a pm2 restart preserves spend and freezes, and repeats no alert", async () => {
  const telegram = await startFakeTelegram();
  const fixture = await createProcessFixture({ env: telegram.env });
  const runPm2 = createPm2Runner(fixture.env);
  const countOccurrences = (text) =>
    telegram.messages
      .map((message) => message.text)
      .join()
      .split(text).length - 1;

  await runPm2("start", "ecosystem.config.js");
  await waitUntil(fixture.isServing);
  await runCli(fixture, ["pin", "set"], PIN);
  for (const command of ["go-live openai", "prices set openai m 1 10", "cap monthly 1"]) {
    expect((await runCli(fixture, command.split(" "), PIN)).code).toBe(0);
  }
  const scout = fixture.withToken(
    /purser-[0-9a-f]+/.exec((await runCli(fixture, ["agents", "add", "scout"], PIN)).stdout)[0],
  );

  // Each alert is awaited before the next step, which would supersede it.
  const alerts = [];
  await scout.spendUsd(0.5);
  alerts.push(await telegram.waitForMessage("50% reached"));
  await scout.spendUsd(0.3);
  alerts.push(await telegram.waitForMessage("80% reached"));
  await scout.spendUsd(0.2);
  expect((await scout.reserveUsd(0.1)).body.reason).toBe("cap-exceeded");
  alerts.push(await telegram.waitForMessage("Cap reached"));
  expect(telegram.topics).toMatchObject([{ name: TOPIC }]);
  expect(alerts.map(({ topicId }) => topicId)).toEqual(Array(3).fill(telegram.topics[0].id));

  await telegram.sendCommand("/freeze");
  expect((await scout.reserveUsd(0)).body.reason).toBe("frozen");
  await waitUntil(async () => (await fixture.get("/status")).body.outboxDepth === 0);

  const { startedAt } = (await fixture.get("/status")).body;
  await runPm2("restart", "purser");
  await waitUntil(fixture.isServing);
  expect((await fixture.get("/status")).body.startedAt).toBeGreaterThan(startedAt);
  expect((await scout.reserveUsd(0)).body.reason).toBe("frozen");

  await runCli(fixture, ["unfreeze"], PIN);
  expect((await scout.reserveUsd(0.1)).body.reason).toBe("cap-exceeded");
  await waitUntil(async () => (await fixture.get("/status")).body.outboxDepth === 0);
  expect(["50% reached", "80% reached", "Cap reached"].map(countOccurrences)).toEqual([1, 1, 1]);
  expect(telegram.getCalls("createForumTopic")).toHaveLength(1);
}, 120_000);
