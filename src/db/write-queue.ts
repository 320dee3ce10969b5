import { getErrorMessage, PurserError } from "../lib/errors";
import { TypedEvent } from "../lib/typed-event";
import type { BatchItem, BatchRunner, Operation } from "./batch-runner";
import { getSqliteCode } from "./connection";
import type { Driver } from "./driver";

export interface EnqueueOptions extends Pick<BatchItem, "prefetch"> {
  /** The operation does not write, so it needs no lock. */
  isReadOnly?: boolean;
  /** After a storage failure, the operation stays queued although its promise is rejected. */
  retries?: boolean;
  /** It may wait `GROUP_COMMIT_DELAY_MS` for another write to share its fsync. */
  deferred?: boolean;
}

interface QueuedItem extends BatchItem {
  retries: boolean;
  /** Its last batch failed on an invalid statement, so it runs alone to show whose statement that was. */
  isIsolated: boolean;
  /** When it first found the database locked, or 0. */
  blockedAt: number;
  resolve: (value: unknown) => void;
  reject: (error: unknown) => void;
}

type Callback = () => void;

const MAX_BATCH_SIZE = 512;
const GROUP_COMMIT_DELAY_MS = 2;
const LOCK_RETRY_MS = 2;
const FAILURE_RETRY_MS = 250;

export const createStoppedError = (): PurserError => new PurserError("unavailable", "The worker is stopping.");

export function createStorageError(error: unknown, action: "read" | "written"): PurserError {
  const message = `The database could not be ${action}: ${getErrorMessage(error)}.`;
  return new PurserError("storage_failed", message, { sqliteCode: getSqliteCode(error) });
}

/** Returns the callbacks that settle the items that have run, and puts the others back at the front of `queue`. */
function collectResponses(items: readonly QueuedItem[], queue: QueuedItem[]): Callback[] {
  queue.unshift(...items.filter(({ outcome }) => !outcome));
  return items.flatMap(({ outcome, resolve, reject }) =>
    outcome ? [() => ("value" in outcome ? resolve(outcome.value) : reject(outcome.error))] : [],
  );
}

/** Groups the operations that arrive together into batches, and runs one batch at a time. */
export class WriteQueue {
  /** A whole transaction failed, with the database's error. */
  readonly onFailure = new TypedEvent<[error: unknown]>();
  /** A transaction committed after one had failed. */
  readonly onRecovery = new TypedEvent();
  /** A programming error in an operation or callback that has no caller to reject. */
  readonly onUnexpectedError = new TypedEvent<[error: unknown]>();
  commitCount = 0;
  hasFailed = false;
  isClosed = false;

  private readonly writes: QueuedItem[] = [];
  private readonly retriedWrites: QueuedItem[] = [];
  private readonly reads: QueuedItem[] = [];
  private readonly synchronizeCallbacks: Callback[] = [];
  private cancelFlush?: Callback;
  private runningFlush?: Promise<void>;
  private flushStartedAt = 0;
  private hasOnlyDeferredWrites = true;
  private isLocked = false;

  constructor(
    private readonly driver: Driver,
    private readonly runner: BatchRunner,
    private readonly lockTimeoutMs: number,
  ) {}

  /** While a batch runs, memory includes changes that may yet be rolled back. */
  get isRunning(): boolean {
    return this.runningFlush !== undefined;
  }

  /** How long the running batch has taken so far, or 0. */
  get runningTimeMs(): number {
    return this.isRunning ? performance.now() - this.flushStartedAt : 0;
  }

  get hasQueuedWrites(): boolean {
    return this.writes.length > 0;
  }

  get retriedWriteCount(): number {
    return this.retriedWrites.length;
  }

  enqueue<Result>(operation: Operation<Result>, options: EnqueueOptions = {}): Promise<Result> {
    if (this.isClosed) return Promise.reject(createStoppedError());
    const { isReadOnly = false, retries = false, deferred = false, prefetch } = options;
    return new Promise<unknown>((resolve, reject) => {
      const queue = isReadOnly ? this.reads : this.writes;
      queue.push({
        operation,
        prefetch,
        outcome: undefined,
        retries,
        isIsolated: false,
        blockedAt: 0,
        resolve,
        reject,
      });
      const isMoreUrgent = this.hasOnlyDeferredWrites && !deferred;
      if (!isReadOnly) this.hasOnlyDeferredWrites &&= deferred;
      if (queue.length === 1 || isMoreUrgent) this.scheduleFlush();
    }) as Promise<Result>;
  }

  /** Resolves after the next attempt to commit the queued writes and to read other processes' commits. */
  synchronize(): Promise<void> {
    return new Promise((resolve) => {
      if (this.synchronizeCallbacks.push(resolve) === 1) this.scheduleFlush();
    });
  }

  /** Rejects what is still queued once the running batch has ended. */
  async close(): Promise<void> {
    this.isClosed = true;
    this.cancelFlush?.();
    await this.runningFlush;
    for (const item of [...this.writes.splice(0), ...this.reads.splice(0)]) item.reject(createStoppedError());
    for (const resolve of this.synchronizeCallbacks.splice(0)) resolve();
  }

  private getFlushDelayMs(): number | undefined {
    if (this.reads.length + this.synchronizeCallbacks.length > 0) return 0;
    if (this.writes.length === 0) return this.retriedWrites.length > 0 ? FAILURE_RETRY_MS : undefined;
    if (this.isLocked) return LOCK_RETRY_MS;
    return this.hasOnlyDeferredWrites ? GROUP_COMMIT_DELAY_MS : 0;
  }

