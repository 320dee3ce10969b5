import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { expect } from "vitest";
import { resolveHome } from "../../src/config/home";
import { POSTGRES_MIGRATIONS } from "../../src/db/migrations";
import { openStore } from "../../src/db/open-store";
import { migratePostgres } from "../../src/db/postgres-setup";
import {
  createEmptyPostgresDatabase,
  createPostgresDatabase,
  postgresTest,
  startOwnPostgresServer,
} from "../support/database";
import { createTempDirectory, findFreePort, waitUntil } from "../support/helpers";
import { POSTGRES_PASSWORD, replaceDatabaseName, runPostgresSql } from "../support/postgres-server";
import { createProcessFixture } from "../support/processes";
import { startPurser } from "../support/purser";

const changeUrl = (url, parts) => Object.assign(new URL(url), parts).href;
const getDatabaseName = (url) => new URL(url).pathname.slice(1);

async function openAndClose(databaseUrl, directory = createTempDirectory()) {
  await (await openStore({ home: resolveHome({ PURSER_HOME: directory }), databaseUrl })).close();
}

/** Runs `sql` as the superuser, with `$USER` replaced by a new user. Resolves with that user's URL. */
async function createUser(url, sql = "") {
  const username = `user_${randomUUID().slice(0, 8)}`;
  await runPostgresSql(url, `CREATE USER $USER PASSWORD '${POSTGRES_PASSWORD}'; ${sql}`.replaceAll("$USER", username));
  return changeUrl(url, { username });
}

async function createChangedDatabase(sql) {
  const url = await createPostgresDatabase();
  await runPostgresSql(url, sql.replace("$DATABASE", getDatabaseName(url)));
  return url;
}

const UNUSABLE_DATABASES = [
  [
    "an unreachable server",
    async () => changeUrl(process.env.TEST_POSTGRES_URL, { port: await findFreePort() }),
    /ECONNREFUSED.*server is running/,
  ],
  [
    "a wrong password",
    () => changeUrl(process.env.TEST_POSTGRES_URL, { password: `${POSTGRES_PASSWORD}2` }),
    /password authentication failed.*Check the user/,
  ],
  ["a missing password", () => changeUrl(process.env.TEST_POSTGRES_URL, { password: "" }), /requires a password/],
  ["TLS that the server lacks", () => `${process.env.TEST_POSTGRES_URL}?sslmode=require`, /does not support SSL/],
  [
    "a missing certificate file",
    () => `${process.env.TEST_POSTGRES_URL}?sslrootcert=${createTempDirectory()}/ca.pem`,
    /ENOENT.*ca\.pem/,
  ],
  [
    "a missing database",
    () => replaceDatabaseName(process.env.TEST_POSTGRES_URL, "absent"),
    /"absent" does not exist.*createdb/,
  ],
  [
    "a missing CONNECT right",
    async () => createUser(await createChangedDatabase("REVOKE CONNECT ON DATABASE $DATABASE FROM PUBLIC")),
    /permission denied for database.*owner/,
  ],
  [
    "a missing CREATE right",
    async () => createUser(await createEmptyPostgresDatabase()),
    /permission denied for schema.*owner/,
  ],
  [
    "a missing USAGE right",
    async () => createUser(await createPostgresDatabase(), "REVOKE USAGE ON SCHEMA public FROM PUBLIC"),
    /no USAGE right/,
  ],
  [
    "a missing INSERT right",
    async () => createUser(await createPostgresDatabase(), "GRANT pg_read_all_data TO $USER"),
    /no INSERT right on table/,
  ],
  [
    "a read-only database",
    () => createChangedDatabase("ALTER DATABASE $DATABASE SET default_transaction_read_only = on"),
    /read-only.*primary/,
  ],
  [
    "another encoding",
    () => createPostgresDatabase("TEMPLATE template0 ENCODING 'LATIN1'"),
    /encoding is LATIN1, not UTF8/,
  ],
  ["another program's table", () => createChangedDatabase("DROP TABLE format_version"), /already exists.*of its own/],
  [
    "a newer format",
    () => createChangedDatabase("UPDATE format_version SET version = 99"),
    /has format 99.*Upgrade Purser/,
  ],
];

postgresTest.each(UNUSABLE_DATABASES)("%s is reported without the password", async (_, createUrl, expectedMessage) => {
  const home = createTempDirectory();
  const error = await openAndClose(await createUrl(), home).catch((rejection) => rejection);

  expect(error).toMatchObject({ code: "bad_database", message: expect.stringMatching(expectedMessage) });
  expect(error.message).toMatch(/PostgreSQL database "\w+" at 127\.0\.0\.1:\d+/);
  expect(error.stack).not.toContain(POSTGRES_PASSWORD);
  expect(fs.readdirSync(home)).toEqual([]);
});

postgresTest.each([
  ["a-wrong-password", "password authentication failed"],
  ["", "requires a password"],
])("a worker process with the password %j exits with a message and no stack trace", async (password, expectedText) => {
  const url = changeUrl(process.env.TEST_POSTGRES_URL, { password });
  const fixture = await createProcessFixture({ env: { PURSER_DATABASE_URL: url } });

  const { code, stdout, stderr } = await fixture.spawn().ended;

  expect([code, stderr]).toEqual([1, expect.stringContaining(expectedText)]);
  expect(stdout + stderr).not.toMatch(/a-wrong-password|^\s+at /m);
});

