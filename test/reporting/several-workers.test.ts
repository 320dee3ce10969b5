import { expect } from "vitest";
import { postgresTest } from "../support/database";
import { waitUntil } from "../support/helpers";
import { POSTGRES_PASSWORD, replaceDatabaseName, runPostgresSql } from "../support/postgres-server";
import { startPurser } from "../support/purser";
import { createLiteLlmEntry, fetchSummary, insertCalls, readRollupCursor, startFakeServer, withCost } from "./support";

const createCalls = (callCount) =>
  Array.from({ length: callCount }, (_, index) => ({
    at: "2024-07-01T08:00:00Z",
    flow: `f${index}`,
    ...withCost(0.000_000_003),
  }));

async function startTwoWorkers(list = { m: createLiteLlmEntry(1, 10) }) {
  const server = await startFakeServer({ "/list": list });
  const holder = await startPurser({ settings: { priceFeeds: [{ format: "litellm", url: `${server.url}/list` }] } });
  await holder.runDueJobs();
  return { server, holder, follower: await holder.startPeer() };
}

/** The fake clock fires no lease renewal, so each poll also reads the change feed as a renewal would. */
const waitForOffer = ({ worker, listAlerts }) =>
  waitUntil(async () => (await worker.store.synchronize(), listAlerts("price-offer")[0]));

postgresTest("the lease holder aggregates a follower's bookings, and both report the same spend", async () => {
  const { holder, follower } = await startTwoWorkers();
  await insertCalls(follower.worker, createCalls(1200));
  await follower.worker.rollups.processBacklog();
  expect(await readRollupCursor(follower.worker)).toBe(0);

  await holder.worker.store.synchronize();
  await waitUntil(async () => (await readRollupCursor(follower.worker)) === 1000);
  for (const purser of [holder, follower])
    expect(await fetchSummary(purser, "grain=hour&by=agent")).toMatchObject({ calls: 1200, totalUsd: 0.0000036 });
});

postgresTest("a follower lists and promotes the prices that the lease holder fetched", async () => {
  const { server, holder, follower } = await startTwoWorkers();
  const fetchPrices = async (route) => (await follower.get(`/routing-spend/prices${route}`)).body.prices;
  expect(await fetchPrices("/observed")).toMatchObject([{ modelId: "m", inPerMtok: 1 }]);

  server.routes["/list"] = { m: createLiteLlmEntry(2, 20) };
  await holder.runJob("priceRefresh");
  expect(await fetchPrices("/observed")).toMatchObject([{ modelId: "m", inPerMtok: 2 }]);
  await follower.apply({ action: "price-promote" });
  expect(await fetchPrices("")).toMatchObject([{ modelId: "m", inPerMtok: 2 }]);
  expect(server.requests).toHaveLength(2);
});

postgresTest("the lease holder offers the price of a model that a follower refused", async () => {
  const { server, holder, follower } = await startTwoWorkers();
  server.routes["/list"] = { fresh: createLiteLlmEntry(2.5, 10) };
  expect((await follower.reserve({ modelId: "Fresh" })).body.reason).toBe("unknown-price");

  expect((await waitForOffer(holder)).fields).toMatchObject({ modelId: "Fresh", point: { inPerMtok: 2.5 } });
  expect(follower.listAlerts("price-offer")).toEqual([]);
  expect(server.requests).toHaveLength(2);
});

postgresTest("the lease holder offers a pending model's price once a follower has imported it", async () => {
  const { server, holder, follower } = await startTwoWorkers();
  await holder.reserve({ modelId: "later" });
  await waitUntil(() => server.requests.length === 2);
  await holder.worker.priceFeeds.waitForRefresh();

  await follower.post("/routing-spend/prices/import", { later: createLiteLlmEntry(3, 6) });
  expect((await waitForOffer(holder)).fields).toMatchObject({ modelId: "later", point: { inPerMtok: 3 } });
  expect(follower.listAlerts("price-offer")).toEqual([]);
});

postgresTest("concurrent exports share one connection, and each has its own rows", async () => {
  const purser = await startPurser({ bare: true });
  const countConnections = async () => {
    const sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query = 'COMMIT'";
    return Number((await runPostgresSql(purser.env.PURSER_DATABASE_URL, sql))[0].count);
  };
  await insertCalls(purser.worker, createCalls(10));
  const previousCount = await countConnections();
  const exports = createCalls(10).map(({ flow }) => purser.worker.summaries.streamCsv({ by: "flow", flow }));
  await Promise.all(exports.map((pages) => pages.next()));
  expect(await countConnections()).toBe(previousCount + 1);

  for (const [index, pages] of exports.entries()) {
    expect(String(Buffer.from((await pages.next()).value))).toMatch(new RegExp(`^total,f${index},1,0.000000003,.*\n$`));
    await pages.return(undefined);
  }
});

postgresTest("a report that cannot connect fails without the database URL, and the next one succeeds", async () => {
  const purser = await startPurser({ bare: true });
  const url = purser.env.PURSER_DATABASE_URL;
  const allowConnections = (isAllowed) =>
    runPostgresSql(
      replaceDatabaseName(url, "postgres"),
      `ALTER DATABASE ${new URL(url).pathname.slice(1)} ALLOW_CONNECTIONS ${isAllowed}`,
    );
  await allowConnections(false);
  const { body } = await purser.get("/routing-spend/summary");
  expect(body.error).toBe("storage_failed");
  expect(JSON.stringify([body, purser.logLines])).not.toContain(POSTGRES_PASSWORD);

  await allowConnections(true);
  expect(await fetchSummary(purser)).toMatchObject({ calls: 0 });
});
