import fs from "node:fs";
import path from "node:path";
import pg from "pg";
import { expect } from "vitest";
import { WRITE_LOCK_ID } from "../../src/db/postgres-driver";
import { openMigratedCopy } from "../../src/db/sqlite-file";
import { createEmptyPostgresDatabase, openTestStore, postgresTest } from "../support/database";
import { createTempDirectory, registerCleanup, waitUntil } from "../support/helpers";
import { POSTGRES_PASSWORD, replaceDatabaseName, runPostgresSql } from "../support/postgres-server";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { createBackupFile, createFormat1File, executeSql, readAllRows } from "./backup-fixture";

const LARGE_NANOS = 2n ** 53n + 1n;
const SPECIAL_TEXT = "a\0b \uffff0 \uffff ? ' \\ 💸";
const REMOTE_WORKER_SQL =
  "INSERT INTO workers VALUES ('w', 7, 'remote', 'remote-host', '0.2.0', 'listening', NULL, 1, 0, '{}')";

const withDatabaseUrl = ({ env }, url) => ({ env: { ...env, PURSER_DATABASE_URL: url } });
const createEmptyHome = (url) => withDatabaseUrl({ env: { PURSER_HOME: createTempDirectory() } }, url);

/** Runs `sql` in a transaction that stays open until the returned client commits it. */
async function beginTransaction({ env }, sql) {
  const client = new pg.Client(env.PURSER_DATABASE_URL);
  await client.connect();
  registerCleanup(() => client.end());
  await client.query(`BEGIN; ${sql}`);
  return client;
}

function waitForBlockedSession({ env }) {
  const sql = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
  return waitUntil(async () => (await runPostgresSql(env.PURSER_DATABASE_URL, sql))[0]);
}

/** A stopped worker that spent $0.60 before the backup `file`, and $0.25 after it. */
async function createStoppedFixture() {
  const purser = await startPurser();
  await purser.spendUsd(0.6);
  const file = await createBackupFile(purser);
  await purser.spendUsd(0.25);
  await purser.worker.stop();
  return { purser, file };
}

/** Restores `file` into an empty PostgreSQL database, and its backup into SQLite. Resolves with the rows at the end. */
async function runRoundTrip(file) {
  const [postgresHome, sqliteHome] = [createEmptyHome(await createEmptyPostgresDatabase()), createEmptyHome("")];
  const results = [await runCli(postgresHome, ["restore", file])];
  results.push(await runCli(sqliteHome, ["restore", await createBackupFile(postgresHome)]));
  for (const result of results) {
    expect(result).toMatchObject({
      code: 0,
      stderr: "",
      stdout: expect.stringContaining("nothing that the backup lacks"),
    });
    expect(result.stdout).not.toMatch(/lost|kept as/);
  }
  return readAllRows(path.join(sqliteHome.env.PURSER_HOME, "purser.db"));
}

/** Expects `actual` to equal `expected`, except for what two restores clear and append. */
function expectSameRows(actual, expected) {
  const omitRows = (rows, column, values) => rows.filter((row) => !values.includes(row[column]));
  const selectCopiedRows = ({ change_feed: _feed, lease: _lease, ...tables }) => ({
    ...tables,
    stored_values: omitRows(tables.stored_values, "name", ["database-id", "copied-at"]),
    freezes: omitRows(tables.freezes, "scope", ["all"]),
    caps_log: tables.caps_log.slice(0, expected.caps_log.length),
    activity: tables.activity.filter(({ key }) => expected.activity.some((row) => row.key === key)),
    alerts: tables.alerts.slice(0, expected.alerts.length),
  });
  expect(selectCopiedRows(actual)).toEqual({ ...selectCopiedRows(expected), plans: [], workers: [] });
  const appendedActions = actual.caps_log.slice(expected.caps_log.length).map(({ action }) => action);
  expect(appendedActions).toEqual(["freeze", "restore", "freeze", "restore"]);
}

postgresTest("a format 1 backup survives a move to PostgreSQL and back, row for row", async () => {
  const file = createFormat1File();
  const migratedFile = path.join(createTempDirectory(), "migrated.db");
  openMigratedCopy(file, migratedFile).close();

  expectSameRows(await runRoundTrip(file), readAllRows(migratedFile));
});

