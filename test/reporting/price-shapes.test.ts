import { expect, test } from "vitest";
import { parsePriceArguments } from "../../src/domain/plans/argument-parsers";
import { startPurser } from "../support/purser";
import { createLiteLlmEntry, startFakeServer } from "./support";

async function approveList(list) {
  const purser = await startPurser({ dailyCapUsd: 100 });
  await purser.post("/routing-spend/prices/import", list);
  const { renderedText } = await purser.apply({ action: "price-promote" });
  return { purser, renderedText };
}

/** Reserves and settles one call, and returns its hold and its booking. */
async function bookCall(purser, target, usage) {
  const { inputTokens, outputTokens } = usage;
  const { reserveId } = (await purser.reserve({ ...target, inputTokens, maxOutputTokens: outputTokens })).body;
  await purser.post("/routing-spend/settle", { reserveId, ...usage });
  return (await purser.get("/routing-spend/calls")).body.calls[0];
}

const setPrice = (purser, text) => purser.apply({ ...parsePriceArguments(text), keepKnown: true });
const CACHED_USAGE = { inputTokens: 100_000, cachedInputTokens: 98_000, outputTokens: 500 };

test("each range of tiered_pricing prices the whole call at its own rates", async () => {
  const createRange = (range, inPerMtok, cachedInPerMtok) => ({
    range,
    input_cost_per_token: inPerMtok / 1e6,
    output_cost_per_token: (10 * inPerMtok) / 1e6,
    cache_read_input_token_cost: cachedInPerMtok / 1e6,
  });
  const ranges = [
    createRange([128_000, 1e6], 4, 1),
    createRange([0, 32_000], 1, 0.1),
    createRange([32_000, 128_000], 2, 0.2),
  ];
  const { purser, renderedText } = await approveList({ q: { litellm_provider: "openai", tiered_pricing: ranges } });
  expect(renderedText).toContain("$2.00 / $20.00 above 32000 and $4.00 / $40.00 (cached $1.00) above 128000");

  for (const [inputTokens, cachedInputTokens, costUsd] of [
    [32_000, 0, 0.042],
    [100_000, 50_000, 0.13],
    [200_000, 100_000, 0.54],
  ]) {
    const usage = { inputTokens, cachedInputTokens, outputTokens: 1000 };
    expect(await bookCall(purser, { modelId: "q" }, usage)).toMatchObject({ costUsd, estimated: false });
  }
});

test("a request fee is held and booked, also in place of an input rate", async () => {
  const { purser } = await approveList({ online: createLiteLlmEntry(0, 2, { input_cost_per_request: 0.005 }) });
  const call = await bookCall(purser, { modelId: "online" }, { inputTokens: 500, outputTokens: 1000 });
  expect(call).toMatchObject({ reserveUsd: 0.007, costUsd: 0.007, estimated: false });
});

test("OpenRouter's feed is read with its embeddings models, and without models billed by time", async () => {
  const createModel = (id, output, completion) => ({
    id,
    context_length: 8192,
    architecture: { output_modalities: [output] },
    pricing: { prompt: "0.00000002", completion },
  });
  const models = [createModel("a/embed", "embeddings", "0"), createModel("a/speech", "speech", "0.0001")];
  const server = await startFakeServer({
    "/api/v1/models": ({ query }) => ({ data: query.output_modalities === "all" ? models : [] }),
  });
  const priceFeeds = [{ format: "openrouter", url: `${server.url}/api/v1/models` }];
  const purser = await startPurser({ settings: { priceFeeds } });
  await purser.runDueJobs();
  expect((await purser.get("/routing-spend/prices/observed")).body.prices).toMatchObject([
    { modelId: "a/embed", inPerMtok: 0.02, outPerMtok: 0, maxInputTokens: 8192 },
  ]);
});

test("prices set offers the cache rates that Anthropic documents", async () => {
  const purser = await startPurser({ doors: ["anthropic"] });
  const { renderedText } = await setPrice(purser, "anthropic NEW 6 30");
  expect(renderedText).toContain("cached $0.60, cache write $7.50, 1 h write $12.00");
  const call = await bookCall(purser, { door: "anthropic", modelId: "NEW" }, CACHED_USAGE);
  expect(call).toMatchObject({ costUsd: 0.0858, estimated: false });
});

test("prices set offers the cached rate that a list has for the same input rate", async () => {
  const purser = await startPurser();
  const list = { NEW: createLiteLlmEntry(6, 30, { cache_read_input_token_cost: 3e-6 }) };
  await purser.post("/routing-spend/prices/import", list);
  expect((await setPrice(purser, "openai NEW 6 30")).renderedText).toContain("cached $3.00");
});

test("without a known cached rate, the plan shows how to add one and a cached booking is estimated", async () => {
  const purser = await startPurser();
  expect((await setPrice(purser, "openai NEW 6 30")).renderedText).toContain("prices set openai NEW 6 30 0.6");
  expect(await bookCall(purser, { modelId: "NEW" }, CACHED_USAGE)).toMatchObject({ costUsd: 0.615, estimated: true });
});

test("an entered cached rate takes precedence, and a door's fallback price gets none", async () => {
  const purser = await startPurser({ doors: ["anthropic"] });
  expect((await setPrice(purser, "anthropic NEW 6 30 1.5")).renderedText).toContain("cached $1.50");
  expect((await setPrice(purser, "anthropic * 6 30")).renderedText).not.toContain("cached");
});
