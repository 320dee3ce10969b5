import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { resolveHome } from "../../src/config/home";
import { openDatabase } from "../../src/db/connection";
import { MIGRATIONS } from "../../src/db/migrations";
import { sqliteTest } from "../support/database";
import { createTempDirectory, waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";

async function createHomeWithSpend() {
  const purser = await startPurser();
  await purser.spendUsd(0.6);
  await purser.worker.stop();
  return resolveHome(purser.env);
}

test("the home directory and its files are accessible only to their owner", async () => {
  const home = path.join(createTempDirectory(), "home");
  fs.mkdirSync(home, { mode: 0o755 });
  await startPurser({ home, env: { PURSER_TOKEN: "" }, bare: true });

  expect(fs.statSync(home).mode & 0o777).toBe(0o700);
  expect(fs.readdirSync(home)).toContain(".env");
  for (const file of fs.readdirSync(home))
    expect([file, fs.statSync(path.join(home, file)).mode & 0o777]).toEqual([file, 0o600]);
});

sqliteTest.each([
  ["deleted", (file) => fs.rmSync(file), "missing or empty"],
  ["emptied", (file) => fs.truncateSync(file), "missing or empty"],
  ["truncated", (file) => fs.truncateSync(file, 20_000), "is damaged"],
  ["overwritten", (file) => fs.writeFileSync(file, "not a database ".repeat(1000)), "is damaged"],
  [
    "replaced by an empty database",
    (file) => (fs.rmSync(file), new Database(file).exec("CREATE TABLE t (a)").close()),
    "missing or empty",
  ],
  ["in a newer format", (file) => new Database(file).exec("PRAGMA user_version = 999").close(), "Upgrade Purser"],
])("a database that is %s fails to open on every attempt", async (_, damageFile, expectedMessage) => {
  const home = await createHomeWithSpend();
  damageFile(home.databaseFile);
  expect(() => openDatabase(home)).toThrow(expectedMessage);
  expect(() => openDatabase(home)).toThrow(expectedMessage);
});

sqliteTest("deleting the database of a running worker is a fatal error", async () => {
  const purser = await startPurser();
  fs.rmSync(path.join(purser.home, "purser.db"));
  purser.clock.advance({ seconds: 1 });
  expect((await waitUntil(() => purser.fatalErrors[0])).message).toContain("missing");
});

sqliteTest("a migration is preceded by a backup, and one that fails changes nothing", async () => {
  const home = await createHomeWithSpend();
  const nextMigration = "CREATE TABLE later (a)";

  const olderConnection = openDatabase(home);
  expect(() => openDatabase(home, [...MIGRATIONS, nextMigration])).toThrow("an older Purser has it open");
  olderConnection.close();
  expect(() => openDatabase(home, [...MIGRATIONS, `${nextMigration}; NOT SQL`])).toThrow("syntax error");
  const db = openDatabase(home, [...MIGRATIONS, nextMigration]);
  expect(db.pragma("user_version", { simple: true })).toBe(MIGRATIONS.length + 1);
  expect(db.pragma("locking_mode", { simple: true })).toBe("normal");
  db.close();

  const backupFile = path.join(
    home.backupDirectory,
    fs.readdirSync(home.backupDirectory).findLast((name) => name.startsWith("format-")),
  );
  expect(
    new Database(backupFile, { readonly: true }).prepare("SELECT sum(cost_nanos) FROM bookings").pluck().get(),
  ).toBe(600_000_000);
});