postgresTest("NUL, amounts above 2^53 and tables of several pages survive a move to PostgreSQL and back", async () => {
  const file = path.join(createTempDirectory(), "source.db");
  const db = openMigratedCopy(createFormat1File(), file).exec(`
    INSERT INTO bookings SELECT max(id) + 1, call_id, 'corrected', 0, ${LARGE_NANOS}, 0, 0, 0, 0, -${LARGE_NANOS}, NULL, 200, 5,
      0, '{}', NULL
    FROM bookings;
    UPDATE totals SET booked_nanos = booked_nanos + ${LARGE_NANOS} WHERE scope IN (
      SELECT value FROM calls, json_each(json_array('all', 'key:' || key_ref, 'agent:' || agent, 'flow:' || flow_id))
      WHERE calls.id = (SELECT call_id FROM bookings ORDER BY id DESC) AND key_ref IS NOT NULL);
    INSERT INTO caps VALUES ('agent:large', 'lifetime', ${2n ** 63n - 1n}, 0, 0);
    INSERT INTO signatures VALUES ('signature', 1, 0, 0, 0, 0, ${0.1 + 0.2}, ${LARGE_NANOS})`);
  db.transaction(() => {
    for (let index = 0; index < 4000; index++)
      db.prepare("INSERT INTO latches VALUES (?, ?, 0)").run(SPECIAL_TEXT + index, SPECIAL_TEXT);
    for (let index = 0; index < 101; index++)
      db.prepare("INSERT INTO chat_state VALUES (?, ?)").run(`page-${index}`, JSON.stringify(SPECIAL_TEXT));
  })();
  db.close();

  const rows = await runRoundTrip(file);

  expectSameRows(rows, readAllRows(file));
  expect(rows.bookings.at(-1).cost_nanos).toBe(LARGE_NANOS);
  expect(rows.latches).toContainEqual({ key: `${SPECIAL_TEXT}0`, state: SPECIAL_TEXT, fired_at: 0n });
});

postgresTest(
  "one home moves to PostgreSQL and back, keeps its tokens and spend, and reports nothing as lost",
  async () => {
    let purser = await startPurser({ env: { PURSER_DATABASE_URL: "" } });
    const { token } = await purser.addAgent("scout");
    await purser.withToken(token).spendUsd(0.25);

    for (const url of [await createEmptyPostgresDatabase(), ""]) {
      await purser.worker.stop();
      const { code, stdout } = await runCli(withDatabaseUrl(purser, url), ["restore", await createBackupFile(purser)]);
      expect([code, stdout]).toEqual([0, expect.not.stringContaining("lost")]);
      purser = await startPurser({ home: purser.home, env: { PURSER_DATABASE_URL: url }, bare: true });
      expect((await purser.withToken(token).reserve()).body.reason).toBe("frozen");
      await purser.apply({ action: "unfreeze", scope: "all" });
      await purser.withToken(token).spendUsd(0.25);
    }

    expect((await purser.getBudget("agent:scout")).windows.daily.committedUsd).toBe(0.75);
  },
);

postgresTest("a move is refused while a worker uses the home's SQLite file", async () => {
  const purser = await startPurser({ env: { PURSER_DATABASE_URL: "" } });
  const target = withDatabaseUrl(purser, await createEmptyPostgresDatabase());

  expect((await runCli(target, ["restore", await createBackupFile(purser)])).stderr).toContain("Stop it");
});

postgresTest(
  "a restore that replaces a lost database reports the loss, and another home accepts the result",
  async () => {
    const purser = await startPurser();
    const peer = await purser.startPeer();
    await peer.spendUsd(0.6);
    const file = await createBackupFile(purser);
    await Promise.all([purser.worker.stop(), peer.worker.stop()]);
    const url = await createEmptyPostgresDatabase();

    expect((await runCli(withDatabaseUrl(purser, url), ["restore", file])).stdout).toContain("are lost: calls");

    const restartedPeer = await startPurser({ home: peer.home, env: { PURSER_DATABASE_URL: url }, bare: true });
    expect((await restartedPeer.getBudget()).windows.lifetime.committedUsd).toBe(0.6);
  },
);

postgresTest("a restore is refused while a worker with another home is connected", async () => {
  const purser = await startPurser();
  await purser.startPeer();
  const file = await createBackupFile(purser);
  await purser.worker.stop();

  expect(await runCli(purser, ["restore", file])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`(pid ${process.pid}). Stop it on every machine`),
  });
});

