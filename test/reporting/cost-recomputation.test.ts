import { expect, test } from "vitest";
import { createAllowanceStep } from "../proxy/holds/support";
import { MODEL_M_WITH_LIMITS, startProxy } from "../proxy/proxy-fixture";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { fetchSummary, insertCalls, parseCsv, withCost } from "./support";

const toNanos = (decimalUsd) => BigInt(decimalUsd.replace(".", ""));

/** The formula of docs/reference/reports.md, from nothing but the row. */
function recomputeNanos(row) {
  const listedItems = Object.keys(row)
    .filter((column) => column.endsWith("_quantity") && row[column] !== "")
    .map((column) => column.replace(/_quantity$/, ""))
    .map((unit) => [unit, row[`${unit}_quantity`], row[`${unit}_usd_each`] ?? row[`${unit}_usd_per_mtok`]]);
  const furtherItems = row.further_line_items ? row.further_line_items.split(" ").map((item) => item.split(":")) : [];
  let [tokenCost, feeNanos] = [0n, toNanos(row.allowance_usd)];
  for (const [unit, quantity, rate] of [...listedItems, ...furtherItems]) {
    if (`${unit}_usd_each` in row) feeNanos += BigInt(quantity) * toNanos(rate);
    else tokenCost += BigInt(quantity) * toNanos(rate) * BigInt(Math.round(row.tier_multiplier * 1e6));
  }
  return (tokenCost + 10n ** 12n - 1n) / 10n ** 12n + feeNanos;
}

const buildChatReply = (usage, fields = {}) => ({
  choices: [],
  usage: { prompt_tokens: 1001, completion_tokens: 503, ...usage },
  ...fields,
});
const buildMessageReply = (usage, fields = {}) => ({
  type: "message",
  usage: { input_tokens: 1001, output_tokens: 503, ...usage },
  ...fields,
});

test("every row of an export has what recomputes its cost", async () => {
  const longContext = { aboveTokens: 2000, inPerMtok: 2.3, outPerMtok: 15 };
  const proxy = await startProxy({
    points: [
      { ...MODEL_M_WITH_LIMITS, longContext, tiers: { priority: 1.75, flex: 0.5, fast: 6, us: 1.1 } },
      { modelId: "fallback", inPerMtok: 5, outPerMtok: 25, perRequestUsd: 0.002 },
    ],
    steps: [createAllowanceStep("anthropic"), createAllowanceStep("openai")],
  });
  const { purser } = proxy;
  const iterations = [
    { type: "message", model: "m", input_tokens: 900, output_tokens: 30 },
    { type: "fallback_message", model: "fallback", input_tokens: 1001, output_tokens: 503 },
  ];
  const searchReply = {
    status: "completed",
    usage: buildMessageReply({}).usage,
    output: [{ type: "web_search_call" }],
  };
  for (const [endpoint, reply, fields] of [
    ["messages", buildMessageReply({ cache_creation_input_tokens: 700, cache_read_input_tokens: 99 })],
    [
      "messages",
      buildMessageReply({ cache_read_input_tokens: 5000, speed: "fast", inference_geo: "us" }),
      { speed: "fast" },
    ],
    ["chat", buildChatReply({}, { service_tier: "flex" })],
    ["chat", buildChatReply({ prompt_tokens_details: { audio_tokens: 300 } })],
    ["messages", buildMessageReply({ iterations }, { model: "fallback" }), { fallbacks: [{ model: "fallback" }] }],
    ["responses", searchReply, { tools: [{ type: "web_search" }] }],
    [
      "responses",
      { ...searchReply, output: [{ type: "code_interpreter_call" }] },
      { tools: [{ type: "code_interpreter" }] },
    ],
    ["openrouter", buildChatReply({ cost: 0.0001 })],
    ["openrouter", buildChatReply({ cost: 0.0123 })],
  ]) {
    proxy.provider.answer = () => reply;
    await proxy.callAndSettle(endpoint, fields);
  }
  const reserve = async (modelId) =>
    (await purser.post("/routing-spend/reserve", { door: "openai", modelId, inputTokens: 9, maxOutputTokens: 9 })).body;
  const settle = ({ reserveId }) =>
    purser.post("/routing-spend/settle", { reserveId, inputTokens: 7, outputTokens: 3 });
  await settle(await reserve("fallback"));
  await purser.post("/routing-spend/release", { reserveId: (await reserve("fallback")).reserveId });
  await purser.apply({ action: "price-set", door: "openai", points: [{ modelId: "m", inPerMtok: 3, outPerMtok: 7 }] });
  await reserve("fallback");
  purser.clock.advance({ days: 50 });
  await purser.runJob("reserveExpiry");
  await settle(await reserve("m"));

  const rows = parseCsv((await purser.get("/routing-spend/export.csv")).body);
  expect(rows.map(({ cost_basis }) => cost_basis)).toEqual([
    ...Array(8).fill("usage"),
    "stated",
    "usage",
    "usage",
    "hold",
    "usage",
  ]);
  for (const row of rows.filter(({ cost_basis }) => cost_basis === "usage"))
    expect(recomputeNanos(row), row.reserve_id).toBe(toNanos(row.cost_usd));
  expect(rows[0]).toMatchObject({ cache_write_tokens: "700", cache_write_usd_per_mtok: "1.250000000" });
  expect(rows[1]).toMatchObject({ tier_multiplier: "6.6", input_usd_per_mtok: "2.300000000" });
  expect(rows[4].further_line_items).toBe("input:900:1.000000000 output:30:10.000000000");
  expect(rows[6].allowance_usd).toBe("0.500000000");
  expect(rows[8]).toMatchObject({ stated_cost_usd: "0.012300000", cost_usd: "0.012300000" });
  expect(rows.at(-1)).toMatchObject({ stale_price: "true", input_usd_per_mtok: "3.750000000" });
  expect((await fetchSummary(purser)).cacheWriteTokens).toBe(700);
});

test("a call without line items has unknown cache writes, also after a correction", async () => {
  const purser = await startPurser();
  const { store, ledger, calls } = purser.worker;
  const call = { at: "2024-07-01T08:00:00Z", isUnitemized: true, ...withCost(1) };
  await insertCalls(purser.worker, [call, call]);
  await store.write((transaction) => ledger.correct(transaction, calls.findById(2), 5n));

  expect(await fetchSummary(purser)).toMatchObject({ calls: 2, unitemizedCalls: 2 });
  expect(await purser.listCalls()).toMatchObject([{ cacheWriteTokens: null }, { cacheWriteTokens: null }]);
  expect(parseCsv((await purser.get("/routing-spend/export.csv")).body)).toMatchObject([
    { cost_basis: "unitemized", cache_write_tokens: "", input_quantity: "" },
    { cost_basis: "correction", cache_write_tokens: "", input_quantity: "" },
  ]);
  expect((await runCli(purser, ["spend", "2024-07"])).stdout).toContain("Cache writes are unknown for 2 calls");
});
