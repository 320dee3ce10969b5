import type { Store } from "../../db/store";
import { StoredValue } from "../../db/stored-value";
import type { Transaction } from "../../db/transaction";
import { type Clock, MINUTE_MS } from "../../lib/clock";
import {
  addToMinuteBucket,
  listMinuteBuckets,
  listRateAgents,
  type MinuteBucket,
  RETENTION_MINUTES,
} from "./spend-rate-repository";

// The name is part of the database format.
const STORAGE_KEY = "pace";

/**
 * Each agent's booked spend over the last hour, in one-minute buckets. Admission does not read it, so on SQLite it is
 * kept in memory and persisted only once a minute and at shutdown. Several workers write it with each booking instead.
 */
export class SpendRateTracker {
  private readonly storedBuckets: StoredValue<[agent: string, buckets: [number, string][]][]>;
  private loadedBuckets?: Map<string, MinuteBucket[]>;
  private lastSavedMinute = 0;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.storedBuckets = new StoredValue(store, STORAGE_KEY);
  }

  add(transaction: Transaction, agent: string, nanos: bigint): void {
    const minute = this.currentMinute;
    if (this.store.isShared) return addToMinuteBucket(transaction, agent, minute, nanos);
    const buckets = this.bucketsByAgent.get(agent) ?? [];
    if (buckets.at(-1)?.[0] !== minute) {
      buckets.push([minute, 0n]);
      this.bucketsByAgent.set(agent, buckets.slice(-RETENTION_MINUTES));
    }
    const bucket = buckets.at(-1)!;
    bucket[1] += nanos;
    transaction.onRollback(() => (bucket[1] -= nanos));
    if (minute !== this.lastSavedMinute) this.save(transaction);
  }

  /** The amount that `agent` booked in the last `minuteCount` buckets, including the current one. */
  getRecentNanos(agent: string, minuteCount: number): bigint {
    const { store, currentMinute } = this;
    const buckets = store.isShared ? listMinuteBuckets(store, agent) : this.bucketsByAgent.get(agent) ?? [];
    let totalNanos = 0n;
    for (const [minute, nanos] of buckets)
      if (minute > currentMinute - minuteCount && minute <= currentMinute) totalNanos += nanos;
    return totalNanos;
  }

  /** The amount that each agent booked in the last hour. */
  getLastHourByAgent(): Map<string, bigint> {
    const agents = this.store.isShared ? listRateAgents(this.store) : [...this.bucketsByAgent.keys()];
    return new Map(agents.map((agent) => [agent, this.getRecentNanos(agent, RETENTION_MINUTES)]));
  }

  /** Drops agents with no bucket in the retention period, and persists the rest. */
  save(transaction: Transaction): void {
    if (this.store.isShared) return;
    this.lastSavedMinute = this.currentMinute;
    for (const [agent, buckets] of this.bucketsByAgent)
      if (buckets.at(-1)![0] <= this.currentMinute - RETENTION_MINUTES) this.bucketsByAgent.delete(agent);
    this.storedBuckets.set(
      transaction,
      [...this.bucketsByAgent].map(([agent, buckets]) => [
        agent,
        buckets.map(([minute, nanos]) => [minute, String(nanos)]),
      ]),
    );
  }

  private get currentMinute(): number {
    return Math.floor(this.clock.now() / MINUTE_MS);
  }

  private get bucketsByAgent(): Map<string, MinuteBucket[]> {
    return (this.loadedBuckets ??= new Map(
      this.storedBuckets
        .get()
        ?.map(([agent, buckets]) => [agent, buckets.map(([minute, nanos]): MinuteBucket => [minute, BigInt(nanos)])]),
    ));
  }
}
