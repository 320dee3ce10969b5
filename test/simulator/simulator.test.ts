import { expect, test } from "vitest";
import { runSimulation } from "./run-simulation";

test.each([1, 2, 3, 4])("the worker agrees with the model at each of 500 steps, from seed %i", async (seed) => {
  expect((await runSimulation(seed, 500)).counts.admittedCalls).toBeGreaterThan(10);
});

test("a seed replays the same steps", async () => {
  const [first, second] = [await runSimulation(5, 100), await runSimulation(5, 100)];
  expect([second.steps, second.counts.admittedCalls]).toEqual([first.steps, first.counts.admittedCalls]);
});

const INJECTED_BUGS = {
  "admission that ignores open holds": [
    ({ budgets }) => {
      const listCapped = budgets.listCapped.bind(budgets);
      budgets.listCapped = (scopes, windows) =>
        listCapped(scopes, windows).map((cap) => (windows ? { ...cap, heldNanos: 0n } : cap));
    },
    "the admission result of {",
  ],
  "alerts that are not deduplicated": [
    ({ alertDeduplicator }) => (alertDeduplicator.claim = () => true),
    /the number of \S+ alerts/,
  ],
  "a lease that is never checked": [({ lease }) => (lease.confirm = () => true), "a replaced lease holder"],
};

test.each(Object.keys(INJECTED_BUGS))("the simulator detects %s", async (description) => {
  const [injectBug, expectedMessage] = INJECTED_BUGS[description];
  async function runTenSeeds() {
    for (let seed = 1; seed <= 10; seed++) await runSimulation(seed, 500, injectBug);
  }
  await expect(runTenSeeds()).rejects.toThrow(expectedMessage);
});
