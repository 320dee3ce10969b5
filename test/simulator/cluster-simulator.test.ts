import { expect } from "vitest";
import { postgresTest } from "../support/database";
import { runClusterSimulation } from "./run-cluster-simulation";

const runSeed = (seed, injectBug?) => runClusterSimulation(seed, 500, process.env.TEST_POSTGRES_URL, injectBug);

postgresTest(
  "three workers on one database agree with the model at each of 500 steps",
  async () => {
    const { steps, counts } = await runSeed(1);

    expect(counts.admittedCalls).toBeGreaterThan(10);
    expect(steps).toEqual(expect.arrayContaining(["restartWorker", "changeLease", "loseCommit"]));
  },
  120_000,
);

postgresTest("the simulator detects a worker that ignores other workers' totals", async () => {
  function ignoreExternalTotals({ store }) {
    const { totals } = store.tables;
    const applyToMemory = totals.applyToMemory.bind(totals);
    totals.applyToMemory = (row, isDeleted, rollbackCallbacks) =>
      rollbackCallbacks && applyToMemory(row, isDeleted, rollbackCallbacks);
  }

  await expect(runSeed(1, ignoreExternalTotals)).rejects.toThrow(/cap and total of|totals against the ledger/);
});
