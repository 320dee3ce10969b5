import { type Cancel, type Clock, MINUTE_MS } from "../lib/clock";
import { PurserError } from "../lib/errors";

export const MEGABYTE = 1024 * 1024;

/** An agent's requests may use as much as is still free of this, so one agent takes at most half, and two a third each. */
const SHARED_BYTES = 96 * MEGABYTE;
/** Replaces `SHARED_BYTES` for responses, which queued requests may be waiting for, and for each agent's oldest request. */
const EXTENDED_BYTES = 160 * MEGABYTE;
/** An agent may use this much whatever the others use. */
const GUARANTEED_BYTES = MEGABYTE;
/** A paused connection keeps about one read in memory, so pausing a smaller response would save nothing. */
const SMALL_RESPONSE_BYTES = 32 * 1024;
/** Bounds the reads that paused requests keep in memory. It is shared in the same way as the bytes. */
const MAX_PAUSED_REQUESTS = 800;
/** Longer than a request that has its memory can wait for admission. */
const WAIT_TIMEOUT_MS = 5 * MINUTE_MS;

/** The memory of one request body and its parse state, or of one response's buffers. */
export interface MemoryLease {
  readonly agent: string;
  readonly kind: "request" | "response";
  bytes: number;
}

interface Usage {
  bytes: number;
  pausedRequestCount: number;
  /** The leases that have asked for more than their agent's share, oldest first. */
  excessLeases: Record<MemoryLease["kind"], Set<MemoryLease>>;
}

interface Waiter {
  addedBytes: number;
  resolve(): void;
  cancelTimeout: Cancel;
}

export const createMemoryLease = (agent: string, kind: MemoryLease["kind"]): MemoryLease => ({ agent, kind, bytes: 0 });

const createUsage = (): Usage => ({
  bytes: 0,
  pausedRequestCount: 0,
  excessLeases: { request: new Set(), response: new Set() },
});

const isOldest = (lease: MemoryLease, { excessLeases }: Usage): boolean =>
  excessLeases[lease.kind].values().next().value === lease;

const createOverloadError = (): PurserError =>
  new PurserError("unavailable", "Too many large requests are in the proxy at once. Try again shortly.");

/** One budget for request bodies, parse state and response buffers. An agent beyond its share waits. */
export class MemoryBudget {
  private readonly totalUsage = createUsage();
  private readonly usageByAgent = new Map<string, Usage>();
  private readonly waiters = new Map<MemoryLease, Waiter>();
  private isResumeScheduled = false;

  constructor(private readonly clock: Clock) {}

  /** Records memory that has been allocated or, if `addedBytes` is negative, freed. */
  charge(lease: MemoryLease, addedBytes: number): void {
    lease.bytes += addedBytes;
    this.totalUsage.bytes += addedBytes;
    this.getUsage(lease.agent).bytes += addedBytes;
    if (addedBytes < 0) this.scheduleResume();
  }

  /**
   * Charges `addedBytes` to `lease`, and returns undefined if it has the capacity now. Otherwise it returns a promise
   * for when it has. A request's promise rejects after `WAIT_TIMEOUT_MS`, or at once if too many are paused.
   */
  acquire(lease: MemoryLease, addedBytes: number): Promise<void> | undefined {
    if (this.hasCapacity(lease, addedBytes)) return void this.charge(lease, addedBytes);
    const isRequest = lease.kind === "request";
    const { pausedRequestCount } = this.getUsage(lease.agent);
    if (isRequest && pausedRequestCount > MAX_PAUSED_REQUESTS - this.totalUsage.pausedRequestCount)
      return Promise.reject(createOverloadError());
    this.removeWaiter(lease);
    return new Promise<void>((resolve, reject) => {
      const cancelTimeout = this.clock.setTimer(WAIT_TIMEOUT_MS, () => {
        this.removeWaiter(lease);
        // A response has been paid for, so it is read on.
        if (isRequest) reject(createOverloadError());
        else resolve();
      });
      this.waiters.set(lease, { addedBytes, resolve, cancelTimeout });
      this.countPausedRequest(lease, 1);
    });
  }

  /** Frees all of `lease`. A pending `acquire` never settles, so call it only when nothing awaits one. */
  release(lease: MemoryLease): void {
    this.removeWaiter(lease);
    this.charge(lease, -lease.bytes);
    if (!this.totalUsage.excessLeases[lease.kind].delete(lease)) return;
    this.getUsage(lease.agent).excessLeases[lease.kind].delete(lease);
    this.scheduleResume();
  }

  private hasCapacity(lease: MemoryLease, addedBytes: number): boolean {
    const { totalUsage } = this;
    const usage = this.getUsage(lease.agent);
    const isResponse = lease.kind === "response";
    const neededBytes = usage.bytes + addedBytes;
    if (neededBytes <= Math.max(GUARANTEED_BYTES, SHARED_BYTES - totalUsage.bytes)) return true;
    const isWithinExtendedShare = neededBytes <= EXTENDED_BYTES - totalUsage.bytes;
    if (isResponse && (isWithinExtendedShare || lease.bytes <= SMALL_RESPONSE_BYTES)) return true;

    usage.excessLeases[lease.kind].add(lease);
    totalUsage.excessLeases[lease.kind].add(lease);
    // The oldest lease of each kind always proceeds, so that paused leases cannot deadlock.
    return isOldest(lease, totalUsage) || (isWithinExtendedShare && isOldest(lease, usage));
  }

  /** One pass serves all the memory that is freed in a turn of the event loop. */
  private scheduleResume(): void {
    if (this.isResumeScheduled || this.waiters.size === 0) return;
    this.isResumeScheduled = true;
    setImmediate(() => {
      this.isResumeScheduled = false;
      for (const [lease, { addedBytes, resolve }] of this.waiters) {
        if (!this.hasCapacity(lease, addedBytes)) continue;
        this.removeWaiter(lease);
        this.charge(lease, addedBytes);
        resolve();
      }
    });
  }

  private removeWaiter(lease: MemoryLease): void {
    this.waiters.get(lease)?.cancelTimeout();
    if (this.waiters.delete(lease)) this.countPausedRequest(lease, -1);
  }

  private countPausedRequest({ agent, kind }: MemoryLease, change: 1 | -1): void {
    if (kind !== "request") return;
    this.totalUsage.pausedRequestCount += change;
    this.getUsage(agent).pausedRequestCount += change;
  }

  private getUsage(agent: string): Usage {
    let usage = this.usageByAgent.get(agent);
    if (!usage) this.usageByAgent.set(agent, (usage = createUsage()));
    return usage;
  }
}
