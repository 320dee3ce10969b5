// format-1.sql is a database that the first release wrote, and format-1.json holds the API responses for it.
import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { expect } from "vitest";
import { MIGRATIONS } from "../../src/db/migrations";
import { getDatabaseAddress } from "../../src/db/snapshot";
import { verifyDatabase } from "../../src/operations/backup";
import { createFakeClock } from "../support/clock";
import { sqliteTest } from "../support/database";
import { startFakeTelegram } from "../support/fake-telegram";
import { createTempDirectory, waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";
import recorded from "./format-1.json";

const FIXTURE_SQL = fs.readFileSync(path.join(__dirname, "format-1.sql"), "utf8");

async function openFixture(additionalSql = "") {
  const home = createTempDirectory();
  new Database(path.join(home, "purser.db")).exec(`BEGIN; ${FIXTURE_SQL} ${additionalSql} COMMIT;`).close();
  const clock = createFakeClock(new Date(recorded.now).toISOString());
  const telegram = await startFakeTelegram({ clock });
  Object.assign(telegram, { topics: structuredClone(recorded.topics), lastMessageId: 1000 });
  const settings = { doors: { local: { wire: "openai", baseUrl: "http://127.0.0.1:1" } } };
  const purser = await startPurser({ home, clock, settings, env: telegram.botEnv, bare: true });
  return { purser, clock, telegram, scout: purser.withToken(recorded.token) };
}

sqliteTest("the first migration creates the schema of the fixture, which has a row in each table", () => {
  const [fixture, migrated] = [FIXTURE_SQL, MIGRATIONS[0]].map((sql) => new Database(":memory:").exec(sql));
  const readSchema = (db) => db.prepare("SELECT type, name, sql FROM sqlite_schema ORDER BY name").all();

  expect(readSchema(migrated)).toEqual(readSchema(fixture));
  for (const { name } of readSchema(fixture).filter(({ type }) => type === "table"))
    expect(fixture.prepare(`SELECT count(*) FROM ${name}`).pluck().get(), name).toBeGreaterThan(0);
});

sqliteTest("a format 1 database passes verification and returns the recorded responses", async () => {
  const { purser } = await openFixture();

  for (const [url, view] of Object.entries(recorded.views))
    expect((await purser.get(url)).body, url).toMatchObject(view);
  expect(await verifyDatabase(getDatabaseAddress(purser.worker.settings))).toMatchObject({ ok: true, heldUsd: 0.4 });
});

sqliteTest("the weekly total of a format 1 database starts on Monday in its time zone", async () => {
  // The week starts at 22:00 UTC on Sunday. The first call is moved to just before that, and out of the stored day.
  const { purser, clock } = await openFixture(`
    DROP TRIGGER calls_no_update;
    UPDATE calls SET admitted_at = ${Date.parse("2024-06-30T21:59:59Z")} WHERE id = 1;
    UPDATE stored_values SET json = json_set(json, '$.windows[1].firstCallId', 3) WHERE name = 'calendar';`);

  const { hourly, weekly, lifetime } = (await purser.getBudget()).windows;
  expect(weekly).toMatchObject({ committedUsd: hourly.committedUsd, resetsAt: Date.parse("2024-07-07T22:00:00Z") });
  expect(weekly.committedUsd).toBeLessThan(lifetime.committedUsd);
  clock.set(weekly.resetsAt);
  expect((await purser.getBudget()).windows.weekly.committedUsd).toBe(0);
});

sqliteTest("the tokens, PIN, holds, plans and freezes of a format 1 database remain valid", async () => {
  const { purser, scout } = await openFixture();

  expect((await scout.settle({ reserveId: "open", outputTokens: 1000 })).body).toEqual({ costUsd: 0.01 });
  expect((await scout.settle({ reserveId: "settled" })).body).toEqual({ costUsd: 5 });
  expect((await scout.reserve({ door: "anthropic" })).body.reason).toBe("frozen");
  expect((await scout.reserveUsd(4)).body.reason).toBe("cap-exceeded");
  expect((await purser.commit(recorded.plan, "000000")).body.triesLeft).toBe(3);
  expect((await purser.commit(recorded.plan)).status).toBe(200);
  expect((await purser.getBudget()).windows.monthly.capUsd).toBe(200);
});

sqliteTest("only the undelivered alert of a format 1 database is sent, to its stored topic", async () => {
  const { purser, clock, telegram } = await openFixture();

  await purser.runJob("stalePrice");
  clock.advance({ hours: 4 });
  expect(await telegram.waitForMessage("has not been delivered")).toMatchObject({ topicId: recorded.topics[0].id });
  expect([telegram.topics.length, purser.listAlerts("stale-price")]).toEqual([1, []]);
});

sqliteTest("each kind of wait in a format 1 database can be resumed", async () => {
  const { purser, clock, telegram, scout } = await openFixture();
  const findFlow = (key) => recorded.views["/flows"].flows.find(({ idempotencyKey }) => idempotencyKey === key);
  const getWake = async (key) => (await scout.get(`/flows/${findFlow(key).flowId}`)).body.wake;
  const sendCallback = (key, correlationId = findFlow(key).waitJson.correlationId) =>
    purser.post(`/flows/${findFlow(key).flowId}/resume-via-callback`, { correlationId });

  clock.advance({ hours: 4 });
  await purser.runDueJobs();

  expect((await sendCallback("woken", "a-used-correlation-id-0003")).body.error).toBe("already_consumed");
  await sendCallback("external-call");
  await sendCallback("cross-agent-callback");
  await scout.post("/flows/reply", { channel: "slack", threadId: "T1", peer: "U1", text: "Yes" });
  telegram.pressButton(recorded.review, "Approve");
  for (const kind of ["scheduled-tick", "external-call", "cross-agent-callback", "reply", "human-review"])
    expect(await waitUntil(() => getWake(kind))).toMatchObject({ kind });
});

sqliteTest("a digest sent in format 1 is not sent again after the migration", async () => {
  const { purser, clock } = await openFixture();
  const countDigestsAt = async (time) => {
    clock.set(time);
    await purser.runJob("digest");
    return purser.listAlerts("digest").length;
  };

  expect(await countDigestsAt("2024-07-01T17:00:00Z")).toBe(0);
  expect(await countDigestsAt("2024-06-30T17:00:00Z")).toBe(0);
  expect(await countDigestsAt("2024-07-02T17:00:00Z")).toBe(1);
});
