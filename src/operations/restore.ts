import fs from "node:fs";
import { prepareHome } from "../config/home";
import type { Alert } from "../contracts/alerts";
import { openDatabaseFile, openReadOnlyFile } from "../db/connection";
import { type DatabaseLocation, openSqliteStore } from "../db/open-store";
import { openMigratedCopy, type SqliteFile, withSqliteFile } from "../db/sqlite-file";
import type { Store } from "../db/store";
import { renderAlert } from "../domain/alerts/alert-renderer";
import type { BudgetWindows } from "../domain/spend/budget-windows";
import type { CapsLog } from "../domain/spend/caps-log";
import type { Freezes } from "../domain/spend/freezes";
import type { Clock } from "../lib/clock";
import { createValidationError, hasErrorCode, PurserError } from "../lib/errors";
import { maxBigInt, toUsd } from "../lib/money";
import { buildBackupPath } from "./backup";
import { readBackupTime } from "./backup-repository";
import { carryOverSpend } from "./carry-over";
import { readCommittedNanos, readReplacedState, resetProcessState, revokeTokenByHash } from "./restore-repository";
import { createSqliteTarget, SQLITE_SIDECAR_SUFFIXES } from "./restore-sqlite";
import type { ReplacedDatabase, RestoreTarget } from "./restore-target";
import { verifyLedger } from "./verify";

export interface RestoreDependencies {
  location: DatabaseLocation;
  clock: Clock;
  heartbeatTimeoutMs: number;
  /** Creates these services over `store`, which is the copy of the backup. */
  createComponents(store: Store): { windows: BudgetWindows; freezes: Freezes; capsLog: CapsLog };
}

export interface RestoreResult {
  /** The text of the `restore` alert, which says what was lost. */
  text: string;
  /** The SQLite file that holds the replaced database, if there was one. */
  replacedFile?: string;
}

/** Resolves with the spend that `file` commits. Rejects with `bad_database` if its totals do not equal its ledger. */
async function verifyCommittedNanos(file: SqliteFile): Promise<bigint> {
  const { ok, problems } = await verifyLedger(file.database);
  if (!ok) throw new PurserError("bad_database", `The backup does not verify. ${problems[0]}`);
  return readCommittedNanos(file);
}

/** Runs `operation` in one transaction of `stagingFile`. Resolves with undefined if `replacedFile` is missing or damaged. */
async function tryWithReplacedFile<Result>(
  stagingFile: string,
  replacedFile: string | undefined,
  operation: (staging: SqliteFile, replaced: SqliteFile) => Result | Promise<Result>,
): Promise<Result | undefined> {
  if (replacedFile === undefined) return undefined;
  try {
    return await withSqliteFile(openDatabaseFile(stagingFile), (staging) =>
      withSqliteFile(openReadOnlyFile(replacedFile), (replaced) => operation(staging, replaced)),
    );
  } catch (error) {
    if (!hasErrorCode(error, "bad_database")) throw error;
    return undefined;
  }
}

/**
 * Freezes `stagingFile` before it becomes the database, and copies the later spend, the freezes and the token
 * revocations of the current database to it. Resolves with the text of the `restore` alert.
 */
async function prepareStagingFile(
  stagingFile: string,
  { backupNanos, backupCreatedAt }: { backupNanos: bigint; backupCreatedAt: number },
  { file: replacedFile, isMissing }: ReplacedDatabase,
  { clock, createComponents }: RestoreDependencies,
): Promise<string> {
  const replacedState = await tryWithReplacedFile(stagingFile, replacedFile, (staging, replaced) =>
    readReplacedState(replaced, staging),
  );
  const mergedNanos =
    replacedState &&
    (await tryWithReplacedFile(stagingFile, replacedFile, async (staging, replaced) => {
      await carryOverSpend(staging, replaced);
      return verifyCommittedNanos(staging);
    }));
  const restoredAt = clock.now();
  await withSqliteFile(openDatabaseFile(stagingFile), (staging) => {
    resetProcessState(staging, replacedState?.leaseEpoch ?? 0n);
    for (const tokenHash of replacedState?.revokedTokenHashes ?? []) revokeTokenByHash(staging, tokenHash, restoredAt);
  });

  const store = await openSqliteStore(openDatabaseFile(stagingFile));
  try {
    const { windows, freezes, capsLog } = createComponents(store);
    const toExcessUsd = (nanos: bigint): number => toUsd(maxBigInt(0n, nanos - backupNanos));
    const isNew = replacedFile === undefined && !isMissing;
    const spendFields = {
      carriedOverUsd: mergedNanos === undefined ? null : toExcessUsd(mergedNanos),
      lostUsd: replacedState ? toExcessUsd(mergedNanos === undefined ? replacedState.committedNanos : 0n) : null,
      hasLostChanges: replacedState?.hasLaterHistory ?? true,
    };
    const alert: Alert<"restore"> = {
      kind: "restore",
      fields: {
        backupCreatedAt,
        restoredAt,
        agentsWithLostToken: replacedState?.agentsWithLostToken ?? [],
        timezone: windows.timeZone,
        ...(isNew ? { carriedOverUsd: 0, lostUsd: 0, hasLostChanges: false } : spendFields),
      },
    };
    await store.writeWithoutLease((transaction) => {
      freezes.set(transaction, { scope: "all", actor: "cli", reason: "a backup was restored" });
      for (const freeze of replacedState?.freezes ?? []) freezes.set(transaction, freeze);
      capsLog.recordAndRaise(transaction, "cli", alert);
    });
    return renderAlert(alert).text;
  } finally {
    await store.close();
  }
}

async function createTarget({ location, clock, heartbeatTimeoutMs }: RestoreDependencies): Promise<RestoreTarget> {
  const { home, databaseUrl: url } = location;
  if (url === undefined) return createSqliteTarget(home);
  const { PostgresTarget } = await import("./restore-postgres");
  return new PostgresTarget({ home, url, clock, heartbeatTimeoutMs });
}

/** Replaces the configured database with a frozen copy of `backupFile`. Changes nothing unless the backup verifies. */
export async function restoreBackup(backupFile: string, dependencies: RestoreDependencies): Promise<RestoreResult> {
  const { home } = dependencies.location;
  if (!fs.statSync(backupFile, { throwIfNoEntry: false })?.isFile())
    throw createValidationError("file", `there is no file ${backupFile}`);
  prepareHome(home);
  const target = await createTarget(dependencies);
  await target.assertNoWorker();

  const stagingFile = `${home.databaseFile}.${process.pid}.restoring`;
  try {
    const backup = await withSqliteFile(openMigratedCopy(backupFile, stagingFile), async (staging) => ({
      backupNanos: await verifyCommittedNanos(staging),
      backupCreatedAt: readBackupTime(staging),
    }));
    const keptFile = buildBackupPath(home, `replaced-${process.pid}`, dependencies.clock.now());
    const replaced = await target.readDatabase(keptFile);
    const text = await prepareStagingFile(stagingFile, backup, replaced, dependencies);
    await replaced.replaceWith(stagingFile);
    return { text, replacedFile: replaced.file === undefined ? undefined : keptFile };
  } finally {
    for (const suffix of ["", ...SQLITE_SIDECAR_SUFFIXES]) fs.rmSync(stagingFile + suffix, { force: true });
  }
}
