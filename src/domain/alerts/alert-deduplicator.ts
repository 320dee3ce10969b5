import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, DAY_MS } from "../../lib/clock";
import {
  buildGroupKey,
  deleteClaim,
  deleteExpiredGroupClaims,
  findClaim,
  listGroupKeys,
  saveClaim,
} from "./deduplication-repository";

/** Persists which alerts have been raised. Claim a key in the transaction that raises its alert. */
export class AlertDeduplicator {
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  /** Whether `key` was last claimed with the same `state`, less than `repeatAfterMs` ago. */
  isClaimed(key: string, state = "", repeatAfterMs = Infinity): boolean {
    const lastClaim = findClaim(this.store, key);
    return lastClaim?.state === state && this.clock.now() - lastClaim.claimedAt < repeatAfterMs;
  }

  /** Returns the `state` of the last claim on `key`. */
  getState(key: string): string | undefined {
    return findClaim(this.store, key)?.state;
  }

  getClaimTime(key: string): number | undefined {
    return findClaim(this.store, key)?.claimedAt;
  }

  /** Returns false, and changes nothing, if `isClaimed` is true for the same arguments. */
  claim(transaction: Transaction, key: string, state = "", repeatAfterMs = Infinity): boolean {
    if (this.isClaimed(key, state, repeatAfterMs)) return false;
    saveClaim(transaction, key, { state, claimedAt: this.clock.now() });
    return true;
  }

  /**
   * Returns true once per 24 hours for each `subject` of `group`, for at most `maxSubjects` subjects. Subjects are
   * caller input, such as model names, so the limit bounds both the alert count and the table size.
   */
  claimDaily(transaction: Transaction, group: string, subject: string, maxSubjects = 25): boolean {
    const key = buildGroupKey(group, subject);
    const cutoffAt = this.clock.now() - DAY_MS;
    if ((findClaim(this.store, key)?.claimedAt ?? -Infinity) > cutoffAt) return false;

    return (
      deleteExpiredGroupClaims(transaction, group, cutoffAt) < maxSubjects && this.claim(transaction, key, "", DAY_MS)
    );
  }

  /** Deletes every claim whose key `buildGroupKey` built for `group`, except `retainedKeys`. */
  resetGroup(transaction: Transaction, group: string, retainedKeys: readonly string[] = []): void {
    const retained = new Set(retainedKeys);
    for (const key of listGroupKeys(transaction, group)) if (!retained.has(key)) this.reset(transaction, key);
  }

  /** Deletes the claim on `key`, and returns whether there was one. */
  reset(transaction: Transaction, key: string): boolean {
    if (!findClaim(this.store, key)) return false;
    deleteClaim(transaction, key);
    return true;
  }
}
