import { once } from "node:events";
import { expect, test } from "vitest";
import { sendReply, startStream } from "../support/fake-provider";
import { waitUntil } from "../support/helpers";
import { runCli } from "../support/processes";
import { formatSseEvent, buildDefaultReply } from "../support/provider-replies";
import { ENDPOINTS, MODEL_M_WITH_LIMITS, startProxy } from "./proxy-fixture";

const runConcurrently = (count, task) => Promise.all(Array.from({ length: count }, task));
const buildChatReply = (usage, fields = {}) => ({
  choices: [],
  usage: { prompt_tokens: 1000, completion_tokens: 500, ...usage },
  ...fields,
});
const buildMessageReply = (usage, fields = {}) => ({
  type: "message",
  usage: { input_tokens: 1000, output_tokens: 500, ...usage },
  ...fields,
});
const buildResponsesReply = (fields) => ({
  status: "completed",
  usage: { input_tokens: 1000, output_tokens: 500 },
  ...fields,
});
const buildGeminiReply = (usage, candidate = {}) => ({
  candidates: [{ finishReason: "STOP", ...candidate }],
  usageMetadata: { promptTokenCount: 1000, candidatesTokenCount: 500, ...usage },
});
const MESSAGE_START_EVENT = formatSseEvent(
  { type: "message_start", message: buildMessageReply({ output_tokens: 1 }) },
  "message_start",
);
const OVERLOADED_EVENT = formatSseEvent({ type: "error", error: { type: "overloaded_error" } }, "error");
const buildAllowanceStep = (door) => ({ action: "go-live", door, toolAllowanceUsd: 0.5 });

/** Returns the booked `costUsd` of a call that gets `reply`, as the string "about <costUsd>" if it is estimated. */
async function getBookedCost(proxy, endpoint, reply, fields = {}) {
  proxy.provider.answer = () => reply;
  const { costUsd, estimated } = await proxy.callAndSettle(endpoint, fields);
  return estimated ? `about ${costUsd}` : costUsd;
}

test("every API is booked at its reported usage, streaming or not", async () => {
  const proxy = await startProxy();
  for (const endpoint of Object.keys(ENDPOINTS).filter((name) => name !== "embeddings")) {
    for (const stream of endpoint.startsWith("gemini") ? [undefined] : [false, true]) {
      const expected = { agent: "scout", inputTokens: 1000, outputTokens: 500, costUsd: 0.006, estimated: false };
      expect(await proxy.callAndSettle(endpoint, { stream }), `${endpoint} ${stream}`).toMatchObject(expected);
    }
  }
});

test("a stream is drained and booked if its client disconnects after one chunk", async () => {
  const proxy = await startProxy();
  let finish;
  proxy.provider.answer = (request, reply) => {
    const [first, ...rest] = buildDefaultReply(request);
    startStream(reply).write(first);
    finish = () => reply.end(rest.join(""));
  };
  const { request, response } = proxy.startCall("chat", { stream: true });
  await once(await response, "data");
  request.destroy();
  await proxy.purser.get("/healthz");
  finish();
  expect(await proxy.waitForSettledCalls()).toMatchObject([{ costUsd: 0.006, estimated: false }]);
});

test("streaming calls that get status 500, or never connect, cost nothing", async () => {
  const proxy = await startProxy({ settings: { doors: { groq: { baseUrl: "http://127.0.0.1:1" } } } });
  proxy.provider.answer = (_, reply) => sendReply(reply, { error: { message: "Oops" } }, 500);
  for (const reply of await runConcurrently(20, () => proxy.callEndpoint("chat", { stream: true })))
    expect(reply).toMatchObject({ status: 500, text: '{"error":{"message":"Oops"}}' });
  for (const reply of await runConcurrently(20, () => proxy.callEndpoint("groq", { stream: true })))
    expect(reply).toMatchObject({ status: 502, text: expect.stringContaining("could not be reached") });

  expect((await proxy.waitForSettledCalls()).map(({ costUsd }) => costUsd)).toEqual(Array(40).fill(0));
  expect(await proxy.purser.getBudget()).toMatchObject({ heldUsd: 0, windows: { daily: { committedUsd: 0 } } });
});

