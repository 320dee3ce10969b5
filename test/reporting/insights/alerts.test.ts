import fs from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { runConcurrentCalls } from "../../proxy/holds/support";
import { startProxy } from "../../proxy/proxy-fixture";
import { postgresTest } from "../../support/database";
import { hasRecordedData, RECORDED_DATA_DIRECTORY } from "../../support/helpers";
import { buildDefaultReply } from "../../support/provider-replies";
import { answerWithRateLimit, CACHE_HIT, CACHE_MISS, MODELS, startUsageProxy, UNCACHED } from "./support";

const FREEZE_ACTIONS = [{ kind: "freeze", scope: "agent:scout" }];
const SAME_REQUEST = { requestId: "same" };

async function listInsightAlerts(...pursers) {
  for (const { worker } of pursers) await worker.store.write(() => {});
  return pursers.flatMap(({ alerts }) => alerts).filter(({ kind }) => /^(cache-miss|repeated-request)$/.test(kind));
}

describe("a prompt cache", () => {
  async function startWithWorkingCache() {
    const proxy = await startUsageProxy();
    await proxy.sendCalls(1, CACHE_MISS);
    await proxy.sendCalls(5, CACHE_HIT);
    return proxy;
  }

  test.each([
    ["is rewritten by every call", CACHE_MISS],
    ["is no longer requested", { input: 21_000, output: 500 }],
    ["keeps only a short prefix", { cached: 3000, written: 18_000, output: 500 }],
  ])("that %s alerts once, within 20 calls", async (_, usage) => {
    const proxy = await startWithWorkingCache();
    await proxy.sendCalls(8, usage);
    await proxy.purser.restart();
    await proxy.sendCalls(5, usage);
    expect(await listInsightAlerts(proxy.purser)).toMatchObject([
      { kind: "cache-miss", actions: FREEZE_ACTIONS, fields: { usualCachedPercent: 95, usualCallCostUsd: 0.01725 } },
    ]);
    await proxy.sendCalls(30, usage);
    expect(await listInsightAlerts(proxy.purser)).toHaveLength(1);
  });

  test("that expires during each pause raises no alert", async () => {
    const proxy = await startWithWorkingCache();
    for (let index = 0; index < 20; index++) {
      proxy.purser.clock.advance({ minutes: 6 });
      await proxy.sendCalls(1, CACHE_MISS);
    }
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });

  test("that new conversations miss raises no alert", async () => {
    const proxy = await startWithWorkingCache();
    for (let index = 0; index < 15; index++) {
      await proxy.sendCall(CACHE_MISS);
      await proxy.sendCall(CACHE_HIT);
    }
    await proxy.sendCalls(40, CACHE_HIT);
    for (let index = 0; index < 15; index++)
      await proxy.sendCall(CACHE_MISS, { headers: { "x-claude-code-session-id": `session-${index}` } });
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });

  test("that parallel conversations miss at once raises no alert", async () => {
    const proxy = await startWithWorkingCache();
    await runConcurrentCalls(proxy, 20, () => proxy.sendCall(CACHE_MISS), { roundSeconds: 5 });
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });

  test("that never or seldom hit raises no alert", async () => {
    const proxy = await startUsageProxy();
    await proxy.sendCalls(20, UNCACHED);
    for (let index = 0; index < 4; index++) {
      await proxy.sendCalls(4, UNCACHED);
      await proxy.sendCall(CACHE_HIT);
    }
    await proxy.sendCalls(20, UNCACHED);
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });
});

describe("a repeated request", () => {
  test("alerts once, within 20 calls, also between other requests", async () => {
    const proxy = await startUsageProxy();
    for (let index = 0; index < 13; index++) {
      await proxy.sendCall(UNCACHED, SAME_REQUEST);
      await proxy.sendCall(UNCACHED);
      proxy.purser.clock.advance({ seconds: 20 });
    }
    expect(await listInsightAlerts(proxy.purser)).toMatchObject([
      { kind: "repeated-request", actions: FREEZE_ACTIONS, fields: { repeatCount: 12, callCostUsd: 0.045 } },
    ]);
    await proxy.sendCalls(30, UNCACHED, SAME_REQUEST);
    expect(await listInsightAlerts(proxy.purser)).toHaveLength(1);
  });

  test("is not a loop if the requests only have the same length", async () => {
    const proxy = await startUsageProxy();
    for (let requestId = 100; requestId < 125; requestId++) await proxy.sendCall(UNCACHED, { requestId });
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });

  test("is not a loop if it is a retry after an error", async () => {
    const proxy = await startUsageProxy();
    const { answer } = proxy.provider;
    proxy.provider.answer = answerWithRateLimit;
    await proxy.sendCalls(25, UNCACHED, SAME_REQUEST);
    proxy.provider.answer = answer;
    expect(await proxy.sendCall(UNCACHED, SAME_REQUEST)).toBe(200);
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });

  test("is not a loop if it is a parallel sample", async () => {
    const proxy = await startUsageProxy();
    await runConcurrentCalls(proxy, 30, () => proxy.sendCall(UNCACHED, SAME_REQUEST));
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });

  test.each([5, 60])("is not a loop if it is a health check every %i minutes", async (minutes) => {
    const proxy = await startUsageProxy();
    for (let index = 0; index < 25; index++) {
      await proxy.sendCalls(1, UNCACHED, SAME_REQUEST);
      proxy.purser.clock.advance({ minutes });
    }
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });
});

