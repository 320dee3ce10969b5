import http from "node:http";
import zlib from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ADMIN_TOKEN } from "../support/api";
import { startFakeProvider } from "../support/fake-provider";
import { waitUntil } from "../support/helpers";
import { createProcessFixture, runCli } from "../support/processes";
import { IS_LONG_RUN } from "./long-run";

const MIB = 2 ** 20;
const CHAT_PATH = "/doors/openai/v1/chat/completions";

/** Starts a worker with a 128 MiB heap, so that excessive allocation crashes it. */
async function startSmallHeapWorker() {
  const provider = await startFakeProvider();
  const doors = Object.fromEntries(["openai", "anthropic", "gemini"].map((door) => [door, { baseUrl: provider.url }]));
  const env = { PURSER_KEY_OPENAI: "k1", PURSER_KEY_ANTHROPIC: "k2", PURSER_KEY_GEMINI: "k3" };
  const fixture = await createProcessFixture({ settings: { doors }, env });
  const worker = fixture.spawn({ NODE_OPTIONS: "--max-old-space-size=128" });
  await waitUntil(fixture.isServing);
  await fixture.goLive({ doors: Object.keys(doors) });
  const { flowId } = (
    await fixture.post("/flows", { controllerId: "c", ownerKey: "o", idempotencyKey: "k", goal: "g" })
  ).body;
  return { provider, fixture, worker, flowId };
}

/** Returns the status code of a response, which may arrive before the request body is complete. */
function fetchStatusCode({ port }, path, body, headers = {}) {
  return new Promise((resolve, reject) => {
    const options = { method: "POST", agent: false, headers: { authorization: `Bearer ${ADMIN_TOKEN}`, ...headers } };
    const request = http.request(
      `http://127.0.0.1:${port}${path}`,
      options,
      ({ statusCode }) => (resolve(statusCode), request.destroy()),
    );
    request.on("error", reject);
    if (typeof body === "number") request.setHeader("content-length", body).write("{");
    else request.end(body);
  });
}

test("input that exceeds a limit is rejected without exhausting a small heap", async () => {
  const { provider, fixture, flowId } = await startSmallHeapWorker();
  const buildNestedArray = (depth) => "[".repeat(depth) + "]".repeat(depth);
  const buildArray = (count, item) => `[${Array(count).fill(item)}]`;
  const buildFlowBody = (fields) =>
    JSON.stringify({ controllerId: "c", ownerKey: "o", idempotencyKey: "k2", goal: "g", ...fields });

  // A numeric body is sent as its Content-Length, followed by only one byte.
  for (const [status, path, body, headers] of [
    [413, "/routing-spend/reserve", 2 * MIB],
    [413, "/routing-spend/plan", 5 * MIB],
    [413, "/routing-spend/prices/import", 1024 * MIB],
    [413, `/flows/${flowId}/resume-via-callback`, MIB],
    [413, CHAT_PATH, 1024 * MIB],
    [401, CHAT_PATH, 30 * MIB, { authorization: "" }],
    [401, "/routing-spend/plan", 3 * MIB, { authorization: "" }],
    [431, "/routing-spend/freeze", "{}", { authorization: "x".repeat(20_000) }],
    [413, CHAT_PATH, zlib.gzipSync(Buffer.alloc(100 * MIB, " ")), { "content-encoding": "gzip" }],
    [400, CHAT_PATH, `{"model":"m","messages":${buildNestedArray(MIB)}}`],
    [413, CHAT_PATH, `{"model":"m","messages":${buildArray(2 * MIB, "{}")}}`],
    [422, "/routing-spend/plan", `{"action":"batch","steps":${buildNestedArray(MIB / 2)}}`],
    [422, "/routing-spend/plan", `{"action":"price-set","door":"openai","points":${buildArray(MIB, "0")}}`],
    [422, "/routing-spend/plan", `{"action":"price-set","door":"openai","points":${buildArray(99_000, "{}")}}`],
    [
      422,
      "/routing-spend/reserve",
      JSON.stringify({ door: "openai", modelId: "m".repeat(MIB / 2), inputTokens: 1, maxOutputTokens: 1 }),
    ],
    [422, "/flows", buildFlowBody({ goal: "g".repeat(MIB / 2) })],
    [422, "/flows", buildFlowBody({ stateJson: { text: "s".repeat(MIB / 2) } })],
    [422, "/initiatives", `{"id":"i","title":"t","phases":${buildArray(99_000, "{}")}}`],
  ]) {
    expect(await fetchStatusCode(fixture, path, body, headers), `${path} ${String(body).slice(0, 60)}`).toBe(status);
  }

  expect([provider.requests, await fixture.listCalls()]).toEqual([[], []]);
  expect((await fixture.reserve()).status).toBe(201);
});

