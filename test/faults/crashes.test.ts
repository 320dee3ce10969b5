import path from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { createApiClient } from "../support/api";
import { sqliteTest } from "../support/database";
import { findFreePort, waitUntil } from "../support/helpers";
import { createProcessFixture, runCli, spawnProcess } from "../support/processes";
import { writeSettings } from "../support/settings";
import { IS_LONG_RUN } from "./long-run";

const KILL_COUNT = IS_LONG_RUN ? 200 : 5;

test(
  `${KILL_COUNT} SIGKILLs under load lose no acknowledged write and exceed no cap`,
  async () => {
    const fixture = await createProcessFixture();
    let worker = await fixture.start();
    await fixture.goLive({ dailyCapUsd: null });
    const acknowledged = new Map<string, "held" | "settled">();
    const flowIds = [];
    let refusalCount = 0;

    for (let round = 0; round < KILL_COUNT; round++) {
      // Each round's cap allows about 100 holds. Odd rounds are killed below the cap, and even rounds at the cap.
      const capUsd = Number(((await fixture.getBudget()).windows.lifetime.committedUsd + 0.1).toFixed(6));
      await fixture.apply({ action: "caps-adjust", scope: "all", lifetimeCapUsd: capUsd });
      const flow = { controllerId: `c${round}`, ownerKey: "o", idempotencyKey: "k", goal: "survive" };
      let responseCount = 0;
      const workerToKill = worker;
      const runClient = async (_, index) => {
        if (index === 0) flowIds.push((await fixture.post("/flows", flow)).body.flowId);
        for (;;) {
          const { status, body } = await fixture.reserveUsd(0.001);
          if (status === 201) acknowledged.set(body.reserveId, "held");
          else refusalCount++;
          if (++responseCount === (round % 2 ? 20 + (round % 60) : 250)) workerToKill.child.kill("SIGKILL");
          if (status !== 201 || index % 2) continue;
          if ((await fixture.settle({ reserveId: body.reserveId, outputTokens: 70 })).status === 200)
            acknowledged.set(body.reserveId, "settled");
        }
      };
      await Promise.allSettled(Array.from({ length: 32 }, runClient));
      await workerToKill.ended;

      worker = await fixture.start();
      expect((await fixture.getBudget()).windows.lifetime.committedUsd).toBeLessThanOrEqual(capUsd);
    }

    const states = new Map();
    for (let page = await fixture.listCalls(); page.length > 0; ) {
      for (const { reserveId, state } of page) states.set(reserveId, state);
      page = (await fixture.get(`/routing-spend/calls?limit=1000&beforeSeq=${page.at(-1).seq}`)).body.calls;
    }
    const lostCalls = [...acknowledged].filter(
      ([id, acknowledgedState]) => !states.has(id) || (acknowledgedState === "settled" && states.get(id) !== "settled"),
    );
    expect(lostCalls).toEqual([]);
    for (const flowId of flowIds) expect((await fixture.get(`/flows/${flowId}`)).status).toBe(200);
    expect(refusalCount).toBeGreaterThan(0);
    expect((await runCli(fixture, ["verify"])).code).toBe(0);
    if (IS_LONG_RUN)
      console.log(
        `${KILL_COUNT} kills: ${acknowledged.size} holds and ${flowIds.length} flows acknowledged, ${refusalCount} refusals, 0 lost`,
      );
  },
  KILL_COUNT * 20_000,
);

test("booked spend survives SIGKILL and an edit of purser.yaml", async () => {
  const fixture = await createProcessFixture();
  const worker = await fixture.start();
  await fixture.goLive();
  await fixture.spendUsd(0.6);

  await worker.kill();
  writeSettings(fixture.home, { timezone: "Pacific/Kiritimati", spend: { reserveTtlMs: 1000 } });
  await fixture.start();

  expect((await fixture.getBudget()).windows.lifetime.committedUsd).toBe(0.6);
  expect((await fixture.get("/status")).body.timezone).toBe("UTC");
});

sqliteTest("a suspended holder that resumes after a takeover admits nothing, and the ledger stays exact", async () => {
  const fixture = await createProcessFixture();
  const firstWorker = await fixture.start();
  await fixture.goLive({ dailyCapUsd: 1 });
  await fixture.spendUsd(0.5);
  const port = await findFreePort();
  const standbyApi = createApiClient(() => `http://127.0.0.1:${port}`);
  const standby = fixture.spawn({ PURSER_PORT: String(port) });
  await waitUntil(() => standby.result.stdout.includes("Standing by"));

  // Holding the write lock ensures that SIGSTOP does not suspend the holder inside a transaction.
  const lock = new Database(path.join(fixture.home, "purser.db")).exec("BEGIN IMMEDIATE");
  firstWorker.child.kill("SIGSTOP");
  const pendingResponses = Promise.all(Array.from({ length: 10 }, () => fixture.reserveUsd(0.5)));
  await new Promise((resolve) => setTimeout(resolve, 50));
  lock.exec("COMMIT").close();
  await waitUntil(async () => (await standbyApi.reserveUsd(0.5)).status === 201);
  firstWorker.child.kill("SIGCONT");

  for (const { status, body } of await pendingResponses)
    expect([503, "lease-liveness-unconfirmed"]).toContain(body.reason ?? status);
  await waitUntil(async () => (await fixture.get("/healthz")).body.role === "standby");
  expect((await standbyApi.getBudget()).windows.lifetime.committedUsd).toBe(1);
  expect((await runCli(fixture, ["verify"])).code).toBe(0);
});

test.runIf(IS_LONG_RUN)(
  "a holder that blocks its main thread with the write lock is terminated, and the standby takes its port",
  async () => {
    const fixture = await createProcessFixture();
    const script = `
    require("./dist/src/main");
    process.on("SIGUSR2", () => {
      new (require("better-sqlite3"))(process.env.PURSER_HOME + "/purser.db").exec("BEGIN IMMEDIATE");
      for (;;);
    });`;
    const blockedWorker = spawnProcess(process.execPath, ["-e", script], { env: fixture.env });
    await waitUntil(fixture.isServing);
    await fixture.goLive();
    await fixture.spendUsd(0.6);
    const standby = fixture.spawn();
    await waitUntil(() => standby.result.stdout.includes("Standing by"));

    blockedWorker.child.kill("SIGUSR2");

    expect((await blockedWorker.ended).stderr).toContain("blocked for 15 s");
    await waitUntil(fixture.isServing);
    await fixture.spendUsd(0.1);
    expect((await fixture.getBudget()).windows.lifetime.committedUsd).toBe(0.7);
  },
);

test("a port that is in use fails startup with an error that names PURSER_PORT, and releases the lease", async () => {
  const [fixture, other] = [await createProcessFixture(), await createProcessFixture()];
  await other.start();

  const { code, stderr } = await fixture.spawn({ PURSER_PORT: String(other.port) }).ended;

  expect([code, stderr]).toEqual([1, expect.stringContaining("PURSER_PORT")]);
  await fixture.start();
});
