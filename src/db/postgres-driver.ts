import { callbackify } from "node:util";
import { Client, DatabaseError, Pool, type PoolClient, type QueryArrayResult } from "pg";
import { SECOND_MS } from "../lib/clock";
import { getErrorMessage, hasErrorCode } from "../lib/errors";
import { createNewerFormatError } from "./connection";
import { createReplacedDatabaseError, DATABASE_ID_NAME } from "./database-marker";
import type { Driver, FailureKind, Query, Row, RowLoad, Statement, TransactionMode } from "./driver";
import { FORMAT_VERSION } from "./format-version";
import { INDEX_LOOKUP_SETTINGS } from "./postgres-planner";
import { formatStatement, parseRows } from "./postgres-sql";

/** "purser" in ASCII. Advisory locks are per database, so installations that share a server do not contend. */
export const WRITE_LOCK_ID = 0x707572736572;

/** The server ends the session of a worker that stalls or is partitioned in a transaction, which frees the lock. */
const STALL_TIMEOUT_MS = 2 * SECOND_MS;
const LOCK_TIMEOUT_MS = 5 * SECOND_MS;
const CONNECT_TIMEOUT_MS = 3 * SECOND_MS;
const ROUND_TRIP_TIMEOUT_MS = 8 * SECOND_MS;
const QUERY_TIMEOUT_MS = 60 * SECOND_MS;
const MAX_READ_CONNECTIONS = 4;

const SESSION_SETUP = `
  SET idle_in_transaction_session_timeout = ${STALL_TIMEOUT_MS};
  SET tcp_user_timeout = ${STALL_TIMEOUT_MS};
  SET lock_timeout = ${LOCK_TIMEOUT_MS};
  SET synchronous_commit = on`;

// A statement that follows the lock in the same transaction sees every commit of the lock's previous holder.
const BEGIN_SQL: Record<TransactionMode, string[]> = {
  write: ["BEGIN ISOLATION LEVEL READ COMMITTED", `SELECT pg_advisory_xact_lock(${WRITE_LOCK_ID})`],
  snapshot: ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"],
  poll: [],
};

/** Data exceptions, constraint violations, raised exceptions, exceeded limits and syntax errors. */
const INVALID_STATEMENT_CODE = /^(21|22|23|P0|54|42(?!501|P01))/;

const UNDEFINED_TABLE_CODE = "42P01";

/** Each column is null if its row has been deleted. */
export const DATABASE_STATE_SQL = `SELECT (SELECT version FROM format_version) AS format_version,
  (SELECT json::json #>> '{}' FROM stored_values WHERE name = '${DATABASE_ID_NAME}') AS database_id`;

/** The server could not be reached, or did not answer. The outcome of a commit is then unknown. */
export class ConnectionError extends Error {
  constructor(cause: unknown) {
    // A connection that fails on several addresses throws an AggregateError, which has a code but no message.
    super(getErrorMessage(cause) || String((cause as NodeJS.ErrnoException).code), { cause });
  }
}

export function classifyPostgresError(error: unknown): FailureKind | undefined {
  if (error instanceof DatabaseError) return INVALID_STATEMENT_CODE.test(error.code ?? "") ? "invalid" : "unavailable";
  return error instanceof ConnectionError || hasErrorCode(error, "bad_database") ? "unavailable" : undefined;
}

/** After a login that fails on this side, as without a password, `pg` leaves the socket open until the server's timeout. */
class SelfClosingClient extends Client {
  override connect(): Promise<void>;
  override connect(callback: (error: Error) => void): void;
  override connect(callback?: (error: Error) => void): Promise<void> | void {
    const connecting = super.connect().catch((error: unknown) => {
      void this.end();
      throw error;
    });
    return callback ? callbackify(() => connecting)(callback) : connecting;
  }
}

export function createPool(url: string, maxConnections: number, timeoutMs: number): Pool {
  const pool = new Pool({
    // `@types/pg` lacks this option.
    ...{ Client: SelfClosingClient },
    connectionString: url,
    max: maxConnections,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    query_timeout: timeoutMs,
    keepAlive: true,
    application_name: "purser",
  });
  // The pool discards a connection that has failed, and the next query reports a lasting failure.
  const ignoreIdleError = (): void => undefined;
  return pool.on("error", ignoreIdleError).on("connect", (client) => client.on("error", ignoreIdleError));
}