const RUN_COUNT = IS_LONG_RUN ? 50_000 : 1000;

test(
  `${RUN_COUNT} requests with a field replaced by arbitrary JSON never cause an internal error, or unbalance the ledger`,
  async () => {
    const { fixture, worker, flowId } = await startSmallHeapWorker();
    const point = { modelId: "n", inPerMtok: 1, outPerMtok: 2, tiers: { priority: 2 }, asOf: "2024-01-01" };
    const messages = [{ role: "user", content: [{ type: "text", text: "Hi" }] }];
    const VALID_REQUESTS = [
      [
        "/routing-spend/reserve",
        { door: "openai", modelId: "m", inputTokens: 1, maxOutputTokens: 1, reserveId: "r", flowId },
      ],
      ["/routing-spend/reserve", { chain: [{ door: "openai", modelId: "m" }], inputTokens: 1, maxOutputTokens: 1 }],
      ["/routing-spend/settle", { reserveId: "r", inputTokens: 2, outputTokens: 1, cachedInputTokens: 1 }],
      ["/routing-spend/freeze", { scope: "key:groq", reason: "why" }],
      ["/routing-spend/plan", { action: "caps-adjust", scope: "all", dailyCapUsd: 1 }],
      [
        "/routing-spend/plan",
        {
          action: "batch",
          steps: [
            { action: "price-set", door: "openai", points: [point] },
            { action: "timezone", timezone: "UTC" },
          ],
        },
      ],
      ["/routing-spend/plan", { action: "top-up", amountUsd: 500, scope: "all" }],
      ["/routing-spend/commit", { planId: "p", nonce: "n", pin: "1" }],
      [
        "/flows",
        {
          controllerId: "d",
          ownerKey: "o",
          idempotencyKey: "k",
          goal: "g",
          stateJson: { a: 1 },
          notifyPolicy: { kind: "silent" },
          budgetUsd: 1,
        },
      ],
      [
        `/flows/${flowId}/wait`,
        { expectedRevision: 1, waitJson: { kind: "reply", channel: "telegram", threadId: "4", peer: "5" } },
      ],
      [
        "/initiatives",
        {
          id: "i",
          title: "t",
          phases: [{ id: "p", name: "n" }],
          links: [{ type: "pr", label: "l" }],
          nextCheckAt: "2024-01-01T00:00:00Z",
        },
      ],
      [
        CHAT_PATH,
        { model: "m", max_tokens: 5, n: 1, stream: false, stream_options: {}, messages, tools: [{ type: "function" }] },
      ],
      [
        "/doors/openai/v1/responses",
        { model: "m", max_output_tokens: 16, input: messages, reasoning: { effort: "low" } },
      ],
      [
        "/doors/anthropic/v1/messages",
        { model: "m", max_tokens: 5, system: [{ text: "s", cache_control: { ttl: "5m" } }], messages },
      ],
      [
        "/doors/gemini/v1beta/models/m:generateContent",
        { contents: [{ parts: [{ text: "Hi" }] }], generationConfig: { maxOutputTokens: 5 } },
      ],
    ];
    const listFieldReferences = (value) =>
      value && typeof value === "object"
        ? Object.keys(value).flatMap((key) => [[value, key], ...listFieldReferences(value[key])])
        : [];
    const arbitraryValue = fc.oneof(
      fc.jsonValue({ maxDepth: 2 }),
      fc.fullUnicodeString(),
      fc.constantFrom(-1, 0, 1e308, 2 ** 53, "", "__proto__", "constructor", "\ud800"),
    );

    for (const [[path, validBody], fieldIndex, value] of fc.sample(
      fc.tuple(fc.constantFrom(...VALID_REQUESTS), fc.nat(), arbitraryValue),
      {
        seed: 1,
        numRuns: RUN_COUNT,
      },
    )) {
      const body = JSON.parse(JSON.stringify(validBody));
      const fields = listFieldReferences(body);
      const [parent, key] = fields[fieldIndex % fields.length];
      parent[key] = value;
      const response = await fixture.post(path, body);
      expect(response.status, `${path} ${JSON.stringify(body)} ${JSON.stringify(response.body)}`).toBeLessThan(500);
    }

    expect(worker.result.stdout).not.toContain('"level":"error"');
    expect((await runCli(fixture, ["verify"])).code).toBe(0);
  },
  RUN_COUNT * 60,
);