test("twenty Anthropic calls total $0.12, and the ledger verifies", async () => {
  const proxy = await startProxy();
  await runConcurrently(20, (_, index) => proxy.callEndpoint("messages", { stream: index % 2 === 0 }));
  await proxy.waitForSettledCalls();
  expect(await proxy.purser.getBudget()).toMatchObject({ heldUsd: 0, windows: { daily: { committedUsd: 0.12 } } });
  expect(await runCli(proxy.purser, ["verify"])).toMatchObject({ code: 0 });
});

test("after output, a stream that ends in an error event costs its input and a token for each byte of content", async () => {
  const proxy = await startProxy();
  expect(await getBookedCost(proxy, "messages", [MESSAGE_START_EVENT, OVERLOADED_EVENT], { max_tokens: 32_000 })).toBe(
    0,
  );
  const delta = formatSseEvent({ type: "content_block_delta", delta: { text: "é".repeat(50) } });
  expect(await getBookedCost(proxy, "messages", [MESSAGE_START_EVENT, delta, OVERLOADED_EVENT])).toBe("about 0.002");

  const failingStreams = {
    groq: [
      formatSseEvent({ choices: [{ delta: { reasoning: "x".repeat(100) } }] }),
      formatSseEvent({ error: {} }, "error"),
    ],
    responses: [
      formatSseEvent({ type: "response.output_text.delta", delta: "x".repeat(100) }),
      formatSseEvent({ type: "response.failed", response: {} }),
    ],
    geminiStream: [
      formatSseEvent({ candidates: [{ content: { parts: [{ text: "x".repeat(100) }] } }] }),
      formatSseEvent({ error: { code: 503 } }),
    ],
  };
  for (const [endpoint, events] of Object.entries(failingStreams)) {
    proxy.provider.answer = () => events;
    const call = await proxy.callAndSettle(endpoint);
    expect(call, endpoint).toMatchObject({ outputTokens: 100, estimated: true });
    const estimatedInputTokens = Math.ceil(proxy.provider.requests.at(-1).body.length / 3);
    expect(call.costUsd).toBeCloseTo(estimatedInputTokens / 1e6 + 0.001, 9);
  }
});

test("a truncated stream is booked at its reported input and held output, and is truncated for the client", async () => {
  const proxy = await startProxy();
  const disconnectAfter = (text) => (_, reply) => void startStream(reply).write(text, () => reply.destroy());
  proxy.provider.answer = disconnectAfter(MESSAGE_START_EVENT);
  expect(await proxy.callEndpoint("messages", { stream: true })).toMatchObject({
    status: 200,
    text: MESSAGE_START_EVENT,
    isComplete: false,
  });
  expect((await proxy.waitForSettledCalls())[0]).toMatchObject({ costUsd: 0.011, estimated: true });

  proxy.provider.answer = disconnectAfter(
    formatSseEvent(buildGeminiReply({ candidatesTokenCount: 3 }, { finishReason: undefined })),
  );
  expect(await proxy.callAndSettle("geminiStream")).toMatchObject({ costUsd: 0.011, estimated: true });
  proxy.provider.answer = disconnectAfter(
    formatSseEvent(buildChatReply({ completion_tokens: 3 }, { choices: [{ delta: { content: "a" } }] })),
  );
  expect(await proxy.callAndSettle("chat", { stream: true })).toMatchObject({ costUsd: 0.011, estimated: true });
  proxy.provider.answer = disconnectAfter(formatSseEvent(buildChatReply({})));
  expect(await proxy.callAndSettle("chat", { stream: true })).toMatchObject({ costUsd: 0.006, estimated: false });
});

