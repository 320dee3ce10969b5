import { hasErrorCode, PurserError } from "../lib/errors";
import { waitAtMost } from "../lib/timeout";
import { type BatchItem, BatchRunner, loadDatabase, type Operation } from "./batch-runner";
import type { Database } from "./database";
import type { Driver } from "./driver";
import type { LeaseState } from "./lease-state";
import type { MemoryTables, Queryable } from "./queryable";
import { LOAD_REQUIRED } from "./row-index";
import { createStoppedError, createStorageError, WriteQueue } from "./write-queue";

export type WriteOperation<Result> = Operation<Result>;

export interface StoreOptions {
  /** Without one, every write is allowed. */
  lease?: LeaseState;
  /** How long a write waits for another process to release SQLite's write lock. */
  lockTimeoutMs?: number;
}

// Longer than another worker can keep PostgreSQL's write lock by stalling.
const UNREACHABLE_AFTER_MS = 3000;
/** How long a request waits for a database that is already known to be unreachable. */
const PROBE_TIMEOUT_MS = 500;
const UNREACHABLE_MESSAGE = "the PostgreSQL server does not respond";

const createLeaseError = (): PurserError => new PurserError("standby", "This process does not hold the serving lease.");

/** Whether a write failed because storage or the lease was unavailable, rather than because its operation threw. */
export function isWriteUnavailableError(error: unknown): error is PurserError {
  return hasErrorCode(error, "storage_failed") || hasErrorCode(error, "standby") || hasErrorCode(error, "unavailable");
}

/**
 * One process's access to the database, on SQLite or PostgreSQL. Writes that arrive together share one transaction,
 * one lock and one fsync (group commit), and each is rolled back alone if it throws.
 */
export class Store implements Queryable {
  readonly tables: MemoryTables;
  readonly onExternalChange: BatchRunner["onExternalChange"];
  readonly onBeforeCommit: BatchRunner["onBeforeCommit"];
  readonly onFailure: WriteQueue["onFailure"];
  readonly onRecovery: WriteQueue["onRecovery"];
  readonly onUnexpectedError: WriteQueue["onUnexpectedError"];

  private readonly queue: WriteQueue;
  private readDatabase?: Database;

  private constructor(
    readonly driver: Driver,
    private readonly runner: BatchRunner,
    private readonly options: StoreOptions,
  ) {
    this.queue = new WriteQueue(driver, runner, options.lockTimeoutMs ?? 5000);
    ({ tables: this.tables, onExternalChange: this.onExternalChange, onBeforeCommit: this.onBeforeCommit } = runner);
    ({
      onFailure: this.onFailure,
      onRecovery: this.onRecovery,
      onUnexpectedError: this.onUnexpectedError,
    } = this.queue);
  }

  /** Resolves once the resident tables are in memory. It closes `driver` if they cannot be read. */
  static async open(driver: Driver, options: StoreOptions = {}): Promise<Store> {
    const runner = new BatchRunner(driver);
    try {
      await runner.synchronize();
    } catch (error) {
      await driver.close();
      throw error;
    }
    return new Store(driver, runner, options);
  }

  /** For queries of committed rows outside an operation. */
  get database(): Database {
    return (this.readDatabase ??= loadDatabase(this.driver.dialect, (query) =>
      this.driver.query(query).catch((error: unknown) => {
        if (this.queue.isClosed) throw createStoppedError();
        throw this.driver.classifyError(error) === "unavailable" ? createStorageError(error, "read") : error;
      }),
    ));
  }

  /** Whether every worker writes and serves, as on PostgreSQL. On SQLite, only the lease holder does. */
  get isShared(): boolean {
    return this.driver.dialect === "postgres";
  }

  get isClosed(): boolean {
    return this.queue.isClosed;
  }

  /** Whether the last transaction failed. */
  get isFailing(): boolean {
    return this.queue.hasFailed;
  }

  /** Whether the last transaction on PostgreSQL failed, or the running one has got no response in time. */
  get isUnreachable(): boolean {
    return this.isShared && (this.queue.hasFailed || this.queue.runningTimeMs > UNREACHABLE_AFTER_MS);
  }

  get commitCount(): number {
    return this.queue.commitCount;
  }

  get pendingRetryCount(): number {
    return this.queue.retriedWriteCount;
  }

  /** Resolves after the commit. If `operation` throws, its changes are rolled back. On SQLite, a standby cannot write. */
  write<Result>(operation: Operation<Result>, options?: Pick<BatchItem, "prefetch">): Promise<Result> {
    const enqueueWrite = (): Promise<Result> =>
      this.queue.enqueue((transaction) => {
        if (!this.isShared && this.options.lease?.confirm(transaction) === false) throw createLeaseError();
        return this.rejectPromise(operation(transaction));
      }, options);
    if (!this.isUnreachable || this.isClosed) return enqueueWrite();
    return this.probeDatabase().then((hasResponded) => {
      if (hasResponded) return enqueueWrite();
      throw createStorageError(new Error(UNREACHABLE_MESSAGE), "written");
    });
  }

