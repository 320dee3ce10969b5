import http from "node:http";
import { setTimeout as delay } from "node:timers/promises";
import { JsonNode } from "../../dist/src/lib/json/json-node";
import { openAiChat } from "../../dist/src/providers/endpoints/openai-chat";
import { buildRequestProfile } from "../../dist/src/providers/endpoints/request-profile";
import { runBenchmark, startWorkerProcess } from "./fixture";
import { formatNumber, getMedian, hasFlag, measureInterleaved, measureLongestStallMs, printResult } from "./measure";
import { readMemoryUsage, runWrk } from "./proxy-load";
import { buildChatBody, buildRequests, FORMATS, KB, startServers } from "./proxy-servers";

const [ROUND_COUNT, ROUND_SECONDS] = hasFlag("full") ? [5, 5] : [3, 2];
const OPEN_STREAM_COUNT = 1000;

async function measureRequests(requests, concurrency, metric) {
  const createRunners = (seconds) =>
    Object.entries(requests).map(([name, request]) => [
      name,
      async () => (await runWrk({ ...request, concurrency, seconds }))[metric],
    ]);
  for (const [, warmUp] of createRunners(1)) await warmUp();
  return measureInterleaved(ROUND_COUNT, Object.fromEntries(createRunners(ROUND_SECONDS)));
}

const buildMinRatioTarget = (ratio, minRatio) => ({ text: `at least ${minRatio}×`, isMet: ratio >= minRatio });

async function measureThroughput(
  servers,
  title,
  { concurrency = 64, minPortkeyRatio = undefined, minBareRatio = undefined, ...workload },
) {
  const { purser, ...others } = await measureRequests(
    buildRequests(servers, workload).requests,
    concurrency,
    "perSecond",
  );
  printResult(`${title}, ${concurrency} callers`, `${formatNumber(purser)}/s`);
  for (const [name, perSecond] of Object.entries(others)) {
    const minRatio = { bare: minBareRatio, portkey: minPortkeyRatio }[name];
    printResult(
      `  relative to ${name}`,
      `${formatNumber(purser / perSecond)}× (${formatNumber(perSecond)}/s)`,
      minRatio && buildMinRatioTarget(purser / perSecond, minRatio),
    );
  }
}

/** Each call has another customer. */
async function measureTagCost(servers, title, target?) {
  const { purser } = buildRequests(servers, {}).requests;
  const tagged = { ...purser, tagsFormat: "customer=customer-%d, project=apollo, env=production" };
  const perSecond = await measureRequests({ plain: { ...purser, tagsFormat: "" }, tagged }, 64, "perSecond");
  const costPercent = 100 * (1 - perSecond.tagged / perSecond.plain);
  printResult(
    title,
    `${formatNumber(perSecond.tagged)}/s, ${formatNumber(costPercent)}% below no tags (${formatNumber(perSecond.plain)}/s)`,
    target && { text: `under ${target}%`, isMet: costPercent < target },
  );
}

async function measureTags(servers) {
  await measureTagCost(servers, "Chat, 1 KB, three tags", 10);
  const startedAt = performance.now();
  await servers.purser.apply({ action: "caps-adjust", scope: "tag:customer=*", dailyCapUsd: 1000 });
  printResult("  setting a cap for each customer", `${formatNumber(performance.now() - startedAt)} ms`);
  await measureTagCost(servers, "  with that cap");
}

async function measureLatency(servers) {
  const { direct, requests } = buildRequests(servers, {});
  const p50 = await measureRequests({ direct, ...requests }, 1, "p50Ms");
  const getAddedMs = (name) => p50[name] - p50.direct;
  printResult(
    "Added latency at p50, one caller",
    `${formatNumber(getAddedMs("purser"))} ms (bare: ${formatNumber(getAddedMs("bare"))} ms)`,
  );
  if (!requests.portkey) return;
  const ratio = getAddedMs("purser") / getAddedMs("portkey");
  printResult("  relative to Portkey", `${formatNumber(ratio)}× (${formatNumber(getAddedMs("portkey"))} ms)`, {
    text: "at most 0.5×",
    isMet: ratio <= 0.5,
  });
}

