import fs from "node:fs";
import { expect } from "vitest";
import { HEARTBEAT_TIMEOUT_MS } from "../../src/runtime/worker-registry";
import { startChat } from "../bot/chat-fixture";
import { startProxy } from "../proxy/proxy-fixture";
import { createPostgresDatabase, postgresTest, startOwnPostgresServer } from "../support/database";
import { ADMISSION_COMMIT_QUERY, startDatabaseRelay } from "../support/database-relay";
import { registerCleanup, waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";
import { advanceClocks, listWorkerRoles } from "./cluster-fixture";

async function startTestRelay(databaseUrl) {
  const relay = await startDatabaseRelay(databaseUrl);
  registerCleanup(relay.close);
  return relay;
}

const waitForHealthStatus = (purser, status) => waitUntil(async () => (await purser.get("/healthz")).status === status);

postgresTest("after a database crash, an open call is settled, and no worker is declared vanished", async () => {
  const server = await startOwnPostgresServer();
  const proxy = await startProxy({ env: { PURSER_DATABASE_URL: server.url } });
  const pursers = [proxy.purser, await proxy.purser.startPeer()];
  const finishCallbacks = proxy.provider.holdCalls();
  const openCall = proxy.callEndpoint("chat");
  await waitUntil(() => finishCallbacks.length === 1);

  await server.crash();
  await advanceClocks(3 * HEARTBEAT_TIMEOUT_MS, pursers);
  for (const purser of pursers) {
    expect(await purser.get("/healthz")).toMatchObject({ status: 503, body: { status: "degraded" } });
    expect((await purser.reserve()).body).toMatchObject({
      reason: "ledger-error",
      message: expect.stringContaining("The database could not be written"),
    });
  }
  finishCallbacks[0]();
  expect((await openCall).status).toBe(200);

  await server.start();
  for (const purser of pursers) await waitForHealthStatus(purser, 200);
  await advanceClocks(4000, pursers, 200);
  expect(await proxy.waitForSettledCalls()).toMatchObject([{ state: "settled", estimated: false }]);
  expect(await listWorkerRoles(pursers[1])).toEqual(["holder", "follower"]);
  expect(pursers.flatMap((purser) => [...purser.listAlerts("worker-vanished"), ...purser.fatalErrors])).toEqual([]);
  expect((await pursers[1].get("/status")).body.problems).toEqual([]);
});

postgresTest(
  "a holder that reconnects first does not book the open call of a worker that reconnects later",
  async () => {
    const databaseUrl = await createPostgresDatabase();
    const [holderRelay, ownerRelay] = [await startTestRelay(databaseUrl), await startTestRelay(databaseUrl)];
    const holder = await startPurser({ env: holderRelay.env, bare: true });
    const proxy = await startProxy({ env: ownerRelay.env, clock: holder.clock });
    const pursers = [holder, proxy.purser];
    const finishCallbacks = proxy.provider.holdCalls();
    const openCall = proxy.callEndpoint("chat");
    await waitUntil(() => finishCallbacks.length === 1);
    await advanceClocks(4000, pursers, 200);

    for (const relay of [holderRelay, ownerRelay]) relay.setMode("refusing");
    await advanceClocks(3 * HEARTBEAT_TIMEOUT_MS, pursers);
    holderRelay.setMode("forwarding");
    await advanceClocks(HEARTBEAT_TIMEOUT_MS / 2, pursers);
    await holder.runJob("reserveExpiry");

    expect(await holder.listCalls()).toMatchObject([{ state: "open" }]);
    expect(holder.listAlerts("worker-vanished")).toEqual([]);
    ownerRelay.setMode("forwarding");
    finishCallbacks[0]();
    expect((await openCall).status).toBe(200);
  },
);

postgresTest("a worker whose packets are dropped fails its health check, and refuses without queueing", async () => {
  const relay = await startTestRelay(await createPostgresDatabase());
  const purser = await startPurser({ env: relay.env });

  relay.setMode("dropping");
  purser.clock.advance(200);
  await waitForHealthStatus(purser, 503);
  expect((await purser.reserve()).body.message).toContain("the PostgreSQL server does not respond");

  relay.setMode("forwarding");
  await waitForHealthStatus(purser, 200);
  expect((await purser.reserve()).status).toBe(201);
});

postgresTest("a partitioned follower does not acknowledge a freeze, and stores it after a restart", async () => {
  const holder = await startPurser();
  const relay = await startTestRelay(holder.env.PURSER_DATABASE_URL);
  const follower = await holder.startPeer({ env: relay.env });

  relay.setMode("refusing");
  expect((await follower.freeze()).body.error).toBe("storage_failed");
  expect((await holder.reserve()).status).toBe(201);

  await follower.restart(() => relay.setMode("forwarding"));
  expect((await holder.reserve()).body.reason).toBe("frozen");
  expect(fs.readdirSync(follower.home).filter((name) => name.startsWith("pending-freeze"))).toEqual([]);
});

postgresTest("a lasting outage sends one alert to Telegram while it lasts, and one when it ends", async () => {
  const relay = await startTestRelay(await createPostgresDatabase());
  const { telegram, purser, waitForEmptyOutbox } = await startChat({ env: relay.env });
  await purser.startPeer();
  await waitForEmptyOutbox();

  relay.setMode("refusing");
  await telegram.waitForMessage("Check the PostgreSQL server");
  relay.setMode("forwarding");
  await telegram.waitForMessage("can be written again");

  expect(telegram.findMessages(/Check the PostgreSQL server|can be written again/)).toHaveLength(2);
});

postgresTest("another worker's new token is accepted at once, and gets 503 while it cannot be looked up", async () => {
  const holder = await startPurser();
  const relay = await startTestRelay(holder.env.PURSER_DATABASE_URL);
  const follower = await holder.startPeer({ env: relay.env });
  const sendCall = ({ token }) =>
    follower.withToken(token).post("/doors/openai/v1/chat/completions", { model: "unpriced", messages: [] });

  expect((await sendCall(await holder.addAgent("early"))).headers).toHaveProperty("x-purser-refusal");

  relay.setMode("refusing");
  const lateAgent = await holder.addAgent("late");
  expect((await sendCall(lateAgent)).status).toBe(503);
  expect((await follower.withToken(lateAgent.token).reserve()).status).toBe(503);
});

postgresTest("a call whose commit was not acknowledged is released, even after its hold has expired", async () => {
  const databaseUrl = await createPostgresDatabase();
  const holder = await startPurser({ env: { PURSER_DATABASE_URL: databaseUrl }, bare: true });
  const relay = await startTestRelay(databaseUrl);
  const proxy = await startProxy({ env: relay.env, clock: holder.clock });
  relay.setInterceptor({ query: ADMISSION_COMMIT_QUERY, phase: "response", action: () => relay.setMode("refusing") });

  expect((await proxy.callEndpoint("chat")).headers["x-purser-refusal"]).toBe("ledger-error");
  await advanceClocks(2 * HEARTBEAT_TIMEOUT_MS, [holder, proxy.purser]);
  await holder.runJob("reserveExpiry");
  expect(await holder.listCalls()).toMatchObject([{ state: "expired" }]);

  relay.setMode("forwarding");
  await waitUntil(async () => (await holder.listCalls())[0].state === "released");
  expect((await holder.getBudget()).windows.lifetime.committedUsd).toBe(0);
  expect(proxy.provider.requests).toEqual([]);
});
