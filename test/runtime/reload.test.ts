import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { createApiClient } from "../support/api";
import { startFakeProvider } from "../support/fake-provider";
import { startFakeTelegram } from "../support/fake-telegram";
import { findFreePort, waitUntil } from "../support/helpers";
import { createProcessFixture, runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { writeSettings } from "../support/settings";
import { startProxyWithOpenCall } from "./open-call";

/** Rewrites purser.yaml if `settings` is given, changes the worker's environment, and reloads. */
function reload(purser, { settings = undefined, env = {} }) {
  if (settings) writeSettings(purser.home, settings);
  Object.assign(purser.env, env);
  return purser.post("/reload");
}

test("a reload applies a new key, base URL and chain to later calls, and an open call ends whole", async () => {
  const { proxy, openCall, finishCall } = await startProxyWithOpenCall();
  const newProvider = await startFakeProvider();

  const settings = {
    doors: { openai: { baseUrl: newProvider.url } },
    chains: { main: [{ door: "openai", modelId: "m" }] },
  };
  expect((await reload(proxy.purser, { settings, env: { PURSER_KEY_OPENAI: "sk-rotated-key" } })).status).toBe(202);

  const body = { messages: [{ role: "user", content: "Hello" }], max_tokens: 1000 };
  expect((await proxy.sendRequest("/chains/main/v1/chat/completions", body)).status).toBe(200);
  expect(newProvider.requests).toMatchObject([{ headers: { authorization: "Bearer sk-rotated-key" } }]);
  finishCall();
  expect(await openCall).toMatchObject({ status: 200, isComplete: true });
});

test("the log redacts both a replaced and a new key, and takes the new level", async () => {
  const purser = await startPurser({ env: { PURSER_KEY_OPENAI: "sk-previous-key" } });
  await reload(purser, { env: { PURSER_KEY_OPENAI: "sk-rotated-key", PURSER_LOG_LEVEL: "debug" } });
  purser.worker.log.debug("sk-previous-key sk-rotated-key");
  expect(JSON.parse(purser.logLines.at(-1)).msg).toBe("[secret] [secret]");
});

test("`purser reload` applies a new PURSER_TOKEN, which until then opens no other route", async () => {
  const fixture = await createProcessFixture({ env: { PURSER_TOKEN: "" } });
  const envFile = path.join(fixture.home, ".env");
  fs.writeFileSync(envFile, "PURSER_TOKEN=previous-token");
  await fixture.start();
  const getStatusCode = async (token) => (await fixture.withToken(token).get("/status")).status;

  fs.writeFileSync(envFile, "PURSER_TOKEN=rotated-token");
  expect([await getStatusCode("previous-token"), await getStatusCode("rotated-token")]).toEqual([200, 401]);
  expect((await fixture.withToken("wrong-token").post("/reload")).status).toBe(401);
  expect((await runCli(fixture, ["reload"])).code).toBe(0);

  expect([await getStatusCode("previous-token"), await getStatusCode("rotated-token")]).toEqual([401, 200]);
});

test("a reload starts and stops the bot, and keeps it running if its settings are unchanged", async () => {
  const purser = await startPurser();
  const telegram = await startFakeTelegram({ clock: purser.clock });

  await reload(purser, { env: telegram.env });
  expect(await telegram.sendCommand("/status")).toBeDefined();
  const startCount = telegram.getCalls("getMe").length;
  await reload(purser, { settings: { spend: { reserveTtlMs: 1000 } } });
  expect(telegram.getCalls("getMe")).toHaveLength(startCount);

  await reload(purser, { env: { PURSER_TELEGRAM_TOKEN: "" } });
  expect((await purser.worker.getTelegramStatus()).configured).toBe(false);
  expect(telegram.conflictCount).toBe(0);
});

test("a reload adds a webhook and a heartbeat, changes a schedule, and removes them again", async () => {
  const purser = await startPurser();
  const receiver = await startFakeProvider();
  const listJobs = async () =>
    Object.fromEntries((await purser.get("/status")).body.jobs.map((job) => [job.name, job]));

  await reload(purser, {
    settings: {
      alerts: { webhooks: [{ url: `${receiver.url}/hook` }] },
      heartbeatUrl: `${receiver.url}/ping`,
      jobs: { backup: "5 4 * * *" },
    },
  });
  await purser.freeze();
  await waitUntil(() => ["/hook", "/ping"].every((route) => receiver.requests.some(({ url }) => url === route)));
  expect((await listJobs()).backup.schedule).toBe("5 4 * * * UTC");

  await reload(purser, { settings: {} });
  expect((await listJobs()).heartbeat).toBeUndefined();
});

test("a reload applies the flow limits and the runaway threshold", async () => {
  const purser = await startPurser();
  const createFlow = (key) =>
    purser.post("/flows", { controllerId: "c", ownerKey: "o", idempotencyKey: key, goal: "g" });
  await createFlow("first");

  await reload(purser, {
    settings: { flows: { rateLimits: { createPerSecPerController: 1 } }, spend: { runaway: { usdPer10Min: 0.1 } } },
  });

  expect((await createFlow("second")).status).toBe(429);
  await purser.spendUsd(0.2);
  expect(purser.listAlerts("runaway")).toHaveLength(1);
});

test("a reload moves to another port, and the connections to the old one stay open", async () => {
  const { proxy, openCall, finishCall } = await startProxyWithOpenCall();
  const port = await findFreePort();

  await reload(proxy.purser, { env: { PURSER_PORT: String(port) } });

  expect(proxy.purser.worker.url).toBe(`http://127.0.0.1:${port}`);
  expect((await proxy.purser.get("/status")).status).toBe(200);
  finishCall();
  expect((await openCall).status).toBe(200);
});

// Only Linux routes all of 127.0.0.0/8 to loopback.
test.runIf(process.platform === "linux")("loopback is served beside the one address in PURSER_HOST", async () => {
  const port = await findFreePort();
  const purser = await startPurser({ env: { PURSER_PORT: String(port) }, bare: true });

  await reload(purser, { env: { PURSER_HOST: "127.0.0.2" } });

  for (const host of ["127.0.0.1", "127.0.0.2"]) {
    const api = createApiClient(() => `http://${host}:${port}`);
    expect((await api.call("GET", "/healthz", undefined, { connection: "close" })).status).toBe(200);
  }
});

test("a reload that cannot listen applies none of its other settings", async () => {
  const purser = await startPurser();
  const otherServer = await startFakeProvider();
  const { url } = purser.worker;

  const env = { PURSER_PORT: new URL(otherServer.url).port, PURSER_TOKEN: "rotated-token" };
  expect((await reload(purser, { env })).body.error).toBe("bad_setting");

  expect(purser.worker.url).toBe(url);
  expect((await purser.get("/status")).status).toBe(200);
});
