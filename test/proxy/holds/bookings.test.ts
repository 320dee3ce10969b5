import { once } from "node:events";
import net from "node:net";
import { expect, test } from "vitest";
import { MODEL_M } from "../../support/api";
import { registerCleanup } from "../../support/helpers";
import { MODEL_M_WITH_LIMITS, startProxy } from "../proxy-fixture";
import { createAllowanceStep, createMessages, getSpentUsd, setReply } from "./support";

test("an Anthropic fallback is booked for the declined attempt and for the model that answered", async () => {
  const proxy = await startProxy({
    points: [
      { modelId: "m", inPerMtok: 10, outPerMtok: 50 },
      { modelId: "fallback", inPerMtok: 5, outPerMtok: 25 },
    ],
    steps: [createAllowanceStep("anthropic")],
  });
  const served = { input_tokens: 200_000, output_tokens: 1000 };
  const iterations = [
    { type: "message", model: "m", input_tokens: 200_000, output_tokens: 3000 },
    { type: "fallback_message", model: "fallback", ...served },
  ];
  setReply(proxy.provider, {}, { model: "fallback", usage: { ...served, iterations } });
  const call = await proxy.callAndSettle("messages", { fallbacks: [{ model: "fallback" }] });
  expect(call).toMatchObject({ costUsd: 3.175, estimated: false });
});

test("one web search without an approved fee costs the documented fee, not the allowance", async () => {
  const proxy = await startProxy({
    points: [{ modelId: "gpt-5.5", inPerMtok: 5, outPerMtok: 30 }],
    steps: [createAllowanceStep("openai")],
  });
  setReply(proxy.provider, { input: 8000, output: 300 }, { output: [{ type: "web_search_call", id: "ws_1" }] });
  const call = await proxy.callAndSettle("responses", { model: "gpt-5.5", tools: [{ type: "web_search" }] });
  expect(call.costUsd).toBe(0.059);
});

test.each([
  ["gemini-2.5-flash", { webSearchQueries: ["a", "b", "c", "d"] }, 0.035],
  ["gemini-3.1-flash", { imageSearchQueries: ["a", "b", "c"] }, 0.042],
])("%s grounded with %j costs $%f in fees", async (modelId, groundingMetadata, feeUsd) => {
  const proxy = await startProxy({
    points: [{ ...MODEL_M_WITH_LIMITS, modelId }],
    steps: [createAllowanceStep("gemini")],
  });
  setReply(proxy.provider, {}, { candidates: [{ finishReason: "STOP", groundingMetadata }] });
  await proxy.sendRequest(`/doors/gemini/v1beta/models/${modelId}:generateContent`, { tools: [{ googleSearch: {} }] });
  expect(await getSpentUsd(proxy)).toBeCloseTo(0.006 + feeUsd, 9);
});

const LARGE_USAGE = { prompt_tokens: 50_000, completion_tokens: 100 };
const CHOICE_USAGE = { prompt_tokens: 1000, completion_tokens: 500 };

test.each([
  [{ usage: undefined, choices: [{ message: { content: "Hi" }, usage: CHOICE_USAGE }] }, 0.006],
  [{ usage: { ...LARGE_USAGE, prompt_cache_hit_tokens: 48_000 } }, 0.0078],
  [{ usage: { ...LARGE_USAGE, num_cached_tokens: 48_000 } }, 0.0078],
  [{ usage: { ...LARGE_USAGE, cached_tokens: 48_000 } }, 0.0078],
])("usage in a vendor's own spelling is read: %j", async (replyFields, costUsd) => {
  const proxy = await startProxy();
  setReply(proxy.provider, {}, replyFields);
  expect(await proxy.callAndSettle("chat")).toMatchObject({ costUsd, estimated: false });
});

test("a stated cost of 0 does not make a call at an unpriced tier free", async () => {
  const proxy = await startProxy();
  setReply(proxy.provider, {}, { service_tier: "priority", usage: { ...CHOICE_USAGE, cost: 0 } });
  expect(await proxy.callAndSettle("openrouter")).toMatchObject({ costUsd: 0.015, estimated: true });
});

test("cached input without an approved rate is booked at the input rate and marked estimated", async () => {
  const proxy = await startProxy({ points: [{ modelId: "m", inPerMtok: 6, outPerMtok: 30 }] });
  setReply(proxy.provider, {}, { usage: { input_tokens: 2000, cache_read_input_tokens: 98_000, output_tokens: 500 } });
  expect(await proxy.callAndSettle("messages")).toMatchObject({ costUsd: 0.615, estimated: true });
});

test.each([
  ["openrouter", { error: { code: 429 } }],
  ["chat", { error: { code: 429 } }],
  ["messages", { type: "error", error: { type: "overloaded_error" } }],
  ["messages", { content: [], stop_reason: "refusal", usage: { input_tokens: 50_000, output_tokens: 0 } }],
])("%s: status 200 with %j costs nothing, eight times", async (endpoint, reply) => {
  const proxy = await startProxy();
  proxy.provider.answer = () => reply;
  for (let index = 0; index < 8; index++)
    expect((await proxy.callEndpoint(endpoint, { messages: createMessages("x".repeat(200_000)) })).json).toEqual(reply);
  expect(await getSpentUsd(proxy)).toBe(0);
});

test.each([
  ["stops reading", [413], (socket, text) => socket.pause().write(text)],
  ["closes", [413, 502], (socket, text) => socket.pause().write(text, () => socket.destroy())],
])("a provider that answers 413 and %s during an 8 MB upload costs nothing", async (_title, statuses, respond) => {
  const server = net.createServer((socket) => {
    registerCleanup(() => socket.destroy());
    socket.once("data", () => respond(socket, "HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n"));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => void server.close());
  const baseUrl = `http://127.0.0.1:${server.address().port}`;
  const proxy = await startProxy({ settings: { doors: { openai: { baseUrl } } } });

  const { status } = await proxy.callEndpoint("chat", { messages: createMessages("x".repeat(8_000_000)) });
  expect(statuses).toContain(status);
  expect(await getSpentUsd(proxy)).toBe(0);
});

test.each([
  [MODEL_M_WITH_LIMITS, { outputTokens: 640_001 }],
  [MODEL_M_WITH_LIMITS, { inputTokens: 2_000_001 }],
  [MODEL_M, { outputTokens: 1_000_000_000 }],
])("/settle rejects a count above ten times the limits of %j: %j", async (point, counts) => {
  const { purser } = await startProxy({ points: [point] });
  const { reserveId } = (await purser.reserveUsd(0.001)).body;
  expect((await purser.settle({ reserveId, ...counts })).status).toBe(422);
  expect((await purser.settle({ reserveId, outputTokens: 640_000 })).status).toBe(200);
  expect((await purser.findCall(reserveId)).costUsd).toBe(6.4);
});