postgresTest(
  "a worker on another machine blocks a restore until its heartbeat stops",
  async () => {
    const { purser, file } = await createStoppedFixture();
    await executeSql(purser, REMOTE_WORKER_SQL);

    let refusal;
    void runCli(purser, ["restore", file]).then((result) => (refusal = result));
    await waitUntil(async () => {
      await executeSql(purser, "UPDATE workers SET heartbeat_count = heartbeat_count + 1");
      return refusal;
    });
    expect(refusal).toMatchObject({ code: 1, stderr: expect.stringContaining("remote-host (pid 7)") });

    expect(await runCli(purser, ["restore", file])).toMatchObject({ code: 0 });
    expect(await runPostgresSql(purser.env.PURSER_DATABASE_URL, "SELECT * FROM workers")).toEqual([]);
  },
  60_000,
);

postgresTest("a restore is refused if another process commits after the replaced database was read", async () => {
  const { purser, file } = await createStoppedFixture();
  const writer = await beginTransaction(
    purser,
    `SELECT pg_advisory_xact_lock(${WRITE_LOCK_ID}); INSERT INTO change_feed SELECT max(version) + 1, 'late', '{}' FROM change_feed`,
  );
  const result = runCli(purser, ["restore", file]);
  await waitForBlockedSession(purser);
  await writer.query("COMMIT");

  expect(await result).toMatchObject({ code: 1, stderr: expect.stringContaining("Another process wrote") });
  expect(readAllRows(await createBackupFile(purser)).freezes).toEqual([]);
});

postgresTest("a restore that loses its connection after loading the ledger changes nothing", async () => {
  const { purser, file } = await createStoppedFixture();
  const { stored_values: _values, ...expectedRows } = readAllRows(await createBackupFile(purser));
  await beginTransaction(purser, "LOCK flows IN ROW EXCLUSIVE MODE");

  const result = runCli(purser, ["restore", file]);
  await executeSql(purser, `SELECT pg_terminate_backend(${(await waitForBlockedSession(purser)).pid})`);

  expect((await result).code).toBe(1);
  expect(readAllRows(await createBackupFile(purser))).toMatchObject(expectedRows);
  await expect(executeSql(purser, "DELETE FROM calls")).rejects.toThrow("append-only");
});

postgresTest(
  "after a restore, the ledger is append-only and a store that stayed open has the restored rows",
  async () => {
    const purser = await startPurser();
    const file = await createBackupFile(purser);
    await purser.addAgent("scout");
    await purser.spendUsd(0.25);
    await purser.worker.stop();
    const store = await openTestStore({ home: purser.home });
    const { epoch } = store.tables.lease.find(1);
    expect(store.tables.agents.listLoaded()).toHaveLength(1);

    expect((await runCli(purser, ["restore", file])).code).toBe(0);

    await store.synchronize();
    expect(store.tables.agents.listLoaded()).toEqual([]);
    expect(store.tables.lease.find(1)).toMatchObject({ epoch: epoch + 1, pid: null });
    await expect(executeSql(purser, "DELETE FROM calls")).rejects.toThrow("append-only");
  },
);

postgresTest("a backup does not wait for the write lock", async () => {
  const { purser } = await createStoppedFixture();
  await beginTransaction(purser, `SELECT pg_advisory_xact_lock(${WRITE_LOCK_ID})`);

  expect(readAllRows(await createBackupFile(purser)).calls).toHaveLength(2);
});

postgresTest(
  "a backup lacks a call that is admitted while it is being copied, and does not delay that call",
  async () => {
    const purser = await startPurser();
    await purser.spendUsd(0.6);
    // The copy reads this table after it has taken its snapshot, and before the ledger.
    const blocker = await beginTransaction(purser, "LOCK job_runs");
    const file = createBackupFile(purser);
    await waitForBlockedSession(purser);
    await purser.spendUsd(0.25);
    await blocker.query("COMMIT");

    expect((await runCli(purser, ["verify", await file])).stdout).toContain("1 calls, $0.60 booked");
  },
);

postgresTest("a newer format or a missing database fails each command, without the password or a file", async () => {
  const { purser, file } = await createStoppedFixture();
  const missingDatabase = withDatabaseUrl(purser, replaceDatabaseName(purser.env.PURSER_DATABASE_URL, "missing"));
  await executeSql(purser, "UPDATE format_version SET version = 99");

  for (const [target, expectedText] of [
    [purser, "has format 99"],
    [missingDatabase, "does not exist"],
  ]) {
    for (const args of [["backup"], ["verify"], ["restore", file]]) {
      const { code, stderr } = await runCli(target, args);
      expect([code, stderr]).toEqual([1, expect.stringContaining(expectedText)]);
      expect(stderr).not.toContain(POSTGRES_PASSWORD);
    }
  }
  expect(fs.readdirSync(purser.home, { recursive: true }).filter((name) => name.includes(".db"))).toEqual([]);
});
