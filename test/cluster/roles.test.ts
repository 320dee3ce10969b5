import { expect } from "vitest";
import { HEARTBEAT_TIMEOUT_MS } from "../../src/runtime/worker-registry";
import { startChat } from "../bot/chat-fixture";
import { createFakeClock } from "../support/clock";
import { postgresTest } from "../support/database";
import { startFakeTelegram } from "../support/fake-telegram";
import { waitUntil } from "../support/helpers";
import { createProcessFixture } from "../support/processes";
import { startPurser } from "../support/purser";
import { writeSettings } from "../support/settings";
import { advanceClocks, getRole, listWorkerRoles, spawnPeer } from "./cluster-fixture";

postgresTest("a follower serves the API under the same cap, and shows the holder's jobs", async () => {
  const holder = await startPurser({ dailyCapUsd: 1 });
  const follower = await holder.startPeer();
  await advanceClocks(5000, [holder, follower], 200);

  expect((await follower.get("/healthz")).body).toEqual({ status: "ok", role: "follower" });
  await follower.spendUsd(0.6);
  expect((await holder.reserveUsd(0.6)).body.reason).toBe("cap-exceeded");
  expect((await follower.get("/status")).body.jobs.map(({ name }) => name)).toContain("reserveExpiry");
});

postgresTest("a follower applies its own settings on reload", async () => {
  const holder = await startPurser();
  const follower = await holder.startPeer();
  writeSettings(follower.home, { chains: { cheap: [{ door: "openai", modelId: "m" }] } });

  expect((await follower.post("/reload")).status).toBe(202);

  expect([holder, follower].map(({ worker }) => worker.settings.chains.has("cheap"))).toEqual([false, true]);
});

postgresTest("a holder that stalls is replaced within 3 s, is fenced, and then serves as a follower", async () => {
  const stalled = await startPurser();
  const successor = await stalled.startPeer({ clock: createFakeClock() });

  await advanceClocks(1800, [successor], 200);
  expect(await getRole(successor)).toBe("follower");
  await advanceClocks(1000, [successor], 200);
  expect(await getRole(successor)).toBe("holder");

  await expect(stalled.worker.store.writeAsLeaseHolder(() => {})).rejects.toMatchObject({ code: "standby" });
  expect(await getRole(stalled)).toBe("follower");
  expect((await stalled.reserve()).status).toBe(201);
  const jobNames = [];
  stalled.worker.scheduler.onRun.subscribe((name) => jobNames.push(name));
  await stalled.runJob("reserveExpiry");
  expect(jobNames).toEqual([]);
});

postgresTest("a holder that stops passes the bot to one follower, with no second topic and no alert", async () => {
  const { telegram, purser: holder } = await startChat();
  const followers = [await holder.startPeer(), await holder.startPeer()];

  await holder.worker.stop();
  await advanceClocks(2 * HEARTBEAT_TIMEOUT_MS, followers);

  expect(await listWorkerRoles(followers[0])).toEqual(["holder", "follower"]);
  expect((await telegram.sendCommand("/status")).text).toMatch(/Workers: 2\n.*holder, version .*\n.*follower/);
  expect([telegram.getCalls("createForumTopic").length, telegram.conflictCount]).toEqual([1, 0]);
  expect(followers.flatMap(({ alerts }) => alerts)).toEqual([]);
});

postgresTest("a freeze that was sent while every worker was dead refuses the first call at a follower", async () => {
  const telegram = await startFakeTelegram();
  const fixture = await createProcessFixture({ env: telegram.env });
  const deadWorker = await fixture.start();
  await fixture.goLive();
  await deadWorker.kill();
  telegram.sendUserMessage("/freeze");

  const reserveAtStart = async () => (await (await spawnPeer(fixture)).reserve()).body.reason;

  expect(await Promise.all([reserveAtStart(), reserveAtStart()])).toEqual(["frozen", "frozen"]);
});

postgresTest("a worker that is suspended with SIGSTOP loses the lease, and resumes as a follower", async () => {
  const telegram = await startFakeTelegram();
  const fixture = await createProcessFixture({ env: telegram.env });
  const suspended = await fixture.start();
  await fixture.goLive();
  await telegram.waitForMessage(() => true);
  const successor = await spawnPeer(fixture);

  suspended.child.kill("SIGSTOP");
  await waitUntil(async () => (await getRole(successor)) === "holder");
  suspended.child.kill("SIGCONT");
  await waitUntil(async () => (await getRole(fixture)) === "follower");

  expect((await fixture.reserve()).status).toBe(201);
  expect((await telegram.sendCommand("/status")).text).toContain("Workers: 2");
  expect(telegram.getCalls("createForumTopic")).toHaveLength(1);
});
