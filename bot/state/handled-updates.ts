import { LRUCache } from "lru-cache";
import type { Store, WriteOperation } from "../../src/db/store";
import { findRecentValue, insertRecentKey } from "./recent-keys-repository";

/** Deduplicates messages and callback queries, which Telegram delivers at least once. */
export class HandledUpdates {
  // Covers the time until a key is committed, which is unbounded during a storage failure.
  private readonly claimedKeys = new LRUCache<string, true>({ max: 1000 });

  constructor(private readonly store: Store) {}

  /**
   * Returns undefined if `key` is a duplicate. Otherwise returns the operation that stores `key`. Pass it to the domain
   * method that applies the update, so that both commit together, or else to `commitClaim`.
   */
  claimKey(key: string): WriteOperation<void> | undefined {
    if (this.claimedKeys.has(key) || findRecentValue(this.store, "chatSeen", key) !== undefined) return undefined;
    this.claimedKeys.set(key, true);
    return (transaction) => insertRecentKey(transaction, "chatSeen", key);
  }

  /** Never rejects, so that read-only commands still work during a storage failure. */
  async commitClaim(markHandled: WriteOperation<void>): Promise<void> {
    await this.store.tryWrite(markHandled);
  }
}
