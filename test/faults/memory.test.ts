import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import zlib from "node:zlib";
import { expect, test } from "vitest";
import { MODEL_M } from "../support/api";
import { registerCleanup, waitUntil } from "../support/helpers";
import { createProcessFixture } from "../support/processes";
import { IS_LONG_RUN } from "./long-run";

const MIB = 2 ** 20;
const MAX_RSS_MB = 600;
const TIMEOUT_MS = 240_000;
const PAID_PATH = "/doors/openai/v1/chat/completions";
const FREE_PATH = "/doors/local/v1/chat/completions";
const USAGE = '"usage":{"prompt_tokens":1,"completion_tokens":1}';

const buildBody = (extraFields = "", messages = '{"role":"user","content":"Hi"}') =>
  Buffer.from(`{"model":"m","max_tokens":10,"messages":[${messages}]${extraFields}}`);
const buildTextBody = (byteCount) => buildBody("", `{"role":"user","content":"${"x".repeat(byteCount)}"}`);
const STREAM_BODY = buildBody(',"stream":true');
const buildEvent = (fields) => Buffer.from(`data: {${fields},${USAGE}}\n\ndata: [DONE]\n\n`);
const buildTextEvent = (byteCount) => buildEvent(`"choices":[{"delta":{"content":"${"x".repeat(byteCount)}"}}]`);
const startStream = (response) => response.writeHead(200, { "content-type": "text/event-stream" });
const sendUsage = (response) => response.writeHead(200, { "content-type": "application/json" }).end(`{${USAGE}}`);
const repeat = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index));

