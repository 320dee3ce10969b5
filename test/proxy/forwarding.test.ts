import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { sqliteTest } from "../support/database";
import { sendReply, startFakeProvider, startStream } from "../support/fake-provider";
import { waitUntil } from "../support/helpers";
import { formatSseEvent, buildDefaultReply } from "../support/provider-replies";
import { ENDPOINTS, buildBody, getApiKey, startProxy } from "./proxy-fixture";

const USAGE = { prompt_tokens: 1000, completion_tokens: 500 };

test("body, query and headers are forwarded unchanged, except credentials and x-purser headers", async () => {
  const proxy = await startProxy();
  const body = `{ "max_tokens" : 1e3,\r\n\t"model":"\\u006d", "new_field": [12345678901234567890, "é\\n"], "system": "${"x".repeat(99_000)}" }`;
  const replyText = '{ "type": "message",  "usage": {"input_tokens": 1, "output_tokens": 1} }\n';
  proxy.provider.answer = (_, response) => void response.writeHead(200, { "request-id": "req_1" }).end(replyText);
  const headers = {
    "x-api-key": proxy.token,
    "anthropic-beta": "a,b",
    "x-purser-note": "n",
    "accept-encoding": "gzip",
  };
  const reply = await proxy.sendRequest("/doors/Anthropic/v1/messages?beta=true&a=%20+b", body, {
    headers,
    token: "another-credential",
  });

  const [forwarded] = proxy.provider.requests;
  expect([forwarded.url, forwarded.body.toString()]).toEqual(["/v1/messages?beta=true&a=%20+b", body]);
  expect(forwarded.headers).toEqual({
    host: new URL(proxy.provider.url).host,
    connection: "keep-alive",
    "x-api-key": getApiKey("anthropic"),
    "anthropic-beta": "a,b",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "content-length": String(Buffer.byteLength(body)),
  });
  const [call] = await proxy.waitForSettledCalls();
  expect(reply).toMatchObject({
    text: replyText,
    headers: { "request-id": "req_1", "x-purser-reserve-id": call.reserveId },
  });
});

test("a token in ?key= authenticates and is not forwarded", async () => {
  const proxy = await startProxy();
  const reply = await proxy.sendRequest(
    `/doors/gemini/v1beta/models/m:streamGenerateContent?key=${proxy.token}&alt=sse`,
    buildBody("gemini"),
    { token: null },
  );
  expect(reply.status).toBe(200);
  expect(proxy.provider.requests[0].url).toBe("/v1beta/models/m:streamGenerateContent?alt=sse");
});

test("include_usage is set on chat streams, and the usage chunk is removed if the client does not expect it", async () => {
  const proxy = await startProxy();
  expect((await proxy.callEndpoint("chat", { stream: true, stream_options: { include_usage: true } })).text).toContain(
    "prompt_tokens",
  );
  for (const stream_options of [undefined, null, {}, { include_usage: false, other: 1 }]) {
    const { text } = await proxy.callEndpoint("chat", { stream: true, stream_options });
    expect(proxy.provider.requests.at(-1).json.stream_options).toEqual({ ...stream_options, include_usage: true });
    expect(text).toBe(buildDefaultReply({ path: ENDPOINTS.chat[0], json: { model: "m", stream: true } }).join(""));
  }
  await proxy.sendRequest(ENDPOINTS.chat[0], gzipSync(JSON.stringify(buildBody("chat", { stream: true }))), {
    headers: { "content-encoding": "gzip" },
  });
  expect((await proxy.waitForSettledCalls()).map(({ costUsd }) => costUsd)).toEqual(Array(6).fill(0.006));

  proxy.provider.answer = () => [formatSseEvent({ choices: [], usage: { ...USAGE, cost: 0.001 } })];
  expect((await proxy.callEndpoint("openrouter", { stream: true })).text).toContain("prompt_tokens");
});

test("each event reaches the client before the provider sends the next", async () => {
  const proxy = await startProxy();
  for (const endpoint of ["chat", "responses", "messages", "geminiStream"]) {
    let events, upstream;
    proxy.provider.answer = (request, response) => {
      events = buildDefaultReply(request).filter((event) => !event.includes("prompt_tokens"));
      (upstream = startStream(response)).flushHeaders();
    };
    const reply = await proxy.startCall(endpoint, { stream: true }).response;
    for (const event of events) {
      upstream.write(event);
      expect(String(await once(reply, "data"))).toBe(event);
    }
    upstream.end();
  }
});

test("a stalled client applies backpressure, and after its timeout the response is drained", async () => {
  const proxy = await startProxy();
  const event = formatSseEvent({ choices: [{ delta: { content: "x".repeat(256 * 1024) } }] });
  let [sentBytes, isBlocked, shouldFinish] = [0, false, false];
  proxy.provider.answer = async (_, response) => {
    for (startStream(response); !shouldFinish && sentBytes < 200e6; sentBytes += event.length) {
      isBlocked = !response.write(event);
      if (isBlocked) await once(response, "drain");
    }
    response.end(formatSseEvent({ choices: [], usage: USAGE }));
  };
  await proxy.startCall("chat", { stream: true }).response;
  let [previousSentBytes, stalledPollCount] = [0, 0];
  await waitUntil(
    () => (
      ([stalledPollCount, previousSentBytes] = [
        isBlocked && sentBytes === previousSentBytes ? stalledPollCount + 1 : 0,
        sentBytes,
      ]),
      stalledPollCount > 20
    ),
  );
  expect(sentBytes).toBeLessThan(40e6);

  shouldFinish = true;
  proxy.purser.clock.advance({ minutes: 15 });
  expect(await proxy.waitForSettledCalls()).toMatchObject([{ costUsd: 0.006, estimated: false }]);
});

