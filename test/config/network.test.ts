import fs from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { findProxyUrl } from "../../src/lib/network-settings";
import { loadSettings } from "../../src/operations/settings";
import { startProxy } from "../proxy/proxy-fixture";
import { hasOpenssl, startConnectProxy } from "../support/connect-proxy";
import { startFakeProvider } from "../support/fake-provider";
import { startFakeTelegram } from "../support/fake-telegram";
import { createTempDirectory, waitUntil } from "../support/helpers";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";

function createHome(...envLines) {
  const home = createTempDirectory();
  fs.writeFileSync(path.join(home, ".env"), envLines.join("\n"), { mode: 0o600 });
  return home;
}

const PROVIDER_SETTINGS = { doors: { openai: { baseUrl: "https://provider.purser.test" } } };

describe.runIf(hasOpenssl)("behind a CONNECT proxy", () => {
  test("doors, Telegram, feeds, webhooks and the heartbeat use the proxy and the certificate in .env", async () => {
    const [provider, receiver, telegram] = [
      await startFakeProvider(),
      await startFakeProvider(),
      await startFakeTelegram(),
    ];
    receiver.answer = () => ({
      m: { litellm_provider: "openai", input_cost_per_token: 1e-6, output_cost_per_token: 1e-5 },
    });
    const urlsByName = {
      provider: provider.url,
      telegram: telegram.url,
      feed: receiver.url,
      webhook: receiver.url,
      heartbeat: receiver.url,
    };
    const { address, certificateFile, authorities } = await startConnectProxy(urlsByName, { credentials: "me:p@ss" });
    const { purser, callAndSettle } = await startProxy({
      home: createHome(`https_proxy=me:p%40ss@${address}`, `NODE_EXTRA_CA_CERTS=${certificateFile}`),
      env: {
        ...telegram.env,
        PURSER_TELEGRAM_API_ROOT: "https://telegram.purser.test",
        HTTP_PROXY: `http://me:p%40ss@${address}`,
      },
      settings: {
        ...PROVIDER_SETTINGS,
        priceFeeds: [{ format: "litellm", url: "https://feed.purser.test/feed" }],
        alerts: { webhooks: [{ url: "https://webhook.purser.test/webhook" }] },
        heartbeatUrl: "http://heartbeat.purser.test/heartbeat",
      },
    });

    expect(await callAndSettle("chat")).toMatchObject({ httpStatus: 200, estimated: false });
    await callAndSettle("messages");
    await purser.runJob("priceRefresh");
    telegram.sendUserMessage("/freeze");

    await waitUntil(async () => (await purser.getBudget()).frozen);
    await waitUntil(() => new Set(receiver.requests.map(({ path }) => path)).size === 3);
    expect([...new Set(authorities)].sort()).toEqual(
      ["feed", "heartbeat", "provider", "telegram", "webhook"].map(
        (name) => `${name}.purser.test:${name === "heartbeat" ? 80 : 443}`,
      ),
    );
  });

  test.each([
    ["the proxy rejects the credentials", { credentials: "me:secret" }, "PROXY_STATUS_407"],
    ["the provider's certificate is not trusted", {}, "DEPTH_ZERO_SELF_SIGNED_CERT"],
  ])("a call costs nothing if %s", async (_description, options, expectedCode) => {
    const provider = await startFakeProvider();
    const { address } = await startConnectProxy({ provider: provider.url }, options);
    const proxy = await startProxy({ env: { HTTPS_PROXY: address }, settings: PROVIDER_SETTINGS });

    expect(await proxy.callEndpoint("chat")).toMatchObject({
      status: 502,
      text: expect.stringContaining(expectedCode),
    });
    expect(await proxy.waitForSettledCalls()).toMatchObject([{ costUsd: 0 }]);
  });

  test("reload applies a proxy that was added to .env", async () => {
    const provider = await startFakeProvider();
    const { address, certificateFile } = await startConnectProxy({ provider: provider.url });
    const { purser, callAndSettle } = await startProxy({ settings: PROVIDER_SETTINGS });
    fs.writeFileSync(path.join(purser.home, ".env"), `HTTPS_PROXY=${address}\nNODE_EXTRA_CA_CERTS=${certificateFile}`);

    await purser.post("/reload");

    expect((await callAndSettle("chat")).httpStatus).toBe(200);
  });

  test("the CLI reaches PURSER_URL through the proxy", async () => {
    const remote = await startPurser();
    const { address, certificateFile } = await startConnectProxy({ worker: remote.worker.url });
    const home = createHome("PURSER_URL=https://worker.purser.test", `NODE_EXTRA_CA_CERTS=${certificateFile}`);
    // Overrides the variables that the test process inherits.
    const env = {
      ...remote.env,
      PURSER_HOME: home,
      https_proxy: address,
      no_proxy: "localhost",
      NODE_EXTRA_CA_CERTS: "",
    };

    expect(await runCli({ env }, ["freeze"])).toMatchObject({ code: 0 });
    expect((await remote.reserve()).body.reason).toBe("frozen");
  });
});

test.each([
  ["", "api.example.com", true],
  ["", "localhost", false],
  ["", "127.0.0.2", false],
  ["", "::1", false],
  ["*", "api.example.com", false],
  ["other.org, Example.com", "api.example.com", false],
  [".example.com", "example.com", false],
  ["*.example.com", "api.example.com", false],
  ["example.com", "notexample.com", true],
  ["example.com:443", "example.com", false],
  ["example.com:8443", "example.com", true],
  ["10.0.0.0/8", "10.1.2.3", false],
  ["10.0.0.0/8,10.0.0.0/99", "11.1.2.3", true],
  ["fd00::/8", "fd00::5", false],
  ["[fd00::5]:443", "fd00::5", false],
])("with NO_PROXY=%j, whether %s:443 is proxied is %s", (noProxy, hostname, expectsProxy) => {
  const settings = { httpsProxyUrl: "http://proxy", noProxy };
  expect(findProxyUrl(settings, { protocol: "https:", hostname, port: 443 }) !== undefined).toBe(expectsProxy);
});

test.each([
  ["HTTPS_PROXY=socks5://me:secret@proxy:1080", /line 1: HTTPS_PROXY must be an HTTP or HTTPS proxy(?!.*secret)/],
  ["NODE_EXTRA_CA_CERTS=missing.pem", /line 1: NODE_EXTRA_CA_CERTS must name a PEM file, but .*missing.pem is missing/],
])("%s in .env is an error that names its line", (line, expectedMessage) => {
  expect(() => loadSettings({ PURSER_HOME: createHome(line) })).toThrow(expectedMessage);
});

test("the log and doctor name each variable in .env that has no effect, without its value", async () => {
  const home = createHome("NODE_OPTIONS=--use-openssl-ca", "OPENAI_API_KEY=sk-unused", "NO_PROXY=a.example");
  const purser = await startPurser({ home, env: { no_proxy: "b.example" } });

  for (const output of [purser.logLines.join(""), (await runCli(purser, ["doctor"])).stdout]) {
    expect(output.match(/line \d: \w+ is ignored/g)).toEqual([
      "line 1: NODE_OPTIONS is ignored",
      "line 2: OPENAI_API_KEY is ignored",
      "line 3: NO_PROXY is ignored",
    ]);
    expect(output).not.toContain("sk-unused");
  }
});
