import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { MODEL_M } from "../support/api";
import { sendReply } from "../support/fake-provider";
import { ENDPOINTS, buildBody, MODEL_M_WITH_LIMITS, startProxy } from "./proxy-fixture";

/** Model m's input cost for a request: one token per body byte, plus 2,000 tokens for provider-injected prompts. */
const estimateInputUsd = (endpoint, fields = {}) => (JSON.stringify(buildBody(endpoint, fields)).length + 2000) / 1e6;
const getHoldUsd = async (proxy, endpoint, fields = {}) => (await proxy.callAndSettle(endpoint, fields)).reserveUsd;
const closeToUsd = (amount) => expect.closeTo(amount, 8);
const buildMessagePartFields = (part) => ({ messages: [{ role: "user", content: [part] }] });
const buildGeminiPartFields = (part) => ({ contents: [{ parts: [part] }] });

async function expectRefused(proxy, reason, requests) {
  const initialRequestCount = proxy.provider.requests.length;
  for (const [endpoint, fields] of requests)
    expect(await proxy.callEndpoint(endpoint, fields), JSON.stringify(fields)).toMatchObject({
      status: 429,
      refusal: reason,
    });
  expect(proxy.provider.requests).toHaveLength(initialRequestCount);
}

test("output is held at the request's limit, or else at the model's, for each choice", async () => {
  const proxy = await startProxy({ points: [{ ...MODEL_M, maxOutputTokens: 4000 }] });
  const cases = [
    ["chat", { n: 2, max_tokens: undefined }, 0.08],
    ["chat", { max_tokens: 128_000 }, 1.28],
    ["chat", { max_tokens: -1 }, 0.04],
    ["chat", { max_tokens: null, n: null }, 0.04],
    ["chat", { max_tokens: 10, max_completion_tokens: 2000 }, 0.02],
    ["responses", { max_output_tokens: undefined }, 0.04],
    ["messages", { max_tokens: 0 }, 0],
    [
      "gemini",
      { generationConfig: undefined, generation_config: { max_output_tokens: 100, candidate_count: 3 } },
      0.003,
    ],
  ];
  for (const [endpoint, fields, outputUsd] of cases)
    expect(await getHoldUsd(proxy, endpoint, fields), JSON.stringify(fields)).toEqual(
      closeToUsd(outputUsd + estimateInputUsd(endpoint, fields)),
    );
});

test("a call is refused if neither the request nor the model has an output limit", async () => {
  await expectRefused(await startProxy({ points: [MODEL_M] }), "unbounded-reservation", [
    ["chat", { n: 2, max_tokens: undefined }],
    ["responses", { max_output_tokens: undefined }],
    ["gemini", { generationConfig: {} }],
  ]);
});

test("input is held by its decompressed size, even above the input limit of the price", async () => {
  const proxy = await startProxy({ points: [{ ...MODEL_M_WITH_LIMITS, maxInputTokens: 8000 }] });
  const text = "x".repeat(20_000);
  expect(await getHoldUsd(proxy, "chat", buildMessagePartFields({ type: "text", text }))).toBe(0.030098);
  expect(await getHoldUsd(proxy, "embeddings", { input: [text, text, text] })).toBe(0.060032);

  const body = gzipSync(JSON.stringify(buildBody("chat", buildMessagePartFields({ type: "text", text }))));
  await proxy.sendRequest(ENDPOINTS.chat[0], body, { headers: { "content-encoding": "gzip" } });
  expect((await proxy.waitForSettledCalls())[0].reserveUsd).toBe(0.030098);
  expect(proxy.provider.requests.at(-1)).toMatchObject({ body, headers: { "content-encoding": "gzip" } });
});

