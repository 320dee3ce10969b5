import type { JobName } from "../src/config/settings-schema";
import type { Queryable } from "../src/db/queryable";
import type { Transaction } from "../src/db/transaction";

/** The persistent state of one job. `GET /status` returns these fields. */
export interface JobRun {
  name: JobName;
  /** The cron expression and time zone that `dueAt` was calculated from. */
  schedule: string;
  dueAt: number;
  lastRunAt: number | null;
  lastError: string | null;
  failuresInARow: number;
}

export function findJobRun({ tables }: Queryable, name: JobName): JobRun | undefined {
  return tables.jobRuns.find(name) as JobRun | undefined;
}

export function listJobRuns({ tables }: Queryable): JobRun[] {
  return tables.jobRuns.listLoaded() as JobRun[];
}

export function saveJobRun(transaction: Transaction, run: JobRun): void {
  const { name, schedule, dueAt, lastRunAt, lastError, failuresInARow } = run;
  transaction.put("jobRuns", { name, schedule, dueAt, lastRunAt, lastError, failuresInARow });
}
