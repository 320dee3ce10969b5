import { expect, test } from "vitest";
import { sendReply } from "../support/fake-provider";
import { waitUntil } from "../support/helpers";
import { buildDefaultReply } from "../support/provider-replies";
import { MODEL_M_WITH_LIMITS, startProxy } from "./proxy-fixture";

const MINIMAL_USAGE = { input: 1, output: 1 };
const buildAgentCapStep = (name, dailyCapUsd) => ({ action: "caps-adjust", scope: `agent:${name}`, dailyCapUsd });
const applyTopUp = (proxy) => proxy.purser.apply({ action: "top-up", amountUsd: 1 });
const getForwardedUsers = (proxy) => proxy.provider.requests.map(({ json }) => json.user);

test.each(["5m", "1h"])("a coding agent with a %s cache uses 90% of a $10 cap, and never exceeds it", async (ttl) => {
  const sonnet = { ...MODEL_M_WITH_LIMITS, inPerMtok: 3, cachedInPerMtok: 0.3, outPerMtok: 15 };
  const proxy = await startProxy({ points: [sonnet], dailyCapUsd: 10 });
  const usage = {
    input_tokens: 500,
    cache_creation_input_tokens: 4500,
    cache_read_input_tokens: 70_000,
    output_tokens: 1000,
  };
  proxy.provider.answer = ({ path, json }) => {
    if (!path.endsWith("count_tokens")) return { type: "message", usage };
    return json.max_tokens ? {} : { input_tokens: 75_000 };
  };
  const content = [{ type: "text", text: "word".repeat(75_000), cache_control: { type: "ephemeral", ttl } }];
  let reply;
  do reply = await proxy.callEndpoint("messages", { max_tokens: 32_000, messages: [{ role: "user", content }] });
  while (reply.status === 200);

  await proxy.waitForSettledCalls();
  const { committedUsd } = (await proxy.purser.getBudget()).windows.daily;
  expect(committedUsd).toBeGreaterThanOrEqual(9);
  expect(committedUsd).toBeLessThanOrEqual(10);
  expect(reply.json.error.message).toMatch(
    /\$10\.00 overall daily cap has \$0\.\d+ left and resets 2 Jul.*limit of \d+ tokens would fit/,
  );
  expect(proxy.purser.listAlerts("cap-refused")).toHaveLength(1);
});

test("a provider's token count reduces the hold, and the call stays refused if the count fails", async () => {
  const proxy = await startProxy({ dailyCapUsd: 0.1 });
  const text = "x".repeat(150_000);
  // OpenAI may write the counted input to its cache automatically, at 1.25 times the input rate.
  expect((await proxy.callAndSettle("responses", { input: text })).reserveUsd).toBe(0.011595);
  expect((await proxy.callAndSettle("gemini", { contents: [{ parts: [{ text }] }] })).reserveUsd).toBe(0.011276);
  const [responsesCount, , geminiCount] = proxy.provider.requests;
  expect(responsesCount).toMatchObject({ path: "/v1/responses/input_tokens", json: { model: "m", input: text } });
  expect(geminiCount.path).toBe("/v1beta/models/m:countTokens");
  expect(geminiCount.json.generateContentRequest).toMatchObject({
    model: "models/m",
    contents: [{ parts: [{ text }] }],
  });

  proxy.provider.answer = (_, response) => sendReply(response, { input_tokens: 1 }, 429);
  expect((await proxy.callEndpoint("messages", { system: text })).refusal).toBe("cap-exceeded");
  expect(
    (
      await proxy.callEndpoint("messages", {
        system: text,
        max_tokens: 64_000,
        thinking: { type: "enabled", budget_tokens: 20_000 },
      })
    ).refusal,
  ).toBe("cap-exceeded");
  expect(proxy.provider.requests.slice(4).map(({ path }) => path)).toEqual(["/v1/messages/count_tokens"]);
});

/** Under a $0.10 cap, `first` holds $0.062 and `large` waits for $0.082. */
async function startWithWaitingLargeCall() {
  const proxy = await startProxy({ dailyCapUsd: 0.1 });
  const finishCallbacks = proxy.provider.holdCalls(MINIMAL_USAGE);
  const replies = [];
  const startCall = (user, max_tokens) => void replies.push(proxy.callEndpoint("chat", { user, max_tokens }));
  startCall("verifying", 10);
  (await waitUntil(() => finishCallbacks[0]))();
  await replies[0];
  startCall("first", 6000);
  await waitUntil(() => finishCallbacks.length === 2);
  startCall("large", 8000);
  await proxy.waitForQueueLength(1);
  return { proxy, finishCallbacks, replies, startCall };
}