/** Uses a new worker, so that the streams cannot reuse heap that an earlier measurement allocated. */
async function measureOpenStreams(servers) {
  await servers.purser.stop();
  const purser = await startWorkerProcess(servers.fixture);
  const { url, headers, body } = buildRequests({ ...servers, purser }, { events: 2, eventsPerWrite: 1 }).requests
    .purser;
  await runWrk({ url, headers, body, concurrency: 1, seconds: 1 });
  const beforeMb = readMemoryUsage(purser.child.pid).currentMb;
  const openStream = () =>
    new Promise((resolve, reject) => {
      const options = { method: "POST", agent: false, headers: { ...headers, "x-stay-open": "yes" } };
      const request = http.request(url, options, (reply) => reply.once("data", () => resolve(reply)));
      request.on("error", reject).end(body);
    });
  const replies = [];
  while (replies.length < OPEN_STREAM_COUNT)
    replies.push(...(await Promise.all(Array.from({ length: 50 }, openStream))));
  await delay(2000);
  const openCount = replies.filter(({ statusCode, destroyed }) => statusCode === 200 && !destroyed).length;
  const perStreamKb = ((readMemoryUsage(purser.child.pid).currentMb - beforeMb) * KB) / OPEN_STREAM_COUNT;
  printResult(
    `${formatNumber(OPEN_STREAM_COUNT)} open streams`,
    `${formatNumber(openCount)} open, ${formatNumber(perStreamKb)} KB each`,
    {
      text: "all, at most 100 KB each",
      isMet: openCount === OPEN_STREAM_COUNT && perStreamKb <= 100,
    },
  );
}

async function measureMemoryGrowth(servers) {
  const samples = [];
  const sampler = setInterval(() => samples.push(readMemoryUsage(servers.purser.child.pid).currentMb), 1000);
  const { requests } = await runWrk({ ...buildRequests(servers, {}).requests.purser, concurrency: 64, seconds: 600 });
  clearInterval(sampler);
  const [earlyMb, lateMb] = [getMedian(samples.slice(60, 120)), getMedian(samples.slice(-60))];
  printResult(
    `Memory in minutes 2 and 10 of ${formatNumber(requests)} calls`,
    `${formatNumber(earlyMb)} MB, ${formatNumber(lateMb)} MB`,
    {
      text: "within 10%",
      isMet: lateMb <= earlyMb * 1.1,
    },
  );
}

async function measureLargeBodyStalls() {
  const bodies = {
    "31 MB of turns": buildChatBody(31 * KB * KB, false),
    "one string of 31 MB": { messages: [{ content: "A".repeat(31 * KB * KB) }] },
    "99,000 parts": { messages: [{ content: Array(99_000).fill({ type: "text", text: "" }) }] },
  };
  for (const [name, body] of Object.entries(bodies)) {
    const bytes = Buffer.from(JSON.stringify(body));
    const measureParseStall = () =>
      measureLongestStallMs(async () =>
        buildRequestProfile(openAiChat, { body: await JsonNode.parseObject(bytes), route: "", headers: {} }),
      );
    const { stallMs } = await measureInterleaved(ROUND_COUNT, { stallMs: measureParseStall });
    printResult(`Longest stall, reading ${name}`, `${formatNumber(stallMs)} ms`, {
      text: "at most 50 ms",
      isMet: stallMs <= 50,
    });
  }
}

function reportMemory(title, mb, limitMb) {
  printResult(title, `${formatNumber(mb)} MB`, { text: `at most ${limitMb} MB`, isMet: mb <= limitMb });
}

runBenchmark(async () => {
  const servers = await startServers();
  if (hasFlag("tags")) return measureTags(servers);
  const { pid } = servers.purser.child;
  await delay(2000);
  reportMemory("Memory, idle", readMemoryUsage(pid).currentMb, 100);
  await measureThroughput(servers, "Chat, 1 KB", { minPortkeyRatio: 10 });
  reportMemory("Memory, at its peak under that load", readMemoryUsage(pid).peakMb, 200);
  if (hasFlag("full")) await measureMemoryGrowth(servers);
  await measureLatency(servers);

  await measureThroughput(servers, "Chat, 4 MB", { bytes: 4 * KB * KB, concurrency: 4, minBareRatio: 0.5 });
  for (const [name, format] of Object.entries(FORMATS)) {
    if (name !== "chat") await measureThroughput(servers, `${name}, 1 KB`, { format });
    if (name === "embeddings") continue;
    const stream = { format, events: 500, concurrency: 16 };
    const turn = { ...stream, bytes: 300 * KB, eventsPerWrite: 10, minBareRatio: 0.7 };
    await measureThroughput(servers, `${name}, 300 KB, 500 events in tens`, turn);
    await measureThroughput(servers, `${name}, 500 events in one burst`, { ...stream, minBareRatio: 0.5 });
  }

  await measureTags(servers);

  const { calls } = (await servers.purser.get("/routing-spend/calls?limit=1000")).body;
  if (calls.some(({ state, estimated }) => state !== "open" && estimated))
    throw new Error("Some calls were not metered.");
  await measureOpenStreams(servers);
  await measureLargeBodyStalls();
});
