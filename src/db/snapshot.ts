import { loadDatabase } from "./batch-runner";
import { openReadOnlyFile } from "./connection";
import type { Database } from "./database";
import type { Dialect, Query, Row } from "./driver";
import { SqliteDriver } from "./sqlite-driver";

/** A PostgreSQL URL, or the path of an SQLite file, which may be a backup. It is plain data, for a task process. */
export type DatabaseAddress = { dialect: "postgres"; url: string } | { dialect: "sqlite"; file: string };

/** A connection of its own, for long reads that must not delay the write queue. */
export interface ReadConnection {
  database: Database;
  /** Runs `read` on one consistent snapshot. On SQLite, that prevents checkpoints until it ends. */
  readSnapshot<Result>(read: (database: Database) => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
}

const BEGIN_SNAPSHOT_SQL: Record<Dialect, string> = {
  sqlite: "BEGIN",
  postgres: "BEGIN ISOLATION LEVEL REPEATABLE READ",
};

export function getDatabaseAddress(location: {
  home: { databaseFile: string };
  databaseUrl?: string;
}): DatabaseAddress {
  const { home, databaseUrl: url } = location;
  return url === undefined ? { dialect: "sqlite", file: home.databaseFile } : { dialect: "postgres", url };
}

export async function connectToDatabase(
  address: DatabaseAddress,
): Promise<{ query(query: Query): Promise<Row[]>; close(): Promise<void> }> {
  if (address.dialect === "sqlite") return new SqliteDriver(openReadOnlyFile(address.file));
  return (await import("./postgres-driver")).openPostgresSession(address.url);
}

export async function openReadConnection(address: DatabaseAddress): Promise<ReadConnection> {
  const connection = await connectToDatabase(address);
  const database = loadDatabase(address.dialect, (query) => connection.query(query));
  return {
    database,
    async readSnapshot(read) {
      await connection.query({ sql: BEGIN_SNAPSHOT_SQL[address.dialect], parameters: [] });
      const result = await read(database);
      await connection.query({ sql: "COMMIT", parameters: [] });
      return result;
    },
    close: () => connection.close(),
  };
}

/** Opens a connection, runs `read` on one snapshot, and closes it. */
export async function readSnapshot<Result>(
  address: DatabaseAddress,
  read: (database: Database) => Promise<Result>,
): Promise<Result> {
  const connection = await openReadConnection(address);
  try {
    return await connection.readSnapshot(read);
  } finally {
    await connection.close();
  }
}
