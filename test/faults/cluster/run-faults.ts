import { setTimeout as sleep } from "node:timers/promises";
import { HEARTBEAT_TIMEOUT_MS } from "../../../src/runtime/worker-registry";
import { createSeededRandom } from "../../simulator/random";
import { waitUntil } from "../../support/helpers";
import { runCli } from "../../support/processes";
import { catchConnectionError, type Cluster, startCluster } from "./cluster";
import { FAULTS } from "./faults";
import { startFlowLoad } from "./flow-load";
import { startSpendLoad } from "./spend-load";

const MIN_FAULT_MS = 300;
/** Every fault of this period lasts until its worker has been declared dead. It is coprime with `FAULTS.length`. */
const LONG_FAULT_PERIOD = 13;
const PROBE_INTERVAL_MS = 50;

/** Resolves with the time until `worker` admits a call. */
async function measureAdmissionMs(worker) {
  const startedAt = performance.now();
  const { reserveId } = await waitUntil(async () => {
    const { status, body } = await catchConnectionError(worker.reserve({ maxOutputTokens: 1 }));
    return status === 201 && body;
  });
  const durationMs = performance.now() - startedAt;
  await worker.settle({ reserveId });
  return durationMs;
}

/** Probes each of `workers` at least once and until `ended` settles, and resolves with the longest time to admit. */
async function measureLongestAdmissionMs(workers, ended: Promise<unknown> = Promise.resolve()) {
  let hasEnded = false;
  const durationsMs = [];
  async function probeWorker(worker) {
    do durationsMs.push(await measureAdmissionMs(worker));
    while (!hasEnded && (await sleep(PROBE_INTERVAL_MS, true)));
  }
  await Promise.all([ended.finally(() => (hasEnded = true)), ...workers.map(probeWorker)]);
  return Math.max(...durationsMs);
}

async function findHolder(workers) {
  const roles = await Promise.all(workers.map((worker) => worker.getRole()));
  return workers[roles.indexOf("holder")];
}

async function measureTakeoverMs(workers) {
  const startedAt = performance.now();
  await waitUntil(async () => (await findHolder(workers)) ?? sleep(PROBE_INTERVAL_MS));
  return performance.now() - startedAt;
}

/** Resolves once every worker serves again. Half of the faults strike the lease holder. */
async function injectFault({ workers, server }: Cluster, fault, { random, durationMs }) {
  const holder = await waitUntil(() => findHolder(workers));
  const followers = workers.filter((worker) => worker !== holder);
  const worker = random.chooseOneIn(2) ? holder : random.pick(followers);
  const context = { worker, server, random };
  let hasStarted = false;
  await new Promise((resolve, reject) => {
    const action = () => resolve((fault.start(context), (hasStarted = true)));
    if (fault.trigger) worker.relay.setInterceptor({ ...fault.trigger, action });
    else action();
    waitUntil(() => hasStarted).catch(reject);
  });

  if (fault.affectsAllWorkers) {
    await sleep(durationMs);
    await fault.end(context);
    return { databaseRecoveryMs: await measureLongestAdmissionMs(workers) };
  }
  const survivors = workers.filter((other) => other !== worker);
  const takeover = measureTakeoverMs(survivors);
  const admissionMs = await measureLongestAdmissionMs(survivors, Promise.all([takeover, sleep(durationMs)]));
  await fault.end(context);
  await measureAdmissionMs(worker);
  return { admissionMs, takeoverMs: await takeover };
}

async function listClusterViolations({ workers, processes, telegram }: Cluster) {
  const verification = await runCli(workers[0], ["verify"]);
  const topicCount = telegram.getCalls("createForumTopic").length;
  const logLines = processes.flatMap(({ result }) => result.stdout.split("\n"));
  return [
    verification.code !== 0 && `verify failed: ${verification.stdout}${verification.stderr}`,
    topicCount !== 1 && `wrong topic count: ${topicCount}`,
    ...processes.map(({ result }) => typeof result.code === "number" && `worker exited: ${result.stderr}`),
    ...logLines.map((line) => line.includes('"stack"') && `unexpected error: ${line}`),
  ].filter(Boolean);
}

/** Injects `faultCount` faults under load. Resolves with each broken guarantee, the totals, and the worst times. */
export async function runFaults({ faultCount, seed = 1, env = {} }) {
  const cluster = await startCluster(seed, env);
  const random = createSeededRandom(seed);
  const loads = [startSpendLoad(cluster), startFlowLoad(cluster)];
  const worstTimes = {};

  async function injectFaults() {
    for (let index = 0; index < faultCount; index++) {
      await sleep(200 + random.nextInteger(400));
      const fault = FAULTS[index % FAULTS.length];
      const durationMs = (index + 1) % LONG_FAULT_PERIOD === 0 ? 1.3 * HEARTBEAT_TIMEOUT_MS : MIN_FAULT_MS;
      const times = await injectFault(cluster, fault, { random, durationMs });
      for (const [name, ms] of Object.entries(times))
        if (!(worstTimes[name]?.ms > ms)) worstTimes[name] = { ms: Math.round(ms), fault: fault.name };
    }
    await Promise.all(loads.map((load) => load.stop()));
  }
  await Promise.all([injectFaults(), ...loads.map((load) => load.ended)]);

  const results = await Promise.all(loads.map((load) => load.checkResults()));
  return {
    violations: [...results.flatMap(({ violations }) => violations), ...(await listClusterViolations(cluster))],
    counts: Object.assign({}, ...results.map(({ counts }) => counts)),
    worstTimes,
  };
}
