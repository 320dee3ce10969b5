import { expect, test } from "vitest";
import { ADMIN } from "../../../src/contracts/common";
import { NO_EXCESS } from "../../../src/domain/pricing/cost-estimate";
import { BEHAVIOR_NAMES } from "./behaviors";
import { runProxySimulation } from "./run-proxy-simulation";

const STEP_COUNT = 120;

test.each([3, 6])("an honest provider's bill passes no cap and is booked exactly, from seed %i", async (seed) => {
  const { counts } = await runProxySimulation(seed, STEP_COUNT, { behaviorNames: [] });
  expect(counts.exactBookings).toBeGreaterThan(20);
});

test.each(BEHAVIOR_NAMES)("the invariants hold with the provider behavior %s", async (name) => {
  const { counts } = await runProxySimulation(1, STEP_COUNT, { behaviorNames: [name] });
  expect(counts[name]).toBeGreaterThan(0);
});

const getSignatures = ({ admissionController }) =>
  admissionController.dependencies.holdCalculator.dependencies.signatures;

/** Passes each outcome through `changeOutcome` before it is booked. */
function interceptOutcomes({ proxiedCalls }, changeOutcome) {
  const settle = proxiedCalls.settle.bind(proxiedCalls);
  proxiedCalls.settle = (admission, buildOutcome) => settle(admission, () => changeOutcome(buildOutcome()));
}

const INJECTED_BUGS = {
  "disabled trials": {
    injectBug: (worker) => (getSignatures(worker).isVerified = () => true),
    behaviorNames: ["hidesInput"],
    expectedMessage: /A second call with a new behavior|exceeds the cap/,
  },
  "disabled learning": {
    injectBug: (worker) => (getSignatures(worker).getExcess = () => NO_EXCESS),
    behaviorNames: ["hidesInput"],
    expectedMessage: /A call with a known behavior|exceeds the cap/,
  },
  "admission that ignores open holds": {
    injectBug({ budgets }) {
      const listCapped = budgets.listCapped.bind(budgets);
      budgets.listCapped = (...parameters) => listCapped(...parameters).map((cap) => ({ ...cap, heldNanos: 0n }));
    },
    expectedMessage: /exceeds the cap .* of which 0 are allowed/,
  },
  "estimates that are booked as $0": {
    injectBug: (worker) =>
      interceptOutcomes(worker, (outcome) =>
        outcome.settlement.estimated ? { ...outcome, settlement: { ...outcome.settlement, costNanos: 0n } } : outcome,
      ),
    behaviorNames: ["reportsZeroUsage", "resetsConnections"],
    expectedMessage: /booked \d+ micro-dollars for a bill of/,
  },
  "totals that drift from the ledger": {
    injectBug({ ledger }) {
      const { totals } = ledger.dependencies;
      const add = totals.add.bind(totals);
      totals.add = (transaction, call, ...amounts) => add(transaction, { ...call, agent: "other" }, ...amounts);
    },
    expectedMessage: "totals against the ledger",
  },
  "holds that are never settled": {
    injectBug: ({ ledger }) => (ledger.settleCall = () => 0n),
    expectedMessage: "the number of open holds",
  },
  "an ignored freeze": {
    injectBug: ({ freezes }) => (freezes.isFrozen = () => false),
    expectedMessage: "reached the provider after the freeze",
  },
  "a wait without a timeout": {
    injectBug: ({ settings }) => (settings.proxy.holdWaitMs = Infinity),
    expectedMessage: "has waited more than",
  },
  "stored conversations without an owner": {
    injectBug({ storedItems }) {
      const resolveReferences = storedItems.resolveReferences.bind(storedItems);
      storedItems.resolveReferences = (_, references) => resolveReferences(ADMIN, references);
    },
    expectedMessage: "another agent's conversation",
  },
};

test.each(Object.keys(INJECTED_BUGS))("the proxy simulation detects %s", async (description) => {
  const { injectBug, behaviorNames = [], expectedMessage } = INJECTED_BUGS[description];
  async function runTenSeeds() {
    for (let seed = 1; seed <= 10; seed++) await runProxySimulation(seed, STEP_COUNT, { injectBug, behaviorNames });
  }
  await expect(runTenSeeds()).rejects.toThrow(expectedMessage);
});
