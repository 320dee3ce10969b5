import { expect, test } from "vitest";
import { answerWithRateLimit, CACHE_HIT, MODELS, startUsageProxy, UNCACHED } from "./support";

/** Starts a proxy whose agent has made ten calls with `usage` on each of the last two days. */
async function startWithHistory(usage = UNCACHED) {
  const proxy = await startUsageProxy();
  await proxy.runDays(2, () => proxy.sendCalls(10, usage));
  return proxy;
}

const expectFindings = ({ findings }, expectedUsdByKind) =>
  expect(findings.map(({ kind, agent, extraUsd }) => [kind, agent, extraUsd])).toEqual(
    Object.entries(expectedUsdByKind).map(([kind, usd]) => [kind, "scout", expect.closeTo(usd, 6)]),
  );

test("a broken prompt cache that takes a day from $10.50 to $17.96 is a cache-miss, also in the digest", async () => {
  const proxy = await startUsageProxy();
  const { purser } = proxy;
  await proxy.runDays(7, () => proxy.sendCalls(10, { cached: 216_232, written: 20_000, output: 60_675 }));
  await purser.runJob("digest");
  expect(purser.listAlerts("digest").at(-1).text).not.toContain("Unusual");

  await proxy.runDays(1, () => proxy.sendCalls(10, { written: 236_232, output: 60_675 }));
  const message =
    'scout read 0% of its input to "m" from the prompt cache, against 92% usually. It wrote 100% to the cache, against 8%. ' +
    "Check what changes near the start of its prompt, such as a timestamp or the order of its tools.";
  expect(await proxy.fetchInsights("period=yesterday")).toMatchObject({
    totalUsd: expect.closeTo(17.96, 3),
    baselineUsd: expect.closeTo(10.5, 3),
    findings: [{ kind: "cache-miss", agent: "scout", extraUsd: expect.closeTo(7.46, 3), message }],
  });
  await purser.runJob("digest");
  expect(purser.listAlerts("digest").at(-1).text).toContain(
    `Unusual day: scout spent $17.96, against $10.50 usually (/why yesterday).\nThe main cause added $7.46: ${message}`,
  );
});

test("one-hour cache writes of a broken cache are part of the cache-miss", async () => {
  const proxy = await startWithHistory({ cached: 20_000, written1h: 1000, output: 500 });
  await proxy.sendCalls(10, { written1h: 21_000, output: 500 });
  expectFindings(await proxy.fetchInsights(), { "cache-miss": 1.14 });
});

test("cache writes that the price has no rate for are a cache-miss, not estimates", async () => {
  const proxy = await startWithHistory({ cached: 20_000, output: 500 });
  await proxy.sendCalls(10, { written: 20_000, output: 500 });
  expectFindings(await proxy.fetchInsights(), { "cache-miss": 0.69 });
});

test("more calls are call-volume", async () => {
  const proxy = await startWithHistory();
  await proxy.sendCalls(25, UNCACHED);
  const insights = await proxy.fetchInsights();
  expectFindings(insights, { "call-volume": 0.675 });
  expect(insights.findings[0].message).toMatch(/^scout made 25 calls, against 10 usually\. If/);
});

test("a more expensive model is a model-change", async () => {
  const proxy = await startWithHistory();
  await proxy.sendCalls(12, UNCACHED, { model: "large" });
  const insights = await proxy.fetchInsights();
  expectFindings(insights, { "model-change": 2.16, "call-volume": 0.09 });
  expect(insights.findings[0].message).toContain(
    '12 calls to "large", against 0 usually. They cost $0.225 each, and its calls to "m" cost $0.045.',
  );
});

test("a higher price is a model-change", async () => {
  const proxy = await startWithHistory();
  await proxy.purser.apply({ action: "price-set", door: "anthropic", points: [{ ...MODELS[0], outPerMtok: 30 }] });
  await proxy.sendCalls(10, UNCACHED);
  expectFindings(await proxy.fetchInsights(), { "model-change": 0.15 });
});

test("longer prompts are context-growth, although their cached share falls", async () => {
  const proxy = await startWithHistory({ cached: 20_000, input: 1000, output: 500 });
  await proxy.sendCalls(10, { cached: 20_000, input: 41_000, output: 500 });
  const insights = await proxy.fetchInsights();
  expectFindings(insights, { "context-growth": 1.2 });
  expect(insights.findings[0].message).toContain('61,000 input tokens per call to "m", against 21,000');
});

test("longer replies are output-growth", async () => {
  const proxy = await startWithHistory(CACHE_HIT);
  await proxy.sendCalls(10, { ...CACHE_HIT, output: 4500 });
  expectFindings(await proxy.fetchInsights(), { "output-growth": 0.6 });
});

test("the repeats of a request loop are a repeated-request", async () => {
  const proxy = await startWithHistory();
  await proxy.sendCalls(9, UNCACHED);
  await proxy.sendCalls(31, UNCACHED, { requestId: "loop" });
  const insights = await proxy.fetchInsights();
  expectFindings(insights, { "repeated-request": 1.35 });
  expect(insights.findings[0].message).toContain('an identical request to "m" 30 times');
});

test("an expired hold is estimates", async () => {
  const proxy = await startWithHistory();
  const { purser } = proxy;
  await proxy.sendCalls(9, UNCACHED);
  await purser.withToken(proxy.token).reserve({ door: "anthropic", inputTokens: 10_000, maxOutputTokens: 61_000 });
  purser.clock.advance({ minutes: 16 });
  await purser.runJob("reserveExpiry");
  expectFindings(await proxy.fetchInsights(), { estimates: 0.9 });
});

test("failed calls change no finding", async () => {
  const proxy = await startWithHistory();
  await proxy.sendCalls(10, UNCACHED);
  proxy.provider.answer = answerWithRateLimit;
  await proxy.sendCalls(10, UNCACHED);
  expect(await proxy.fetchInsights()).toMatchObject({ totalUsd: 0.45, baselineUsd: 0.45, findings: [] });
});

test("a cheaper period has a negative finding with no advice", async () => {
  const proxy = await startWithHistory();
  await proxy.sendCalls(4, UNCACHED);
  expect((await proxy.fetchInsights()).findings).toEqual([
    { kind: "call-volume", agent: "scout", extraUsd: -0.27, message: "scout made 4 calls, against 10 usually." },
  ]);
});
