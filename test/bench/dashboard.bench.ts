import fs from "node:fs";
import path from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { chromium, type Page } from "playwright-core";
import { findChromiumFile } from "../../scripts/chromium-file";
import { resolveHome } from "../../src/config/home";
import { openStore } from "../../src/db/open-store";
import { aggregatePendingBookings, countPendingBookings } from "../../src/reporting/summaries/rollup-repository";
import { createFixture, PROJECT_ROOT, runBenchmark, startWorkerProcess } from "./fixture";
import { formatNumber, getMedian, printResult } from "./measure";

const CALL_COUNT = 5_000_000;
const AGENT_COUNT = 1000;
const FLOW_COUNT = 200;
const INITIATIVE_COUNT = 30;
const AGENTS_PER_PLAN = 100;
const AGGREGATION_BATCH_SIZE = 100_000;
const LOAD_COUNT = 3;
// The longest polling interval, so that each query runs at least once.
const OBSERVATION_MS = 62_000;

// The unit and the fields of /proc/PID/stat.
const [TICK_MS, UTIME_INDEX, CUTIME_INDEX] = [10, 13, 15];

const VIEWS = [
  ...[
    "overview",
    "spend",
    "spend?by=model",
    "spend?tab=calls",
    "spend?tab=calls&sort=cost",
    "spend?tab=insights&period=today",
  ],
  ...["budgets", "budgets?tab=agents", "flows", "initiatives", "prices", "activity"],
];

const READY_TIME_SCRIPT = `(async () => {
  while (!document.querySelector("main:has(h1):not(:has([aria-busy]))")) await new Promise(requestAnimationFrame);
  return performance.now();
})()`;

const range = (length: number) => Array.from({ length }, (_, index) => index);

function printScriptSize() {
  const directory = path.join(PROJECT_ROOT, "dist/dashboard/assets");
  const scripts = fs.readdirSync(directory).filter((file) => file.endsWith(".js"));
  const sizeKb =
    scripts.reduce((sum, file) => sum + gzipSync(fs.readFileSync(path.join(directory, file))).length, 0) / 1000;
  printResult("Script, gzipped", `${formatNumber(sizeKb)} KB`, { text: "under 250 KB", isMet: sizeKb < 250 });
}

/** Builds the rollups that a worker maintains as it books calls. Its own small batches would take many minutes. */
async function aggregateHistory({ env }) {
  const store = await openStore({ home: resolveHome(env) });
  while (await store.read(() => countPendingBookings(store) > 0))
    await store.write((transaction) => aggregatePendingBookings(transaction, AGGREGATION_BATCH_SIZE));
  await store.close();
}

async function startPopulatedWorker() {
  const fixture = await createFixture({ historyCallCount: CALL_COUNT, historyAgentCount: AGENT_COUNT });
  await aggregateHistory(fixture);
  const worker = await startWorkerProcess(fixture);
  for (const planIndex of range(AGENT_COUNT / AGENTS_PER_PLAN)) {
    const steps = range(AGENTS_PER_PLAN)
      .map((index) => `agent-${planIndex * AGENTS_PER_PLAN + index}`)
      .flatMap((name) => [
        { action: "agent-add", name },
        { action: "caps-adjust", scope: `agent:${name}`, dailyCapUsd: 10 },
      ]);
    const { tokens } = await worker.apply({ action: "batch", steps });
    // Every agent is then part of the burn rate and its forecast.
    await Promise.all(Object.values<string>(tokens).map((token) => worker.withToken(token).spendUsd(0.01)));
  }
  for (const index of range(FLOW_COUNT))
    await worker.post("/flows", {
      ownerKey: "bench",
      idempotencyKey: `flow-${index}`,
      goal: `Flow ${index}`,
      controllerId: `agent-${index}`,
    });
  for (const index of range(INITIATIVE_COUNT))
    await worker.post("/initiatives", {
      id: `initiative-${index}`,
      title: "Launch",
      phases: [{ id: "a", name: "Build" }],
    });
  return worker;
}

/** Loads the page afresh, and returns the time from the navigation until nothing is loading. */
async function measureReadyMs(page: Page, url: string) {
  await page.goto("about:blank");
  await page.goto(url, { waitUntil: "commit" });
  const readyMs = await page.evaluate<number>(READY_TIME_SCRIPT);
  const [errorText] = await page.getByRole("alert").allTextContents();
  if (errorText) throw new Error(`${url} shows an error: ${errorText}`);
  return readyMs;
}

const readProcessFile = (pid: number | string, file: string) => fs.readFileSync(`/proc/${pid}/${file}`, "utf8");

/** The CPU time of a process's children. It includes those that have exited, as an idle report process does. */
function readChildCpuMs(pid: number) {
  const sumTicks = (processId, firstIndex) => {
    const fields = readProcessFile(processId, "stat").split(" ");
    return Number(fields[firstIndex]) + Number(fields[firstIndex + 1]);
  };
  const childPids = readProcessFile(pid, `task/${pid}/children`).split(" ").filter(Boolean);
  return (
    TICK_MS * childPids.reduce((sum, childPid) => sum + sumTicks(childPid, UTIME_INDEX), sumTicks(pid, CUTIME_INDEX))
  );
}

/** The share of the time for which the worker's event loop, and its child processes, are on a CPU. */
async function measureCpuPercents(pid: number) {
  const readTimesMs = () => [parseInt(readProcessFile(pid, "schedstat")) / 1e6, readChildCpuMs(pid)];
  const initialTimesMs = readTimesMs();
  await delay(OBSERVATION_MS);
  return readTimesMs().map((timeMs, index) => (100 * (timeMs - initialTimesMs[index])) / OBSERVATION_MS);
}

runBenchmark(async () => {
  printScriptSize();
  const executablePath = findChromiumFile();
  if (!executablePath) return console.log("The rest is skipped, because Chromium is not installed.");
  const worker = await startPopulatedWorker();
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage();
  await page.goto((await worker.post("/dashboard/links", { role: "operator" })).body.url);
  await page.getByRole("heading", { name: "Overview" }).waitFor();

  console.log(`With ${formatNumber(CALL_COUNT)} calls in 30 days and ${formatNumber(AGENT_COUNT)} agents:`);
  for (const view of VIEWS) {
    const durationsMs = [];
    while (durationsMs.length < LOAD_COUNT)
      durationsMs.push(await measureReadyMs(page, `${worker.url}/dashboard/#/${view}`));
    const readyMs = getMedian(durationsMs);
    printResult(`Ready: ${view}`, `${formatNumber(readyMs)} ms`, { text: "under 1 s", isMet: readyMs < 1000 });
  }

  // The proxy runs on the event loop, so a saturated proxy loses the share that the dashboard takes.
  for (const view of ["overview", "budgets"]) {
    await measureReadyMs(page, `${worker.url}/dashboard/#/${view}`);
    const [eventLoopPercent, reportPercent] = await measureCpuPercents(worker.child.pid);
    printResult(
      `Open on ${view}: the worker's event loop, idle work included`,
      `${formatNumber(eventLoopPercent)}% busy (report process: ${formatNumber(reportPercent)}% of a core)`,
      { text: "under 2%", isMet: eventLoopPercent < 2 },
    );
  }
  await browser.close();
});
