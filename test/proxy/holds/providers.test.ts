import { describe, expect, test } from "vitest";
import { resolveProvider } from "../../../src/providers/registry";
import { sendReply } from "../../support/fake-provider";
import { buildDefaultReply } from "../../support/provider-replies";
import { MODEL_M_WITH_LIMITS, startProxy } from "../proxy-fixture";
import { callUntilRefused, createAllowanceStep, getSpentUsd, setReply, startWithDoor } from "./support";

describe("descriptors", () => {
  test.each([
    ["deepseek", {}],
    ["mistral", {}],
    ["gateway", { wire: "openai", provider: "deepseek" }],
    ["together_ai", { wire: "openai" }],
  ])("door %s %j receives max_completion_tokens as max_tokens", async (door, doorSettings) => {
    const proxy = await startWithDoor(door, { doorSettings });
    await proxy.sendChat({ max_completion_tokens: 700 });
    expect(proxy.provider.requests[0].json.max_tokens).toBe(700);
  });

  test("DeepSeek receives a clamped limit as max_tokens", async () => {
    const proxy = await startWithDoor("deepseek", { dailyCapUsd: 0.02, agent: { clampOutput: true } });
    const { headers } = await proxy.sendChat();
    const { max_tokens, max_completion_tokens } = proxy.provider.requests[0].json;
    expect([String(max_tokens), max_completion_tokens]).toEqual([headers["x-purser-output-limit"], undefined]);
    expect(max_tokens).toBeLessThan(2000);
  });

  test("a Mistral stream is not sent stream_options", async () => {
    const proxy = await startWithDoor("mistral");
    await proxy.sendChat({ stream: true });
    expect(proxy.provider.requests.map(({ json }) => json.stream_options)).toEqual([undefined]);
  });

  test("xAI is held at the model's output limit, since no field bounds its reasoning", async () => {
    const proxy = await startWithDoor("xai", { dailyCapUsd: 0.01, agent: { clampOutput: true } });
    const { refusal, text } = await proxy.sendChat({ max_tokens: 500 });
    expect([refusal, text]).toEqual(["cap-exceeded", expect.stringContaining("could cost up to $0.64")]);
  });

  test("xAI is booked for reasoning outside completion_tokens", async () => {
    const proxy = await startWithDoor("xai");
    const usage = { prompt_tokens: 1000, completion_tokens: 500, total_tokens: 31_500 };
    setReply(proxy.provider, {}, { usage });
    await proxy.sendChat({ max_tokens: 500 });
    expect(await getSpentUsd(proxy)).toBe(0.306);
  });

  test("xAI's stated cost replaces the fees of its searches", async () => {
    const proxy = await startWithDoor("xai", { steps: [createAllowanceStep("xai")] });
    const usage = { input_tokens: 1000, output_tokens: 500, cost_in_usd_ticks: 160_708_500 };
    setReply(proxy.provider, {}, { usage, output: [{ type: "web_search_call" }, { type: "web_search_call" }] });
    await proxy.sendRequest("/doors/xai/v1/responses", { model: "m", input: "Hi", tools: [{ type: "web_search" }] });
    expect(await proxy.waitForSettledCalls()).toMatchObject([{ costUsd: 0.01607085, estimated: false }]);
  });

  test.each([
    ["perplexity", {}, 9, "/chat/completions"],
    ["gateway", { wire: "openai" }, 8, "/v1/chat/completions"],
  ])("door %s holds and books Perplexity's request fee", async (door, doorSettings, expectedCount, expectedPath) => {
    const points = [{ modelId: "sonar", inPerMtok: 1, outPerMtok: 1 }];
    const proxy = await startWithDoor(door, { doorSettings, points, dailyCapUsd: 0.05 });
    setReply(
      proxy.provider,
      {},
      { usage: { prompt_tokens: 100, completion_tokens: 100, cost: { total_cost: 0.0052 } } },
    );
    const { servedCount } = await callUntilRefused(() => proxy.sendChat({ model: "sonar", max_tokens: 100 }));
    expect([servedCount, proxy.provider.requests[0].path]).toEqual([expectedCount, expectedPath]);
    expect(await getSpentUsd(proxy)).toBeCloseTo(servedCount * 0.0052, 9);
  });

  test.each([
    [{ name: "xai", baseUrl: "https://api.deepseek.com", provider: "mistral" }, "mistral"],
    [{ name: "xai", baseUrl: "https://api.deepseek.com/v1" }, "deepseek"],
    [{ name: "work", baseUrl: "https://api.together.xyz/v1" }, "together_ai"],
    [{ name: "xai", baseUrl: "http://127.0.0.1:8000" }, "xai"],
  ])("the provider of %j is %s", (door, expectedName) => {
    expect(resolveProvider({ wire: "openai", ...door }).name).toBe(expectedName);
  });
});