test("a response with neither content nor valid usage is booked at its hold", async () => {
  const proxy = await startProxy();
  const replies = [
    {},
    buildChatReply({ prompt_tokens: -1 }),
    buildChatReply({ prompt_tokens: null, completion_tokens: "5" }),
    buildChatReply({ prompt_tokens: null, completion_tokens: 1e300 }),
    [formatSseEvent("{oops")],
  ];
  for (const reply of replies) {
    proxy.provider.answer = () => reply;
    const call = await proxy.callAndSettle("chat");
    expect(call).toMatchObject({ costUsd: call.reserveUsd, estimated: true });
  }
});

test("dropped connections are booked at their holds until the circuit breaker opens", async () => {
  const proxy = await startProxy({ dailyCapUsd: 0.1 });
  proxy.provider.answer = (_, reply) => void reply.destroy();
  let reply;
  do reply = await proxy.callEndpoint("chat");
  while (reply.status === 502);

  expect(reply).toMatchObject({ status: 503, refusal: "door-unavailable", headers: { "retry-after": "30" } });
  expect((await proxy.callEndpoint("chat")).status).toBe(503);
  const calls = await proxy.waitForSettledCalls();
  expect(calls).toHaveLength(3);
  expect(calls.every(({ costUsd, reserveUsd, estimated }) => estimated && costUsd === reserveUsd)).toBe(true);
  expect(proxy.provider.requests.filter(({ method }) => method === "POST")).toHaveLength(3);
});

test("a request is aborted after 15 idle minutes or two hours in total", async () => {
  const proxy = await startProxy();
  const { clock } = proxy.purser;
  proxy.provider.holdCalls();
  const pendingReply = proxy.callEndpoint("chat");
  await waitUntil(() => proxy.provider.requests.length === 1);
  clock.advance({ minutes: 15 });
  expect(await pendingReply).toMatchObject({ status: 502, text: expect.stringContaining("silent for 900 s") });

  let sendPing;
  proxy.provider.answer = (_, reply) =>
    void ((sendPing = () => reply.write(": ping\n\n")), startStream(reply).flushHeaders());
  const reply = await proxy.startCall("messages", { stream: true }).response;
  for (let minutes = 0; minutes < 120; minutes += 10) {
    await proxy.purser.runJob("reserveExpiry");
    expect((await proxy.purser.listCalls())[0].state).toBe("open");
    sendPing();
    await once(reply, "data");
    clock.advance({ minutes: 10 });
  }
  await once(reply, "error");
  for (const call of await proxy.waitForSettledCalls())
    expect(call).toMatchObject({ costUsd: call.reserveUsd, estimated: true });
});

test("a provider-reported cost is booked if it exceeds the calculated cost, at any door", async () => {
  const proxy = await startProxy();
  const buildReplyWithCost = (usage) => buildChatReply({ completion_tokens: 200, ...usage }, { id: "gen-123-abc" });
  expect(await getBookedCost(proxy, "openrouter", buildReplyWithCost({ cost: 0.013 }))).toBe(0.013);
  expect(await getBookedCost(proxy, "openrouter", buildReplyWithCost({ cost: 0.001 }))).toBe(0.003);
  const cost_details = { upstream_inference_cost: 0.02 };
  expect(await getBookedCost(proxy, "chat", buildReplyWithCost({ cost: 0.02, is_byok: false, cost_details }))).toBe(
    0.02,
  );
  expect(await getBookedCost(proxy, "chat", buildReplyWithCost({ cost: 0.001, is_byok: true, cost_details }))).toBe(
    0.021,
  );

  await getBookedCost(proxy, "chat", buildChatReply({}, { id: "chatcmpl-1" }));
  const ids = await proxy.purser.worker.store.database
    .selectFrom("bookings")
    .select("providerId")
    .orderBy("id")
    .execute();
  expect(ids.map(({ providerId }) => providerId)).toEqual(["gen-123-abc", "gen-123-abc", null, null, null]);
});

