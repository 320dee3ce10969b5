import { createBackupJob, type BackupJobDependencies } from "./backup";
import { createDigestJob, type DigestJobDependencies } from "./digest";
import { createDueWakeJob, type DueWakeJobDependencies } from "./due-wake";
import { createHeartbeatJob, type HeartbeatJobDependencies } from "./heartbeat";
import type { Job } from "./job";
import { createMaintenanceSweepJob, type MaintenanceSweepJobDependencies } from "./maintenance-sweep";
import { createPriceRefreshJob, type PriceRefreshJobDependencies } from "./price-refresh";
import { createReconcileJob, type ReconcileJobDependencies } from "./reconcile";
import { createReserveExpiryJob, type ReserveExpiryJobDependencies } from "./reserve-expiry";
import { createStalePriceJob, type StalePriceJobDependencies } from "./stale-price";
import { createStatementJob, type StatementJobDependencies } from "./statement";

export type JobDependencies = MaintenanceSweepJobDependencies &
  DueWakeJobDependencies &
  ReserveExpiryJobDependencies &
  StalePriceJobDependencies &
  PriceRefreshJobDependencies &
  ReconcileJobDependencies &
  DigestJobDependencies &
  StatementJobDependencies &
  BackupJobDependencies &
  HeartbeatJobDependencies;

const JOB_FACTORIES = [
  createMaintenanceSweepJob,
  createDueWakeJob,
  createReserveExpiryJob,
  // When both are due, the refresh must start first, so that the staleness check waits for it.
  createPriceRefreshJob,
  createStalePriceJob,
  createReconcileJob,
  createDigestJob,
  createStatementJob,
  createBackupJob,
  createHeartbeatJob,
];

/** Omits each job that the settings disable, for which its factory returns undefined. */
export function createJobs(dependencies: JobDependencies): Job[] {
  return JOB_FACTORIES.flatMap((createJob) => createJob(dependencies) ?? []);
}
