// Copies every table between PostgreSQL and an SQLite file of the current format, one page of rows at a time.
import Sqlite from "better-sqlite3";
import { SECOND_MS } from "../lib/clock";
import { PurserError } from "../lib/errors";
import type { Db } from "./connection";
import { type Row, type Statement, toCamelCase } from "./driver";
import { FORMAT_VERSION } from "./format-version";
import { MIGRATIONS } from "./migrations";
import { WRITE_LOCK_ID } from "./postgres-driver";
import { withPostgresSession } from "./postgres-setup";
import { SqliteDriver } from "./sqlite-driver";

interface TableLayout {
  /** Quoted, as are `columnList` and `keyList`. */
  name: string;
  columnList: string;
  keyList: string;
  /** The camel-case property of each column in a `Row`. */
  properties: string[];
  pageRowCount: number;
}

export interface PostgresConnection {
  run(statement: Statement | string): Promise<Row[]>;
}

const PAGE_ROW_COUNT = 2000;
/** A `json` column can hold hundreds of kilobytes. */
const JSON_PAGE_ROW_COUNT = 50;
/** Bounds both the wait for a lock, and how long a process that has stalled keeps the write lock. */
const IMPORT_TIMEOUT_MS = 30 * SECOND_MS;

export const LAST_COMMIT_ID_SQL = "SELECT commit_id FROM change_feed ORDER BY version DESC LIMIT 1";

/** Closing the session rolls back a transaction that `operation` has left open. */
export function withPostgresConnection<Result>(
  url: string,
  operation: (connection: PostgresConnection) => Promise<Result>,
): Promise<Result> {
  return withPostgresSession(url, (_, session) =>
    operation({
      run: (statement) => session.query(typeof statement === "string" ? { sql: statement, parameters: [] } : statement),
    }),
  );
}

function createSchema(db: Db): Db {
  return db.exec(`${MIGRATIONS.join("")}; PRAGMA user_version = ${FORMAT_VERSION}`);
}

/** The names come from the migrations, never from a backup, since they become part of SQL that PostgreSQL runs. */
function listTableLayouts(): TableLayout[] {
  const db = createSchema(new Sqlite(":memory:"));
  const quoteNames = (names: string[]): string => names.map((name) => `"${name}"`).join();
  const listNames = (sql: string, ...parameters: string[]): string[] =>
    db
      .prepare<string[], string>(sql)
      .pluck()
      .all(...parameters);
  const layouts = listNames("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'").map(
    (tableName) => {
      const columns = listNames("SELECT name FROM pragma_table_info(?) ORDER BY cid", tableName);
      const keyColumns = listNames("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", tableName);
      return {
        name: quoteNames([tableName]),
        columnList: quoteNames(columns),
        keyList: quoteNames(keyColumns.length > 0 ? keyColumns : columns),
        properties: columns.map(toCamelCase),
        pageRowCount: columns.includes("json") ? JSON_PAGE_ROW_COUNT : PAGE_ROW_COUNT,
      };
    },
  );
  db.close();
  return layouts;
}

const buildInsert = ({ name, columnList }: TableLayout, rows: unknown[][]): Statement => ({
  head: `INSERT INTO ${name} (${columnList})`,
  rows,
  tail: "",
});

/** Fills the empty `targetFile` from one snapshot of the database at `url`. It blocks no writer. */
export async function exportPostgres(url: string, targetFile: string): Promise<void> {
  const target = new SqliteDriver(new Sqlite(targetFile));
  try {
    // The caller discards an incomplete file, and syncs a complete one.
    createSchema(target.db.exec("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; BEGIN"));
    await withPostgresConnection(url, async ({ run }) => {
      await run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
      for (const table of listTableLayouts()) {
        const { name, columnList, keyList, properties, pageRowCount } = table;
        // A migration inserts the first row of some tables.
        target.db.exec(`DELETE FROM ${name}`);
        await run(`DECLARE pages NO SCROLL CURSOR FOR SELECT ${columnList} FROM ${name} ORDER BY ${keyList}`);
        for (let rows; (rows = await run(`FETCH ${pageRowCount} FROM pages`)).length > 0; ) {
          const tuples = rows.map((row) => properties.map((property) => row[property]));
          await target.run([buildInsert(table, tuples)]);
        }
        await run("CLOSE pages");
      }
    });
    await target.commit([]);
  } finally {
    await target.close();
  }
}

function* iteratePages(source: Db, { name, columnList, pageRowCount }: TableLayout): Generator<unknown[][]> {
  const page: unknown[][] = [];
  for (const row of source.prepare<[], unknown[]>(`SELECT ${columnList} FROM ${name}`).raw().safeIntegers().iterate())
    if (page.push(row) === pageRowCount) yield page.splice(0);
  if (page.length > 0) yield page;
}

/**
 * Replaces every row of the database at `url` with the rows of `source`, in one transaction. It throws `conflict`, and
 * changes nothing, unless the database's last commit is still `expectedCommitId`.
 */
export function importPostgres(url: string, source: Db, expectedCommitId: string): Promise<void> {
  return withPostgresConnection(url, async ({ run }) => {
    await run(`BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL lock_timeout = ${IMPORT_TIMEOUT_MS};
      SET LOCAL idle_in_transaction_session_timeout = ${IMPORT_TIMEOUT_MS};
      SET LOCAL synchronous_commit = on;
      SELECT pg_advisory_xact_lock(${WRITE_LOCK_ID})`);
    const [lastCommit] = await run(LAST_COMMIT_ID_SQL);
    if ((lastCommit?.commitId ?? "") !== expectedCommitId)
      throw new PurserError(
        "conflict",
        "Another process wrote to the database during the restore, so nothing was restored. Stop every worker, then restore.",
      );
    for (const table of listTableLayouts()) {
      const { name } = table;
      // After TRUNCATE, an earlier snapshot, such as that of a running backup, would see an empty table.
      await run(`ALTER TABLE ${name} DISABLE TRIGGER USER; DELETE FROM ${name}`);
      for (const rows of iteratePages(source, table)) await run(buildInsert(table, rows));
      await run(`ALTER TABLE ${name} ENABLE TRIGGER USER; ANALYZE ${name}`);
    }
    await run("COMMIT");
  });
}