test("a call that fits does not queue behind one that does not", async () => {
  const { proxy, finishCallbacks, replies, startCall } = await startWithWaitingLargeCall();
  startCall("small", 3000);
  await waitUntil(() => finishCallbacks.length === 3);
  expect((await proxy.callEndpoint("chat", { max_tokens: 8000, n: 2 })).headers["x-should-retry"]).toBe("false");

  for (const index of [1, 2, 3]) (await waitUntil(() => finishCallbacks[index]))();
  expect((await Promise.all(replies)).map(({ status }) => status)).toEqual([200, 200, 200, 200]);
  expect(getForwardedUsers(proxy)).toEqual(["verifying", "first", "small", "large"]);
});

test("after 30 s, later calls overtake a waiting call only with budget that it does not need", async () => {
  const { proxy, finishCallbacks, replies, startCall } = await startWithWaitingLargeCall();
  proxy.purser.clock.advance({ seconds: 30 });
  startCall("tiny", 1000);
  await waitUntil(() => finishCallbacks.length === 3);
  startCall("small", 1000);
  await proxy.waitForQueueLength(2);

  for (const index of [1, 2, 3, 4]) (await waitUntil(() => finishCallbacks[index]))();
  await Promise.all(replies);
  expect(getForwardedUsers(proxy)).toEqual(["verifying", "first", "tiny", "large", "small"]);
});

test("sixty concurrent calls are all admitted under a cap that fits three holds", async () => {
  const proxy = await startProxy({ dailyCapUsd: 0.04 });
  let maxCommittedUsd = 0;
  proxy.provider.answer = async (request) => {
    maxCommittedUsd = Math.max(maxCommittedUsd, (await proxy.purser.getBudget()).windows.daily.committedUsd);
    return buildDefaultReply(request, MINIMAL_USAGE);
  };
  const replies = await Promise.all(Array.from({ length: 60 }, () => proxy.callEndpoint("chat")));
  expect(replies.filter(({ status }) => status === 200)).toHaveLength(60);
  expect(maxCommittedUsd).toBeLessThanOrEqual(0.04);
  expect(proxy.purser.listAlerts("cap-refused")).toEqual([]);
});

test("an agent at its own cap blocks no other agent, and gets a retryable refusal after 240 s", async () => {
  const proxy = await startProxy({ steps: [buildAgentCapStep("scout", 0.02)] });
  const other = await proxy.purser.addAgent("other");
  const finishCallbacks = proxy.provider.holdCalls();
  proxy.startCall("chat");
  await waitUntil(() => finishCallbacks.length === 1);
  const queuedReply = proxy.callEndpoint("chat");
  await proxy.waitForQueueLength(1);

  proxy.provider.answer = (request) => buildDefaultReply(request);
  expect((await proxy.callEndpoint("chat", {}, { token: other.token })).status).toBe(200);
  await proxy.waitForQueueLength(1);
  proxy.purser.clock.advance({ seconds: 240 });
  const headers = { "x-should-retry": "true", "retry-after": "1" };
  expect(await queuedReply).toMatchObject({ status: 429, refusal: "cap-exceeded", headers });
});

test("a freeze, a revoked token, a client disconnect and a shutdown each end a wait at no cost", async () => {
  const proxy = await startProxy({ dailyCapUsd: 0.02 });
  const [frozen, revoked] = [await proxy.purser.addAgent("frozen"), await proxy.purser.addAgent("revoked")];
  const finishCallbacks = proxy.provider.holdCalls();
  proxy.startCall("chat");
  await waitUntil(() => finishCallbacks.length === 1);
  const replyAtShutdown = proxy.callEndpoint("chat");
  await proxy.waitForQueueLength(1);
  const [frozenReply, revokedReply] = [frozen, revoked].map(({ token }) =>
    proxy.callEndpoint("chat", {}, { token: token }),
  );
  const disconnectingCall = proxy.startCall("chat");
  await proxy.waitForQueueLength(4);

  await proxy.purser.freeze("frozen");
  expect((await frozenReply).refusal).toBe("frozen");
  disconnectingCall.request.destroy();
  await proxy.waitForQueueLength(2);
  await proxy.purser.call("DELETE", "/agents/revoked");
  await proxy.waitForQueueLength(2);
  proxy.purser.clock.advance({ seconds: 1 });
  expect((await revokedReply).status).toBe(401);

  const restarted = proxy.purser.restart();
  expect((await replyAtShutdown).refusal).toBe("lease-liveness-unconfirmed");
  finishCallbacks[0]();
  await restarted;
  expect(await proxy.purser.listCalls()).toHaveLength(1);
});

