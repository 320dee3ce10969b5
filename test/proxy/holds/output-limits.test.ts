import { expect, test } from "vitest";
import { waitUntil } from "../../support/helpers";
import { startProxy } from "../proxy-fixture";
import { runConcurrentCalls, setReply } from "./support";

const getSentLimit = async (proxy, fields = {}) =>
  (await proxy.callEndpoint("messages", { max_tokens: 64_000, ...fields })).headers["x-purser-output-limit"];

test.each([
  ["chat", { max_tokens: 64_000 }, (json) => json.max_tokens],
  ["chat", { max_tokens: undefined }, (json) => json.max_completion_tokens],
  ["responses", { max_output_tokens: undefined }, (json) => json.max_output_tokens],
  ["messages", { max_tokens: 64_000 }, (json) => json.max_tokens],
  ["gemini", { generationConfig: undefined }, (json) => json.generationConfig.maxOutputTokens],
  ["gemini", { generationConfig: undefined, generation_config: {} }, (json) => json.generation_config.maxOutputTokens],
])("%s %j is lowered to a quarter of the remaining budget", async (endpoint, fields, readLimit) => {
  const proxy = await startProxy({ dailyCapUsd: 1 });
  const { headers } = await proxy.callEndpoint(endpoint, fields);
  expect(headers["x-purser-output-limit"]).toBe(String(readLimit(proxy.provider.requests[0].json)));
  expect(Number(headers["x-purser-remaining-usd"])).toBeCloseTo(0.75, 4);
  expect((await proxy.waitForSettledCalls())[0].reserveUsd).toBeCloseTo(0.25, 4);
});

test("a limit that takes less than a quarter of the remaining budget is not changed", async () => {
  expect(await getSentLimit(await startProxy({ dailyCapUsd: 2.6 }))).toBeUndefined();
});

test.each([
  ["messages", {}, "8192"],
  ["messages", { thinking: { type: "enabled", budget_tokens: 12_000 } }, "13024"],
  ["chat", { thinking: { type: "enabled", budget_tokens: 12_000 } }, "13024"],
  ["openrouter", { reasoning: { max_tokens: 12_000 } }, "13024"],
  ["gemini", { generationConfig: { thinkingConfig: { thinkingBudget: 12_000 } } }, "13024"],
])("%s %j is lowered no further than %s tokens", async (endpoint, fields, expectedLimit) => {
  const proxy = await startProxy({ dailyCapUsd: 0.2 });
  const { headers } = await proxy.callEndpoint(endpoint, { max_tokens: 64_000, ...fields });
  expect(headers["x-purser-output-limit"]).toBe(expectedLimit);
});

test("with keepOutputLimit, a call keeps its limit or is refused", async () => {
  const proxy = await startProxy({ dailyCapUsd: 1, agent: { keepOutputLimit: true } });
  expect(await getSentLimit(proxy)).toBeUndefined();
  expect(proxy.provider.requests[0].json.max_tokens).toBe(64_000);
  expect((await proxy.callEndpoint("messages", { max_tokens: 128_000 })).refusal).toBe("cap-exceeded");
});

test("a truncation by a lowered limit alerts, and only the agent's next call keeps its own limit", async () => {
  const proxy = await startProxy({ dailyCapUsd: 1 });
  setReply(proxy.provider, {}, { stop_reason: "max_tokens" });
  const outputLimit = Number(await getSentLimit(proxy));
  await proxy.waitForSettledCalls();
  expect(proxy.purser.listAlerts("reply-truncated")).toMatchObject([{ fields: { agent: "scout", outputLimit } }]);

  expect(await getSentLimit(proxy)).toBeUndefined();
  expect(await getSentLimit(proxy)).toBeDefined();
});

test("a truncation by the request's own limit raises no alert", async () => {
  const proxy = await startProxy();
  setReply(proxy.provider, {}, { stop_reason: "max_tokens" });
  await proxy.callAndSettle("messages");
  expect(proxy.purser.listAlerts("reply-truncated")).toEqual([]);
});

test("50 callers with a limit of 32,000, each costing $0.01 and taking 5 s, are served under $1", async () => {
  const proxy = await startProxy({ dailyCapUsd: 1 });
  setReply(proxy.provider, { input: 1000, output: 900 });
  const sendCall = () => proxy.callEndpoint("chat", { max_tokens: 32_000 });
  const { replies } = await runConcurrentCalls(proxy, 50, sendCall, { roundSeconds: 5 });
  expect(replies.map(({ status }) => status)).toEqual(Array(50).fill(200));
});

test("with $0.36 left, a $0.012 call is admitted while another agent's $0.64 call waits", async () => {
  const proxy = await startProxy({ dailyCapUsd: 1 });
  const { token } = await proxy.purser.addAgent("writer", { keepOutputLimit: true });
  await proxy.callAndSettle("chat");
  const completeCallbacks = proxy.provider.holdCalls();
  for (let index = 0; index < 2; index++) proxy.startCall("chat", { max_tokens: 64_000 }, { token });
  await proxy.waitForQueueLength(1);

  proxy.startCall("chat");
  await waitUntil(() => completeCallbacks.length === 2);
  expect(proxy.provider.requests.map(({ json }) => json.max_tokens).sort()).toEqual([1000, 1000, 64_000]);
});
