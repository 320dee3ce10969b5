import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { type Home, prepareHome, PRIVATE_FILE_MODE } from "../config/home";
import { getErrorMessage, PurserError } from "../lib/errors";
import { copyDatabase } from "./database-copy";
import { assertHomeUsesSqlite, writeDatabaseMarker } from "./database-marker";
import { FORMAT_VERSION } from "./format-version";
import type * as Migrations from "./migrations";
import { addWeeklyWindow } from "./migrations/002-weekly-window";

export type Db = Database.Database;

const RESTORE_HINT = "Restore a backup with `purser restore FILE`.";
const OPEN_TIMEOUT_MS = 20_000;
// The ledger is append-only and read sequentially, so a larger cache would only duplicate the OS page cache.
const PAGE_CACHE_KIB = 4000;

export function getSqliteCode(error: unknown): string | undefined {
  return error instanceof Database.SqliteError ? error.code : undefined;
}

export function isCorruptionError(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB)/.test(getSqliteCode(error) ?? "");
}

export function createCorruptionError(file: string, cause: string): PurserError {
  return new PurserError("bad_database", `The database ${file} is damaged (${cause}). ${RESTORE_HINT}`);
}

export function createMissingDatabaseError(home: Home): PurserError {
  return new PurserError(
    "bad_database",
    `The database ${home.databaseFile} is missing or empty, but this home directory previously had one. ${RESTORE_HINT} ` +
      `To start with an empty database, delete ${home.databaseMarker}.`,
  );
}

export function convertOpenError(file: string, error: unknown): PurserError {
  if (error instanceof PurserError) return error;
  if (isCorruptionError(error)) return createCorruptionError(file, getErrorMessage(error));
  return new PurserError("bad_database", `Cannot open the database ${file}: ${getErrorMessage(error)}.`);
}

/** Returns 0 for an empty database. Throws if the version is above `maxVersion`. */
function readFormatVersion(db: Db, maxVersion = FORMAT_VERSION): number {
  const version = db.pragma("user_version", { simple: true }) as number;
  if (version <= maxVersion) return version;
  throw createNewerFormatError(`database ${db.name}`, version, maxVersion);
}

export function createNewerFormatError(description: string, version: number, maxVersion: number): PurserError {
  return new PurserError(
    "bad_database",
    `The ${description} has format ${version}, but this release supports formats up to ${maxVersion}. Upgrade Purser.`,
  );
}

/** Every open connection holds a shared lock on the database, so this also detects an idle standby. */
export function isOnlyConnection(db: Db): boolean {
  const busyTimeoutMs = db.pragma("busy_timeout", { simple: true }) as number;
  try {
    db.exec(
      "PRAGMA busy_timeout = 1000; PRAGMA user_version; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK",
    );
    return true;
  } catch (error) {
    if (getSqliteCode(error) === "SQLITE_BUSY") return false;
    throw error;
  } finally {
    db.exec(`PRAGMA locking_mode = NORMAL; PRAGMA busy_timeout = ${busyTimeoutMs}`);
  }
}

/** If two processes enable WAL on a new file concurrently, SQLite fails one and ignores its busy timeout, so this retries. */
function enableWalMode(db: Db, deadline = performance.now() + OPEN_TIMEOUT_MS): void {
  for (;;) {
    try {
      return void db.pragma("journal_mode = WAL");
    } catch (error) {
      if (getSqliteCode(error) !== "SQLITE_BUSY" || performance.now() > deadline) throw error;
    }
  }
}

function loadMigrations(): readonly string[] {
  // eslint-disable-next-line @typescript-eslint/no-var-requires
  return (require("#built/src/db/migrations/index") as typeof Migrations).MIGRATIONS;
}

/** Opens `file` for durable writes, and applies the pending ones of `migrations`, which are by default this release's. */
export function openDatabaseFile(
  file: string,
  migrations?: readonly string[],
  beforeMigrating?: (db: Db, currentVersion: number) => void,
): Db {
  const targetVersion = migrations?.length ?? FORMAT_VERSION;
  let db: Db | undefined;
  try {
    const connection = (db = new Database(file, { fileMustExist: true, timeout: OPEN_TIMEOUT_MS }));
    const version = readFormatVersion(db, targetVersion);
    if (version < targetVersion) beforeMigrating?.(db, version);

    enableWalMode(db);
    // WAL defaults to NORMAL, under which a power failure can lose a committed transaction.
    db.pragma("synchronous = FULL");
    db.pragma("temp_store = MEMORY");
    db.pragma(`cache_size = -${PAGE_CACHE_KIB}`);
    db.pragma(`journal_size_limit = ${64 * 1024 * 1024}`);
    if (version < targetVersion) {
      db.transaction(() => {
        // Read again under the lock: another process may have just migrated.
        const storedVersion = readFormatVersion(connection, targetVersion);
        if (storedVersion === 1) addWeeklyWindow(connection);
        for (const sql of (migrations ?? loadMigrations()).slice(storedVersion)) connection.exec(sql);
        connection.pragma(`user_version = ${targetVersion}`);
      }).immediate();
    }
    return db;
  } catch (error) {
    db?.close();
    throw convertOpenError(file, error);
  }
}

/** Opens the database of `home`, and backs it up before a migration. Creates it only if `databaseMarker` is absent. */
export function openDatabase(home: Home, migrations?: readonly string[]): Db {
  prepareHome(home);
  assertHomeUsesSqlite(home);
  const hadDatabase = fs.existsSync(home.databaseMarker);
  // Checked before opening, because SQLite discards the write-ahead log of an empty database file.
  if (hadDatabase && !fs.statSync(home.databaseFile, { throwIfNoEntry: false })?.size)
    throw createMissingDatabaseError(home);
  if (!fs.existsSync(home.databaseFile))
    fs.writeFileSync(home.databaseFile, "", { flag: "a", mode: PRIVATE_FILE_MODE });

  const db = openDatabaseFile(home.databaseFile, migrations, (unmigratedDb, version) => {
    if (version === 0 && hadDatabase) throw createMissingDatabaseError(home);
    if (version === 0) return;
    if (!isOnlyConnection(unmigratedDb))
      throw new PurserError(
        "conflict",
        "The database must be migrated, but an older Purser has it open. Stop that process first.",
      );
    copyDatabase(unmigratedDb, path.join(home.backupDirectory, `format-${version}-${Date.now()}.db`));
  });
  if (!hadDatabase) writeDatabaseMarker(home);
  return db;
}

/** Throws if `home` has no database. For commands in which creating one would hide an incorrect `PURSER_HOME`. */
export function requireDatabase(home: Home): void {
  assertHomeUsesSqlite(home);
  if (fs.statSync(home.databaseFile, { throwIfNoEntry: false })?.size) return;
  if (fs.existsSync(home.databaseMarker)) throw createMissingDatabaseError(home);
  throw new PurserError(
    "bad_database",
    `There is no database in ${home.directory}. Check that PURSER_HOME is the worker's home directory.`,
  );
}

/** Opens `file`, which other processes may be writing, without migrating it. */
export function openReadOnlyFile(file: string): Db {
  let db: Db | undefined;
  try {
    db = new Database(file, { readonly: true, fileMustExist: true, timeout: OPEN_TIMEOUT_MS });
    if (readFormatVersion(db) === 0) throw new PurserError("bad_database", `${file} is not a Purser database.`);
    db.pragma(`cache_size = -${PAGE_CACHE_KIB}`);
    return db;
  } catch (error) {
    db?.close();
    throw convertOpenError(file, error);
  }
}
