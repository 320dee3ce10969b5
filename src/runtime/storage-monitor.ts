import fs from "node:fs";
import type { Settings } from "../config/settings";
import { createCorruptionError, createMissingDatabaseError, isCorruptionError } from "../db/connection";
import type { Store } from "../db/store";
import type { AlertDeduplicator } from "../domain/alerts/alert-deduplicator";
import { renderAlert } from "../domain/alerts/alert-renderer";
import type { Outbox } from "../domain/alerts/outbox";
import { type Cancel, type Clock, DAY_MS, MINUTE_MS, SECOND_MS } from "../lib/clock";
import { getErrorMessage, type PurserError } from "../lib/errors";
import type { Health } from "../lib/health";
import type { Logger } from "../lib/logger";
import { SlidingWindowRateLimiter } from "../lib/sliding-window-rate-limiter";

export interface StorageMonitorDependencies {
  settings: Pick<Settings, "home">;
  store: Store;
  clock: Clock;
  health: Health;
  log: Logger;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
}

type FatalErrorHandler = (error: PurserError) => void;

const HEALTH_COMPONENT = "storage";
const FAILURE_ALERT_INTERVAL_MS = 10 * MINUTE_MS;
const CHECK_INTERVAL_MS = SECOND_MS;
const MEGABYTE = 1024 * 1024;
const LOW_SPACE_RATIO = 0.1;
const MIN_LOW_SPACE_BYTES = 500 * MEGABYTE;
const MAX_LOW_SPACE_BYTES = 5 * 1024 * MEGABYTE;
/** The fraction of the low-space threshold at which a second alert is raised. */
const CRITICAL_SPACE_RATIO = 0.2;

/** Reports SQLite's write failures and low disk space. Calls `onFatal` if its file is corrupt, deleted or replaced. */
export function watchStorage(dependencies: StorageMonitorDependencies, onFatal: FatalErrorHandler): Cancel {
  const { clock, settings } = dependencies;
  const { home } = settings;
  subscribeToWriteFailures(dependencies, onFatal);

  const inode = fs.statSync(home.databaseFile).ino;
  const checkStorage = (): void => {
    const stats = fs.statSync(home.databaseFile, { throwIfNoEntry: false });
    // SQLite continues to write to a deleted file, and those writes would be lost.
    if (stats?.ino !== inode) return onFatal(createMissingDatabaseError(home));
    cancelTimer = clock.setTimer(CHECK_INTERVAL_MS, checkStorage);
    checkFreeSpace(dependencies, stats.size);
  };
  let cancelTimer = clock.setTimer(CHECK_INTERVAL_MS, checkStorage);
  return () => cancelTimer();
}

function subscribeToWriteFailures(
  { store, settings: { home }, clock, health, log, outbox }: StorageMonitorDependencies,
  onFatal: FatalErrorHandler,
): void {
  // Writes to a nearly full disk alternately fail and succeed. `AlertDeduplicator` would need a write for its claim.
  const alertRateLimiter = new SlidingWindowRateLimiter(clock, 1, FAILURE_ALERT_INTERVAL_MS);
  let isFailureAlertOpen = false;

  store.onFailure.subscribe((error) => {
    if (isCorruptionError(error)) return onFatal(createCorruptionError(home.databaseFile, getErrorMessage(error)));
    const problem = `The database cannot be written: ${getErrorMessage(error)}.`;
    if (health.reportFailure(HEALTH_COMPONENT, problem)) log.error(problem);
    if (isFailureAlertOpen || alertRateLimiter.getDelayMs(HEALTH_COMPONENT) > 0) return;
    alertRateLimiter.consume(HEALTH_COMPONENT);
    isFailureAlertOpen = true;
    outbox.onUnstorable.emit(
      renderAlert({ kind: "storage-failed", fields: { problem, homeDirectory: home.directory } }),
    );
  });

  store.onRecovery.subscribe(() => {
    if (!health.reportRecovery(HEALTH_COMPONENT) || !isFailureAlertOpen) return;
    isFailureAlertOpen = false;
    void store.tryWrite((transaction) => outbox.raise(transaction, { kind: "storage-recovered", fields: {} }));
  });
}

/** A backup takes `databaseBytes` at once, so that is added. The threshold never exceeds half of the disk. */
function getLowSpaceBytes(totalBytes: number, databaseBytes: number): number {
  const marginBytes = Math.min(Math.max(LOW_SPACE_RATIO * totalBytes, MIN_LOW_SPACE_BYTES), MAX_LOW_SPACE_BYTES);
  return Math.min(marginBytes + databaseBytes, totalBytes / 2);
}

/** Raises at most one alert per day for each of the two thresholds. */
function checkFreeSpace(
  { store, settings: { home }, outbox, alertDeduplicator }: StorageMonitorDependencies,
  databaseBytes: number,
): void {
  const { bavail, blocks, bsize } = fs.statfsSync(home.directory);
  const [freeBytes, totalBytes] = [bavail * bsize, blocks * bsize];
  const lowSpaceBytes = getLowSpaceBytes(totalBytes, databaseBytes);
  if (freeBytes >= lowSpaceBytes) return;

  const key = `disk-low ${freeBytes < CRITICAL_SPACE_RATIO * lowSpaceBytes ? "critical" : "warning"}`;
  if (alertDeduplicator.isClaimed(key, "", DAY_MS)) return;
  const [freeMb, totalMb] = [Math.floor(freeBytes / MEGABYTE), Math.floor(totalBytes / MEGABYTE)];
  void store.tryWrite((transaction) => {
    if (alertDeduplicator.claim(transaction, key, "", DAY_MS))
      outbox.raise(transaction, { kind: "disk-low", fields: { freeMb, totalMb, homeDirectory: home.directory } });
  });
}
