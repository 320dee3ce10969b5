import { randomUUID } from "node:crypto";
import { replaceDatabaseName, runPostgresSql } from "../support/postgres-server";
import { addWorker, clusterSteps } from "./cluster-steps";
import { runSteps } from "./run-simulation";
import { createSimulation } from "./simulation";

const WORKER_COUNT = 3;
const WEIGHTS = { restartWorker: 8, changeLease: 10, failStorage: 5, loseCommit: 20 };

/**
 * Runs three workers on a new database of the PostgreSQL server at `serverUrl`. A replay of `seed` can diverge, since
 * the server decides in which order concurrent workers get the write lock.
 */
export async function runClusterSimulation(seed: number, stepCount: number, serverUrl: string, injectBug?) {
  const databaseName = `simulation_${randomUUID().replaceAll("-", "")}`;
  await runPostgresSql(serverUrl, `CREATE DATABASE ${databaseName}`);
  try {
    const simulation = await createSimulation(seed, injectBug, replaceDatabaseName(serverUrl, databaseName));
    while (simulation.processes.size < WORKER_COUNT) await addWorker(simulation);
    return await runSteps(simulation, { seed, stepCount, steps: clusterSteps, weights: WEIGHTS });
  } finally {
    await runPostgresSql(serverUrl, `DROP DATABASE ${databaseName} WITH (FORCE)`);
  }
}
