// Runs in a task process, since each task reads the whole ledger.
import { openReadOnlyFile } from "../db/connection";
import type { Database } from "../db/database";
import { PartialCopy } from "../db/database-copy";
import { type DatabaseAddress, readSnapshot } from "../db/snapshot";
import { readInCurrentFormat } from "../db/sqlite-file";
import { PurserError } from "../lib/errors";
import { writeBackupTime } from "./backup-repository";
import { type FlowVerification, verifyFlows } from "./flow-divergence";
import { type Verification, verifyLedger } from "./verify";

export type DatabaseVerification = Verification & Omit<FlowVerification, "fingerprint">;

export { getPartialCopyPath } from "../db/database-copy";

function readCurrentSnapshot<Result>(
  address: DatabaseAddress,
  read: (database: Database) => Promise<Result>,
): Promise<Result> {
  return address.dialect === "sqlite" ? readInCurrentFormat(address.file, read) : readSnapshot(address, read);
}

/** `problems` is the ledger's alone. A divergent flow prevents no backup or restore, but does clear `ok`. */
export function verifySnapshot(address: DatabaseAddress): Promise<DatabaseVerification> {
  return readCurrentSnapshot(address, async (database) => {
    const ledger = await verifyLedger(database);
    const { flows, divergenceCount, divergences } = await verifyFlows(database);
    return { ...ledger, ok: ledger.ok && divergenceCount === 0, flows, divergenceCount, divergences };
  });
}

export function verifyFlowSnapshot(address: DatabaseAddress): Promise<FlowVerification> {
  return readCurrentSnapshot(address, verifyFlows);
}

async function copySnapshot(address: DatabaseAddress, copy: PartialCopy): Promise<void> {
  if (address.dialect === "postgres")
    return (await import("../db/postgres-transfer")).exportPostgres(address.url, copy.file);
  const db = openReadOnlyFile(address.file);
  try {
    copy.copySnapshot(db);
  } finally {
    db.close();
  }
}

/** Copies one snapshot to an SQLite file, which becomes `targetFile` only if `inspectCopy` resolves. */
export async function writeCopy<Result>(
  address: DatabaseAddress,
  { targetFile, createdAt }: { targetFile: string; createdAt: number },
  inspectCopy: (partialFile: string) => Promise<Result>,
): Promise<Result> {
  const copy = new PartialCopy(address.dialect === "sqlite" ? address.file : "the PostgreSQL database", targetFile);
  try {
    copy.createEmptyFile();
    await copySnapshot(address, copy);
    await writeBackupTime(copy.file, createdAt);
    const result = await inspectCopy(copy.file);
    copy.renameToTarget();
    return result;
  } catch (error) {
    throw copy.discardFile(error);
  }
}

export function writeVerifiedCopy(
  address: DatabaseAddress,
  targetFile: string,
  createdAt: number,
): Promise<Verification> {
  return writeCopy(address, { targetFile, createdAt }, async (file) => {
    const verification = await readInCurrentFormat(file, verifyLedger);
    if (verification.ok) return verification;
    throw new PurserError(
      "bad_database",
      `No backup was made, since the ledger does not verify. ${verification.problems[0]}`,
    );
  });
}
