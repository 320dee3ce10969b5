import type { Clock } from "./clock";

const MAX_KEYS = 10_000;

/** Allows `limit` uses of each key in any `windowMs` of monotonic time. */
export class SlidingWindowRateLimiter {
  /** Least recently used first. */
  private readonly timestampsByKey = new Map<string, number[]>();

  constructor(
    private readonly clock: Clock,
    public limit: number,
    private readonly windowMs: number,
  ) {}

  /** Returns the time until `key` can be consumed, or 0 if it is below `limit`. */
  getDelayMs(key: string): number {
    const timestamps = this.timestampsByKey.get(key);
    if (!timestamps || timestamps.length < this.limit) return 0;
    return Math.max(0, Math.ceil(timestamps.at(-this.limit)! + this.windowMs - this.clock.monotonicNow()));
  }

  consume(key: string): void {
    if (this.limit === Infinity) return;
    const now = this.clock.monotonicNow();
    const timestamps = this.timestampsByKey.get(key) ?? [];
    while (timestamps.length > 0 && timestamps[0]! <= now - this.windowMs) timestamps.shift();
    timestamps.push(now);
    this.timestampsByKey.delete(key);
    this.timestampsByKey.set(key, timestamps);
    if (this.timestampsByKey.size > MAX_KEYS)
      this.timestampsByKey.delete(this.timestampsByKey.keys().next().value as string);
  }

  refund(key: string): void {
    this.timestampsByKey.get(key)?.pop();
  }
}
