import { execFileSync } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { request } from "undici";
import { resolveHome } from "../../src/config/home";
import { openDatabase } from "../../src/db/connection";
import { ADMIN_TOKEN, createApiClient } from "../support/api";
import { createFixture, runBenchmark, startInProcessWorker, startWorkerProcess } from "./fixture";
import {
  formatNumber,
  hasFlag,
  measureInterleaved,
  measureLongestStallMs,
  measureMedianMs,
  measureMs,
  printResult,
} from "./measure";

const SMALL_CALL_COUNT = 50_000;
const LARGE_CALL_COUNT = hasFlag("full") ? 5_000_000 : 1_000_000;
const FLOW_COUNT = 200_000;
const CUSTOMER_COUNT = 100_000;
const USER_COUNT = 1_000_000;
const DAY_MS = 86_400_000;

/** A feed as large as LiteLLM's, of which 600 prices are for a door, and a cost report that bills nothing. */
async function startFakeProviders() {
  const buildFeed = (rate) => {
    const buildEntry = (index) => ({
      litellm_provider: index < 600 ? "openai" : "other",
      input_cost_per_token: rate,
      output_cost_per_token: 4 * rate,
      cache_read_input_token_cost: rate / 10,
      max_input_tokens: 200_000,
      source: "x".repeat(300),
    });
    return Buffer.from(
      JSON.stringify(Object.fromEntries(Array.from({ length: 3000 }, (_, n) => [`model-${n}`, buildEntry(n)]))),
    );
  };
  const fake = { url: "", feed: buildFeed(1e-6), increasedPriceFeed: buildFeed(2e-6) };
  const today = { start_time: Math.floor(Date.now() / DAY_MS) * 86_400, results: [] };
  const server = http.createServer(({ url }, response) =>
    response.end(url === "/feed" ? fake.feed : JSON.stringify({ data: [today] })),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  fake.url = `http://127.0.0.1:${server.address().port}`;
  return fake;
}

/** Appends `count` calls with distinct flow ids, which maximises the number of rollup rows per call. */
function addFlowCalls(home, count) {
  const db = openDatabase(resolveHome({ PURSER_HOME: home }));
  db.exec(`
    INSERT INTO calls (admitted_at, door, model_id, agent, key_ref, flow_id, hold_nanos, input_tokens, max_output_tokens)
    SELECT admitted_at, door, model_id, agent, key_ref, lower(hex(randomblob(12))), 0, 0, 0 FROM calls ORDER BY id LIMIT ${count};
    INSERT INTO bookings (call_id, kind, booked_at, cost_nanos, estimated, input_tokens, cached_input_tokens, output_tokens, cache_saving_nanos)
    SELECT id, 'settled', admitted_at, id % 977 * 1000, 0, 900, 0, 120, 0 FROM calls WHERE flow_id IS NOT NULL;`);
  db.close();
}

/** Reads and discards a response body, and resolves with its size in bytes. */
async function drainResponse(url, onChunk = (_bytes) => {}) {
  const { statusCode, body } = await request(url, { headers: { authorization: `Bearer ${ADMIN_TOKEN}` } });
  if (statusCode !== 200) throw new Error(await body.text());
  let bytes = 0;
  for await (const chunk of body) onChunk((bytes += chunk.length));
  return bytes;
}

async function reportStall(title, run) {
  let stallMs;
  const elapsedMs = await measureMs(async () => (stallMs = await measureLongestStallMs(run)));
  printResult(title, `${formatNumber(elapsedMs)} ms, longest stall ${formatNumber(stallMs)} ms`, {
    text: "at most 50 ms",
    isMet: stallMs <= 50,
  });
}

async function compareSummaries(small, large) {
  const month = `from=${new Date(Date.now() - 29 * DAY_MS).toISOString().slice(0, 10)}`;
  for (const [name, query] of Object.entries({
    "by agent": `${month}&by=agent`,
    "by day and model, Berlin": `${month}&grain=day&by=model&timezone=Europe/Berlin`,
    "by day and model, Kathmandu": `${month}&grain=day&by=model&timezone=Asia/Kathmandu`,
    "by hour and agent": `${month}&grain=hour&by=agent`,
    "unaligned, one agent": `from=${Date.now() - 29 * DAY_MS}&by=model&agent=agent-1`,
    "unaligned, by agent": `from=${Date.now() - 29 * DAY_MS}&to=${Date.now() - DAY_MS / 10}&by=agent`,
  })) {
    const createTimer = (worker) => () =>
      measureMedianMs(3, () => drainResponse(`${worker.url}/routing-spend/summary?${query}`));
    const ms = await measureInterleaved(5, { small: createTimer(small), large: createTimer(large) });
    printResult(
      `Month's summary, ${name}`,
      `${formatNumber(ms.small)} ms at ${formatNumber(SMALL_CALL_COUNT)} calls, ${formatNumber(ms.large)} ms at ${formatNumber(LARGE_CALL_COUNT)}: ${formatNumber(ms.large / ms.small)}×`,
      { text: "at most 3×", isMet: ms.large <= 3 * ms.small },
    );
  }
}

/** The resident memory of process `pid` and its children. */
function readProcessTreeMemoryMb(pid) {
  const processes = execFileSync("ps", ["-A", "-o", "pid=,ppid=,rss="], { encoding: "utf8" }).trim().split("\n");
  return processes
    .map((line) => line.trim().split(/\s+/).map(Number))
    .reduce((sum, [processId, parentId, kb]) => (processId === pid || parentId === pid ? sum + kb / 1024 : sum), 0);
}

/** Uses a child process, so that the benchmark's memory is not counted. */
async function measureFullExport(fixture) {
  const worker = await startWorkerProcess(fixture);
  const samples = [];
  let [bytes, lastSampleBytes] = [0, 0];
  const elapsedMs = await measureMs(async () => {
    bytes = await drainResponse(`${worker.url}/routing-spend/export.csv`, (receivedBytes) => {
      if (receivedBytes - lastSampleBytes < 4_000_000) return;
      lastSampleBytes = receivedBytes;
      samples.push(readProcessTreeMemoryMb(worker.child.pid));
    });
  });
  const [earlyMb, lateMb] = [samples.slice(0, samples.length / 4), samples].map((part) => Math.max(...part));
  printResult(
    `CSV of ${formatNumber(LARGE_CALL_COUNT)} calls`,
    `${formatNumber(bytes / 1e6)} MB in ${formatNumber(elapsedMs / 1000)} s`,
  );
  printResult(
    "  peak memory of both processes: first quarter, and all",
    `${formatNumber(earlyMb)} MB, ${formatNumber(lateMb)} MB`,
    {
      text: "within 10%",
      isMet: lateMb <= 1.1 * earlyMb,
    },
  );
  await worker.stop();
}

/** Each call has a random customer, one of three projects, and a random user, so almost no two rollup rows merge. */
async function measureTags() {
  const fixture = await createFixture({
    historyCallCount: LARGE_CALL_COUNT,
    historyTagsSql: `json_object('customer', 'c' || abs(random() % ${CUSTOMER_COUNT}), 'project', 'p' || (i % 3),
      'user', 'u' || abs(random() % ${USER_COUNT}))`,
  });
  const worker = await startInProcessWorker(fixture);
  await worker.tagRollups.stop();
  await worker.rollups.processBacklog();
  const startUsage = process.cpuUsage();
  await reportStall(`Aggregating three tags of ${formatNumber(LARGE_CALL_COUNT)} calls`, () => {
    worker.tagRollups.start();
    return worker.tagRollups.processBacklog();
  });
  const { user, system } = process.cpuUsage(startUsage);
  printResult("  CPU time in the worker's process", `${formatNumber((user + system) / LARGE_CALL_COUNT)} µs a call`);

  // The history is the last 30 days, so this is the calendar month that has most of it.
  const month = new Date(Date.now() - 15 * DAY_MS).toISOString().slice(0, 7);
  const period = `from=${month}&to=${month}`;
  for (const [title, path, maxMs] of [
    ["A month by customer", `summary?${period}&by=tag:customer&timezone=UTC`, 1000],
    ["  in Los Angeles", `summary?${period}&by=tag:customer&timezone=America/Los_Angeles`, 1000],
    ["  then by model", `summary?${period}&by=tag:customer&thenBy=model`],
    ["A month by user", `summary?${period}&by=tag:user`],
    ["A month by project, then by model", `summary?${period}&by=tag:project&thenBy=model`, 1000],
    ["One customer's month by model", `summary?${period}&by=model&tag=customer=c7`, 1000],
    ["One customer's calls", "calls?tag=customer=c7", 1000],
    ["The 100 most expensive calls", "calls?sort=cost", 1000],
    ["  of one project", "calls?sort=cost&tag=project=p1", 1000],
  ] as const) {
    const elapsedMs = await measureMedianMs(maxMs ? 3 : 1, () => drainResponse(`${worker.url}/routing-spend/${path}`));
    printResult(
      title,
      `${formatNumber(elapsedMs)} ms`,
      maxMs && { text: `under ${maxMs} ms`, isMet: elapsedMs < maxMs },
    );
  }
  await worker.stop();
}

runBenchmark(async () => {
  await measureTags();
  if (hasFlag("tags")) return;

  const fake = await startFakeProviders();
  const settings = {
    doors: { openai: { baseUrl: fake.url } },
    priceFeeds: [{ format: "litellm", url: `${fake.url}/feed` }],
  };
  const createReportFixture = (historyCallCount) =>
    createFixture({ historyCallCount, settings, env: { PURSER_ADMIN_KEY_OPENAI: "bench-key" } });
  const [smallFixture, largeFixture] = [
    await createReportFixture(SMALL_CALL_COUNT),
    await createReportFixture(LARGE_CALL_COUNT),
  ];
  const small = await startInProcessWorker(smallFixture);
  await small.rollups.processBacklog();
  const large = await startInProcessWorker(largeFixture);
  await reportStall(`Aggregating ${formatNumber(LARGE_CALL_COUNT)} calls into the rollups`, () =>
    large.rollups.processBacklog(),
  );
  await reportStall("The first summary, which starts the report process", async () => {
    large.abortReporting();
    await drainResponse(`${large.url}/routing-spend/summary`);
  });
  await compareSummaries(small, large);
  await small.stop();

  const api = createApiClient(() => large.url);
  await reportStall("/spend month, with its chart", () => large.buildChatReport("month"));
  await reportStall("The digest", () => large.scheduler.runNow("digest"));
  await reportStall("Reconciliation", () => large.scheduler.runNow("reconcile"));
  await reportStall("A plan that approves 600 prices", () => api.apply({ action: "price-promote" }));
  await reportStall("Reading a feed of 3,000 models", () => large.scheduler.runNow("priceRefresh"));
  fake.feed = fake.increasedPriceFeed;
  await reportStall("  when all 600 approved prices have drifted", () => large.scheduler.runNow("priceRefresh"));
  const points = Array.from({ length: 5000 }, (_, n) => ({ modelId: `other-${n}`, inPerMtok: 1, outPerMtok: 2 }));
  await reportStall("The largest plan, of 5,000 prices", () =>
    api.apply({ action: "price-set", door: "groq", points }),
  );
  await reportStall("The first /metrics, which loads its library", () => drainResponse(`${large.url}/metrics`));
  await reportStall("CSV of a week's calls", () => drainResponse(`${large.url}/routing-spend/export.csv?period=week`));
  await large.stop();
  await measureFullExport(largeFixture);

  addFlowCalls(largeFixture.home, FLOW_COUNT);
  const flows = await startInProcessWorker(largeFixture);
  await reportStall(`Aggregating ${formatNumber(FLOW_COUNT)} calls, each in its own flow`, () =>
    flows.rollups.processBacklog(),
  );
  await reportStall("  a summary by flow", () => drainResponse(`${flows.url}/routing-spend/summary?by=flow`));
  await reportStall("  a summary by agent", () => drainResponse(`${flows.url}/routing-spend/summary?by=agent`));
  await reportStall("  CSV by flow", () => drainResponse(`${flows.url}/routing-spend/export.csv?by=flow`));
});