test("a 40 MB embeddings response is metered", async () => {
  const proxy = await startProxy();
  const row = `{"embedding":[${Array(4000).fill("0.0123456").join()}]}`;
  proxy.provider.answer = (_, response) =>
    void response.end(`{"data":[${Array(1000).fill(row).join()}],"usage":{"prompt_tokens":7}}`);
  expect(await proxy.callAndSettle("embeddings")).toMatchObject({ inputTokens: 7, estimated: false });
});

test("a Gemini stream in JSON array format is metered", async () => {
  const proxy = await startProxy();
  proxy.provider.answer = (request, response) =>
    void response.end(
      `[${buildDefaultReply(request)
        .map((event) => event.slice(6))
        .join()}]`,
    );
  await proxy.sendRequest("/doors/gemini/v1beta/models/m:streamGenerateContent", buildBody("gemini"));
  expect((await proxy.waitForSettledCalls())[0]).toMatchObject({ costUsd: 0.006, estimated: false });
});

test("an API key that the provider echoes is redacted", async () => {
  const proxy = await startProxy();
  const key = getApiKey("gemini");
  proxy.provider.answer = (_, response) => {
    response.setHeader("x-echo", `key=${key}`);
    sendReply(response, { error: { message: `Consumer 'api_key:${key}' has been suspended.` } }, 403);
  };
  for (const reply of [await proxy.callEndpoint("gemini"), await proxy.sendRequest("/doors/gemini/v1beta/models")]) {
    expect(reply.json.error.message).toBe(`Consumer 'api_key:${"*".repeat(key.length)}' has been suspended.`);
    expect(JSON.stringify(reply.headers)).not.toContain(key);
  }
});

sqliteTest("no prompt, response, key or token reaches the database or the log", async () => {
  const proxy = await startProxy({ env: { PURSER_LOG_LEVEL: "debug" } });
  const messages = [{ role: "user", content: "secret-prompt" }];
  proxy.provider.answer = (request) => buildDefaultReply(request, { words: ["secret-reply"] });
  await proxy.callEndpoint("chat", { messages });
  await proxy.callEndpoint("messages", { messages, stream: true });
  await proxy.callEndpoint("chat", { messages, model: "unknown" });
  await proxy.sendRequest(ENDPOINTS.chat[0], '{"messages": secret-prompt');
  proxy.provider.answer = (_, response) =>
    void startStream(response).write("data: secret-reply", () => response.destroy());
  await proxy.sendRequest(`${ENDPOINTS.geminiStream[0]}&key=${proxy.token}`, buildBody("gemini"));
  expect(await proxy.waitForSettledCalls()).toHaveLength(3);

  const { home, logLines } = proxy.purser;
  const files = fs.readdirSync(home).filter((name) => name.startsWith("purser.db"));
  // Closing a database file in this process would drop SQLite's locks on it, so the worker stops first.
  await proxy.purser.worker.stop();
  const fileContents = files
    .map((name) => path.join(home, name))
    .filter((file) => fs.existsSync(file))
    .map((file) => fs.readFileSync(file, "latin1"));
  const persistedText = [...fileContents, ...logLines].join("");
  expect(persistedText).toContain("dropped the connection");
  expect(persistedText).toContain("CREATE TABLE");
  for (const secret of ["secret-prompt", "secret-reply", "sk-real-key", proxy.token])
    expect(persistedText.includes(secret), secret).toBe(false);
});

test("a redirect is followed neither by the proxy nor by its client, and costs nothing", async () => {
  const [proxy, redirectTarget] = [await startProxy(), await startFakeProvider()];
  proxy.provider.answer = (_, response) => void response.writeHead(307, { location: redirectTarget.url }).end();
  const reply = await proxy.callEndpoint("chat");
  expect(reply).toMatchObject({ status: 502, text: expect.stringContaining("redirect") });
  expect([reply.headers.location, redirectTarget.requests]).toEqual([undefined, []]);
  expect(await proxy.waitForSettledCalls()).toMatchObject([{ costUsd: 0 }]);
});

test("model lists and token counts are forwarded during a freeze, and are not booked", async () => {
  const proxy = await startProxy();
  await proxy.purser.freeze();
  const calls = [
    ["/doors/openai/v1/models"],
    ["/doors/groq/openai/v1/models/openai%2Fgpt-oss-120b"],
    ["/doors/anthropic/v1/models?limit=1000"],
    ["/doors/anthropic/v1/messages/count_tokens?beta=true", { model: "m" }],
    ["/doors/gemini/v1beta/models/m"],
  ];
  for (const [url, body] of calls) expect((await proxy.sendRequest(url, body)).status, url).toBe(200);
  expect(await proxy.purser.listCalls()).toEqual([]);
  expect((await proxy.sendRequest("/doors/local/v1/models")).refusal).toBe("not-live");
});

test("a background response is booked at its hold, and an unrecorded one can be fetched only at a door that allows background mode", async () => {
  const proxy = await startProxy({ steps: [{ action: "go-live", door: "openai", toolAllowanceUsd: 0.5 }] });
  proxy.provider.answer = () => ({ id: "resp_1", status: "queued", usage: { input_tokens: 0, output_tokens: 0 } });
  const call = await proxy.callAndSettle("responses", { background: true });
  expect(call).toMatchObject({ costUsd: call.reserveUsd, estimated: true });
  expect((await proxy.sendRequest("/doors/openai/v1/responses/resp_1")).status).toBe(200);
  expect((await proxy.sendRequest("/doors/openai/v1/responses/resp_unrecorded")).status).toBe(200);
  expect((await proxy.sendRequest("/doors/groq/v1/responses/resp_unrecorded")).status).toBe(404);
});