/** Sends `statements` in one round trip, and resolves with the rows of each. */
export async function sendStatements(client: Pool | PoolClient, statements: readonly string[]): Promise<Row[][]> {
  const result = await convertConnectionErrors(client.query({ text: statements.join(";\n"), rowMode: "array" }));
  return [result as QueryArrayResult | QueryArrayResult[]].flat().map(parseRows);
}

function convertConnectionErrors<Result>(promise: Promise<Result>): Promise<Result> {
  return promise.catch((error: unknown) => {
    throw error instanceof DatabaseError ? error : new ConnectionError(error);
  });
}

/** `pool.connect` throws synchronously if a certificate file that the URL names cannot be read. */
function connectClient(pool: Pool): Promise<PoolClient> {
  return convertConnectionErrors(new Promise((resolve) => resolve(pool.connect())));
}

/** One connection with no query timeout, for reports, backups and migrations. */
export async function openPostgresSession(
  url: string,
): Promise<{ query(query: Statement): Promise<Row[]>; close(): Promise<void> }> {
  const pool = createPool(url, 1, 0);
  const client = await connectClient(pool);
  return {
    query: async (query) => (await sendStatements(client, [formatStatement(query)])).at(-1)!,
    close: () => (client.release(true), pool.end()),
  };
}

/** One connection serves the write queue, and a small pool serves other reads. Both reconnect on demand. */
export class PostgresDriver implements Driver {
  readonly dialect = "postgres";
  private readonly writePool: Pool;
  private readonly readPool: Pool;
  private client?: PoolClient;
  private databaseId?: unknown;

  constructor(url: string) {
    this.writePool = createPool(url, 1, ROUND_TRIP_TIMEOUT_MS);
    this.readPool = createPool(url, MAX_READ_CONNECTIONS, QUERY_TIMEOUT_MS);
    // This is queued before the connection's first query, which reports any failure of the connection.
    this.readPool.on("connect", (client) => void client.query(INDEX_LOOKUP_SETTINGS).catch(() => undefined));
  }

  mayHaveExternalCommits(): boolean {
    return true;
  }

  async begin(mode: TransactionMode, query: Query, loads: readonly RowLoad[] = []): Promise<Row[]> {
    const statements = [
      ...BEGIN_SQL[mode],
      ...[...loads.map(({ statement }) => statement), query].map(formatStatement),
    ];
    if (!this.client) {
      const client = (this.client = await connectClient(this.writePool));
      client.once("error", () => this.disconnect(client));
      await sendStatements(client, [SESSION_SETUP]);
    }
    const results = await this.send(statements).catch((error: unknown) => {
      throw error instanceof DatabaseError && error.code === UNDEFINED_TABLE_CODE
        ? createReplacedDatabaseError()
        : error;
    });
    loads.forEach(({ addRows }, index) => addRows(results[BEGIN_SQL[mode].length + index]!));
    return results.at(-1)!;
  }

  async assertSameDatabase(): Promise<void> {
    const { formatVersion, databaseId } = (await this.send([DATABASE_STATE_SQL]))[0]![0]!;
    if ((formatVersion as number) > FORMAT_VERSION)
      throw createNewerFormatError("database", formatVersion as number, FORMAT_VERSION);
    if (databaseId === null || databaseId !== (this.databaseId ??= databaseId)) throw createReplacedDatabaseError();
  }

  run(statements: readonly Statement[]): Promise<Row[][]> {
    return this.send(statements.map(formatStatement));
  }

  async commit(statements: readonly Statement[]): Promise<void> {
    await this.send([...statements.map(formatStatement), "COMMIT"]);
  }

  /** Closing the connection rolls back, and also works when the server does not answer. */
  async rollBack(): Promise<void> {
    if (this.client) this.disconnect(this.client);
  }

  async query(query: Query): Promise<Row[]> {
    return (await sendStatements(this.readPool, [formatStatement(query)]))[0]!;
  }

  classifyError(error: unknown): FailureKind | undefined {
    return classifyPostgresError(error);
  }

  async close(): Promise<void> {
    this.client?.release();
    this.client = undefined;
    await Promise.all([this.writePool.end(), this.readPool.end()]);
  }

  private async send(statements: readonly string[]): Promise<Row[][]> {
    if (!this.client) throw new ConnectionError(new Error("the server closed the connection"));
    return sendStatements(this.client, statements);
  }

  private disconnect(client: PoolClient): void {
    if (this.client !== client) return;
    this.client = undefined;
    client.release(true);
  }
}
