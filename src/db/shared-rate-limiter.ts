import type { Clock } from "../lib/clock";
import { SlidingWindowRateLimiter } from "../lib/sliding-window-rate-limiter";
import type { Store } from "./store";
import { parseJsonColumn } from "./stored-value";
import type { Transaction } from "./transaction";

/** Uses that were close in time, and the time of the last of them. */
type Bucket = readonly [lastUsedAt: number, useCount: number];

// Bounds the size of a row, whatever the limit. A use counts for at most one bucket's duration too long.
const BUCKETS_PER_WINDOW = 100;

export interface SharedRateLimiterOptions {
  /** The prefix of its keys in `rate_limits`. With the prefix `flow:`, its rows are loaded on demand. */
  name: string;
  windowMs: number;
  getLimit(): number;
}

/**
 * Allows `getLimit()` uses of each key in any `windowMs`, over all workers. On SQLite only one worker writes, so the
 * uses stay in its memory. An operation that is rolled back consumes nothing.
 */
export class SharedRateLimiter {
  private readonly localLimiter: SlidingWindowRateLimiter;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly options: SharedRateLimiterOptions,
  ) {
    this.localLimiter = new SlidingWindowRateLimiter(clock, options.getLimit(), options.windowMs);
  }

  /** Adds the row of `key` to the next load. */
  prefetch(key: string): void {
    if (this.store.isShared && this.options.getLimit() !== Infinity)
      this.store.tables.rateLimits.prefetch(this.getRowKey(key));
  }

  /** Consumes one use and returns 0, or returns the milliseconds until `key` is below its limit. */
  tryConsume(transaction: Transaction, key: string): number {
    const limit = this.options.getLimit();
    if (limit === Infinity) return 0;
    return this.store.isShared
      ? this.consumeInTable(transaction, this.getRowKey(key), limit)
      : this.consumeInMemory(transaction, key, limit);
  }

  /** For a key that will never be used again. */
  deleteKey(transaction: Transaction, key: string): void {
    if (this.store.isShared) transaction.delete("rateLimits", { key: this.getRowKey(key) });
  }

  private getRowKey(key: string): string {
    return `${this.options.name} ${key}`;
  }

  private consumeInMemory(transaction: Transaction, key: string, limit: number): number {
    const { localLimiter } = this;
    localLimiter.limit = limit;
    const delayMs = localLimiter.getDelayMs(key);
    if (delayMs > 0) return delayMs;
    localLimiter.consume(key);
    transaction.onRollback(() => localLimiter.refund(key));
    return 0;
  }

  private consumeInTable(transaction: Transaction, key: string, limit: number): number {
    const { windowMs } = this.options;
    const now = this.clock.now();
    const row = transaction.tables.rateLimits.find(key);
    // A use that is more than a window in the future was recorded before the clock was set back.
    const buckets = ((row ? parseJsonColumn(row) : []) as Bucket[]).filter(
      ([lastUsedAt]) => Math.abs(now - lastUsedAt) < windowMs,
    );
    let totalUseCount = 0;
    const limitingBucket = buckets.findLast(([, useCount]) => (totalUseCount += useCount) >= limit);
    if (limitingBucket) return Math.ceil(limitingBucket[0] + windowMs - now);

    const getBucketIndex = (time: number): number => Math.floor((time * BUCKETS_PER_WINDOW) / windowMs);
    const [lastUsedAt, useCount] = buckets.at(-1) ?? [-Infinity, 0];
    // The last bucket is later than `now` if another worker's clock is ahead.
    if (getBucketIndex(now) > getBucketIndex(lastUsedAt)) buckets.push([now, 1]);
    else buckets[buckets.length - 1] = [Math.max(now, lastUsedAt), useCount + 1];
    transaction.put("rateLimits", { key, json: JSON.stringify(buckets) });
    return 0;
  }
}
