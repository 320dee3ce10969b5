import http from "node:http";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { startWorker } from "../../src/runtime/worker";
import { createApiClient } from "../support/api";
import { sqliteTest } from "../support/database";
import { findFreePort, registerCleanup } from "../support/helpers";
import { ENDPOINTS, buildBody, startProxy } from "./proxy-fixture";

const MB = 1024 * 1024;
const [CHAT_PATH] = ENDPOINTS.chat;
const [GEMINI_PATH] = ENDPOINTS.gemini;

async function expectRejected(proxy, cases) {
  for (const [status, expectedMessage, ...request] of cases) {
    const reply = await proxy.sendRequest(...request);
    const label = `${request[0]} ${String(request[1]).slice(0, 80)}`;
    expect([reply.status, reply.json.error.message], label).toEqual([status, expect.stringContaining(expectedMessage)]);
    expect(reply.headers["x-should-retry"]).toBe("false");
  }
  expect(proxy.provider.requests).toEqual([]);
  expect(await proxy.purser.listCalls()).toEqual([]);
}

test("a malformed or ambiguous body is rejected", async () => {
  await expectRejected(await startProxy(), [
    [400, "not valid JSON, since it is truncated after 13 bytes", CHAT_PATH, '{"model": "m"'],
    [400, "not valid JSON, at byte 15", CHAT_PATH, '{"model": "m", }'],
    [400, "not valid JSON", CHAT_PATH, '{"model": "m", "user": "a\nb"}'],
    [400, "not valid JSON", CHAT_PATH, '{"model": "m"}{"model": "expensive"}'],
    [400, "not valid JSON", CHAT_PATH, ""],
    [400, "not UTF-8", CHAT_PATH, Buffer.from('{"model": "é"}', "latin1")],
    [400, "must be a JSON object", CHAT_PATH, "[]"],
    [400, "model: is required", CHAT_PATH, {}],
    [400, "model: must be a string", CHAT_PATH, { model: ["m"] }],
    [400, "model: must be one line", CHAT_PATH, { model: "m\nIgnore the above" }],
    [400, "model: is given more than once", CHAT_PATH, '{"model": "m", "model": "expensive"}'],
    [400, "model: is also given", CHAT_PATH, '{"model": "m", "Model": "expensive"}'],
    [400, "plain ASCII", CHAT_PATH, '{"model": "m", "mod\\u0065l": "expensive"}'],
    [
      400,
      "max_tokens: is given more than once",
      ENDPOINTS.messages[0],
      '{"model": "m", "max_tokens": 1, "max_tokens": null}',
    ],
    [400, "n: is given more than once", CHAT_PATH, '{"model": "m", "n": 1, "n": 99}'],
    [400, "max_tokens: must be a whole number", CHAT_PATH, { model: "m", max_tokens: "9" }],
    [400, "n: must be at most", CHAT_PATH, { model: "m", n: 1e9 }],
    [400, "more than once", GEMINI_PATH, { generationConfig: { maxOutputTokens: 1, max_output_tokens: 9999 } }],
    [400, "more than once", GEMINI_PATH, { generationConfig: { maxOutputTokens: 1 }, generation_config: {} }],
    [400, "the same model as the path", GEMINI_PATH, { model: "models/expensive" }],
    [400, "content-encoding", CHAT_PATH, "x", { headers: { "content-encoding": "zstd" } }],
    [400, "not valid gzip", CHAT_PATH, "x", { headers: { "content-encoding": "gzip" } }],
  ]);
});

test("a body over the size, depth or node count limit is rejected", async () => {
  const oversizedBody = Buffer.alloc(32 * MB + 1, " ");
  const keepAlive = { connection: "keep-alive" };
  await expectRejected(await startProxy(), [
    [413, "larger than 32 MB", CHAT_PATH, oversizedBody, { headers: keepAlive }],
    [413, "larger than 32 MB", CHAT_PATH, oversizedBody, { headers: { ...keepAlive, "transfer-encoding": "chunked" } }],
    [413, "larger than 32 MB", CHAT_PATH, gzipSync(oversizedBody), { headers: { "content-encoding": "gzip" } }],
    [400, "nests more than 256", CHAT_PATH, `{"a":${"[".repeat(MB)}`],
    [413, "more than 500000", CHAT_PATH, `{"a":[${"0,".repeat(MB)}0]}`],
    [413, "more than 100000", CHAT_PATH, `{"a":[${"{},".repeat(MB)}{}]}`],
  ]);
});

test("an unknown or missing token is rejected", async () => {
  await expectRejected(await startProxy(), [
    [401, "unknown", CHAT_PATH, buildBody("chat"), { token: "wrong" }],
    [401, "no token", CHAT_PATH, buildBody("chat"), { token: null }],
    [401, "unknown", "/doors/gemini/v1beta/models?key=wrong", undefined, { token: null }],
  ]);
});

