import type { JobName } from "../src/config/settings-schema";
import type { Cancel } from "../src/lib/clock";

export interface JobResult {
  /** The job reached its batch limit, and must run again immediately. */
  hasMore?: boolean;
  /** The time of the next run, unless the schedule has an earlier one. */
  runAgainAt?: number;
}

/**
 * The scheduler handles the lease check, overlap, catch-up and failure alerts. A job must be idempotent: a second run
 * with no new input changes nothing.
 */
export interface Job {
  name: JobName;
  /** A cron expression, in the operator's time zone. */
  defaultSchedule: string;
  /** Whether it runs each time this process acquires the lease, even if it is not due. */
  runsAtStart?: boolean;
  /** `signal` aborts when the worker stops or loses the lease. */
  run(signal: AbortSignal): Promise<JobResult | void>;
  /**
   * Called when the scheduler starts. `requestRun` schedules an additional run at the time `at`. The returned function,
   * if any, is called when the scheduler stops.
   */
  registerTriggers?(requestRun: (at: number) => void): Cancel | void;
}