postgresTest("three workers behind a round-robin balancer raise each alert once, within 20 calls", async () => {
  const proxy = await startUsageProxy();
  const { purser } = proxy;
  const pursers = [purser, await purser.startPeer(), await purser.startPeer()];
  async function sendBalancedCalls(callCount, usage, options = {}) {
    for (let index = 0; index < callCount; index++)
      expect(await proxy.sendCall(usage, { ...options, target: pursers[index % pursers.length] })).toBe(200);
  }
  const listKinds = async () => (await listInsightAlerts(...pursers)).map(({ kind }) => kind).sort();

  await proxy.sendCalls(8, { output: 10, input: 10 }, { requestId: "a few samples on one worker" });
  expect(await listKinds()).toEqual([]);
  await sendBalancedCalls(5, CACHE_HIT);
  await sendBalancedCalls(13, CACHE_MISS);
  expect(await listKinds()).toEqual(["cache-miss"]);
  for (const callCount of [18, 21]) {
    await sendBalancedCalls(callCount, UNCACHED, SAME_REQUEST);
    expect(await listKinds()).toEqual(["cache-miss", "repeated-request"]);
  }
});

const CLIENTS_DIRECTORY = path.join(RECORDED_DATA_DIRECTORY, "clients");

/** Builds a reply to `request` that reports `cached` of its `input` tokens as cache reads, in any of the three APIs. */
function buildCachedReply(request, input, cached) {
  const reply = buildDefaultReply(request, { input: request.path.includes("/messages") ? input - cached : input });
  const addCacheReads = (text) =>
    text
      .replace(/"promptTokenCount"/g, `"cachedContentTokenCount":${cached},$&`)
      .replace(
        /"input_tokens"/g,
        `"cache_read_input_tokens":${cached},"input_tokens_details":{"cached_tokens":${cached}},$&`,
      )
      .replaceAll("resp_1", "xxxxxxx")
      .replace('"output":[{', '$&"id":"xxxx",');
  return Array.isArray(reply) ? reply.map(addCacheReads) : JSON.parse(addCacheReads(JSON.stringify(reply)));
}

describe.skipIf(!hasRecordedData)("the recorded clients", () => {
  test("raise neither alert in 20 runs each, when every run has its own prompt and a cold cache", async () => {
    const proxy = await startProxy({ points: [{ ...MODELS[0], modelId: "*" }], dailyCapUsd: 10_000 });
    for (const file of fs.readdirSync(CLIENTS_DIRECTORY)) {
      const requests = JSON.parse(fs.readFileSync(path.join(CLIENTS_DIRECTORY, file), "utf8"));
      for (let runIndex = 0; runIndex < 20; runIndex++) {
        let cachedTokens = 0;
        proxy.provider.answer = (request) => {
          const inputTokens = Math.ceil(request.body.length / 4);
          if (/tokens$/i.test(request.path)) return buildDefaultReply(request, { input: inputTokens });
          const reply = buildCachedReply(request, inputTokens, Math.min(cachedTokens, inputTokens));
          cachedTokens = inputTokens;
          return reply;
        };
        for (const { url, body } of requests) {
          // The recordings have filler in place of text. This changes its letter, and keeps its length.
          const text = JSON.stringify(body).replace(/x{8,}/g, (filler) =>
            String.fromCharCode(97 + runIndex).repeat(filler.length),
          );
          expect(await proxy.sendRequest(url, text)).toMatchObject({ status: 200 });
        }
      }
    }
    expect((await proxy.waitForSettledCalls()).some(({ cachedInputTokens }) => cachedInputTokens > 0)).toBe(true);
    expect(await listInsightAlerts(proxy.purser)).toEqual([]);
  });
});
