import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { createBackup } from "../../src/operations/backup";
import { ADMIN_TOKEN, PIN } from "../support/api";
import { getDatabaseEnv, sqliteTest } from "../support/database";
import { createTempDirectory } from "../support/helpers";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { createBackupFile, createFormat1File, executeSql, readAllRows } from "./backup-fixture";

const listBackups = ({ home }) => fs.readdirSync(path.join(home, "backups")).sort();
const CORRUPT_DAILY_TOTAL_SQL = `UPDATE totals SET booked_nanos = booked_nanos - 1 WHERE scope = 'all' AND "window" = 'daily'`;

test("the backup job keeps manual backups and its last seven, and skips an unchanged database", async () => {
  const purser = await startPurser();
  fs.mkdirSync(path.join(purser.home, "backups"));
  fs.writeFileSync(path.join(purser.home, "backups/mine.db"), "");
  for (let day = 0; day < 8; day++) {
    await purser.spendUsd(0.1);
    purser.clock.advance({ days: 1 });
    await purser.runDueJobs();
  }
  const expectedFiles = listBackups(purser);
  expect(expectedFiles).toEqual(["mine.db", ...[3, 4, 5, 6, 7, 8, 9].map((day) => `purser-2024070${day}T090000Z.db`)]);

  purser.clock.advance({ days: 1 });
  await purser.runDueJobs();
  expect(listBackups(purser)).toEqual(expectedFiles);
});

test("an inconsistent ledger fails verification and is not backed up", async () => {
  const purser = await startPurser();
  await purser.spendUsd(0.6);
  await purser.reserveUsd(0.1);
  await purser.runJob("backup");
  expect(await runCli(purser, ["verify"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("2 calls, $0.60 booked, $0.10 held"),
  });

  await purser.spendUsd(0.1);
  await executeSql(purser, CORRUPT_DAILY_TOTAL_SQL);
  purser.clock.advance({ minutes: 1 });
  await purser.runJob("backup");

  expect(await runCli(purser, ["verify"])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("daily total of all is $0.699999999 booked"),
  });
  expect(listBackups(purser)).toHaveLength(1);
  expect((await purser.get("/status")).body.jobs.find(({ name }) => name === "backup").lastError).toContain(
    "does not verify",
  );
});

test("a restore freezes spending, keeps later revocations and the replaced file, and carries over the later spend", async () => {
  const purser = await startPurser();
  const file = path.join(createTempDirectory(), "copy.db");
  await purser.spendUsd(0.6);
  const scout = await purser.addAgent("scout");
  expect((await runCli(purser, ["backup", file])).code).toBe(0);
  expect((await runCli(purser, ["backup", file])).stderr).toContain("already exists");
  await purser.spendUsd(0.25);
  await purser.freeze("key:openai");
  await purser.call("DELETE", "/agents/scout");

  expect((await runCli(purser, ["restore", file])).stderr).toContain("Stop it");
  let restored;
  await purser.restart(async () => (restored = await runCli(purser, ["restore", file])));

  expect(restored.stdout).toMatch(/from .* to .* are lost.*\$0.25 more spend, which was copied/s);
  expect([(await purser.getBudget("key:openai")).frozen, (await scout.reserve()).status]).toEqual([true, 401]);
  expect(await purser.getBudget()).toMatchObject({ frozen: true, windows: { lifetime: { committedUsd: 0.85 } } });
  expect((await runCli(purser, ["verify", /kept as (.*)/.exec(restored.stdout)[1]])).stdout).toContain("$0.85 booked");
});

sqliteTest("only a valid backup replaces a corrupt database", async () => {
  const purser = await startPurser();
  const [validFile, inconsistentFile, textFile] = ["good.db", "tampered.db", "text.db"].map((name) =>
    path.join(createTempDirectory(), name),
  );
  await purser.spendUsd(0.6);
  await runCli(purser, ["backup", validFile]);
  fs.copyFileSync(validFile, inconsistentFile);
  new Database(inconsistentFile).exec(CORRUPT_DAILY_TOTAL_SQL).close();
  fs.writeFileSync(textFile, "hello ".repeat(999));

  await purser.restart(async () => {
    const database = path.join(purser.home, "purser.db");
    fs.writeFileSync(database, "garbage ".repeat(999));
    for (const invalidFile of [inconsistentFile, textFile])
      expect((await runCli(purser, ["restore", invalidFile])).code).toBe(1);
    expect(fs.readFileSync(database, "utf8")).toMatch(/^garbage/);
    expect((await runCli(purser, ["restore", validFile])).code).toBe(0);
  });

  expect((await purser.getBudget()).windows.lifetime.committedUsd).toBe(0.6);
});