test("reasoning, cache-read and cache-write tokens are read from each API's usage format", async () => {
  const proxy = await startProxy({
    points: [{ ...MODEL_M_WITH_LIMITS, cacheWritePerMtok: 1.25, cacheWrite1hPerMtok: 2 }],
  });
  expect(
    await getBookedCost(proxy, "gemini", buildGeminiReply({ candidatesTokenCount: 100, thoughtsTokenCount: 400 })),
  ).toBe(0.006);
  expect(
    await getBookedCost(
      proxy,
      "gemini",
      buildGeminiReply({ cachedContentTokenCount: 1000, toolUsePromptTokenCount: 900 }),
    ),
  ).toBe(0.006);
  const details = { cached_tokens: 500, cache_write_tokens: 400 };
  expect(await getBookedCost(proxy, "chat", buildChatReply({ prompt_tokens_details: details }))).toBe(0.00565);
  const usage = { input_tokens: 1000, output_tokens: 500, input_tokens_details: details };
  expect(await getBookedCost(proxy, "responses", buildResponsesReply({ usage }))).toBe(0.00565);
  const overlapping = { cached_tokens: 990, cache_write_tokens: 800 };
  expect(await getBookedCost(proxy, "openrouter", buildChatReply({ prompt_tokens_details: overlapping }))).toBe(
    0.00602,
  );
  expect(await getBookedCost(proxy, "chat", buildChatReply({ total_tokens: 1600 }))).toBe(0.007);
  expect(
    await getBookedCost(proxy, "groq", [
      formatSseEvent({ choices: [{ delta: {}, finish_reason: "stop" }], x_groq: buildChatReply({}) }),
    ]),
  ).toBe(0.006);

  const cache = { cache_read_input_tokens: 10_000, cache_creation_input_tokens: 3000 };
  const cache_creation = { ephemeral_5m_input_tokens: 2000, ephemeral_1h_input_tokens: 1000 };
  const events = [
    formatSseEvent({
      type: "message_start",
      message: buildMessageReply({ ...cache, cache_creation, input_tokens: 7, output_tokens: 1 }),
    }),
    formatSseEvent({
      type: "message_delta",
      delta: {},
      usage: { input_tokens: 1000, cache_read_input_tokens: null, output_tokens: 500 },
    }),
    formatSseEvent({ type: "message_stop" }),
  ];
  expect(await getBookedCost(proxy, "messages", events)).toBe(0.0115);
});

test("long-context rates apply to the whole call, and tier multipliers compound", async () => {
  const longContext = { aboveTokens: 2000, inPerMtok: 2, outPerMtok: 15 };
  const proxy = await startProxy({
    points: [{ ...MODEL_M_WITH_LIMITS, longContext, tiers: { priority: 2, flex: 0.5, fast: 6, us: 1.1 } }],
  });
  expect(await getBookedCost(proxy, "messages", buildMessageReply({ cache_read_input_tokens: 1001 }))).toBe(0.0097002);
  expect(
    await getBookedCost(proxy, "messages", buildMessageReply({ speed: "fast", inference_geo: "us" }), {
      speed: "fast",
    }),
  ).toBe(0.0396);
  const priorityFields = { service_tier: "priority" };
  expect(await getBookedCost(proxy, "chat", buildChatReply({}, { service_tier: "default" }), priorityFields)).toBe(
    0.006,
  );
  expect(await getBookedCost(proxy, "chat", buildChatReply({}), priorityFields)).toBe(0.012);
  expect(await getBookedCost(proxy, "responses", buildResponsesReply({ service_tier: "flex" }))).toBe(0.003);
  expect(await getBookedCost(proxy, "chat", buildChatReply({}, { service_tier: "ultrafast" }))).toBe("about 0.036");

  proxy.provider.answer = (_, reply) => (reply.setHeader("x-gemini-service-tier", "priority"), buildGeminiReply({}));
  expect(await proxy.callAndSettle("gemini")).toMatchObject({ costUsd: 0.012 });
});

