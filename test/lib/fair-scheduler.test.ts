import { expect, test, vi } from "vitest";
import { FairScheduler, recordActivity } from "../../src/lib/fair-scheduler";
import { registerCleanup } from "../support/helpers";

function countStartedTasks({ hasOtherAgent, chargedMs = 0 }) {
  recordActivity("noisy");
  const startedAt = performance.now() + 60_000;
  vi.useFakeTimers({ toFake: ["setTimeout", "setImmediate"] });
  vi.spyOn(performance, "now").mockReturnValue(startedAt);
  registerCleanup(() => (vi.useRealTimers(), vi.restoreAllMocks()));
  if (hasOtherAgent) recordActivity("quiet");

  const scheduler = new FairScheduler({ timeShare: 0.1 });
  scheduler.charge("noisy", chargedMs);
  let startedCount = 0;
  for (let index = 0; index < 20; index++) scheduler.schedule("noisy", 0, () => startedCount++, 10);
  for (let turn = 0; turn < 20; turn++) vi.advanceTimersToNextTimer();
  // A later test's worker must not see this activity as recent.
  vi.mocked(performance.now).mockReturnValue(0);
  recordActivity("none");
  return startedCount;
}

test("an agent's slow tasks are not delayed while no other agent is active", () => {
  expect(countStartedTasks({ hasOtherAgent: false })).toBe(20);
});

test("an agent's slow tasks wait for its time share while another agent is active", () => {
  expect(countStartedTasks({ hasOtherAgent: true })).toBe(3);
});

test("time that is charged outside a task delays the agent's next tasks", () => {
  expect(countStartedTasks({ hasOtherAgent: true, chargedMs: 50 })).toBe(0);
});