  private scheduleFlush(): void {
    if (this.isRunning || this.isClosed) return;
    this.cancelFlush?.();
    const delayMs = this.getFlushDelayMs();
    if (delayMs === 0) {
      const immediate = setImmediate(this.startFlush);
      this.cancelFlush = () => clearImmediate(immediate);
    } else if (delayMs !== undefined) {
      const timer = setTimeout(this.startFlush, delayMs);
      this.cancelFlush = () => clearTimeout(timer);
    }
  }

  private readonly startFlush = (): void => {
    this.cancelFlush = undefined;
    this.flushStartedAt = performance.now();
    this.runningFlush = Promise.resolve()
      .then(() => this.flush())
      .then((callbacks) => {
        this.runningFlush = undefined;
        for (const callback of callbacks) {
          try {
            callback();
          } catch (error) {
            this.onUnexpectedError.emit(error);
          }
        }
        this.scheduleFlush();
      });
  };

  /** Resolves with the callbacks to run afterwards. A write batch also serves the reads, unless it fails. */
  private async flush(): Promise<Callback[]> {
    const synchronizeCallbacks = this.synchronizeCallbacks.splice(0);
    const callbacks: Callback[] = [];
    const hasWrites = this.writes.length + this.retriedWrites.length > 0;
    const hasCommitted = hasWrites && (await this.flushWrites(callbacks));
    if (!hasCommitted && this.reads.length + synchronizeCallbacks.length > 0) await this.flushReads(callbacks);
    return callbacks.concat(synchronizeCallbacks);
  }

  /** Adds to `callbacks`, and resolves with whether it committed. */
  private async flushWrites(callbacks: Callback[]): Promise<boolean> {
    const isolatedQueue = [this.retriedWrites, this.writes].find((queue) => queue[0]?.isIsolated);
    const writes =
      isolatedQueue?.splice(0, 1) ?? this.retriedWrites.splice(0).concat(this.writes.splice(0, MAX_BATCH_SIZE));
    const reads = isolatedQueue ? [] : this.reads.splice(0, MAX_BATCH_SIZE);
    this.hasOnlyDeferredWrites = this.writes.length === 0;
    this.isLocked = false;
    try {
      const result = await this.runner.runBatch(writes.concat(reads), "write");
      this.commitCount += 1;
      callbacks.push(...collectResponses(writes, this.writes), ...collectResponses(reads, this.reads));
      for (const callback of result.callbacks) callbacks.push(callback);
      // A transaction that wrote nothing also commits on a full disk, so it is no evidence of recovery.
      if (this.hasFailed && result.hasWrites) {
        this.hasFailed = false;
        callbacks.push(this.onRecovery.emit);
      }
      return true;
    } catch (error) {
      this.reads.unshift(...reads);
      callbacks.push(...this.handleWriteFailure(writes, error));
      return false;
    } finally {
      if (writes.includes(this.writes[0]!)) this.hasOnlyDeferredWrites = false;
    }
  }

  private handleWriteFailure(writes: QueuedItem[], error: unknown): Callback[] {
    const kind = this.driver.classifyError(error) ?? "invalid";
    if (kind === "invalid") {
      if (writes.length === 1) return [() => writes[0]!.reject(error)];
      for (const write of writes) write.isIsolated = true;
      this.writes.unshift(...writes);
      return [];
    }

    let failedWrites = writes;
    if (kind === "locked") {
      const now = performance.now();
      this.writes.unshift(...writes);
      for (const write of this.writes) write.blockedAt ||= now;
      this.isLocked = true;
      failedWrites = this.writes.splice(
        0,
        this.writes.findLastIndex(({ blockedAt }) => now - blockedAt >= this.lockTimeoutMs) + 1,
      );
      if (failedWrites.length === 0) return [];
    }
    for (const write of failedWrites)
      if (write.retries) this.retriedWrites.push({ ...write, blockedAt: 0, reject: this.reportRetryError });
    this.hasFailed = true;
    const failure = createStorageError(error, "written");
    return [...failedWrites.map((write) => () => write.reject(failure)), () => this.onFailure.emit(error)];
  }

  private async flushReads(callbacks: Callback[]): Promise<void> {
    const reads = this.reads.splice(0, MAX_BATCH_SIZE);
    try {
      await (reads.length > 0 ? this.runner.runBatch(reads, "snapshot") : this.runner.synchronize());
      callbacks.push(...collectResponses(reads, this.reads));
    } catch (error) {
      const isStorageFailure = (this.driver.classifyError(error) ?? "invalid") !== "invalid";
      const failure = isStorageFailure ? createStorageError(error, "read") : error;
      this.hasFailed ||= isStorageFailure;
      callbacks.push(...reads.map((read) => () => read.reject(failure)));
      callbacks.push(() => (isStorageFailure ? this.onFailure : this.onUnexpectedError).emit(error));
    }
  }

  /** The promise of a retried write has already been rejected, so a later error has no other way out. */
  private readonly reportRetryError = (error: unknown): void => {
    if (!(error instanceof PurserError && ["storage_failed", "unavailable"].includes(error.code)))
      this.onUnexpectedError.emit(error);
  };
}
