// The suite runs on SQLite, or on PostgreSQL with TEST_DATABASE=postgres. `npm test` runs both.
import { randomUUID } from "node:crypto";
import Database from "better-sqlite3";
import pg from "pg";
import { test } from "vitest";
import { resolveHome } from "../../src/config/home";
import { openStore } from "../../src/db/open-store";
import { WRITE_LOCK_ID } from "../../src/db/postgres-driver";
import { createTempDirectory, registerCleanup } from "./helpers";
import { replaceDatabaseName, runPostgresSql, startPostgresServer } from "./postgres-server";

export const usesPostgres = process.env.TEST_DATABASE === "postgres";

/** A test that is skipped in the run on the other database. A plain `test` runs on both. */
export const sqliteTest = test.skipIf(usesPostgres);
export const postgresTest = test.skipIf(!usesPostgres);

/**
 * Creates a database on the run's server, drops it when the test ends, and resolves with its URL. It has Purser's
 * tables, unless `options` names another template.
 */
export async function createPostgresDatabase(options = "TEMPLATE migrated") {
  const serverUrl = process.env.TEST_POSTGRES_URL;
  const name = `test_${randomUUID().replaceAll("-", "")}`;
  await runPostgresSql(serverUrl, `CREATE DATABASE ${name} ${options}`);
  registerCleanup(() => runPostgresSql(serverUrl, `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`));
  return replaceDatabaseName(serverUrl, name);
}

export const createEmptyPostgresDatabase = () => createPostgresDatabase("TEMPLATE template0");

const databaseUrlsByHome = new Map<string, Promise<string>>();

/**
 * The variables that select the database of `home`: none on SQLite, and on PostgreSQL the same new database for each
 * call with that home. `PURSER_DATABASE_URL` in `env` takes precedence, and "" selects SQLite.
 */
export async function getDatabaseEnv(home: string, env = {}): Promise<{ PURSER_DATABASE_URL?: string }> {
  if (!usesPostgres || "PURSER_DATABASE_URL" in env) return {};
  if (!databaseUrlsByHome.has(home)) databaseUrlsByHome.set(home, createPostgresDatabase());
  return { PURSER_DATABASE_URL: await databaseUrlsByHome.get(home) };
}

/** The variables of a worker that shares the database of the one that has `env`, but not its home or port. */
export function buildPeerEnv(env, overrides = {}) {
  if (!env.PURSER_DATABASE_URL) throw new Error("A peer requires PURSER_DATABASE_URL. Use postgresTest.");
  const sharedEntries = Object.entries(env).filter(([name]) => name !== "PURSER_HOME" && name !== "PURSER_PORT");
  return { ...Object.fromEntries(sharedEntries), ...overrides };
}

/** Opens a store without a worker, and closes it when the test ends. Stores with the same `home` share a database. */
export async function openTestStore({ home = createTempDirectory(), ...options } = {}) {
  const { PURSER_DATABASE_URL: databaseUrl } = await getDatabaseEnv(home);
  const store = await openStore({ home: resolveHome({ PURSER_HOME: home }), databaseUrl }, options);
  registerCleanup(() => store.close());
  return store;
}

/** Takes the write lock of the database that `env` selects, and resolves with the function that releases it. */
export async function acquireWriteLock(env) {
  if (!env.PURSER_DATABASE_URL) {
    const db = new Database(resolveHome(env).databaseFile).exec("BEGIN IMMEDIATE");
    return async () => void db.close();
  }
  const client = new pg.Client(env.PURSER_DATABASE_URL);
  await client.connect();
  await client.query(`SELECT pg_advisory_lock(${WRITE_LOCK_ID})`);
  return () => client.end();
}

/** A server of the test's own, which it may `crash` and `start`. Its `url` names an empty database. */
export async function startOwnPostgresServer(settings = {}) {
  const server = await startPostgresServer(settings);
  registerCleanup(server.remove);
  return server;
}
