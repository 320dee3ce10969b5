import type { Store } from "../../db/store";
import type { Ledger } from "../../domain/spend/ledger";
import { aggregatePendingBookings, countPendingBookings, getLastBookingId } from "./rollup-repository";

export interface RollupsDependencies {
  store: Store;
  ledger: Ledger;
}

/** Adds bookings to one kind of rollup, in the order of their ids. */
export interface Aggregator {
  readonly batchSize: number;
  readonly isDueAtStart: boolean;
  countPending(): number;
  /** Never rejects. Resolves with false after a failure. */
  aggregateBatch(signal: AbortSignal): Promise<boolean>;
}

// Bounds the delay of a queued admission to a few milliseconds, even if each call of a batch has a different flow.
const SPEND_BATCH_SIZE = 500;

/** Maintains `spend_rollups`. */
export function createSpendAggregator(store: Store): Aggregator {
  return {
    batchSize: SPEND_BATCH_SIZE,
    isDueAtStart: true,
    countPending: () => countPendingBookings(store),
    aggregateBatch: async () =>
      (await store.tryWrite((transaction) => {
        if (countPendingBookings(transaction) > 0) aggregatePendingBookings(transaction, SPEND_BATCH_SIZE);
        return true;
      })) ?? false,
  };
}

/**
 * Runs an aggregator after every `batchSize` bookings of any worker. Reports also read the pending bookings, so a
 * backlog makes them slower but never inaccurate.
 */
export class Rollups {
  private lifetime?: AbortController;
  private activeRun?: Promise<void>;

  constructor(
    private readonly dependencies: RollupsDependencies,
    private readonly aggregator: Aggregator,
  ) {}

  start(): void {
    const { store, ledger } = this.dependencies;
    const { batchSize, isDueAtStart } = this.aggregator;
    let lastTriggerId = getLastBookingId(store) - (isDueAtStart ? 0 : this.aggregator.countPending());
    const handleBookings = (): void => {
      // The difference is negative after a restore.
      if (Math.abs(getLastBookingId(store) - lastTriggerId) < batchSize) return;
      lastTriggerId = getLastBookingId(store);
      setImmediate(() => void this.processBacklog());
    };
    const subscriptions = [
      ledger.onBooked.subscribe(handleBookings),
      store.tables.bookings.onExternalChange.subscribe(handleBookings),
    ];
    this.lifetime = new AbortController();
    this.lifetime.signal.addEventListener("abort", () => subscriptions.forEach((unsubscribe) => unsubscribe()));
    if (isDueAtStart) void this.processBacklog();
  }

  async stop(): Promise<void> {
    this.lifetime?.abort();
    this.lifetime = undefined;
    await this.activeRun;
  }

  /** Resolves when fewer than `batchSize` bookings are pending, after a failure, or after `stop`. */
  processBacklog(): Promise<void> {
    return (this.activeRun ??= this.aggregateBatches().finally(() => (this.activeRun = undefined)));
  }

  private async aggregateBatches(): Promise<void> {
    const { aggregator } = this;
    // Only the first batch may be partial, since the backlog never reaches zero under load.
    while (this.lifetime) {
      const isCommitted = await aggregator.aggregateBatch(this.lifetime.signal);
      // Counted after the commit, since bookings made during it have joined this run instead of starting another.
      if (!isCommitted || aggregator.countPending() < aggregator.batchSize) return;
    }
  }
}