  /** For a write that only one process may make. It rejects with `standby` unless this one holds the lease. */
  writeAsLeaseHolder<Result>(operation: Operation<Result>): Promise<Result> {
    return this.queue.enqueue((transaction) => {
      const { lease } = this.options;
      if (lease && !(lease.role === "holder" && lease.confirm(transaction))) throw createLeaseError();
      return this.rejectPromise(operation(transaction));
    });
  }

  /** For the lease itself, and for CLI commands that run beside a worker. */
  writeWithoutLease<Result>(operation: Operation<Result>): Promise<Result> {
    return this.queue.enqueue((transaction) => this.rejectPromise(operation(transaction)));
  }

  /**
   * For a write whose failure no caller can act on. Never rejects, and resolves with undefined on failure. Storage
   * failures are reported through `onFailure`, and any other error through `onUnexpectedError`.
   */
  tryWrite<Result>(operation: Operation<Result>): Promise<Result | undefined> {
    return this.write(operation).catch(this.reportIfUnexpected);
  }

  /** Like `tryWrite`, for a write that only the lease holder may make. */
  tryWriteAsLeaseHolder<Result>(operation: Operation<Result>): Promise<Result | undefined> {
    return this.writeAsLeaseHolder(operation).catch(this.reportIfUnexpected);
  }

  /**
   * For writes that must not be lost: freezes and the proxy's settlements. On a storage failure it rejects, but
   * `operation` stays queued and runs first in each later transaction. It must be idempotent, since a failed commit may
   * have succeeded. With `deferred`, it waits briefly to share the next write's fsync.
   */
  writeWithRetry<Result>(operation: Operation<Result>, { deferred = false } = {}): Promise<Result> {
    return this.queue.enqueue((transaction) => this.rejectPromise(operation(transaction)), { retries: true, deferred });
  }

  /** Like `writeWithRetry`, for a caller that cannot act on a failure. Never rejects. */
  async writeEventually(operation: Operation<void>): Promise<void> {
    await this.writeWithRetry(operation).catch(this.reportIfUnexpected);
  }

  /**
   * Runs a synchronous read that may need rows that are not in memory, and takes no lock. It sees only committed rows,
   * and at least those that the last `synchronize` saw.
   */
  async read<Result>(operation: (queryable: Queryable) => Result): Promise<Result> {
    try {
      if (!this.queue.isRunning) return operation(this);
    } catch (error) {
      if (error !== LOAD_REQUIRED) throw error;
    }
    return this.queue.enqueue(operation, { isReadOnly: true });
  }

  /**
   * Resolves once memory includes this process's queued writes, and every commit that had been acknowledged when it
   * was called. It never rejects: if the database cannot be read, memory keeps the last known state.
   */
  async synchronize(): Promise<void> {
    const { queue } = this;
    if (!queue.isClosed && (queue.hasQueuedWrites || queue.isRunning || this.runner.mayBeStale))
      await (this.isUnreachable ? this.probeDatabase() : queue.synchronize());
  }

  /** Throws if memory may lack other workers' commits after `synchronize`. Call it before reporting a row as absent. */
  assertReachable(): void {
    if (this.isUnreachable) throw createStorageError(new Error(UNREACHABLE_MESSAGE), "read");
  }

  /**
   * Rejects if another process has taken the lease. A storage failure does not reject, because the operator must still
   * get the alert about it. On PostgreSQL another worker may have the lease by then, so it does if `isExclusive` is set.
   */
  async assertLeaseHolder({ isExclusive = false } = {}): Promise<void> {
    const { lease } = this.options;
    if (!lease || lease.isConfirmed) return;
    try {
      await this.writeAsLeaseHolder(() => {});
    } catch (error) {
      if ((this.isShared && isExclusive) || !hasErrorCode(error, "storage_failed") || lease.role !== "holder")
        throw error;
    }
  }

  /** Commits queued writes, retries failed ones once more, and closes. `pendingRetryCount` then counts lost writes. */
  async close(): Promise<void> {
    const { queue } = this;
    if (queue.isClosed) return;
    if (queue.hasQueuedWrites || queue.retriedWriteCount > 0)
      await this.writeWithoutLease(() => {}).catch(this.reportIfUnexpected);
    await queue.close();
    await this.driver.close();
  }

  /** Resolves with whether an attempt to synchronize ended, in success or failure, within `PROBE_TIMEOUT_MS`. */
  private async probeDatabase(): Promise<boolean> {
    let hasEnded = false;
    await waitAtMost(
      PROBE_TIMEOUT_MS,
      this.queue.synchronize().then(() => (hasEnded = true)),
    );
    return hasEnded;
  }

  private readonly reportIfUnexpected = (error: unknown): undefined => {
    if (!isWriteUnavailableError(error)) this.onUnexpectedError.emit(error);
    return undefined;
  };

  private rejectPromise<Result>(value: Result): Result {
    if (!(value instanceof Promise)) return value;
    value.catch(this.onUnexpectedError.emit);
    throw new TypeError("A write operation must be synchronous, but it returned a promise. It was rolled back.");
  }
}
