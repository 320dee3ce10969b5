import { expect, test } from "vitest";
import { TABLE_DEFINITIONS } from "../../src/db/schema";
import { startPaidFlows, createTickWait } from "../domain/flows/support";
import { startFakeServer, createLiteLlmEntry } from "../reporting/support";
import { MODEL_M } from "../support/api";
import { waitUntil } from "../support/helpers";

// These tables change on every run or alert delivery, even if a job has no work.
const EXCLUDED_TABLES = ["jobRuns", "lease", "alerts", "alertCursors"];

test("a repeated run of each job changes no row and raises no alert", async () => {
  const costBucket = { start_time: Date.parse("2024-07-01") / 1000, results: [{ amount: { value: 9 } }] };
  const server = await startFakeServer({
    "/feed": { m: createLiteLlmEntry(2, 10) },
    "/v1/organization/costs": { data: [costBucket] },
  });
  const { purser, clock, scout } = await startPaidFlows({
    points: [{ ...MODEL_M, asOf: "2024-01-01" }],
    flows: { sweepGraceMs: 0 },
    env: { PURSER_ADMIN_KEY_OPENAI: "sk-reports-key" },
    settings: {
      doors: { openai: { baseUrl: server.url } },
      priceFeeds: [{ format: "litellm", url: `${server.url}/feed` }],
    },
  });
  const { store, scheduler } = purser.worker;
  const { reserveId } = (await scout.reserve()).body;
  await scout.createRunning();
  const waitingFlow = await scout.createWaiting(createTickWait(clock.now() + 60_000));
  clock.advance({ days: 1 });
  await purser.runDueJobs();
  const jobNames = scheduler.listRuns().map(({ name }) => name);
  for (const job of jobNames) await purser.runJob(job);

  expect(purser.alerts.map(({ kind }) => kind)).toEqual(
    expect.arrayContaining(["flow-lost", "stale-price", "price-drift", "over-billed", "digest"]),
  );
  expect([(await purser.findCall(reserveId)).state, (await scout.read(waitingFlow)).status]).toEqual([
    "expired",
    "running",
  ]);
  await waitUntil(async () => (await purser.worker.outbox.countPending()) === 0);

  const tables = Object.keys(TABLE_DEFINITIONS).filter((table) => !EXCLUDED_TABLES.includes(table));
  const takeSnapshot = async () => ({
    alertCount: purser.alerts.length,
    rows: await Promise.all(
      tables.map((table) =>
        store.database.selectFrom(table).selectAll().orderBy(TABLE_DEFINITIONS[table].primaryKey).execute(),
      ),
    ),
  });
  const initialSnapshot = await takeSnapshot();
  expect(jobNames).toHaveLength(9);
  for (const job of jobNames) {
    await purser.runJob(job);
    expect(await takeSnapshot(), job).toEqual(initialSnapshot);
  }
  expect(scheduler.listRuns().filter(({ lastError }) => lastError !== null)).toEqual([]);
});
