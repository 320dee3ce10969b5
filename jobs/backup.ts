import type { Clock } from "../src/lib/clock";
import { ScheduledBackups } from "../src/operations/backup";
import { type DivergenceAlertDependencies, reportDivergence } from "../src/operations/divergence-alert";
import type { Job } from "./job";

export interface BackupJobDependencies extends DivergenceAlertDependencies {
  clock: Clock;
}

export function createBackupJob(dependencies: BackupJobDependencies): Job {
  const { store, clock, settings } = dependencies;
  const backups = new ScheduledBackups(store, clock, settings);
  return {
    name: "backup",
    defaultSchedule: "30 4 * * *",
    async run(signal) {
      await backups.createIfChanged(signal);
      // It runs even if the backup was skipped, since damage records no history.
      await reportDivergence(dependencies, signal);
    },
  };
}
