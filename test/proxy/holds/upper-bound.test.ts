import { describe, expect, test } from "vitest";
import { startStream } from "../../support/fake-provider";
import { waitUntil } from "../../support/helpers";
import { formatSseEvent } from "../../support/provider-replies";
import { MODEL_M_WITH_LIMITS, startProxy } from "../proxy-fixture";
import { callUntilRefused, createMessages, getSpentUsd, runConcurrentCalls, setReply, startWithDoor } from "./support";

const SONNET = { modelId: "m", inPerMtok: 3, outPerMtok: 15, maxInputTokens: 200_000, maxOutputTokens: 64_000 };

describe("usage that is zero or absent", () => {
  test.each([
    ["chat", {}],
    ["chat", { stream: true }],
    ["responses", {}],
    ["messages", { stream: true }],
    ["gemini", {}],
  ])("%s %o: 1,000 words with usage 0 / 0 are estimated, alert once and stop at the cap", async (endpoint, fields) => {
    const proxy = await startProxy({ dailyCapUsd: 0.1 });
    setReply(proxy.provider, { input: 0, output: 0, words: ["word ".repeat(1000)] });
    const { servedCount } = await callUntilRefused(() => proxy.callEndpoint(endpoint, fields));

    expect(servedCount).toBe(9);
    expect((await proxy.waitForSettledCalls()).every(({ estimated }) => estimated)).toBe(true);
    expect(proxy.purser.listAlerts("usage-missing")).toHaveLength(1);
  });

  test("a 200 KB prompt whose reply reports no input is estimated from its size", async () => {
    const proxy = await startProxy();
    setReply(proxy.provider, {}, { usage: { output_tokens: 100 } });
    const call = await proxy.callAndSettle("messages", { messages: createMessages("x".repeat(200_000)) });
    expect(call).toMatchObject({ estimated: true, costUsd: expect.closeTo(0.068, 3) });
  });

  test("a later count of zero does not erase an earlier count", async () => {
    const proxy = await startProxy();
    proxy.provider.answer = () =>
      [
        { choices: [{ delta: { content: "Hi" } }], usage: { prompt_tokens: 1000, completion_tokens: 500 } },
        { choices: [{ delta: {}, finish_reason: "stop" }], usage: { prompt_tokens: 0, completion_tokens: 0 } },
      ].map((chunk) => formatSseEvent(chunk));
    expect(await proxy.callAndSettle("chat", { stream: true })).toMatchObject({ costUsd: 0.006, estimated: false });
  });
});

describe("cost that the size of a request does not show", () => {
  test.each([
    ["messages", { thread: { type: "continue", previous_message_id: "msg_x" } }, "the history of a thread"],
    ["responses", { multi_agent: { enabled: true } }, "multi_agent"],
    ["responses", { input: [{ type: "memory_ref", id: "x" }] }, 'unknown input item "memory_ref"'],
    ["chat", { messages: createMessages([{ type: "document_url" }]) }, 'unknown content part "document_url"'],
    ["messages", { messages: createMessages([{ type: "stored_output" }]) }, 'unknown content part "stored_output"'],
    ["gemini", { contents: [{ parts: [{ corpusRef: "x" }] }] }, 'unknown content part "corpusRef"'],
  ])("%s %j is refused, and the message names the cause", async (endpoint, fields, cause) => {
    const proxy = await startProxy({ dailyCapUsd: 0.1 });
    proxy.provider.answer = () => ({ error: "This server has no token count" });
    const { status, json } = await proxy.callEndpoint(endpoint, fields);
    expect([status, json.error.message]).toEqual([429, expect.stringContaining(cause)]);
  });

  test.each([
    "openai/o3-deep-research",
    "perplexity/sonar",
    "perplexity/sonar-pro",
    "openai/gpt-5.6-sol-pro",
    "gpt-5.6-sol-pro",
  ])("%s runs tools or passes unasked, and needs a tool allowance", async (model) => {
    const proxy = await startProxy({ points: [{ ...MODEL_M_WITH_LIMITS, modelId: "*" }] });
    const { refusal, text } = await proxy.callEndpoint("openrouter", { model });
    expect([refusal, text]).toEqual(["unbounded-reservation", expect.stringContaining("toolAllowanceUsd")]);
  });

  test.each([
    ["computer_toolset_20260801", 4500],
    ["browser_toolset_20260801", 6600],
  ])("the client toolset %s is admitted, and its %i tokens are within the hold", async (type, addedTokens) => {
    const proxy = await startProxy();
    setReply(proxy.provider, { input: addedTokens + 800, output: 1000 });
    const { costUsd, reserveUsd } = await proxy.callAndSettle("messages", { tools: [{ type }] });
    expect(costUsd).toBeLessThan(reserveUsd);
  });
});

