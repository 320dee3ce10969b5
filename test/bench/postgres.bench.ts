import { findPostgresDirectory } from "../../scripts/postgres-directory";
import { replaceDatabaseName, runPostgresSql, startPostgresServer } from "../support/postgres-server";
import { RESERVE_WORKLOAD } from "./api-load";
import { createFixture, runBenchmark, startInProcessWorker, startScriptServer } from "./fixture";
import { formatNumber, getMedian, getPercentile, hasFlag, measureMedianMs, printResult } from "./measure";
import { readServerCpuMs, recordBatches } from "./postgres-probes";
import { buildConversation, runWrk } from "./proxy-load";

const HISTORY_CALL_COUNT = hasFlag("full") ? 5_000_000 : 1_000_000;
const [ROUND_COUNT, ROUND_SECONDS] = hasFlag("full") ? [5, 3] : [3, 2];
const CALLER_COUNT = 64;
const ADDED_ROUND_TRIP_MS = 2;

// The cursors mark the history as aggregated, since aggregating it in the background would affect the timing.
const SEED_HISTORY_SQL = `
  INSERT INTO calls (id, admitted_at, door, model_id, agent, key_ref, hold_nanos, input_tokens, max_output_tokens)
  SELECT i, ${Date.now() - HISTORY_CALL_COUNT} + i, 'openai', 'm', 'agent-' || i % 5, 'openai', 20000000, 2000, 1000
  FROM generate_series(1, ${HISTORY_CALL_COUNT}) AS i;
  INSERT INTO bookings (id, call_id, kind, booked_at, cost_nanos, estimated, input_tokens, cached_input_tokens, output_tokens, cache_saving_nanos)
  SELECT id, id, 'settled', admitted_at, 100000, 0, 900, 300, 120, 270000 FROM calls;
  UPDATE rollup_cursor SET booking_id = ${HISTORY_CALL_COUNT};
  UPDATE tag_cursor SET booking_id = ${HISTORY_CALL_COUNT}`;

const WORKLOADS = {
  Proxy: {
    path: "/doors/openai/v1/chat/completions",
    body: { model: "m", max_tokens: 4000, messages: [{ role: "user", content: buildConversation(1024)[0].text }] },
    requestsPerCall: 1,
  },
  "Reserve and settle": RESERVE_WORKLOAD,
};

/** Starts a worker in this process, on SQLite unless `databaseUrl` is set. */
async function startContender(providerUrl: string, databaseUrl = "", seedDatabase = async () => {}) {
  const fixture = await createFixture({
    settings: { doors: { openai: { baseUrl: providerUrl } } },
    env: { PURSER_KEY_OPENAI: `sk-bench-${"0".repeat(40)}`, PURSER_DATABASE_URL: databaseUrl },
  });
  await seedDatabase();
  const worker = await startInProcessWorker(fixture);
  return { worker, token: fixture.token, batches: recordBatches(worker.store.driver) };
}

async function startContenders(server) {
  const providerUrl = await startScriptServer("proxy-provider.ts");
  const createDatabase = async (name) => (
    await runPostgresSql(server.url, `CREATE DATABASE ${name}`), replaceDatabaseName(server.url, name)
  );
  const largeUrl = await createDatabase("large");
  const large = await startContender(providerUrl, largeUrl, async () => {
    for (const sql of [SEED_HISTORY_SQL, "VACUUM ANALYZE", "CHECKPOINT"]) await runPostgresSql(largeUrl, sql);
  });
  const delayedUrl = new URL(await createDatabase("delayed"));
  delayedUrl.port = new URL(
    await startScriptServer("postgres-relay.ts", delayedUrl.href, `${ADDED_ROUND_TRIP_MS}`),
  ).port;
  return {
    sqlite: await startContender(providerUrl),
    local: await startContender(providerUrl, await createDatabase("empty")),
    large,
    delayed: await startContender(providerUrl, delayedUrl.href),
  };
}

