import { once } from "node:events";
import { performance } from "node:perf_hooks";
import { setTimeout as delay } from "node:timers/promises";
import type { DatabaseAddress } from "../../db/snapshot";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { PurserError } from "../../lib/errors";
import type { Health } from "../../lib/health";
import type { TaskProcess, TaskRunner } from "../../lib/task-process";
import { getLastBookingId, type IdRange } from "./rollup-repository";
import type { Aggregator } from "./rollups";
import type * as summaryTasks from "./summary-tasks";
import {
  getLastSegmentId,
  getResidentTagCursor,
  hasTaggedBooking,
  insertTagSegment,
  mergeNextTagSegment,
  publishTagSegments,
  type TagSegment,
} from "./tag-rollup-repository";

export interface TagAggregatorDependencies {
  store: Store;
  health: Health;
  taskProcess: TaskProcess;
}

const BUSY_UTILIZATION = 0.6;
const SAMPLE_INTERVAL_MS = 25;
// A write takes about 8 ms, so aggregation takes about 3% of a busy event loop's time, and never stops entirely.
const MAX_SAMPLE_COUNT = 10;

/**
 * Maintains `tag_rollups` and `tag_months`. The task process aggregates a batch, and this process writes it one segment
 * at a time. Reports are exact after each transaction, so a batch can be abandoned at any point.
 */
export class TagAggregator implements Aggregator {
  // A larger batch has fewer rows for each call, and leaves more pending bookings for each report to read.
  readonly batchSize = 20_000;
  private lastSeenBookingId = 0;
  private readonly runTask: TaskRunner<typeof summaryTasks>;

  constructor(
    private readonly dependencies: TagAggregatorDependencies,
    private readonly address: DatabaseAddress,
  ) {
    this.runTask = dependencies.taskProcess.createRunner("src/reporting/summaries/summary-tasks");
  }

  get isDueAtStart(): boolean {
    return this.countPending() >= this.batchSize || this.hasUnmergedSegments;
  }

  countPending(): number {
    const { store } = this.dependencies;
    return getLastBookingId(store) - getResidentTagCursor(store).bookingId;
  }

  async aggregateBatch(signal: AbortSignal): Promise<boolean> {
    const { store, health } = this.dependencies;
    try {
      if (this.countPending() > 0) await this.appendSegments(signal);
      while (this.hasUnmergedSegments && !signal.aborted)
        await this.writeWhenIdle(signal, (transaction) => mergeNextTagSegment(transaction, store.database));
      return true;
    } catch (error) {
      // After a storage failure, a lost lease or a stopped task process, a later batch repeats the work.
      if (!(error instanceof PurserError)) health.reportUnexpectedError(error, "Aggregating tags failed");
      return false;
    }
  }

  private get hasUnmergedSegments(): boolean {
    const { store } = this.dependencies;
    return getResidentTagCursor(store).mergedSegmentId < getLastSegmentId(store);
  }

  /** Yields to calls. While they keep the event loop busy, the backlog grows, and it is aggregated afterwards. */
  private async writeWhenIdle(signal: AbortSignal, operation: (transaction: Transaction) => void): Promise<void> {
    const { store } = this.dependencies;
    const hasNewBookings = getLastBookingId(store) !== this.lastSeenBookingId;
    this.lastSeenBookingId = getLastBookingId(store);
    for (let sampleCount = 0; hasNewBookings && sampleCount < MAX_SAMPLE_COUNT && !signal.aborted; sampleCount++) {
      const start = performance.eventLoopUtilization();
      await delay(SAMPLE_INTERVAL_MS);
      if (performance.eventLoopUtilization(start).utilization < BUSY_UTILIZATION) break;
    }
    await store.writeAsLeaseHolder(operation);
  }

  private async appendSegments(signal: AbortSignal): Promise<void> {
    const { store } = this.dependencies;
    // Memory can be ahead of the last commit, which is what the task process reads.
    const { bookingId, lastId, lastSegmentId } = await store.read(() => {
      const { bookingId } = getResidentTagCursor(store);
      const lastId = Math.min(getLastBookingId(store), bookingId + this.batchSize);
      return { bookingId, lastId, lastSegmentId: getLastSegmentId(store) };
    });
    const write = (operation: (transaction: Transaction) => void): Promise<void> =>
      this.writeWhenIdle(signal, (transaction) => {
        if (signal.aborted || getResidentTagCursor(transaction).bookingId !== bookingId)
          throw new PurserError("conflict", `The batch of tags after booking ${bookingId} was abandoned.`);
        operation(transaction);
      });

    const segments = await this.buildSegments({ firstId: bookingId + 1, lastId }, lastSegmentId + 1, signal);
    for (const segment of segments) await write((transaction) => insertTagSegment(transaction, segment));
    await write((transaction) => publishTagSegments(transaction, segments, lastId));
  }

  /** The task may be queued behind a long report, which a stop must not wait for. */
  private async buildSegments(bookingIds: IdRange, firstSegmentId: number, signal: AbortSignal): Promise<TagSegment[]> {
    if (!(await hasTaggedBooking(this.dependencies.store.database, bookingIds)) || signal.aborted) return [];
    const completion = new AbortController();
    return Promise.race([
      this.runTask("readTagSegments", this.address, bookingIds, firstSegmentId),
      once(signal, "abort", { signal: completion.signal }).then(() => []),
    ]).finally(() => completion.abort());
  }
}
