import fs from "node:fs";
import path from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { Home } from "../config/home";
import type { DatabaseLocation } from "../db/open-store";
import { type DatabaseAddress, getDatabaseAddress } from "../db/snapshot";
import type { Store } from "../db/store";
import { StoredValue } from "../db/stored-value";
import type { Clock } from "../lib/clock";
import { createValidationError } from "../lib/errors";
import { TaskProcess, type TaskRunner } from "../lib/task-process";
import { readHistoryFingerprint } from "./backup-repository";
import type * as backupTasks from "./backup-tasks";
import type { FlowVerification } from "./flow-divergence";
import type { Verification } from "./verify";

const SCHEDULED_BACKUP_PATTERN = /^purser-\d{8}T\d{6}Z\.db$/;
const PARTIAL_BACKUP_PATTERN = /^purser-.*\.partial/;
const MAX_SCHEDULED_BACKUPS = 7;
const FLUSH_INTERVAL_MS = 10;

/** Uses a dedicated process, since a backup would block reports for seconds and is aborted by killing the process. */
async function withBackupProcess<T>(
  operation: (runTask: TaskRunner<typeof backupTasks>) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const taskProcess = new TaskProcess({ ignoresStopSignals: signal !== undefined });
  const stopProcess = (): void => taskProcess.stop();
  signal?.addEventListener("abort", stopProcess);
  try {
    return await operation(taskProcess.createRunner<typeof backupTasks>("src/operations/backup-tasks"));
  } finally {
    signal?.removeEventListener("abort", stopProcess);
    stopProcess();
  }
}

/** Returns a path in `home.backupDirectory`, such as `purser-20240701T030000Z.db`. */
export function buildBackupPath(home: Home, prefix: string, at: number): string {
  return path.join(home.backupDirectory, `${prefix}-${new Date(at).toISOString().replace(/[-:]|\.\d+/g, "")}.db`);
}

/** Runs `verifyLedger` and `verifyFlows` on a snapshot of the database, in a child process. */
export function verifyDatabase(address: DatabaseAddress): Promise<backupTasks.DatabaseVerification> {
  return withBackupProcess((runTask) => runTask("verifySnapshot", address));
}

export function verifyStoredFlows(address: DatabaseAddress, signal: AbortSignal): Promise<FlowVerification> {
  return withBackupProcess((runTask) => runTask("verifyFlowSnapshot", address), signal);
}

export function checkBackupTarget(targetFile: string): void {
  if (fs.existsSync(targetFile)) throw createValidationError("file", `${targetFile} already exists. Name a new file.`);
}

/** Flushes `file` while it is written, since one fsync of a whole backup would delay the fsync of an admission. */
async function flushUntilAborted(file: string, signal: AbortSignal): Promise<void> {
  for (; !signal.aborted; await delay(FLUSH_INTERVAL_MS)) {
    try {
      const handle = await fs.promises.open(file);
      await handle.datasync().finally(() => handle.close());
    } catch (error) {
      // The file may not exist yet. Any other I/O error also fails the copy, which reports it.
      if ((error as NodeJS.ErrnoException).syscall === undefined) throw error;
    }
  }
}

/** Resolves once a verified copy is on disk. On failure, `targetFile` is not created. */
export function createBackup(
  location: DatabaseLocation,
  targetFile: string,
  createdAt: number,
  signal?: AbortSignal,
): Promise<Verification> {
  checkBackupTarget(targetFile);
  return withBackupProcess(async (runTask) => {
    // The path contains the id of the process that writes it.
    const partialFile = await runTask("getPartialCopyPath", targetFile);
    const flushController = new AbortController();
    const [verification] = await Promise.all([
      runTask("writeVerifiedCopy", getDatabaseAddress(location), targetFile, createdAt).finally(() =>
        flushController.abort(),
      ),
      flushUntilAborted(partialFile, flushController.signal),
    ]);
    return verification;
  }, signal);
}

/** Creates and rotates the backups of the `backup` job. It never deletes a manual backup. */
export class ScheduledBackups {
  /** `history` is the value of `readHistoryFingerprint` when `file` was created. */
  private readonly lastBackup: StoredValue<{ file: string; history: string }>;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly location: DatabaseLocation,
  ) {
    this.lastBackup = new StoredValue(store, "last-backup");
  }

  /** Does nothing if the last backup still exists and nothing has been recorded since. */
  async createIfChanged(signal: AbortSignal): Promise<void> {
    const { store, location, clock } = this;
    const history = readHistoryFingerprint(store);
    const lastBackup = this.lastBackup.get();
    const file = buildBackupPath(location.home, "purser", clock.now());
    if (fs.existsSync(file) || (lastBackup?.history === history && fs.existsSync(lastBackup.file))) return;

    await createBackup(location, file, clock.now(), signal);
    await store.write((transaction) => this.lastBackup.set(transaction, { file, history }));
    await this.deleteOldBackups(path.basename(file));
  }

  private async deleteOldBackups(newestFileName: string): Promise<void> {
    const { backupDirectory } = this.location.home;
    const fileNames = (await fs.promises.readdir(backupDirectory)).filter((name) => name !== newestFileName).sort();
    const expired = fileNames.filter((name) => SCHEDULED_BACKUP_PATTERN.test(name)).slice(0, 1 - MAX_SCHEDULED_BACKUPS);
    const partial = fileNames.filter((name) => PARTIAL_BACKUP_PATTERN.test(name));
    for (const name of [...expired, ...partial])
      await fs.promises.rm(path.join(backupDirectory, name), { force: true });
  }
}
