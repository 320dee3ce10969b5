import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { expect } from "vitest";
import { createTempDirectory } from "../support/helpers";
import { runPostgresSql } from "../support/postgres-server";
import { runCli } from "../support/processes";

export async function createBackupFile(purser) {
  const file = path.join(createTempDirectory(), "copy.db");
  expect(await runCli(purser, ["backup", file])).toMatchObject({ code: 0 });
  return file;
}

/** Writes the format 1 fixture, then runs `sql` on it. */
export function createFormat1File({ file = path.join(createTempDirectory(), "format-1.db"), sql = "" } = {}) {
  const fixtureSql = fs.readFileSync(path.join(__dirname, "../db/format-1.sql"), "utf8");
  new Database(file).exec(`BEGIN; ${fixtureSql} ${sql}; COMMIT`).close();
  return file;
}

/** Changes the database that `env` selects, without a store. */
export async function executeSql({ env }, sql) {
  if (env.PURSER_DATABASE_URL) await runPostgresSql(env.PURSER_DATABASE_URL, sql);
  else new Database(path.join(env.PURSER_HOME, "purser.db")).exec(sql).close();
}

/** The rows of every table of an SQLite file, by table name. Integers are bigints. */
export function readAllRows(file) {
  const db = new Database(file, { readonly: true }).defaultSafeIntegers();
  const tableNames = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'");
  const readRows = (name) => db.prepare(`SELECT * FROM ${name} ORDER BY 1`).all();
  const entries = tableNames
    .pluck()
    .all()
    .map((name) => [name, readRows(name)]);
  db.close();
  return Object.fromEntries(entries);
}