describe("token limits of a price that are too low", () => {
  test("a request's own output limit is held, or lowered at the provider", async () => {
    const proxy = await startProxy({ points: [SONNET] });
    expect((await proxy.callAndSettle("messages", { max_tokens: 128_000 })).reserveUsd).toBeGreaterThan(1.92);

    await proxy.purser.apply({ action: "caps-adjust", scope: "all", dailyCapUsd: 1 });
    const { reserveUsd } = await proxy.callAndSettle("messages", { max_tokens: 128_000 });
    expect(proxy.provider.requests.at(-1).json.max_tokens * 15e-6).toBeLessThan(reserveUsd);
    expect(reserveUsd).toBeLessThanOrEqual(0.25);
  });

  test("a 700,000-token prompt is refused under $1, although the price says 200,000", async () => {
    const proxy = await startProxy({ points: [SONNET], dailyCapUsd: 1 });
    setReply(proxy.provider, { input: 700_000 });
    const options = { headers: { "anthropic-beta": "context-1m-2025-08-07" } };
    const reply = await proxy.callEndpoint("messages", { messages: createMessages("word".repeat(700_000)) }, options);
    expect(reply.refusal).toBe("cap-exceeded");
    expect(proxy.provider.requests.map(({ path }) => path)).toEqual(["/v1/messages/count_tokens"]);
  });

  test("a provider's count is held even if it exceeds the size of the request", async () => {
    const proxy = await startProxy({ dailyCapUsd: 0.02 });
    setReply(proxy.provider, { input: 90_000 });
    const reply = await proxy.callEndpoint("messages", { messages: createMessages("x".repeat(20_000)) });
    expect(reply.json.error.message).toContain("could cost up to $0.10");
  });

  test.each([
    [1, "8192"],
    [100, undefined],
  ])("under a $%i cap, a request without a limit is sent with the limit %s", async (dailyCapUsd, expectedLimit) => {
    const proxy = await startProxy({ points: [{ ...MODEL_M_WITH_LIMITS, maxOutputTokens: 8192 }], dailyCapUsd });
    const { headers } = await proxy.callEndpoint("responses", { max_output_tokens: undefined });
    expect(headers["x-purser-output-limit"]).toBe(expectedLimit);
    expect(proxy.provider.requests[0].json.max_output_tokens?.toString()).toBe(expectedLimit);
  });
});

describe("a provider that bills more than a request allows", () => {
  test("32 callers stay within $1 at a server that ignores a limit of 100 and writes 16,000 tokens", async () => {
    const proxy = await startProxy({ dailyCapUsd: 1 });
    setReply(proxy.provider, { input: 10, output: 16_000 });
    await runConcurrentCalls(proxy, 32, () => proxy.callEndpoint("chat", { max_tokens: 100 }));
    expect(await getSpentUsd(proxy)).toBeCloseTo(0.8, 2);
    expect(proxy.purser.listAlerts("overrun")).toHaveLength(1);
  });

  test.each([
    ["a priced 2× tier", "chat", { tiers: { priority: 2 } }, { service_tier: "priority" }],
    ["an unpriced tier", "chat", {}, { service_tier: "priority" }],
    ["3× the price", "openrouter", {}, { usage: { prompt_tokens: 10, completion_tokens: 1000, cost: 0.03003 } }],
  ])("80 callers stay within $1 when the provider bills %s", async (_title, endpoint, price, replyFields) => {
    const proxy = await startProxy({ dailyCapUsd: 1, points: [{ ...MODEL_M_WITH_LIMITS, ...price }] });
    setReply(proxy.provider, { input: 10, output: 1000 }, replyFields);
    await runConcurrentCalls(proxy, 80, () => proxy.callEndpoint(endpoint));
    const spentUsd = await getSpentUsd(proxy);
    expect(spentUsd).toBeGreaterThan(0.95);
    expect(spentUsd).toBeLessThanOrEqual(1);
  });

  /** Starts a stream with a limit of 100 tokens. `sendTokens` makes the provider ignore that limit. */
  async function startUnlimitedStream(dailyCapUsd) {
    const proxy = await startProxy({ dailyCapUsd });
    let stream;
    proxy.provider.answer = (_request, response) => void (stream = startStream(response));
    const reply = proxy.callEndpoint("chat", { max_tokens: 100, stream: true });
    await waitUntil(() => stream);
    const sendTokens = (count) =>
      stream.write(formatSseEvent({ choices: [{ delta: { content: "abc".repeat(count) } }] }));
    return { proxy, stream, reply, sendTokens };
  }

  test("a stream that passes its hold extends it, and is booked at its usage", async () => {
    const { proxy, stream, reply, sendTokens } = await startUnlimitedStream(1);
    sendTokens(10_000);
    await waitUntil(async () => (await proxy.purser.getBudget()).heldUsd > 0.1);
    stream.end(formatSseEvent({ choices: [], usage: { prompt_tokens: 1000, completion_tokens: 10_000 } }));

    expect((await reply).isComplete).toBe(true);
    expect(await getSpentUsd(proxy)).toBe(0.101);
    expect((await proxy.purser.getBudget()).heldUsd).toBe(0);
  });

  test("a stream is cut off when the budget cannot cover its extension, and the next hold is larger", async () => {
    const { proxy, reply, sendTokens } = await startUnlimitedStream(0.1);
    sendTokens(9000);

    expect((await reply).isComplete).toBe(false);
    expect(await proxy.waitForSettledCalls()).toMatchObject([{ estimated: true, costUsd: expect.closeTo(0.092, 2) }]);
    expect((await proxy.callEndpoint("chat", { max_tokens: 100 })).refusal).toBe("cap-exceeded");
  });
});

test("a freeze stops a free door that sends a key", async () => {
  const proxy = await startWithDoor("gateway", {
    doorSettings: { wire: "openai" },
    steps: [{ action: "go-live", door: "gateway", free: true }],
  });
  expect((await proxy.sendChat()).status).toBe(200);
  await proxy.purser.freeze();
  expect((await proxy.sendChat()).refusal).toBe("frozen");
});
