import fs from "node:fs";
import type { Home } from "../config/home";
import { readDatabaseMarker, writeDatabaseMarker } from "../db/database-marker";
import { syncToDisk } from "../db/database-copy";
import { PurserError } from "../lib/errors";
import { hasOtherConnections } from "./restore-repository";
import type { RestoreTarget } from "./restore-target";

export const SQLITE_SIDECAR_SUFFIXES = ["-wal", "-shm"];

export function assertDatabaseClosed(databaseFile: string): void {
  // Opening an empty file would make SQLite discard its write-ahead log, which may hold recoverable data.
  if (fs.statSync(databaseFile, { throwIfNoEntry: false })?.size && hasOtherConnections(databaseFile))
    throw new PurserError("conflict", "The worker is running. Stop it, and any standby, then restore.");
}

function replaceDatabaseFile(home: Home, stagingFile: string, keptFile: string): void {
  const { databaseFile } = home;
  assertDatabaseClosed(databaseFile);
  fs.mkdirSync(home.backupDirectory, { recursive: true });
  // Unlike a rename, a link leaves the database in place until its replacement is there.
  if (fs.existsSync(databaseFile)) fs.linkSync(databaseFile, keptFile);
  for (const suffix of SQLITE_SIDECAR_SUFFIXES)
    if (fs.existsSync(databaseFile + suffix)) fs.renameSync(databaseFile + suffix, keptFile + suffix);
  syncToDisk(home.backupDirectory);
  fs.renameSync(stagingFile, databaseFile);
  writeDatabaseMarker(home);
  syncToDisk(home.directory);
}

export function createSqliteTarget(home: Home): RestoreTarget {
  return {
    assertNoWorker: async () => assertDatabaseClosed(home.databaseFile),
    async readDatabase(keptFile) {
      const file = fs.existsSync(home.databaseFile) ? home.databaseFile : undefined;
      return {
        file,
        isMissing: file === undefined && readDatabaseMarker(home)?.dialect === "sqlite",
        replaceWith: async (stagingFile) => replaceDatabaseFile(home, stagingFile, keptFile),
      };
    },
  };
}
