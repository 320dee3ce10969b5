// `npm run simulate` runs every simulation. `npm run simulate -- --only proxy --seed 17 --runs 1` replays one run.
import { parseArgs } from "node:util";
import { runClusterSimulation } from "./run-cluster-simulation";
import { startPostgresServer } from "../support/postgres-server";
import { runProxySimulation } from "./proxy/run-proxy-simulation";
import { runSimulation } from "./run-simulation";

let server;

async function runOnPostgres(seed: number, stepCount: number) {
  server ??= await startPostgresServer();
  return runClusterSimulation(seed, stepCount, server.url);
}

const SIMULATIONS = {
  worker: { run: runSimulation, stepsPerRun: 500, defaultRunCount: 2000 },
  proxy: { run: runProxySimulation, stepsPerRun: 200, defaultRunCount: 500 },
  cluster: { run: runOnPostgres, stepsPerRun: 500, defaultRunCount: 100 },
};

/** Prints each failure and the totals, and resolves with the number of failed runs. */
async function runSeeds(name: string, firstSeed: number, runCount: number) {
  const { run, stepsPerRun } = SIMULATIONS[name];
  const totals = { failures: 0 };
  const stepCounts = {};
  for (let runNumber = 1; runNumber <= runCount; runNumber++) {
    try {
      const { steps, counts } = await run(firstSeed + runNumber - 1, stepsPerRun);
      for (const step of steps) stepCounts[step] = (stepCounts[step] ?? 0) + 1;
      for (const [key, count] of Object.entries(counts)) totals[key] = (totals[key] ?? 0) + count;
    } catch (error) {
      totals.failures++;
      console.error(`${name}: ${error.message}`);
    }
    if (runNumber % 100 === 0 || runNumber === runCount)
      console.log(`${name}: ${runNumber * stepsPerRun} steps: ${JSON.stringify(totals)}`);
  }
  console.log(stepCounts);
  return totals.failures;
}

async function main() {
  const { values } = parseArgs({
    options: { only: { type: "string" }, seed: { type: "string", default: "1" }, runs: { type: "string" } },
  });
  const names = Object.keys(SIMULATIONS).filter((name) => name === (values.only ?? name));
  if (names.length === 0) throw new Error(`--only: expected worker, proxy or cluster, got "${values.only}"`);
  let failureCount = 0;
  for (const name of names)
    failureCount += await runSeeds(name, Number(values.seed), Number(values.runs ?? SIMULATIONS[name].defaultRunCount));
  await server?.remove();
  process.exit(failureCount > 0 ? 1 : 0);
}

void main();
