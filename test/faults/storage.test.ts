import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { openReadOnlyFile } from "../../src/db/connection";
import { PIN } from "../support/api";
import { sqliteTest, usesPostgres } from "../support/database";
import { registerCleanup, waitUntil } from "../support/helpers";
import { createProcessFixture, runCli, spawnProcess } from "../support/processes";
import { writeSettings } from "../support/settings";
import { IS_LONG_RUN } from "./long-run";

/** Sets the worker's RLIMIT_FSIZE to 1 byte. Returns a function that removes the limit. */
function limitFileSize(_fixture, worker) {
  const setLimit = (bytes) => execFileSync("prlimit", ["--pid", String(worker.child.pid), `--fsize=${bytes}:`]);
  setLimit(1);
  return () => setLimit("unlimited");
}

function fillDisk(fixture) {
  const filler = path.join(fixture.home, "filler");
  expect(() => fs.writeFileSync(filler, Buffer.alloc(32 * 2 ** 20))).toThrow("ENOSPC");
  return () => fs.rmSync(filler);
}

async function expectRecoveryFromStorageFailure(fixture, breakStorage) {
  const worker = await fixture.start();
  await fixture.goLive();
  await fixture.spendUsd(0.6);
  const { reserveId } = (await fixture.reserveUsd(0.3)).body;

  const restoreStorage = breakStorage(fixture, worker);
  expect(await waitUntil(async () => (await fixture.reserveUsd(0)).body.reason)).toBe("ledger-error");
  expect((await fixture.freeze()).body.frozen).toBe(true);
  expect((await fixture.settle({ reserveId, outputTokens: 10_000 })).status).toBe(503);
  expect((await fixture.post("/reload")).status).toBe(202);
  expect((await fixture.get("/healthz")).body.status).toBe("degraded");
  expect(worker.result.stdout).toContain("Every paid call is refused");

  restoreStorage();
  expect((await fixture.reserveUsd(0.1)).body.reason).toBe("frozen");
  expect((await fixture.settle({ reserveId, outputTokens: 10_000 })).body.costUsd).toBe(0.1);
  await waitUntil(async () => (await fixture.get("/healthz")).body.status === "ok");

  await worker.kill();
  await fixture.start();
  expect(await fixture.getBudget()).toMatchObject({ frozen: true, windows: { lifetime: { committedUsd: 0.7 } } });
  expect((await runCli(fixture, ["verify"])).code).toBe(0);
}

async function expectCliFreezeWithoutWrites({ env }, scope) {
  const args = ["--fsize=1", process.execPath, "bin/purser.js", "freeze", scope];
  expect(await spawnProcess("prlimit", args, { env }).ended).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Frozen: "),
  });
}

// A limit on the worker's files does not affect PostgreSQL.
const canLimitFileSize = !usesPostgres && spawnSync("prlimit", ["--version"]).status === 0;

test.runIf(canLimitFileSize)(
  "while writes fail nothing is admitted, and a pending freeze is persisted after recovery",
  async () => {
    await expectRecoveryFromStorageFailure(await createProcessFixture(), limitFileSize);
  },
);

test.runIf(IS_LONG_RUN && !usesPostgres && process.getuid() === 0)(
  "on a full disk nothing is admitted, and a pending freeze is persisted after recovery",
  async () => {
    const fixture = await createProcessFixture();
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=16m", "tmpfs", fixture.home]);
    registerCleanup(() => execFileSync("umount", [fixture.home]));
    writeSettings(fixture.home);
    await expectRecoveryFromStorageFailure(fixture, fillDisk);
  },
);

test.runIf(canLimitFileSize).each([
  ["over HTTP", async (fixture) => expect((await fixture.freeze("openai")).status).toBe(200)],
  ["by a CLI that cannot write either", (fixture) => expectCliFreezeWithoutWrites(fixture, "openai")],
])("a freeze %s while writes fail survives a crash, until it is unfrozen", async (_description, freezeKey) => {
  const fixture = await createProcessFixture();
  const firstWorker = await fixture.start();
  await fixture.goLive();
  limitFileSize(fixture, firstWorker);

  await freezeKey(fixture);
  await firstWorker.kill();
  const secondWorker = await fixture.start();

  expect((await fixture.reserve()).body.reason).toBe("frozen");
  expect((await runCli(fixture, ["unfreeze", "key:openai"], PIN)).code).toBe(0);
  await secondWorker.kill();
  await fixture.start();
  expect((await fixture.reserve()).status).toBe(201);
});

test.runIf(canLimitFileSize)(
  "a freeze while the worker is stopped and writes fail applies at the next start",
  async () => {
    const fixture = await createProcessFixture();
    const worker = await fixture.start();
    await fixture.goLive();
    await worker.kill("SIGTERM");

    await expectCliFreezeWithoutWrites(fixture, "all");
    await fixture.start();

    expect((await fixture.reserve()).body.reason).toBe("frozen");
  },
);

test("a read-only home directory fails startup with an error that names PURSER_HOME", async () => {
  const fixture = await createProcessFixture();
  const NOBODY_UID = 65534;
  if (process.getuid() === 0)
    for (const file of ["", "purser.yaml"]) fs.chownSync(path.join(fixture.home, file), NOBODY_UID, NOBODY_UID);
  fs.chmodSync(fixture.home, 0o500);
  registerCleanup(() => fs.chmodSync(fixture.home, 0o700));

  // Root bypasses file permissions, so the process drops its privileges after loading the code.
  const script = `const { runWorker } = require("./dist/src/runtime/worker-process"); if (process.getuid() === 0) process.setuid(${NOBODY_UID}); runWorker();`;
  const { code, stderr } = await spawnProcess(process.execPath, ["-e", script], { env: fixture.env }).ended;

  expect([code, stderr]).toEqual([1, expect.stringContaining(`PURSER_HOME: cannot write to ${fixture.home}`)]);
});

sqliteTest("deleting the database terminates the worker, and a restart does not create an empty ledger", async () => {
  const fixture = await createProcessFixture();
  const worker = await fixture.start();

  fs.rmSync(path.join(fixture.home, "purser.db"));

  for (const { code, stderr } of [await worker.ended, await fixture.spawn().ended]) {
    expect([code, stderr]).toEqual([1, expect.stringContaining("purser restore")]);
  }
});

sqliteTest.each(["totals", "caps", "freezes", "calls"])(
  "corruption of table %s terminates the worker without admitting a call",
  async (table) => {
    const fixture = await createProcessFixture();
    const firstWorker = await fixture.start();
    await fixture.goLive();
    await fixture.spendUsd(0.6);
    await firstWorker.kill("SIGTERM");

    const file = path.join(fixture.home, "purser.db");
    const db = openReadOnlyFile(file);
    const rootPage = db.prepare("SELECT rootpage FROM sqlite_schema WHERE name = ?").pluck().get(table);
    db.close();
    const descriptor = fs.openSync(file, "r+");
    fs.writeSync(descriptor, Buffer.alloc(4096, 0xa5), 0, 4096, (rootPage - 1) * 4096);
    fs.closeSync(descriptor);

    const worker = fixture.spawn();
    await waitUntil(async () => {
      expect((await fixture.reserve().catch(() => ({}))).status).not.toBe(201);
      return worker.result.code !== undefined;
    });
    expect(worker.result).toMatchObject({ code: 1, stderr: expect.stringContaining("is damaged") });
    expect((await runCli(fixture, ["verify"])).code).toBe(1);
  },
);