test("backup --retire disables the old machine, and the new one keeps its agents and totals", async () => {
  const oldMachine = await startPurser({ env: { PURSER_KEY_OPENAI: "sk-provider-secret" } });
  const scout = await oldMachine.addAgent("scout");
  await scout.spendUsd(0.6);
  const file = path.join(createTempDirectory(), "moving.db");

  await runCli(oldMachine, ["backup", "--retire", file]);
  expect((await scout.reserve()).body.reason).toBe("not-live");
  for (const secret of [scout.token, ADMIN_TOKEN, PIN, "sk-provider-secret"])
    expect(fs.readFileSync(file).includes(secret)).toBe(false);

  const home = createTempDirectory();
  const env = { PURSER_HOME: home, PURSER_MACHINE_ID: "new-machine", ...(await getDatabaseEnv(home)) };
  expect(await runCli({ env }, ["restore", file])).toMatchObject({
    code: 0,
    stdout: expect.not.stringContaining("lost"),
  });
  const newMachine = await startPurser({ home, env, bare: true });
  await runCli(newMachine, ["go-live", "openai"], PIN);
  await runCli(newMachine, ["unfreeze"], PIN);

  await newMachine.withToken(scout.token).spendUsd(0.1);
  expect((await newMachine.getBudget("agent:scout")).windows.daily.committedUsd).toBe(0.7);
});

test("an aborted backup rejects and does not create its target file", async () => {
  const purser = await startPurser();
  const targetFile = path.join(createTempDirectory(), "copy.db");
  const controller = new AbortController();
  const backup = createBackup(purser.worker.settings, targetFile, purser.clock.now(), controller.signal);
  controller.abort();

  await expect(backup).rejects.toMatchObject({ code: "unavailable" });
  expect(fs.existsSync(targetFile)).toBe(false);
});

test("verify accepts a format 1 backup, and changes nothing in its directory", async () => {
  const file = createFormat1File();
  const expectedBytes = fs.readFileSync(file);
  const env = { PURSER_HOME: createTempDirectory(), TMPDIR: path.dirname(file) };

  expect(await runCli({ env }, ["verify", file])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("$0.40 held"),
  });
  expect(fs.readFileSync(file).equals(expectedBytes)).toBe(true);
  expect(fs.readdirSync(path.dirname(file))).toEqual([path.basename(file)]);

  const inconsistentFile = createFormat1File({ sql: "DELETE FROM open_holds" });
  expect((await runCli({ env }, ["verify", inconsistentFile])).stdout).toContain("both open and booked, or neither");
});

test("verify reports a call that is both open and booked", async () => {
  const purser = await startPurser();
  await purser.spendUsd(0.6);
  await purser.worker.stop();
  await executeSql(purser, "INSERT INTO open_holds (call_id, expires_at) VALUES (1, 0)");

  expect((await runCli(purser, ["verify"])).stdout).toContain("1 calls are both open and booked");
});

test("a backup that does not verify leaves the database unchanged", async () => {
  const purser = await startPurser();
  await purser.spendUsd(0.6);
  const inconsistentFile = createFormat1File({ sql: CORRUPT_DAILY_TOTAL_SQL });

  await purser.restart(async () =>
    expect((await runCli(purser, ["restore", inconsistentFile])).stderr).toContain("does not verify"),
  );

  expect(await purser.getBudget()).toMatchObject({ frozen: false, windows: { lifetime: { committedUsd: 0.6 } } });
});

test("a restore clears the plans, the workers and the lease that the backup has", async () => {
  const purser = await startPurser();
  await purser.renderPlan({ action: "unfreeze", scope: "all" });
  const file = await createBackupFile(purser);
  const backupRows = readAllRows(file);
  expect(backupRows).toMatchObject({ workers: [{}], lease: [{ pid: BigInt(process.pid) }] });
  expect(backupRows.plans).not.toEqual([]);
  await purser.worker.stop();

  expect((await runCli(purser, ["restore", file])).code).toBe(0);

  const lease = [{ pid: null, epoch: backupRows.lease[0].epoch + 1n }];
  expect(readAllRows(await createBackupFile(purser))).toMatchObject({ plans: [], workers: [], lease });
});

test("a restore from before a rotation names the agent, and does not revive its previous token", async () => {
  const purser = await startPurser();
  const [scout, coder] = [await purser.addAgent("scout"), await purser.addAgent("coder")];
  const file = path.join(createTempDirectory(), "copy.db");
  await runCli(purser, ["backup", file]);
  await purser.apply({ action: "agent-rotate", name: "scout" });
  await purser.addAgent("writer");

  let restored;
  await purser.restart(async () => (restored = await runCli(purser, ["restore", file])));

  expect(restored.stdout).toContain("lacks the current token of these agents: scout, writer.");
  expect([(await scout.reserve()).status, (await coder.reserve()).status]).toEqual([401, 402]);
});
