import fs from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { BILLING_UNIT_ROWS, listPricedMediaFees, MEDIA_FEE_ROWS } from "../../src/contracts/billing-units";
import { parsePriceList } from "../../src/reporting/price-feeds/parse-price-list";
import { hasRecordedData, RECORDED_DATA_DIRECTORY } from "../support/helpers";
import { createLiteLlmEntry } from "./support";

const DOORS_BY_PROVIDER = new Map(
  ["openai", "anthropic", "gemini", "groq", "openrouter"].map((name) => [name, [name]]),
);
const parseList = (list) =>
  parsePriceList(Buffer.from(typeof list === "string" ? list : JSON.stringify(list)), DOORS_BY_PROVIDER);
const listPoints = ({ byProvider }) =>
  JSON.parse(JSON.stringify(byProvider.flatMap(([, models]) => models.map(({ point }) => point))));
const createOpenRouterEntry = (id, pricing, fields = {}) => ({ id, context_length: 8000, pricing, ...fields });

test("LiteLLM's rates, bands, tiers and limits are parsed into a price point", () => {
  const entry = createLiteLlmEntry(3, 15, {
    litellm_provider: "anthropic",
    cache_read_input_token_cost: 3e-7,
    cache_creation_input_token_cost: 3.75e-6,
    cache_creation_input_token_cost_above_1hr: 6e-6,
    input_cost_per_token_above_200k_tokens: 6e-6,
    output_cost_per_token_above_200k_tokens: 22.5e-6,
    input_cost_per_token_priority: 5.1e-6,
    output_cost_per_token_priority: 30e-6,
    provider_specific_entry: { us: 1.1 },
    search_context_cost_per_query: { search_context_size_low: 0.01, search_context_size_high: 0.025 },
    max_input_tokens: 200_000,
  });
  expect(listPoints(parseList({ "anthropic/c-20250101": entry }))).toEqual([
    {
      modelId: "c-20250101",
      inPerMtok: 3,
      outPerMtok: 15,
      cachedInPerMtok: 0.3,
      cacheWritePerMtok: 3.75,
      cacheWrite1hPerMtok: 6,
      longContext: { aboveTokens: 200_000, inPerMtok: 6, outPerMtok: 22.5 },
      tiers: { priority: 2, us: 1.1 },
      perSearchUsd: 0.025,
      maxInputTokens: 200_000,
      maxOutputTokens: 200_000,
    },
  ]);
});

test.each(BILLING_UNIT_ROWS.filter(({ replacesTokens }) => !replacesTokens))(
  "the price of $unit is read from each of its feedFields",
  ({ side, priceField, feedFields }) => {
    const [listedUsd, expectedPrice] = side === "fee" ? [0.02, 0.02] : [3e-6, 3];
    const lists = [
      ...feedFields.litellm.map((field) => ({ m: createLiteLlmEntry(1, 2, { [field]: listedUsd }) })),
      ...feedFields.openrouter.map((field) => ({
        data: [
          createOpenRouterEntry("a/b", { prompt: "0.000001", completion: "0.000002", [field]: String(listedUsd) }),
        ],
      })),
    ];
    for (const list of lists) expect(listPoints(parseList(list))).toMatchObject([{ [priceField]: expectedPrice }]);
  },
);

test.each(MEDIA_FEE_ROWS)(
  "the fee for $unit is read only for a model that is not billed by tokens",
  ({ priceField, feedFields }) => {
    for (const field of feedFields.litellm) {
      const fee = { litellm_provider: "openai", mode: "image_generation", [field]: 0.001 };
      expect(listPoints(parseList({ media: fee, chat: createLiteLlmEntry(1, 2, { [field]: 0.001 }) }))).toEqual([
        { modelId: "media", inPerMtok: 0, outPerMtok: 0, [priceField]: 0.001 },
        { modelId: "chat", inPerMtok: 1, outPerMtok: 2 },
      ]);
    }
  },
);

test("the entries for an image model's sizes and qualities become one price", () => {
  const createVariant = (fields) => ({ litellm_provider: "openai", mode: "image_generation", ...fields });
  const list = parseList({
    "openai/hd/1024-x-1024/draw": createVariant({ input_cost_per_pixel: 1e-7 }),
    "openai/standard/1024-x-1792/draw": createVariant({ input_cost_per_image: 0.07 }),
    "openai/standard/1792-x-1024/draw": createVariant({ input_cost_per_image: 0.08 }),
  });
  expect(listPoints(list)).toMatchObject([{ modelId: "draw", perHdImageUsd: 0.1048576, perLargeImageUsd: 0.08 }]);
  expect(list.skipped).toEqual({ "an image size or quality of another entry": 2 });
});

test("a long-context band that raises only the output rate is kept", () => {
  const [point] = listPoints(
    parseList({ m: createLiteLlmEntry(1, 2, { output_cost_per_token_above_128k_tokens: 4e-6 }) }),
  );
  expect(point.longContext).toEqual({ aboveTokens: 128_000, inPerMtok: 1, outPerMtok: 4 });
});

