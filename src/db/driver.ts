export type Dialect = "sqlite" | "postgres";

/** A row with camel-case column names. A column whose name ends in `Nanos` is a bigint. */
export type Row = Record<string, unknown>;

/** SQL with `?` placeholders. */
export interface Query {
  sql: string;
  parameters: readonly unknown[];
}

/** An insert of many rows. Each driver puts its own form of `VALUES` between `head` and `tail`. */
export interface BulkInsert {
  head: string;
  rows: readonly (readonly unknown[])[];
  tail: string;
}

/** A select or delete of the rows whose quoted `columns` equal any of `keys`. `head` has no `WHERE`. */
export interface BulkMatch {
  head: string;
  columns: readonly string[];
  keys: readonly (readonly unknown[])[];
}

export type Statement = Query | BulkInsert | BulkMatch;

/** `write` takes the database's one write lock. `snapshot` takes no lock. `poll` runs one query, and needs no end. */
export type TransactionMode = "write" | "snapshot" | "poll";

/** How a failed statement affects the writes that shared its transaction. */
export type FailureKind =
  /** Another process has the write lock. Nothing has run. */
  | "locked"
  /** The database cannot be reached or written. */
  | "unavailable"
  /** The statement or its data is invalid, which is a programming error in one operation. */
  | "invalid";

/** A statement that reads rows into memory, and the function that takes its result. */
export interface RowLoad {
  statement: BulkMatch;
  addRows(rows: readonly Row[]): void;
}

/** What differs between the databases. Each `Promise` is one round trip, whatever the number of statements. */
export interface Driver {
  readonly dialect: Dialect;
  /** Whether a process may have committed since the last `begin`. */
  mayHaveExternalCommits(): boolean;
  /**
   * Resolves with the rows of `query` as of the start of the transaction, or undefined if nothing else has committed.
   * A driver for which that saves a round trip also runs `loads`.
   */
  begin(mode: TransactionMode, query: Query, loads?: readonly RowLoad[]): Promise<Row[] | undefined>;
  /** In the open transaction, rejects with `bad_database` if the database was emptied, replaced or migrated since the first call. */
  assertSameDatabase(): Promise<void>;
  /** Runs `statements` in order in the open transaction, and resolves with the rows of each. */
  run(statements: readonly Statement[]): Promise<Row[][]>;
  /** Runs `statements`, and commits. */
  commit(statements: readonly Statement[]): Promise<void>;
  /** Never rejects. */
  rollBack(): Promise<void>;
  /** Runs a read-only query outside any transaction of the write queue. */
  query(query: Query): Promise<Row[]>;
  /** Returns undefined for an error that is not the database's. */
  classifyError(error: unknown): FailureKind | undefined;
  close(): Promise<void>;
}

export const toCamelCase = (name: string): string =>
  name.replace(/_([a-z\d])/g, (_, next: string) => next.toUpperCase());

export const toSnakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

export const quoteName = (camelCaseName: string): string => `"${toSnakeCase(camelCaseName)}"`;

/** Nano-dollars can exceed 2^53, so these columns are read as bigints. */
export const isNanosColumn = (name: string): boolean => /nanos$/i.test(name);

/** Returns text as a column returns it. UTF-8 cannot encode a lone surrogate, such as half of a truncated emoji. */
export function toStoredValue<Value>(value: Value): Value {
  if (typeof value !== "string" || value.isWellFormed()) return value;
  return value.replace(/\p{Cs}/gu, "\ufffd\ufffd\ufffd") as Value;
}

export const isSameWhenStored = (first: unknown, second: unknown): boolean =>
  first === second || toStoredValue(first) === toStoredValue(second);