test("external content holds the model's input limit, and is refused if the model has none", async () => {
  const requests = [
    ["chat", buildMessagePartFields({ type: "image_url", image_url: { url: "https://example.com/a.png" } })],
    ["chat", buildMessagePartFields({ type: "file", file: { file_id: "file-1" } })],
    ["chat", buildMessagePartFields({ type: "file", file: { file_data: "data:application/pdf;base64,AAAA" } })],
    ["responses", { previous_response_id: "resp_unrecorded" }],
    ["responses", { input: [{ id: "msg_1" }] }],
    ["responses", { input: [{ role: "user", content: [{ type: "input_file", file_url: "https://example.com/a" }] }] }],
    [
      "messages",
      buildMessagePartFields({ type: "tool_result", content: [{ type: "image", source: { type: "url", url: "u" } }] }),
    ],
    ["gemini", buildGeminiPartFields({ file_data: { file_uri: "https://example.com/v" } })],
    ["gemini", { cachedContent: "cachedContents/1" }],
  ];
  const proxy = await startProxy();
  for (const [endpoint, fields] of requests)
    expect(await getHoldUsd(proxy, endpoint, fields), JSON.stringify(fields)).toBe(0.21);

  const proxyWithoutLimit = await startProxy({ points: [MODEL_M] });
  proxyWithoutLimit.provider.answer = (_, response) => sendReply(response, {}, 404);
  for (const [endpoint, fields] of requests)
    expect((await proxyWithoutLimit.callEndpoint(endpoint, fields)).refusal, JSON.stringify(fields)).toBe(
      "unbounded-reservation",
    );
  expect(await proxyWithoutLimit.purser.listCalls()).toEqual([]);
});

test("an inline image is held at its maximum token cost, whatever the size of its file", async () => {
  const proxy = await startProxy();
  const image = buildMessagePartFields({ type: "image", source: { type: "base64", data: "A".repeat(999_998) } });
  const textUsd = estimateInputUsd("messages", image) - 1;
  expect(await getHoldUsd(proxy, "messages", image)).toEqual(closeToUsd(0.015 + textUsd));
});

test("a tool call's input is not treated as external content", async () => {
  const proxy = await startProxy();
  const input = { source: { type: "url" }, file_id: "x", cache_control: {}, Type: 1, größe: 2 };
  const toolUse = buildMessagePartFields({ type: "tool_use", input });
  expect(await getHoldUsd(proxy, "messages", toolUse)).toBeLessThan(0.0125);
});

test("cache-write and premium rates are held only if the request can incur them", async () => {
  const tiers = { priority: 2, flex: 0.5, fast: 6 };
  const proxy = await startProxy({
    points: [
      { ...MODEL_M_WITH_LIMITS, tiers },
      { ...MODEL_M_WITH_LIMITS, modelId: "w", cacheWritePerMtok: 1.25 },
    ],
  });
  const buildCachedFields = (cache_control) => ({ system: [{ type: "text", text: "Be brief", cache_control }] });
  const cases = [
    ["messages", {}, 1, 1],
    ["messages", { model: "w" }, 1, 1],
    ["messages", buildCachedFields({ type: "ephemeral" }), 1.25, 1],
    ["messages", buildCachedFields({ type: "ephemeral", ttl: "1h" }), 2, 1],
    ["messages", { speed: "fast" }, 1, 6],
    ["chat", { model: "w" }, 1.25, 1],
    ["chat", { service_tier: "priority" }, 1, 2],
    ["chat", { service_tier: "auto" }, 1, 2],
    ["chat", { service_tier: "flex" }, 1, 1],
  ];
  for (const [endpoint, fields, inputRate, tierMultiplier] of cases)
    expect(await getHoldUsd(proxy, endpoint, fields), JSON.stringify(fields)).toEqual(
      closeToUsd((estimateInputUsd(endpoint, fields) * inputRate + 0.01) * tierMultiplier),
    );
});

test("a premium tier that the provider applies by default is included in later holds", async () => {
  const proxy = await startProxy({ points: [{ ...MODEL_M_WITH_LIMITS, tiers: { priority: 2 } }] });
  proxy.provider.answer = () => ({ service_tier: "priority", usage: { prompt_tokens: 1, completion_tokens: 1 } });
  const firstHoldUsd = await getHoldUsd(proxy, "chat");
  expect(await getHoldUsd(proxy, "chat")).toEqual(closeToUsd(2 * firstHoldUsd));
  expect(await getHoldUsd(proxy, "groq")).toBe(firstHoldUsd);
});