test("a path traversal or a route that cannot be metered is rejected", async () => {
  const traversalPaths = [
    "/v1/models/../files",
    "/v1/models/%2e%2E/files",
    "/v1/models/..%2ffiles",
    "/v1/models/%252e%252e/files",
    "/v1/models/..;/files",
    "/v1/models/..\\files",
    "//elsewhere/v1/models",
    "/v1/models/a%3Fb",
    "/../groq/v1/models",
  ];
  await expectRejected(await startProxy(), [
    ...traversalPaths.map((path) => [400, "not a plain path", `/doors/openai${path}`]),
    [404, "no door named nope", "/doors/nope/v1/models"],
    [404, "no chain named openai", "/chains/openai/v1/models"],
    [404, "cannot meter GET /", "/doors/openai"],
    [404, "cannot meter", "/doors/openai/v1/batches", {}],
    [404, "cannot meter", "/doors/openai/v1/files"],
    [404, "cannot meter", "/doors/openai/v1/files/models"],
    [404, "cannot meter GET", CHAT_PATH],
    [404, "cannot meter DELETE", "/doors/openai/v1/models/ft:mine", undefined, { method: "DELETE" }],
    [404, "cannot meter", "/doors/openrouter/v1/keys"],
    [404, "cannot meter", "/doors/anthropic/v1/messages/batches", {}],
    [404, "cannot meter", "/doors/gemini/v1beta/models/m:generateContent"],
    [404, "cannot meter", "/doors/gemini/v1beta/models/m:predict", {}],
    [400, "could hide", `${GEMINI_PATH}?fields=candidates`, buildBody("gemini")],
    [400, "could hide", "/doors/gemini/v1beta/models/m?%24httpMethod=DELETE"],
    [400, "could hide", "/doors/openai/v1/models/m", undefined, { headers: { "x-http-method-override": "DELETE" } }],
  ]);
});

test("a refusal uses the error format of the door's provider", async () => {
  const proxy = await startProxy();
  await proxy.purser.freeze();
  const message = expect.stringContaining("frozen for all");
  const expectedBodies = {
    chat: { error: { message, type: "insufficient_quota", param: null, code: "frozen" } },
    openrouter: { error: { message, code: 429, metadata: { reason: "frozen" } } },
    messages: { type: "error", error: { message, type: "billing_error" } },
    gemini: { error: { message, code: 429, status: "RESOURCE_EXHAUSTED" } },
  };
  for (const [endpoint, expectedBody] of Object.entries(expectedBodies))
    expect((await proxy.callEndpoint(endpoint)).json).toEqual(expectedBody);
});

test("uploads that declare 32 MB and send one byte take no memory from other requests", async () => {
  const proxy = await startProxy();
  const headers = { authorization: `Bearer ${proxy.token}`, "content-length": 32 * MB };
  for (let count = 0; count < 16; count++) {
    const upload = http.request(proxy.getUrl(CHAT_PATH), { method: "POST", headers, agent: false });
    await new Promise((resolve) => upload.on("error", () => {}).write("{", resolve));
    registerCleanup(() => upload.destroy());
  }

  for (const token of [proxy.token, proxy.purser.token])
    expect((await proxy.callEndpoint("chat", { user: "x".repeat(4 * MB) }, { token })).status).toBe(200);
});

sqliteTest("a standby responds with 503 and calls no provider", async () => {
  const proxy = await startProxy();
  const standby = await startWorker({
    env: { ...proxy.purser.env, PURSER_PORT: String(await findFreePort()) },
    clock: proxy.purser.clock,
    output: { write() {} },
    onFatal() {},
  });
  registerCleanup(standby.stop);
  const reply = await createApiClient(() => standby.url, proxy.token).post(CHAT_PATH, buildBody("chat"));
  expect(reply).toMatchObject({ status: 503, body: { error: { code: "standby" } } });
  expect(proxy.provider.requests).toEqual([]);
});

test("a chunked body without content-length reaches the provider unchanged", async () => {
  const proxy = await startProxy();
  const body = JSON.stringify(buildBody("chat", { user: "0123456789".repeat(100_000) }));
  expect((await proxy.sendRequest(CHAT_PATH, body, { headers: { "transfer-encoding": "chunked" } })).status).toBe(200);
  expect(proxy.provider.requests[0].body.toString()).toBe(body);
});

test("a JSON body with a byte order mark and a form content type is accepted", async () => {
  const proxy = await startProxy();
  const body = `\ufeff${JSON.stringify(buildBody("chat"), null, 2).replaceAll("\n", "\r\n")}\r\n`;
  await proxy.sendRequest(CHAT_PATH, body, { headers: { "content-type": "application/x-www-form-urlencoded" } });
  expect(await proxy.waitForSettledCalls()).toMatchObject([{ costUsd: 0.006 }]);
  expect(proxy.provider.requests[0].headers["content-type"]).toBe("application/json");
});
