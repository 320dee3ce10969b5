import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { ADMIN_CALLER } from "../../src/domain/auth/agents";
import { createDeclaredReservation } from "../../src/domain/spend/reservation";
import { createFakeClock } from "../support/clock";
import { sqliteTest } from "../support/database";
import { registerCleanup, waitUntil } from "../support/helpers";
import { spawnProcess } from "../support/processes";
import { startPurser } from "../support/purser";

const reserveInProcess = ({ worker }) =>
  worker.admissionController.reserve(
    createDeclaredReservation(
      { door: "openai", modelId: "m", inputTokens: 1, maxOutputTokens: 1 },
      ADMIN_CALLER,
      new Map(),
    ),
  );

async function advanceClocks(durationMs, ...pursers) {
  for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs += 100) {
    for (const { clock, worker } of pursers) {
      clock.advance(100);
      await worker.store.writeWithoutLease(() => {});
    }
  }
}

async function startHolderAndStandby() {
  const holder = await startPurser();
  return { holder, standby: await startPurser({ home: holder.home, clock: createFakeClock(), bare: true }) };
}

sqliteTest("a standby returns 503 for every route except /healthz while the holder renews the lease", async () => {
  const { holder, standby } = await startHolderAndStandby();
  await advanceClocks(5000, holder, standby);

  expect((await standby.withToken(null).get("/healthz")).body).toEqual({ status: "ok", role: "standby" });
  for (const reply of [await standby.reserve(), await standby.get("/status"), await standby.freeze()])
    expect(reply.status).toBe(503);
  expect((await holder.reserve()).status).toBe(201);
});

sqliteTest(
  "a holder that was replaced while stalled refuses calls, although its own clock has not advanced",
  async () => {
    const { holder, standby } = await startHolderAndStandby();
    await holder.spendUsd(0.6);

    await advanceClocks(1900, standby);
    expect(standby.worker.lease.role).toBe("standby");
    await advanceClocks(300, standby);
    expect(standby.worker.lease.role).toBe("holder");

    expect(await reserveInProcess(holder)).toMatchObject({ reason: "lease-liveness-unconfirmed", retryable: true });
    expect(holder.worker.lease.role).toBe("standby");
    expect((await standby.getBudget()).windows.daily.committedUsd).toBe(0.6);
  },
);

sqliteTest("a holder that cannot renew refuses calls before a standby can take over", async () => {
  const purser = await startPurser();
  const lockingConnection = new Database(purser.worker.store.driver.db.name).exec("BEGIN IMMEDIATE");
  registerCleanup(() => lockingConnection.close());

  purser.clock.advance(1500);
  expect(purser.worker.lease.isConfirmed).toBe(false);
  expect((await purser.reserve()).body.reason).toBe("lease-liveness-unconfirmed");
  expect((await purser.get("/healthz")).body.status).toBe("degraded");

  lockingConnection.exec("COMMIT");
  expect((await purser.reserve()).status).toBe(201);
  await waitUntil(async () => (await purser.get("/healthz")).body.status === "ok");
});

test("a graceful stop releases the lease immediately", async () => {
  const { holder, standby } = await startHolderAndStandby();
  await holder.worker.stop();
  await advanceClocks(400, standby);
  expect(standby.worker.lease.role).toBe("holder");
  expect((await standby.reserve()).status).toBe(201);
});

test("the watchdog kills a process whose main thread is blocked, but not while it is idle", async () => {
  const script = `
    require("./dist/src/runtime/watchdog").startWatchdog(1000);
    setTimeout(() => { console.log("idled"); for (;;); }, 1500);`;
  expect(await spawnProcess(process.execPath, ["-e", script]).ended).toMatchObject({
    signal: "SIGKILL",
    stdout: "idled\n",
    stderr: expect.stringContaining("blocked for 1 s"),
  });
});
