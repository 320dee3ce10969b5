import { expect, test } from "vitest";
import { sendReply } from "../support/fake-provider";
import { buildBody, getApiKey, startProxy } from "./proxy-fixture";

const chains = {
  cheap: [
    { door: "openai", modelId: "m" },
    { door: "local", modelId: "llama3" },
  ],
  google: [
    { door: "gemini", modelId: "unpriced" },
    { door: "gemini", modelId: "M" },
  ],
};
const LOCAL_GO_LIVE_STEP = { action: "go-live", door: "local", free: true };

const callChain = (proxy, fields = {}) =>
  proxy.sendRequest("/chains/cheap/v1/chat/completions", buildBody("chat", { model: "any", ...fields }));

test("a chain falls back to its free door at the cap and during a freeze, with that door's model and no key", async () => {
  const proxy = await startProxy({ settings: { chains }, dailyCapUsd: 0.015, steps: [LOCAL_GO_LIVE_STEP] });
  expect((await callChain(proxy)).headers["x-purser-door"]).toBe("openai");
  await proxy.waitForSettledCalls();
  expect((await callChain(proxy)).headers["x-purser-door"]).toBe("local");
  await proxy.purser.freeze();
  expect((await callChain(proxy, { max_tokens: 1, stream: true })).text).toContain("Hello");

  expect(proxy.provider.requests.map(({ json, headers }) => [json.model, headers.authorization])).toEqual([
    ["m", `Bearer ${getApiKey("openai")}`],
    ["llama3", undefined],
    ["llama3", undefined],
  ]);
  const freeCall = { door: "local", modelId: "llama3", costUsd: 0, outputTokens: 500, estimated: false };
  expect(await proxy.waitForSettledCalls()).toMatchObject([freeCall, freeCall, { door: "openai", costUsd: 0.006 }]);
  expect(proxy.purser.listAlerts("cap-refused")).toHaveLength(1);
});

test("a chain is refused only when all its doors refuse, and passes on an error that no later door can take", async () => {
  const proxy = await startProxy({ settings: { chains } });
  proxy.provider.answer = (_, response) => sendReply(response, { error: {} }, 503);
  expect((await callChain(proxy)).status).toBe(503);
  await proxy.purser.freeze();
  expect(await callChain(proxy)).toMatchObject({
    refusal: "chain-exhausted",
    text: expect.stringMatching(/frozen.*not-live/),
  });
  expect(proxy.provider.requests).toHaveLength(1);
});

test("a Gemini chain puts its model in the path, and free calls go to a chain's first live door", async () => {
  const proxy = await startProxy({
    settings: { chains },
    steps: [LOCAL_GO_LIVE_STEP, { action: "go-live", door: "openai", enabled: false }],
  });
  await proxy.sendRequest("/chains/google/v1beta/models/any%3AgenerateContent", buildBody("gemini"));
  await proxy.sendRequest("/chains/cheap/v1/responses/input_tokens", {});
  expect(proxy.provider.requests).toMatchObject([
    { url: "/v1beta/models/M:generateContent" },
    { json: { model: "llama3" } },
  ]);
});

test("a paid door without an API key refuses calls at no cost and is skipped by a chain", async () => {
  const proxy = await startProxy({
    settings: { chains },
    steps: [LOCAL_GO_LIVE_STEP, { action: "go-live", door: "openai", keyRef: "spare" }],
  });
  for (const reply of [await proxy.callEndpoint("chat"), await proxy.sendRequest("/doors/openai/v1/models")])
    expect(reply).toMatchObject({ refusal: "not-live", text: expect.stringContaining("PURSER_KEY_SPARE") });
  expect(await proxy.purser.listCalls()).toEqual([]);
  expect((await callChain(proxy)).headers["x-purser-door"]).toBe("local");
});
