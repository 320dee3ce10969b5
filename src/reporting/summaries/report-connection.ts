// Runs in the task process.
import { sql } from "kysely";
import pLimit from "p-limit";
import type { Database } from "../../db/database";
import { INDEX_LOOKUP_SETTINGS } from "../../db/postgres-planner";
import { type DatabaseAddress, openReadConnection, type ReadConnection } from "../../db/snapshot";
import { createStorageError } from "../../db/write-queue";
import { MINUTE_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { waitAtMost } from "../../lib/timeout";

// A read that a network partition has interrupted would otherwise block every later report.
const READ_TIMEOUT_MS = 5 * MINUTE_MS;

/** Concurrent reports and exports share one connection, so callers cannot exhaust those of a PostgreSQL server. */
export class ReportConnection {
  private static shared?: ReportConnection;
  private readonly runSerially = pLimit(1);
  private connection?: ReadConnection;
  private referenceCount = 0;
  private failure?: unknown;

  private constructor(private readonly address: DatabaseAddress) {}

  /** A task process serves one worker, so `address` never changes. The caller must call `release`. */
  static acquire(address: DatabaseAddress): ReportConnection {
    const connection = (ReportConnection.shared ??= new ReportConnection(address));
    connection.referenceCount++;
    return connection;
  }

  /** Whether a read has failed, which closes the connection and drops its temporary tables. */
  get hasFailed(): boolean {
    return this.failure !== undefined;
  }

  async release(): Promise<void> {
    if (--this.referenceCount === 0) await this.close();
  }

  /** Runs `read` on one snapshot. A `PurserError` that it throws leaves the connection usable. */
  readSnapshot<Result>(read: (database: Database) => Promise<Result>): Promise<Result> {
    return this.runSerially(async () => {
      if (this.hasFailed) throw this.failure;
      let outcome: { result: Result } | { error: PurserError } | undefined;
      try {
        this.connection ??= await openReadConnection(this.address);
        const snapshot = this.connection.readSnapshot(async (database) => {
          if (database.dialect === "postgres") await sql.raw(INDEX_LOOKUP_SETTINGS).execute(database);
          return read(database).then(
            (result) => ({ result }),
            (error: unknown) => (error instanceof PurserError ? { error } : Promise.reject(error)),
          );
        });
        await waitAtMost(
          READ_TIMEOUT_MS,
          snapshot.then((value) => (outcome = value)),
        );
        if (!outcome) throw createStorageError(new Error(`no result after ${READ_TIMEOUT_MS} ms`), "read");
      } catch (error) {
        this.failure = await this.convertError(error);
        await this.close();
        throw this.failure;
      }
      if ("error" in outcome) throw outcome.error;
      return outcome.result;
    });
  }

  private async convertError(error: unknown): Promise<unknown> {
    if (this.address.dialect !== "postgres") return error;
    const { classifyPostgresError } = await import("../../db/postgres-driver");
    return classifyPostgresError(error) === "unavailable" ? createStorageError(error, "read") : error;
  }

  private async close(): Promise<void> {
    if (ReportConnection.shared === this) ReportConnection.shared = undefined;
    const { connection } = this;
    this.connection = undefined;
    await connection?.close();
  }
}

export function readReportSnapshot<Result>(
  address: DatabaseAddress,
  read: (database: Database) => Promise<Result>,
): Promise<Result> {
  const connection = ReportConnection.acquire(address);
  return connection.readSnapshot(read).finally(() => connection.release());
}
