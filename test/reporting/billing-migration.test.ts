import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { expect } from "vitest";
import recorded from "../db/format-1.json";
import { createFakeClock } from "../support/clock";
import { sqliteTest } from "../support/database";
import { createTempDirectory } from "../support/helpers";
import { startPurser } from "../support/purser";
import { createLiteLlmEntry, startFakeServer } from "./support";

function startOnFormat1Database({ doors = {}, env = {} } = {}) {
  const home = createTempDirectory();
  const sql = fs.readFileSync(path.join(__dirname, "../db/format-1.sql"), "utf8");
  new Database(path.join(home, "purser.db")).exec(`BEGIN; ${sql} COMMIT;`).close();
  const clock = createFakeClock(new Date(recorded.now).toISOString());
  return startPurser({ home, clock, env, settings: { doors }, bare: true });
}

sqliteTest("a price drift that format 1 reported does not alert again", async () => {
  const purser = await startOnFormat1Database();
  const importPrice = (inPerMtok) =>
    purser.post("/routing-spend/prices/import", { m: createLiteLlmEntry(inPerMtok, 10) });

  await importPrice(1.5);
  expect(purser.listAlerts("price-drift")).toEqual([]);
  await importPrice(2);
  expect(purser.listAlerts("price-drift")).toHaveLength(1);
});

sqliteTest("an excess that format 1 reported alerts again only when it has doubled", async () => {
  // In cents. The fixture has $0.10 booked on that day, and a reported excess of $2.50.
  const lineItem = { amount: "509" };
  const server = await startFakeServer({
    "/v1/organizations/cost_report": { data: [{ starting_at: "2024-07-01T00:00:00Z", results: [lineItem] }] },
  });
  const purser = await startOnFormat1Database({
    doors: { anthropic: { baseUrl: server.url } },
    env: { PURSER_ADMIN_KEY_ANTHROPIC: "sk-reports-key" },
  });

  await purser.runJob("reconcile");
  expect(purser.listAlerts("over-billed")).toEqual([]);
  lineItem.amount = "510";
  await purser.runJob("reconcile");
  expect(purser.listAlerts("over-billed")).toMatchObject([
    { fields: { days: [{ day: "2024-07-01", billedUsd: 5.1 }] } },
  ]);
});