test("clampOutput lowers each API's output limit to what fits, and changes nothing else", async () => {
  const proxy = await startProxy({ dailyCapUsd: 0.1, agent: { clampOutput: true, keepOutputLimit: true } });
  proxy.provider.answer = (request) => buildDefaultReply(request, { input: 1, output: 0, words: [] });
  const cases = [
    ["chat", { max_tokens: 50_000, n: 2 }, (json) => json.max_tokens * 2],
    ["chat", { max_tokens: undefined }, (json) => json.max_completion_tokens],
    ["responses", { max_output_tokens: undefined }, (json) => json.max_output_tokens],
    ["messages", { max_tokens: 32_000 }, (json) => json.max_tokens],
    ["gemini", { generationConfig: undefined }, (json) => json.generationConfig.maxOutputTokens],
  ];
  for (const [endpoint, fields, getOutputLimit] of cases) {
    const { reserveUsd } = await proxy.callAndSettle(endpoint, fields);
    expect(reserveUsd).toBeLessThanOrEqual(0.1);
    expect(getOutputLimit(proxy.provider.requests.at(-1).json) / 100_000).toBeCloseTo(reserveUsd - 0.0021, 3);
    expect(reserveUsd).toBeGreaterThan(0.0999);
  }

  await proxy.callAndSettle("chat");
  expect(proxy.provider.requests.at(-1).json.max_tokens).toBe(1000);
  const thinking = { type: "enabled", budget_tokens: 20_000 };
  expect((await proxy.callEndpoint("messages", { max_tokens: 32_000, thinking })).refusal).toBe("cap-exceeded");
  expect((await proxy.callEndpoint("chat", { max_tokens: 50_000, n: 2 }, { token: proxy.purser.token })).refusal).toBe(
    "cap-exceeded",
  );
});

test("an agent with topUpWaitSeconds alerts the operator and waits that long for a top-up", async () => {
  const proxy = await startProxy({ dailyCapUsd: 0.01, agent: { topUpWaitSeconds: 120 } });
  const timedOutReply = proxy.callEndpoint("chat");
  await proxy.waitForQueueLength(1);
  expect(proxy.purser.listAlerts("cap-refused")).toHaveLength(1);
  expect((await proxy.callEndpoint("chat", { max_tokens: 100 })).status).toBe(200);
  await proxy.waitForQueueLength(1);
  proxy.purser.clock.advance({ seconds: 120 });
  expect(await timedOutReply).toMatchObject({ refusal: "cap-exceeded", headers: { "x-should-retry": "false" } });

  const admittedReply = proxy.callEndpoint("chat");
  await proxy.waitForQueueLength(1);
  await applyTopUp(proxy);
  expect((await admittedReply).status).toBe(200);
});

test("a call is charged to the flow that it names, and waits through that flow's review for a top-up", async () => {
  const proxy = await startProxy({ agent: { topUpWaitSeconds: 120 } });
  const scout = proxy.purser.withToken(proxy.token);
  const flow = { controllerId: "scout", ownerKey: "o", idempotencyKey: "k", goal: "g", budgetUsd: 0.015 };
  const { flowId, revision } = (await scout.post("/flows", flow)).body;
  const options = { headers: { "x-purser-flow": flowId } };
  expect((await proxy.callEndpoint("chat", {}, options)).refusal).toBe("flow-not-active");
  await scout.post(`/flows/${flowId}/start`, { expectedRevision: revision, currentStep: "work" });
  expect(await proxy.callAndSettle("chat", {}, options)).toMatchObject({ flowId, costUsd: 0.006 });

  const queuedReply = proxy.callEndpoint("chat", {}, options);
  await proxy.waitForQueueLength(1);
  expect((await scout.get(`/flows/${flowId}`)).body.status).toBe("waiting");
  await proxy.purser.apply({ action: "top-up", amountUsd: 1, scope: `flow:${flowId}` });
  expect((await queuedReply).status).toBe(200);
});

test("an agent can have 500 calls waiting, and the next is refused immediately", async () => {
  const proxy = await startProxy({ dailyCapUsd: 0.02 });
  proxy.provider.holdCalls();
  for (let count = 0; count < 501; count++) proxy.startCall("chat");
  await proxy.waitForQueueLength(500);
  expect(await proxy.callEndpoint("chat")).toMatchObject({
    refusal: "cap-exceeded",
    headers: { "x-should-retry": "true" },
  });
});