async function measureRound(server, { worker, token, batches }, { path, body, requestsPerCall, lua }, seconds) {
  batches.length = 0;
  const [serverCpuBeforeMs, workerCpuBefore] = [readServerCpuMs(server.getPid()), process.cpuUsage()];
  const { requests, perSecond } = await runWrk({
    url: worker.url + path,
    headers: { "content-type": "application/json", authorization: `Bearer ${token}` },
    body: JSON.stringify(body),
    concurrency: CALLER_COUNT,
    seconds,
    lua,
  });
  const { user, system } = process.cpuUsage(workerCpuBefore);
  const callCount = requests / requestsPerCall;
  const lockDurationsMs = batches.map(({ lockMs }) => lockMs);
  const roundTripCounts = batches.map(({ roundTripCount }) => roundTripCount);
  const sumValues = (values) => values.reduce((sum, value) => sum + value, 0);
  return {
    rate: perSecond / requestsPerCall,
    workerCpuUs: (user + system) / callCount,
    serverCpuUs: ((readServerCpuMs(server.getPid()) - serverCpuBeforeMs) * 1000) / callCount,
    callsPerBatch: callCount / batches.length,
    meanRoundTrips: sumValues(roundTripCounts) / batches.length,
    maxRoundTrips: getPercentile(roundTripCounts, 1),
    medianLockMs: getMedian(lockDurationsMs),
    p99LockMs: getPercentile(lockDurationsMs, 0.99),
    lockUtilization: sumValues(lockDurationsMs) / ((requests / perSecond) * 1000),
  };
}

/** The median of each figure for each contender, over interleaved rounds that follow a warm-up. */
async function measureWorkload(server, contenders, workload) {
  const names = Object.keys(contenders);
  const rounds = Object.fromEntries(names.map((name) => [name, []]));
  for (const name of names) await measureRound(server, contenders[name], workload, 1);
  for (let round = 0; round < ROUND_COUNT; round++)
    for (const name of names) rounds[name].push(await measureRound(server, contenders[name], workload, ROUND_SECONDS));
  const getMedians = (results) =>
    Object.fromEntries(Object.keys(results[0]).map((key) => [key, getMedian(results.map((result) => result[key]))]));
  return Object.fromEntries(names.map((name) => [name, getMedians(rounds[name])]));
}

function printBatches(title, figures) {
  const { callsPerBatch, meanRoundTrips, maxRoundTrips, medianLockMs, p99LockMs, lockUtilization } = figures;
  printResult(
    `${title}: each batch`,
    `${formatNumber(callsPerBatch)} calls, ${formatNumber(meanRoundTrips)} round trips, at most ${maxRoundTrips}`,
    { text: "at most 3 round trips", isMet: maxRoundTrips <= 3 },
  );
  printResult(
    `${title}: the lock`,
    `${formatNumber(medianLockMs)} ms at p50, ${formatNumber(p99LockMs)} ms at p99; ` +
      `held ${Math.round(lockUtilization * 100)}% of the time, so saturated by ${formatNumber(1 / lockUtilization)} workers`,
  );
}

function printWorkload(name, { sqlite, local, large, delayed }) {
  const formatRate = ({ rate, workerCpuUs }) =>
    `${formatNumber(rate)} calls/s, ${formatNumber(workerCpuUs)} µs of worker CPU each`;
  printResult(`${name}, SQLite`, formatRate(sqlite));
  printResult(`${name}, local PostgreSQL`, `${formatRate(local)}, ${formatNumber(local.rate / sqlite.rate)}× SQLite`, {
    text: "at least 0.5×",
    isMet: local.rate >= 0.5 * sqlite.rate,
  });
  printBatches(`${name}, local`, local);
  printResult(`${name}, ${ADDED_ROUND_TRIP_MS} ms added`, formatRate(delayed), {
    text: "at least 2,000 calls/s",
    isMet: delayed.rate >= 2000,
  });
  printBatches(`${name}, ${ADDED_ROUND_TRIP_MS} ms added`, delayed);
  const costRatio = large.serverCpuUs / local.serverCpuUs;
  printResult(
    `${name}, server CPU per call`,
    `${formatNumber(local.serverCpuUs)} µs empty, ${formatNumber(large.serverCpuUs)} µs ` +
      `with ${formatNumber(HISTORY_CALL_COUNT)} calls, ${formatNumber(costRatio)}×`,
    { text: "at most 1.25×", isMet: costRatio <= 1.25 },
  );
}

runBenchmark(async () => {
  if (!findPostgresDirectory()) return printResult("PostgreSQL", "skipped: PostgreSQL is not installed");
  const server = await startPostgresServer({ fsync: "on" });
  try {
    const contenders = await startContenders(server);
    for (const name of ["local", "delayed"]) {
      const sendQuery = () => contenders[name].worker.store.driver.query({ sql: "SELECT 1", parameters: [] });
      printResult(`Round trip, ${name}`, `${formatNumber(await measureMedianMs(200, sendQuery))} ms`);
    }
    for (const [name, workload] of Object.entries(WORKLOADS))
      printWorkload(name, await measureWorkload(server, contenders, workload));
  } finally {
    await server.remove();
  }
});