test("a tier is booked at its price under any of its aliases", async () => {
  const proxy = await startProxy({ points: [{ ...MODEL_M_WITH_LIMITS, tiers: { priority: 2 } }] });
  const fast = { service_tier: "fast" };
  expect(await getBookedCost(proxy, "chat", buildChatReply({}, fast))).toBe(0.012);
  expect(await getBookedCost(proxy, "responses", buildResponsesReply({}), fast)).toBe(0.012);
  expect(await getBookedCost(proxy, "gemini", buildGeminiReply({ serviceTier: "SERVICE_TIER_PRIORITY" }))).toBe(0.012);
  expect(await getBookedCost(proxy, "gemini", buildGeminiReply({ serviceTier: "SERVICE_TIER_STANDARD" }))).toBe(0.006);
  // Anthropic's fast mode is a separate tier with its own multiplier.
  expect((await proxy.callEndpoint("messages", { speed: "fast" })).refusal).toBe("unknown-price");
});

test("audio and images are booked at their own rates", async () => {
  const proxy = await startProxy({
    points: [{ ...MODEL_M_WITH_LIMITS, audioInPerMtok: 4, audioOutPerMtok: 20, imageOutPerMtok: 30 }],
  });
  const audio = { prompt_tokens_details: { audio_tokens: 1000 }, completion_tokens_details: { audio_tokens: 500 } };
  expect(await getBookedCost(proxy, "chat", buildChatReply(audio))).toBe(0.014);
  const multimodalReply = buildGeminiReply({
    promptTokensDetails: [{ modality: "AUDIO", tokenCount: 1000 }],
    cachedContentTokenCount: 500,
    cacheTokensDetails: [{ modality: "AUDIO", tokenCount: 500 }],
    candidatesTokensDetails: [{ modality: "IMAGE", tokenCount: 500 }],
  });
  expect(await getBookedCost(proxy, "gemini", multimodalReply)).toBe(0.0172);
});

test("an unpriced tier or modality in a response is booked at the highest plausible rate and alerts once", async () => {
  const proxy = await startProxy();
  const audioReply = buildGeminiReply({ promptTokensDetails: [{ modality: "AUDIO", tokenCount: 1000 }] });
  const priorityReply = buildChatReply({}, { service_tier: "priority" });
  for (const [endpoint, reply, costUsd] of [
    ["gemini", audioReply, 0.021],
    ["chat", priorityReply, 0.015],
    ["chat", priorityReply, 0.015],
  ]) {
    proxy.provider.answer = () => reply;
    expect(await proxy.callAndSettle(endpoint)).toMatchObject({ costUsd, estimated: true });
  }
  expect(proxy.purser.listAlerts("unpriced-usage").map(({ text }) => text)).toEqual([
    expect.stringContaining("audio input"),
    expect.stringContaining("the tier priority"),
  ]);
});