postgresTest("the owner of a database needs no other right, and its password may be percent-encoded", async () => {
  const url = await createEmptyPostgresDatabase();
  const password = "p@ss/w#rd?%";
  const sql = `ALTER DATABASE ${getDatabaseName(url)} OWNER TO $USER; ALTER USER $USER PASSWORD '${password}'`;
  const ownerUrl = changeUrl(await createUser(url, sql), { password: encodeURIComponent(password) });

  const purser = await startPurser({ env: { PURSER_DATABASE_URL: ownerUrl } });

  expect((await purser.reserve()).status).toBe(201);
});

postgresTest("stores that open an empty database together migrate it once", async () => {
  const url = await createEmptyPostgresDatabase();
  const homes = Array.from({ length: 6 }, createTempDirectory);

  await Promise.all(homes.map((home) => openAndClose(url, home)));

  const [{ json }] = await runPostgresSql(url, "SELECT json FROM stored_values");
  for (const home of homes) expect(fs.readFileSync(path.join(home, ".has-database"), "utf8")).toBe(JSON.parse(json));
  expect(await runPostgresSql(url, "SELECT version::int FROM format_version")).toEqual([{ version: 2 }]);
});

postgresTest("a migration that fails changes nothing, and one that succeeds stops an older worker", async () => {
  const purser = await startPurser();
  const migrateWith = (sql) =>
    migratePostgres(purser.env.PURSER_DATABASE_URL, undefined, [...POSTGRES_MIGRATIONS, sql]);

  await expect(migrateWith("CREATE TABLE later (a text); NOT SQL")).rejects.toThrow("syntax error");
  expect((await purser.reserve()).status).toBe(201);
  await migrateWith("CREATE TABLE later (a text)");

  expect((await purser.reserve()).status).not.toBe(201);
  expect(purser.fatalErrors[0].message).toContain("has format 3");
});

postgresTest(
  "a home that has used SQLite refuses PostgreSQL, even after another home has created the tables",
  async () => {
    const purser = await startPurser({ env: { PURSER_DATABASE_URL: "" } });
    await purser.worker.stop();
    const url = await createEmptyPostgresDatabase();
    const expectedMessage = /has used SQLite.*purser backup FILE.*purser restore FILE/;

    await expect(openAndClose(url, purser.home)).rejects.toThrow(expectedMessage);
    expect(await runPostgresSql(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'")).toEqual([]);
    await openAndClose(url);
    await expect(openAndClose(url, purser.home)).rejects.toThrow(expectedMessage);
  },
);

postgresTest("a home that has used PostgreSQL refuses SQLite, even if an earlier file remains", async () => {
  const [home, url] = [createTempDirectory(), await createPostgresDatabase()];
  await openAndClose(undefined, home);
  fs.rmSync(path.join(home, ".has-database"));
  await openAndClose(url, home);

  await expect(openAndClose(undefined, home)).rejects.toThrow(/PURSER_DATABASE_URL is not set.*purser restore FILE/);
});

const DROP_TABLES_SQL = "DROP SCHEMA public CASCADE; CREATE SCHEMA public";

async function truncateTables(url) {
  const tables = await runPostgresSql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
  await runPostgresSql(url, `TRUNCATE ${tables.map(({ tablename }) => tablename)}`);
}

/** Gives the name of the database at `url` to another, which a home of its own has initialised. */
async function swapDatabase(url) {
  const otherUrl = await createEmptyPostgresDatabase();
  await openAndClose(otherUrl);
  const [name, otherName] = [url, otherUrl].map(getDatabaseName);
  await runPostgresSql(process.env.TEST_POSTGRES_URL, `DROP DATABASE ${name} WITH (FORCE)`);
  await runPostgresSql(process.env.TEST_POSTGRES_URL, `ALTER DATABASE ${otherName} RENAME TO ${name}`);
}

postgresTest.each([
  ["loses its tables", (url) => runPostgresSql(url, DROP_TABLES_SQL), "is empty"],
  ["is truncated", truncateTables, "is empty"],
  ["is swapped for a new one", swapDatabase, "not the one that this home has used"],
])("a database that %s stops its worker, which does not start again", async (_, damageDatabase, expectedProblem) => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.spendUsd(1);

  await damageDatabase(purser.env.PURSER_DATABASE_URL);

  await waitUntil(async () => {
    expect((await purser.reserve()).status).not.toBe(201);
    return purser.fatalErrors.length > 0;
  });
  expect(purser.fatalErrors[0].message).toContain("emptied or replaced");
  expect(purser.worker.budgets.hasCap("all")).toBe(true);
  await expect(purser.restart()).rejects.toThrow(new RegExp(`${expectedProblem}.*purser restore FILE`));
});

postgresTest("a worker keeps its spend, and admits calls again, after the server has crashed", async () => {
  const server = await startOwnPostgresServer();
  const purser = await startPurser({ env: { PURSER_DATABASE_URL: server.url } });
  await purser.spendUsd(1);

  await server.crash();
  expect((await purser.reserve()).status).not.toBe(201);
  await server.start();

  await purser.spendUsd(2);
  expect([(await purser.getBudget()).windows.daily.committedUsd, purser.fatalErrors]).toEqual([3, []]);
});
