/** The database that a restore replaces, as an SQLite file. */
export interface ReplacedDatabase {
  /** Undefined if there is no database. */
  file: string | undefined;
  /** Whether the home has used a database that is gone. */
  isMissing: boolean;
  /** Atomically replaces the database with `stagingFile`. Afterwards, `keptFile` holds what `file` held. */
  replaceWith(stagingFile: string): Promise<void>;
}

/** What differs between a restore into SQLite and one into PostgreSQL. The rules of both run on SQLite files. */
export interface RestoreTarget {
  /** Rejects with `conflict` while a worker uses the database. */
  assertNoWorker(): Promise<void>;
  readDatabase(keptFile: string): Promise<ReplacedDatabase>;
}
