import type { ActivityLog } from "../src/domain/alerts/activity-log";
import type { ChildTokens } from "../src/domain/auth/child-tokens";
import type { FlowSweeper } from "../src/domain/flows/flow-sweeper";
import type { TagCounters } from "../src/domain/spend/tag-counters";
import type { Clock } from "../src/lib/clock";
import type { Job } from "./job";

export interface MaintenanceSweepJobDependencies {
  clock: Clock;
  activityLog: ActivityLog;
  childTokens: ChildTokens;
  tagCounters: TagCounters;
  flowSweeper: FlowSweeper;
}

// Bounds the transaction's duration, and with it the latency of a queued freeze.
const BATCH_SIZE = 100;

export function createMaintenanceSweepJob({
  clock,
  activityLog,
  childTokens,
  tagCounters,
  flowSweeper,
}: MaintenanceSweepJobDependencies): Job {
  return {
    name: "maintenanceSweep",
    defaultSchedule: "0 * * * *",
    async run() {
      await childTokens.prune();
      if ((await tagCounters.prune()) || (await activityLog.prune())) return { hasMore: true };
      const remainingGraceMs = flowSweeper.getRemainingGraceMs();
      if (remainingGraceMs > 0) return { runAgainAt: clock.now() + remainingGraceMs };
      return { hasMore: (await flowSweeper.markLost({ limit: BATCH_SIZE })) > 0 };
    },
  };
}