test("the most expensive observed tier is held after a restart, unless the request specifies a tier", async () => {
  const proxy = await startProxy({ points: [{ ...MODEL_M_WITH_LIMITS, tiers: { priority: 2, ultrafast: 6 } }] });
  for (const service_tier of ["ultrafast", "priority", "scale", "default"]) {
    proxy.provider.answer = () => ({ service_tier, usage: { prompt_tokens: 1, completion_tokens: 1 } });
    await proxy.callAndSettle("chat", { service_tier: "auto" });
  }
  await proxy.purser.restart();
  for (const [fields, multiplier] of [
    [{}, 6],
    [{ service_tier: "auto" }, 6],
    [{ service_tier: "default" }, 1],
  ])
    expect(await getHoldUsd(proxy, "chat", fields)).toEqual(
      closeToUsd((estimateInputUsd("chat", fields) + 0.01) * multiplier),
    );
});

test("a model, a modality or a tier without an approved rate is refused", async () => {
  await expectRefused(await startProxy(), "unknown-price", [
    ["chat", { model: "m-2" }],
    ["chat", buildMessagePartFields({ type: "input_audio", input_audio: { data: "AAAA" } })],
    ["chat", { modalities: ["text", "audio"] }],
    ["chat", { service_tier: "priority" }],
    ["messages", { speed: "fast" }],
    ["gemini", buildGeminiPartFields({ inlineData: { mimeType: "audio/wav", data: "AAAA" } })],
    ["gemini", { generationConfig: { responseModalities: ["TEXT", "IMAGE"] } }],
  ]);
});

test("provider-side tools, background mode and fallbacks are refused until the door has a tool allowance", async () => {
  const proxy = await startProxy({ points: [MODEL_M_WITH_LIMITS, { ...MODEL_M_WITH_LIMITS, modelId: "m:online" }] });
  const requests = [
    ["chat", { web_search_options: {} }],
    ["responses", { tools: [{ type: "web_search" }] }],
    ["responses", { tools: [{ type: "not_yet_invented" }] }],
    ["responses", { background: true }],
    ["responses", { reasoning: { mode: "pro" } }],
    ["messages", { tools: [{ type: "code_execution_20250825" }] }],
    ["messages", { mcp_servers: [{ url: "u" }] }],
    ["messages", { context_management: { edits: [{ type: "compact_20260112" }] } }],
    ["gemini", { tools: [{ functionDeclarations: [], googleSearch: {} }] }],
    ["openrouter", { models: ["other"] }],
    ["openrouter", { model: "m:online" }],
    ["groq", { tools: [{ type: "browser_search" }] }],
  ];
  await expectRefused(proxy, "unbounded-reservation", requests);

  const steps = ["openai", "anthropic", "gemini", "openrouter", "groq"].map((door) => ({
    action: "go-live",
    door,
    toolAllowanceUsd: 0.5,
  }));
  await proxy.purser.apply({ action: "batch", steps });
  for (const [endpoint, fields] of requests)
    expect(await getHoldUsd(proxy, endpoint, fields)).toEqual(expect.closeTo(0.513, 2));
  expect(await getHoldUsd(proxy, "chat")).toEqual(closeToUsd(0.01 + estimateInputUsd("chat")));
});

test("client-side tools need no allowance", async () => {
  const proxy = await startProxy();
  const clearThinking = { edits: [{ type: "clear_thinking_20251015" }] };
  const requests = [
    [
      "messages",
      { tools: [{ name: "Read" }, { type: "bash_20250124" }], context_management: clearThinking, mcp_servers: [] },
    ],
    ["responses", { tools: [{ type: "function" }, { type: "custom" }, { type: "local_shell" }], background: false }],
    ["responses", { input: [{ type: "reasoning", id: "rs_1", encrypted_content: "AAAA" }] }],
    ["openrouter", { plugins: [{ id: "web", enabled: false }], models: [] }],
  ];
  for (const [endpoint, fields] of requests) expect(await getHoldUsd(proxy, endpoint, fields)).toBeLessThan(0.02);
});

test("the hold is committed before the provider is called", async () => {
  const proxy = await startProxy();
  proxy.provider.answer = async (_, response) =>
    sendReply(response, { callsAtRequestTime: await proxy.purser.listCalls() }, 400);
  expect((await proxy.callEndpoint("chat")).json.callsAtRequestTime).toMatchObject([{ state: "open" }]);
});
