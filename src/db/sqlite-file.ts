import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import type { Statement } from "better-sqlite3";
import { loadDatabase } from "./batch-runner";
import { convertOpenError, type Db, getSqliteCode, openDatabaseFile, openReadOnlyFile } from "./connection";
import type { Database } from "./database";
import { copyDatabase } from "./database-copy";
import { FORMAT_VERSION } from "./format-version";
import { SqliteDriver } from "./sqlite-driver";
import { createStorageError } from "./write-queue";

/** A connection to a backup or a staging file. Both are SQLite files, whichever database is configured. */
export class SqliteFile {
  /** Its queries share the connection, and so see the open transaction. */
  readonly database: Database;
  private readonly statements = new Map<string, Statement>();

  constructor(readonly db: Db) {
    const driver = new SqliteDriver(db);
    this.database = loadDatabase("sqlite", (query) => driver.query(query));
  }

  /** Column names are not converted, and every integer is a bigint. */
  prepare<Result>(sql: string): Statement<unknown[], Result> {
    if (!this.statements.has(sql)) this.statements.set(sql, this.db.prepare(sql).safeIntegers());
    return this.statements.get(sql) as Statement<unknown[], Result>;
  }

  /** Returns the first column of the first row. */
  readValue<Value>(sql: string, ...parameters: unknown[]): Value | undefined {
    return this.prepare<Value>(sql).pluck().get(parameters);
  }
}

/** Runs `operation` in one transaction, and closes `db`. An SQLite error other than a full disk becomes `bad_database`. */
export async function withSqliteFile<Result>(
  db: Db,
  operation: (file: SqliteFile) => Result | Promise<Result>,
): Promise<Result> {
  try {
    const result = await operation(new SqliteFile(db.exec("BEGIN")));
    db.exec("COMMIT");
    return result;
  } catch (error) {
    const sqliteCode = getSqliteCode(error);
    if (sqliteCode === "SQLITE_FULL") throw createStorageError(error, "written");
    throw sqliteCode === undefined ? error : convertOpenError(db.name, error);
  } finally {
    db.close();
  }
}

/** Copies `sourceFile` to `targetFile`, and opens the copy in the current format. */
export function openMigratedCopy(sourceFile: string, targetFile: string): Db {
  const source = openReadOnlyFile(sourceFile);
  try {
    copyDatabase(source, targetFile);
  } finally {
    source.close();
  }
  return openDatabaseFile(targetFile);
}

/** Runs `read` on a snapshot of `file`, which is not changed. An earlier format is read from a migrated temporary copy. */
export function readInCurrentFormat<Result>(
  file: string,
  read: (database: Database) => Promise<Result>,
): Promise<Result> {
  return withSqliteFile(openReadOnlyFile(file), async ({ db, database }) => {
    if (db.pragma("user_version", { simple: true }) === FORMAT_VERSION) return read(database);
    const temporaryDirectory = fs.mkdtempSync(path.join(os.tmpdir(), "purser-"));
    try {
      const copy = openMigratedCopy(file, path.join(temporaryDirectory, path.basename(file)));
      return await withSqliteFile(copy, (migrated) => read(migrated.database));
    } finally {
      fs.rmSync(temporaryDirectory, { recursive: true });
    }
  });
}
