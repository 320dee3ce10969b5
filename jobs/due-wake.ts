import type { FlowWaker } from "../src/domain/flows/flow-waker";
import type { Clock } from "../src/lib/clock";
import type { TypedEvent } from "../src/lib/typed-event";
import type { Job } from "./job";

export interface DueWakeJobDependencies {
  clock: Clock;
  flowWaker: FlowWaker;
  onFlowScheduled: TypedEvent<[dueAt: number]>;
}

// Bounds the transaction's duration, and with it the latency of a queued freeze.
const BATCH_SIZE = 100;

export function createDueWakeJob({ clock, flowWaker, onFlowScheduled }: DueWakeJobDependencies): Job {
  return {
    name: "dueWake",
    defaultSchedule: "* * * * *",
    runsAtStart: true,
    registerTriggers: (requestRun) => onFlowScheduled.subscribe(requestRun),
    async run() {
      await flowWaker.wakeDue({ limit: BATCH_SIZE });
      const runAgainAt = (await flowWaker.findNextDueAt()) ?? Infinity;
      return { hasMore: runAgainAt <= clock.now(), runAgainAt };
    },
  };
}