test("searches are booked per request, and unmetered tools at the tool allowance", async () => {
  const proxy = await startProxy({
    points: [
      { ...MODEL_M_WITH_LIMITS, perSearchUsd: 0.01 },
      { ...MODEL_M_WITH_LIMITS, modelId: "plain" },
    ],
    steps: ["openai", "anthropic", "gemini", "openrouter"].map(buildAllowanceStep),
  });
  const searchFields = { tools: [{ type: "web_search_20250305" }] };
  const searchReply = buildMessageReply({ server_tool_use: { web_search_requests: 2 } });
  expect(await getBookedCost(proxy, "messages", searchReply, searchFields)).toBe(0.026);
  expect(await getBookedCost(proxy, "messages", searchReply, { ...searchFields, model: "plain" })).toBe("about 0.026");
  expect(await getBookedCost(proxy, "messages", buildMessageReply({}), { ...searchFields, model: "plain" })).toBe(
    0.006,
  );
  const groundedReply = buildGeminiReply({}, { groundingMetadata: { webSearchQueries: ["a", "b", "c"] } });
  expect(await getBookedCost(proxy, "gemini", groundedReply, { tools: [{ google_search: {} }] })).toBe(0.036);

  const tools = [{ type: "web_search" }, { type: "code_interpreter" }];
  const item = { type: "web_search_call" };
  const events = [
    formatSseEvent({ type: "response.output_item.done", item }),
    formatSseEvent({ type: "response.completed", response: buildResponsesReply({ output: [item] }) }),
  ];
  expect(await getBookedCost(proxy, "responses", events, { tools })).toBe(0.016);
  expect(
    await getBookedCost(proxy, "responses", buildResponsesReply({ output: [{ type: "code_interpreter_call" }] }), {
      tools,
    }),
  ).toBe("about 0.506");
  expect(await getBookedCost(proxy, "chat", buildChatReply({}), { web_search_options: {} })).toBe(0.016);
  expect(await getBookedCost(proxy, "openrouter", buildChatReply({ cost: 0.02 }), { plugins: [{ id: "web" }] })).toBe(
    0.02,
  );
});

test("advisors, compaction and fallbacks are booked at the price of the model that ran", async () => {
  const expensiveModel = { modelId: "expensive", inPerMtok: 10, outPerMtok: 100 };
  const proxy = await startProxy({
    points: [MODEL_M_WITH_LIMITS, expensiveModel],
    steps: ["anthropic", "openrouter"].map(buildAllowanceStep),
  });
  const buildReplyWithIteration = (iteration) =>
    buildMessageReply({
      iterations: [buildMessageReply({}).usage, { ...buildMessageReply({}).usage, ...iteration }].map((usage) => ({
        type: "message",
        ...usage,
      })),
    });
  const tools = [{ type: "advisor_20260301" }];
  expect(
    await getBookedCost(proxy, "messages", buildReplyWithIteration({ type: "advisor_message", model: "expensive" }), {
      tools,
    }),
  ).toBe(0.066);
  expect(
    await getBookedCost(proxy, "messages", buildReplyWithIteration({ type: "advisor_message", model: "new" }), {
      tools,
    }),
  ).toBe("about 0.512");
  expect(await getBookedCost(proxy, "messages", buildReplyWithIteration({ type: "compaction" }))).toBe(0.012);
  expect(
    await getBookedCost(proxy, "openrouter", buildChatReply({}, { model: "expensive" }), { models: ["expensive"] }),
  ).toBe(0.06);
  expect(await getBookedCost(proxy, "openrouter", buildChatReply({}, { model: "expensive" }))).toBe(0.006);
});

test("a graceful stop lets open calls settle, and books calls that exceed its timeout at their hold", async () => {
  const proxy = await startProxy();
  const finishCallbacks = proxy.provider.holdCalls();
  const finishedReply = proxy.callEndpoint("chat");
  await waitUntil(() => finishCallbacks.length === 1);
  const abortedReply = proxy.callEndpoint("messages");
  await waitUntil(() => finishCallbacks.length === 2);

  const restarted = proxy.purser.restart();
  await waitUntil(() => proxy.purser.logLines.join().includes("Stopping"));
  expect(await proxy.callEndpoint("chat")).toMatchObject({ status: 503, headers: { "x-should-retry": "true" } });
  finishCallbacks[0]();
  expect((await finishedReply).status).toBe(200);
  proxy.purser.clock.advance({ seconds: 60 });
  expect((await abortedReply).status).toBe(502);
  await restarted;
  const [abortedCall, finishedCall] = await proxy.purser.listCalls();
  expect(finishedCall).toMatchObject({ state: "settled", costUsd: 0.006 });
  expect(abortedCall).toMatchObject({ state: "settled", costUsd: abortedCall.reserveUsd, estimated: true });
});
