import type { Statement as PreparedStatement } from "better-sqlite3";
import { type Db, getSqliteCode } from "./connection";
import {
  type Driver,
  type FailureKind,
  isNanosColumn,
  type Query,
  type Row,
  type Statement,
  toCamelCase,
  type TransactionMode,
} from "./driver";

interface CachedStatement {
  statement: PreparedStatement<unknown[], unknown[]>;
  /** Undefined for a statement that returns no rows. */
  columns?: { name: string; isNanos: boolean }[];
}

const MAX_CACHED_STATEMENTS = 500;
const STORAGE_ERROR_CODE = /^SQLITE_(FULL|IOERR|READONLY|CORRUPT|NOTADB|NOMEM|CANTOPEN|PROTOCOL)/;

function executePrepared({ statement, columns }: CachedStatement, parameters: readonly unknown[]): Row[] {
  // A JavaScript number is bound as a float, which would make integer division inexact.
  const values = parameters.map((value) => (Number.isSafeInteger(value) ? BigInt(value as number) : value));
  if (!columns) return statement.run(values), [];
  return statement.all(values).map((rowValues) => {
    const row: Row = {};
    columns.forEach(({ name, isNanos }, index) => {
      const value = rowValues[index];
      row[name] = typeof value === "bigint" && !isNanos ? Number(value) : value;
    });
    return row;
  });
}

/** Every statement runs synchronously, so a transaction never spans two turns of the event loop. */
export class SqliteDriver implements Driver {
  readonly dialect = "sqlite";
  private readonly statements = new Map<string, CachedStatement>();
  private dataVersion: unknown;

  constructor(readonly db: Db) {}

  mayHaveExternalCommits(): boolean {
    try {
      return this.readDataVersion() !== this.dataVersion;
    } catch (error) {
      // The transaction that follows reports a storage error.
      if (this.classifyError(error) === undefined) throw error;
      return true;
    }
  }

  async begin(mode: TransactionMode, query: Query): Promise<Row[] | undefined> {
    if (mode !== "poll") this.execute(mode === "write" ? "BEGIN IMMEDIATE" : "BEGIN", []);
    const dataVersion = this.readDataVersion();
    if (dataVersion === this.dataVersion) return undefined;
    const rows = this.execute(query.sql, query.parameters);
    this.dataVersion = dataVersion;
    return rows;
  }

  /** A connection stays on the file that it opened, and prevents its migration. */
  async assertSameDatabase(): Promise<void> {}

  async run(statements: readonly Statement[]): Promise<Row[][]> {
    return statements.map((statement) => this.runStatement(statement));
  }

  async commit(statements: readonly Statement[]): Promise<void> {
    for (const statement of statements) this.runStatement(statement);
    this.execute("COMMIT", []);
  }

  async rollBack(): Promise<void> {
    // SQLite rolls back by itself on some errors, such as a full disk.
    if (this.db.open && this.db.inTransaction) this.execute("ROLLBACK", []);
  }

  async query({ sql, parameters }: Query): Promise<Row[]> {
    return this.execute(sql, parameters);
  }

  classifyError(error: unknown): FailureKind | undefined {
    const code = getSqliteCode(error);
    if (code === undefined) return undefined;
    if (code.startsWith("SQLITE_BUSY")) return "locked";
    return STORAGE_ERROR_CODE.test(code) ? "unavailable" : "invalid";
  }

  async close(): Promise<void> {
    this.db.close();
  }

  private runStatement(statement: Statement): Row[] {
    if ("sql" in statement) return this.execute(statement.sql, statement.parameters);
    if ("keys" in statement) {
      const sql = `${statement.head} WHERE ${statement.columns.map((column) => `${column} = ?`).join(" AND ")}`;
      const cached = this.prepare(sql);
      return statement.keys.flatMap((key) => executePrepared(cached, key));
    }
    const { head, rows, tail } = statement;
    const insert = this.prepare(`${head} VALUES (${rows[0]!.map(() => "?").join()}) ${tail}`).statement;
    // The driver reads arguments much faster than the elements of an array.
    for (const row of rows) insert.run(...row);
    return [];
  }

  private execute(sql: string, parameters: readonly unknown[]): Row[] {
    return executePrepared(this.prepare(sql), parameters);
  }

  private prepare(sql: string): CachedStatement {
    let cached = this.statements.get(sql);
    if (cached) return cached;
    const statement = this.db.prepare<unknown[], unknown[]>(sql);
    const columns = statement.reader
      ? statement.columns().map(({ name }) => ({ name: toCamelCase(name), isNanos: isNanosColumn(name) }))
      : undefined;
    if (columns) statement.raw().safeIntegers(columns.some(({ isNanos }) => isNanos));
    if (this.statements.size === MAX_CACHED_STATEMENTS) this.statements.clear();
    this.statements.set(sql, (cached = { statement, columns }));
    return cached;
  }

  private readDataVersion(): unknown {
    return this.prepare("PRAGMA data_version").statement.get()![0];
  }
}
