import { expect, test } from "vitest";
import { loadEnvironment } from "../../src/config/environment";
import { startFakeTelegram } from "../support/fake-telegram";
import { waitUntil } from "../support/helpers";
import { createProcessFixture } from "../support/processes";

test("two workers started on a new home share one token, topic and poller across a failover", async () => {
  const telegram = await startFakeTelegram();
  const fixture = await createProcessFixture({ env: { ...telegram.env, PURSER_TOKEN: "" } });
  const workers = [fixture.spawn(), fixture.spawn()];
  const standby = await waitUntil(() => workers.find(({ result }) => result.stdout.includes("Standing by")));
  const holder = workers.find((worker) => worker !== standby);
  await waitUntil(fixture.isServing);
  const admin = fixture.withToken(loadEnvironment(fixture.env).adminToken);

  await admin.freeze();
  await telegram.waitForMessage("All spending was frozen by admin");
  expect(await telegram.sendCommand("/status")).toBeDefined();
  expect(telegram.conflictCount).toBe(0);

  await holder.kill();
  await waitUntil(fixture.isServing);

  expect((await admin.getBudget()).frozen).toBe(true);
  await admin.freeze("key:openai");
  expect((await telegram.waitForMessage("key:openai was frozen by admin")).topicId).toBe(telegram.topics[0].id);
  expect([telegram.getCalls("createForumTopic").length, telegram.conflictCount]).toEqual([1, 0]);
});
