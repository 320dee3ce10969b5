// The worker's memory, and the time that it and the CLI take to start.
import { setTimeout as delay } from "node:timers/promises";
import { runBenchmark, runCli, startScriptServer, startWorkerProcess } from "./fixture";
import { hasFlag, measureInterleaved, measureMs, printResult } from "./measure";
import { readThreadCpuMs } from "./process-probes";
import { buildConversation, readMemoryUsage, runWrk } from "./proxy-load";
import { createBuildFixture, formatBuildComparison, mapBuilds, prepareBuilds } from "./release";

const [RUN_COUNT, LOAD_SECONDS] = hasFlag("full") ? [15, 20] : [5, 8];
const CLI_COMMANDS = ["--help", "status", "freeze"];
/** Long enough for the tasks that follow a start or a commit to end. */
const IDLE_DELAY_MS = 3000;

/** Prints the median of `measureBuildMs` for each build. */
async function compareDurations(title: string, fixtures, measureBuildMs: (fixture) => Promise<number>) {
  const durationsMs = await measureInterleaved(
    RUN_COUNT,
    await mapBuilds(fixtures, (fixture) => () => measureBuildMs(fixture)),
  );
  printResult(
    title,
    formatBuildComparison(durationsMs, "ms"),
    fixtures.release && { text: "at most 1×", isMet: durationsMs.current <= durationsMs.release },
  );
}

async function measureStartupCpuMs(fixture) {
  const worker = await startWorkerProcess(fixture);
  await worker.reserve();
  const cpuMs = readThreadCpuMs(worker.child.pid);
  await worker.stop();
  return cpuMs;
}

async function reportMemory(title: string, workers, field: "currentMb" | "peakMb", limitMb: number) {
  const sizesMb = await mapBuilds(workers, ({ child }) => readMemoryUsage(child.pid)[field]);
  printResult(title, formatBuildComparison(sizesMb, "MB"), {
    text: `at most ${limitMb} MB`,
    isMet: sizesMb.current <= limitMb,
  });
}

runBenchmark(async () => {
  const baseUrl = await startScriptServer("proxy-provider.ts");
  const env = { PURSER_KEY_OPENAI: `sk-bench-${"0".repeat(40)}` };
  const fixtures = await mapBuilds(prepareBuilds(), (root) => createBuildFixture(root, { baseUrl, env }));
  await compareDurations("Start to first admitted call, main thread's CPU time", fixtures, measureStartupCpuMs);

  const workers = await mapBuilds(fixtures, async (fixture) => ({
    ...(await startWorkerProcess(fixture)),
    token: fixture.token,
  }));
  await delay(IDLE_DELAY_MS);
  await reportMemory("Memory, idle", workers, "currentMb", 100);
  for (const dailyCapUsd of [1e7, 2e7, 3e7])
    await mapBuilds(workers, (worker) => worker.apply({ action: "caps-adjust", scope: "all", dailyCapUsd }));
  await delay(IDLE_DELAY_MS);
  await reportMemory("Memory, idle after three plans", workers, "currentMb", 100);

  const messages = [{ role: "user", content: buildConversation(1024)[0].text }];
  await mapBuilds(workers, ({ url, token }) =>
    runWrk({
      url: `${url}/doors/openai/v1/chat/completions`,
      headers: { "content-type": "application/json", authorization: `Bearer ${token}` },
      body: JSON.stringify({ model: "m", max_tokens: 4000, messages }),
      concurrency: 64,
      seconds: LOAD_SECONDS,
    }),
  );
  await reportMemory("Memory, then at its peak under 64 callers of 1 KB", workers, "peakMb", 200);

  for (const command of CLI_COMMANDS)
    await compareDurations(`purser ${command}`, fixtures, (fixture) => measureMs(() => runCli(fixture, [command])));
});