test("an unusable entry is counted under its skip reason, and never priced at $0", () => {
  const list = parseList({
    sample_spec: createLiteLlmEntry(0, 0),
    good: createLiteLlmEntry(1, 2, { cache_read_input_token_cost: 0 }),
    embedder: createLiteLlmEntry(0.02, 0, { mode: "embedding" }),
    GOOD: createLiteLlmEntry(5, 5),
    zero: createLiteLlmEntry(0, 0),
    "half-zero": createLiteLlmEntry(1, 0),
    "no-output": createLiteLlmEntry(1, 2, { output_cost_per_token: null }),
    speech: createLiteLlmEntry(1, 2, { mode: "audio_speech" }),
    "per-million": createLiteLlmEntry(2.5e6, 1e7),
    "non-numeric": createLiteLlmEntry(1, 2, { input_cost_per_token: "ask us" }),
    "two\nlines": createLiteLlmEntry(1, 2),
    "*": createLiteLlmEntry(0.01, 0.01),
    "no-provider": createLiteLlmEntry(1, 2, { litellm_provider: undefined }),
    "no-door": createLiteLlmEntry(1, 2, { litellm_provider: "bedrock" }),
  });
  expect(listPoints(list)).toEqual([
    { modelId: "good", inPerMtok: 1, outPerMtok: 2 },
    { modelId: "embedder", inPerMtok: 0.02, outPerMtok: 0 },
  ]);
  expect(list.skipped).toEqual({
    "not a model": 2,
    "listed twice": 1,
    "listed at $0, but not as a free model": 2,
    "no fixed price per token": 1,
    "not billed by tokens alone": 1,
    "a rate looks like a unit mistake": 1,
    malformed: 2,
    "no door for its provider": 1,
    "no litellm_provider": 1,
  });
});

test("in the openrouter format, only a :free model is free and the most expensive override applies", () => {
  const zeroPricing = { prompt: "0", completion: "0" };
  const overrides = [
    { min_prompt_tokens: 4000, prompt: "0.000004", completion: "0.000009" },
    { utc_start: "01:00", prompt: "0.000002" },
  ];
  const list = parseList({
    data: [
      createOpenRouterEntry("a/b:free", zeroPricing),
      createOpenRouterEntry("a/song", zeroPricing),
      createOpenRouterEntry("openrouter/auto", { prompt: "-1", completion: "-1" }),
      createOpenRouterEntry("a/fee", { prompt: "0.000001", completion: "0.000001", request: "0.005" }),
      createOpenRouterEntry("a/b", {
        prompt: "0.000001",
        completion: "0.000003",
        input_cache_write: "0.00000008",
        overrides,
      }),
    ],
  });
  const limits = { maxInputTokens: 8000, maxOutputTokens: 8000 };
  const longContext = { aboveTokens: 4000, inPerMtok: 4, outPerMtok: 9 };
  expect(listPoints(list)).toEqual([
    { modelId: "a/b:free", inPerMtok: 0, outPerMtok: 0, free: true, ...limits },
    { modelId: "a/fee", inPerMtok: 1, outPerMtok: 1, perRequestUsd: 0.005, ...limits },
    { modelId: "a/b", inPerMtok: 2, outPerMtok: 3, longContext, ...limits },
  ]);
});

test("a byte order mark and CRLF line endings do not affect parsing", () => {
  const list = { m: createLiteLlmEntry(1, 10) };
  expect(parseList(`\ufeff${JSON.stringify(list, null, 2).replaceAll("\n", "\r\n")}\r\n`)).toEqual(parseList(list));
});

test.each([
  ['{\n"a": 1,\n}', /malformed at line 3.*trailing comma/],
  ["// saved today\n{}", /line 1 must start with \{/],
])("the error for invalid JSON names its cause: %j", (text, message) => {
  expect(() => parseList(text)).toThrow(message);
});

describe.skipIf(!hasRecordedData)("the recorded public feeds", () => {
  const readRecordedFile = (file) => fs.readFileSync(path.join(RECORDED_DATA_DIRECTORY, file), "utf8");

  test.each([
    [
      "litellm-prices.json",
      2986,
      { modelId: "gpt-4o-2024-05-13", inPerMtok: 5, outPerMtok: 15, maxOutputTokens: 4096 },
    ],
    ["openrouter-models.json", 364, { modelId: "anthropic/claude-sonnet-4.5", inPerMtok: 3, cacheWritePerMtok: 3.75 }],
  ])("every entry of %s is parsed or counted as skipped", (file, entryCount, expectedPoint) => {
    const list = parseList(readRecordedFile(file));
    const points = listPoints(list);
    expect(Object.values(list.skipped).reduce((sum, count) => sum + count, points.length)).toBe(entryCount);
    expect(points.length).toBeGreaterThan(290);
    expect(points).toContainEqual(expect.objectContaining(expectedPoint));
    const tokenPoints = points.filter((point) => listPricedMediaFees(point).length === 0);
    expect(tokenPoints.filter(({ inPerMtok, modelId }) => inPerMtok === 0 && !/[:/]free$/.test(modelId))).toEqual([]);
    expect(list.skipped).not.toHaveProperty("malformed");
  });

  test("every model with tiered_pricing or a request fee is usable", () => {
    const entries = Object.entries(JSON.parse(readRecordedFile("litellm-prices.json"))).filter(
      ([, entry]) => entry.mode === "chat" && (entry.tiered_pricing || entry.input_cost_per_request),
    );
    const doorsByProvider = new Map(entries.map(([, { litellm_provider }]) => [litellm_provider, [litellm_provider]]));
    const list = parsePriceList(Buffer.from(JSON.stringify(Object.fromEntries(entries))), doorsByProvider);
    expect(entries.length).toBeGreaterThan(20);
    expect(list.skipped).toEqual({});
  });

  test.each([1e6, 1e3, 1e-3, 1e-6])("a list is rejected if its rates are scaled by %d", (factor) => {
    const scaleRate = (key, value) =>
      /cost|^(prompt|completion|input_cache)/.test(key) && value > 0 ? value * factor : value;
    for (const file of ["litellm-prices.json", "openrouter-models.json"])
      expect(() => parseList(JSON.parse(readRecordedFile(file), scaleRate)), file).toThrow(
        /its unit cannot be dollars per token/,
      );
  });
});