describe("compatibility", () => {
  test.each([
    ["anthropic", "", "/messages", "/v1/messages"],
    ["anthropic", "/v1", "/v1/messages", "/v1/messages"],
    ["anthropic", "", "/v1/v1/messages", "/v1/messages"],
    ["openai", "", "/chat/completions", "/v1/chat/completions"],
    ["openai", "/v1/", "/v1/chat/completions", "/v1/chat/completions"],
    ["openrouter", "/api/v1", "/api/v1/chat/completions", "/api/v1/chat/completions"],
    ["groq", "", "/chat/completions", "/openai/v1/chat/completions"],
    ["gemini", "", "/models/m:generateContent", "/v1beta/models/m:generateContent"],
    ["gemini", "/v1beta", "/v1beta/models/m:generateContent", "/v1beta/models/m:generateContent"],
  ])("door %s with base path '%s' forwards %s as %s", async (door, basePath, clientPath, expectedPath) => {
    const proxy = await startWithDoor(door, { basePath });
    await proxy.sendChat({}, clientPath);
    expect(proxy.provider.requests.map(({ path }) => path)).toEqual([expectedPath]);
  });

  test("a server that rejects stream_options streams without it, is metered, and is not asked again", async () => {
    const proxy = await startWithDoor("gateway", { doorSettings: { wire: "openai" } });
    proxy.provider.answer = (request, response) =>
      request.json.stream_options
        ? sendReply(response, { detail: "Extra inputs are not permitted" }, 422)
        : buildDefaultReply({ ...request, json: { stream: true, stream_options: { include_usage: true } } });
    for (let index = 0; index < 2; index++) expect((await proxy.sendChat({ stream: true })).text).toContain("[DONE]");
    expect(proxy.provider.requests).toHaveLength(3);
    expect(await getSpentUsd(proxy)).toBe(0.012);
  });

  test.each([
    ["bearer", "authorization", "Bearer door-key-0123456789"],
    ["api-key", "api-key", "door-key-0123456789"],
  ])("auth: %s sends the key only in %s", async (auth, header, value) => {
    const proxy = await startWithDoor("gateway", { doorSettings: { wire: "anthropic", auth } });
    await proxy.sendChat({}, "/v1/messages");
    const keyHeaders = Object.entries(proxy.provider.requests[0].headers).filter(([name]) => /auth|key/.test(name));
    expect(keyHeaders).toEqual([[header, value]]);
  });

  test("a WebSocket upgrade gets 426", async () => {
    const proxy = await startProxy();
    const headers = { connection: "Upgrade", upgrade: "websocket" };
    expect((await proxy.sendRequest("/doors/openai/v1/responses", undefined, { headers })).status).toBe(426);
  });

  test("a chain's second model serves when its first needs a tool allowance, at one fallback price", async () => {
    const links = ["a/b:online", "c/d"].map((modelId) => ({ door: "openrouter", modelId }));
    const points = [{ ...MODEL_M_WITH_LIMITS, modelId: "*" }];
    const proxy = await startProxy({ points, settings: { chains: { main: links } } });
    expect((await proxy.sendRequest("/chains/main/v1/chat/completions", { messages: [] })).json.model).toBe("c/d");
  });

  test.each([
    ["GeminiCLI-tui/0.72.0/gemini-3.1-pro-preview (linux)", "gemini", 402],
    ["opencode/1.19.6 ai-sdk/provider-utils/4.0.46", "messages", 402],
    ["codex_exec/0.177.4", "responses", 400],
    ["codex-tui/0.177.4", "responses", 400],
    ["claude-cli/2.1.359", "messages", 429],
  ])("%s at %s gets status %i for a cap and for a freeze", async (userAgent, endpoint, status) => {
    const proxy = await startProxy({ dailyCapUsd: 0.001 });
    const sendCall = () => proxy.callEndpoint(endpoint, {}, { headers: { "user-agent": userAgent } });
    expect(await sendCall()).toMatchObject({ status, text: expect.stringContaining("Purser: This call could cost") });
    await proxy.purser.freeze();
    expect(await sendCall()).toMatchObject({ status, text: expect.stringContaining("Purser: Spending is frozen") });
  });
});
