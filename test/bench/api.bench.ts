import path from "node:path";
import { FLOW_RATE_LIMITS, FLOW_WORKLOAD, RESERVE_WORKLOAD } from "./api-load";
import { runBenchmark, startScriptServer, startWorkerProcess } from "./fixture";
import { formatNumber, getMedian, hasFlag, measureInterleaved, measureRate, printResult } from "./measure";
import { readProcessCpuMs } from "./process-probes";
import { runWrk } from "./proxy-load";
import { createBuildFixture, formatBuildComparison, mapBuilds, prepareBuilds } from "./release";

const [ROUND_COUNT, ROUND_SECONDS] = hasFlag("full") ? [7, 3] : [3, 2];
const CALLER_COUNT = 64;
const WARM_UP_CPU_MS = hasFlag("full") ? 8000 : 4000;
const WORKLOADS = { "Reserve and settle": RESERVE_WORKLOAD, "Flows of five changes": FLOW_WORKLOAD };

/** Each resolves with the completed calls per second. */
const LOAD_GENERATORS = {
  async wrk({ worker, token }, { path, body, lua, requestsPerCall }) {
    const { perSecond } = await runWrk({
      url: worker.url + path,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify(body),
      concurrency: CALLER_COUNT,
      seconds: ROUND_SECONDS,
      lua,
    });
    return perSecond / requestsPerCall;
  },
  client: ({ client }, { runWithClient }) =>
    measureRate(CALLER_COUNT, ROUND_SECONDS * 1000, () => runWithClient(client)),
};

/** Each build is called through its own client. */
async function startContender(root: string) {
  const fixture = await createBuildFixture(root, { settings: { flows: { rateLimits: FLOW_RATE_LIMITS } } });
  const worker = await startWorkerProcess(fixture);
  const { PurserClient } = require(path.join(root, "dist/src/client")); // eslint-disable-line @typescript-eslint/no-var-requires
  return { worker, token: fixture.token, client: new PurserClient({ url: worker.url, token: fixture.token }) };
}

async function measureRound(contender, generateLoad, workload) {
  const readCpuMs = () => [contender.worker.child.pid, process.pid].map(readProcessCpuMs);
  const cpuBeforeMs = readCpuMs();
  const rate = await generateLoad(contender, workload);
  const [workerCpuUs, clientCpuUs] = readCpuMs().map(
    (cpuMs, index) => ((cpuMs - cpuBeforeMs[index]) * 1000) / (rate * ROUND_SECONDS),
  );
  return { rate, workerCpuUs, clientCpuUs };
}

/** The JIT compiler needs CPU time, of which a loaded machine gives a round less. */
async function warmUp(contender, generateLoad, workload) {
  const readCpuMs = () => readProcessCpuMs(contender.worker.child.pid);
  const endCpuMs = readCpuMs() + WARM_UP_CPU_MS;
  while (readCpuMs() < endCpuMs) await generateLoad(contender, workload);
}

runBenchmark(async () => {
  const contenders = await mapBuilds(prepareBuilds(), startContender);
  for (const [workloadName, workload] of Object.entries(WORKLOADS)) {
    for (const [generatorName, generateLoad] of Object.entries(LOAD_GENERATORS)) {
      const rounds = [];
      await mapBuilds(contenders, (contender) => warmUp(contender, generateLoad, workload));
      for (let index = 0; index < ROUND_COUNT; index++)
        rounds.push(await mapBuilds(contenders, (contender) => measureRound(contender, generateLoad, workload)));
      const getMedians = (field: string) =>
        Object.fromEntries(
          Object.keys(contenders).map((name) => [name, getMedian(rounds.map((round) => round[name][field]))]),
        );

      const rates = getMedians("rate");
      printResult(
        `${workloadName}, ${generatorName}, ${CALLER_COUNT} callers`,
        formatBuildComparison(rates, `${workload.unit}/s`),
        contenders.release && { text: "at least 2×", isMet: rates.current >= 2 * rates.release },
      );
      printResult("  the worker's CPU time for each", formatBuildComparison(getMedians("workerCpuUs"), "µs"));
      if (generatorName === "client")
        printResult("  the client's CPU time for each", formatBuildComparison(getMedians("clientCpuUs"), "µs"));
    }
  }
  const bareServer = { worker: { url: await startScriptServer("api-bare.ts") }, token: "unused" };
  const { bareRate } = await measureInterleaved(ROUND_COUNT + 2, {
    bareRate: () => LOAD_GENERATORS.wrk(bareServer, RESERVE_WORKLOAD),
  });
  printResult(`Bare node:http, wrk, ${CALLER_COUNT} callers`, `${formatNumber(bareRate)} pairs/s`);
});