/** Starts a worker process, and a provider that discards each body and then calls `answer` with its response. */
async function startWorker(answer = sendUsage) {
  const server = http.createServer((request, response) => request.resume().on("end", () => answer(response)));
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }), "listening");
  registerCleanup(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${server.address().port}`;
  const fixture = await createProcessFixture({
    settings: { doors: { openai: { baseUrl }, local: { wire: "openai", baseUrl } } },
    env: { PURSER_KEY_OPENAI: "k1" },
  });
  const { child } = await fixture.start();
  await fixture.goLive({ dailyCapUsd: 1e6, points: [{ ...MODEL_M, maxInputTokens: 50_000_000 }] });
  await fixture.apply({ action: "go-live", door: "local", free: true });

  function startRequest(path, { token = fixture.token, headers = {} } = {}) {
    const options = { method: "POST", agent: false, headers: { authorization: `Bearer ${token}`, ...headers } };
    const request = http.request(`http://127.0.0.1:${fixture.port}${path}`, options).on("error", () => {});
    registerCleanup(() => request.destroy());
    return request;
  }
  return {
    fixture,
    startRequest,
    /** Resolves with the status code once the whole response has been read. */
    async send(path, body, options?) {
      const [response] = await once(startRequest(path, options).end(body), "response");
      await once(response.resume(), "end");
      return response.statusCode;
    },
    async addAgents(count) {
      const tokens = [];
      for (let index = 0; index < count; index++) tokens.push((await fixture.addAgent(`agent-${index}`)).token);
      return tokens;
    },
    expectBoundedMemory() {
      const peakMb =
        (Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${child.pid}/status`, "utf8"))[1]) * 1024) / 1e6;
      console.log(`Peak RSS ${peakMb.toFixed(0)} MB: ${expect.getState().currentTestName}`);
      expect(peakMb).toBeLessThan(MAX_RSS_MB);
    },
  };
}

/** Returns a provider's handler that passes the first `count` responses to `answer` together, once all are open. */
function answerTogether(count, answer) {
  const responses = [];
  return (response) => responses.push(response) === count && responses.forEach(answer);
}

// The peak is read from /proc.
const faultTest = (title, run) => test.runIf(IS_LONG_RUN && process.platform === "linux")(title, run, TIMEOUT_MS);

for (const [title, count, createEvent] of [
  ["50 streams with one 20 MB event each", 50, () => buildTextEvent(20 * MIB)],
  [
    "150 streams with 3 MB of short fields in one event",
    150,
    () => buildEvent(repeat(3000, (index) => `"f${index}":"${"x".repeat(1000)}"`).join()),
  ],
  ["2,000 streams with one 250 KB event each", 2000, () => buildTextEvent(250_000)],
])
  faultTest(title, async () => {
    const event = createEvent();
    const { send, expectBoundedMemory } = await startWorker(
      answerTogether(count, (response) => startStream(response).end(event)),
    );
    expect(new Set(await Promise.all(repeat(count, () => send(FREE_PATH, STREAM_BODY))))).toEqual(new Set([200]));
    expectBoundedMemory();
  });

for (const [title, agentCount, requestCount, createBody, headers] of [
  [
    "40 bodies of 99,000 messages",
    1,
    40,
    () => buildBody("", Array(99_000).fill('{"role":"user","content":"Hi"}').join()),
  ],
  [
    "40 bodies of 99,000 messages and 30 MB from 20 agents",
    20,
    40,
    () =>
      buildBody(
        "",
        Array(99_000)
          .fill(`{"role":"user","content":"${"x".repeat(280)}"}`)
          .join(),
      ),
  ],
  [
    "60 gzip bodies that decode to 31 MB from 20 agents",
    20,
    60,
    () => zlib.gzipSync(buildTextBody(31 * MIB)),
    { "content-encoding": "gzip" },
  ],
])
  faultTest(title, async () => {
    const { send, addAgents, expectBoundedMemory } = await startWorker();
    const [tokens, body] = [await addAgents(agentCount), createBody()];
    const statuses = await Promise.all(
      repeat(requestCount, (index) => send(PAID_PATH, body, { token: tokens[index % agentCount], headers })),
    );
    expect(new Set(statuses)).toEqual(new Set([200]));
    expectBoundedMemory();
  });

faultTest("9,000 stalled uploads of 200 KB from three agents, while a fourth is served", async () => {
  const { startRequest, send, addAgents, expectBoundedMemory } = await startWorker();
  const tokens = await addAgents(3);
  const part = buildTextBody(200_000).subarray(0, 200_000);
  for (let batch = 0; batch < 30; batch++) {
    for (let index = 0; index < 300; index++)
      startRequest(PAID_PATH, { token: tokens[index % 3], headers: { "content-length": 32 * MIB } }).write(part);
    expect(await send(PAID_PATH, buildTextBody(500_000))).toBe(200);
  }
  expectBoundedMemory();
});

faultTest("2,000 streams whose clients read nothing", async () => {
  const event = buildTextEvent(8 * MIB);
  let openCount = 0;
  const { startRequest, fixture, expectBoundedMemory } = await startWorker((response) => {
    if (++openCount <= 2000) startStream(response).end(event);
  });
  let responseCount = 0;
  repeat(2000, () =>
    startRequest(FREE_PATH)
      .on("response", (response) => (response.on("error", () => {}), responseCount++))
      .end(STREAM_BODY),
  );
  await waitUntil(() => responseCount === 2000, TIMEOUT_MS);
  for (let count = 0; count < 100; count++) await fixture.get("/healthz");
  expectBoundedMemory();
});

faultTest("two agents open 9,000 streams, at most 5,000 each, and their disconnects abort them all", async () => {
  let openCount = 0;
  const { startRequest, send, addAgents, expectBoundedMemory } = await startWorker((response) => {
    openCount++;
    startStream(response)
      .on("close", () => openCount--)
      .flushHeaders();
  });
  const requests = [];
  async function openStreams(token, thousandCount) {
    for (let batch = 0; batch < thousandCount; batch++) {
      requests.push(...repeat(1000, () => startRequest(FREE_PATH, { token }).end(STREAM_BODY)));
      await waitUntil(() => openCount === requests.length);
    }
  }
  const [firstToken, secondToken] = await addAgents(2);
  await openStreams(firstToken, 5);
  expect(await send(FREE_PATH, STREAM_BODY, { token: firstToken })).toBe(503);
  await openStreams(secondToken, 4);
  for (const request of requests) request.destroy();
  await waitUntil(() => openCount === 0);
  expectBoundedMemory();
});
