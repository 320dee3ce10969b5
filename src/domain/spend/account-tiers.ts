import type { Store } from "../../db/store";
import { StoredValue } from "../../db/stored-value";
import type { Transaction } from "../../db/transaction";
import { type AccountTiers, isSelectedByAccount, isStandardTier, TIER_KINDS, type Tiers } from "../pricing/tiers";

const MAX_TIERS_PER_KIND = 16;

/**
 * The premium tiers that each door's account has selected for calls that named none. A response at the standard tier
 * removes none, because providers also serve premium accounts at the standard tier under load.
 */
export class AccountTierTracker {
  private readonly tiersByDoor: StoredValue<Record<string, AccountTiers>>;

  constructor(store: Store) {
    this.tiersByDoor = new StoredValue(store, "account-tiers");
  }

  getTiers(door: string): AccountTiers | undefined {
    return this.tiersByDoor.get()?.[door];
  }

  recordServedTiers(transaction: Transaction, door: string, requested: Tiers, served: Tiers): void {
    for (const kind of TIER_KINDS) {
      const tier = served[kind];
      if (tier === undefined || !isSelectedByAccount(requested[kind]) || isStandardTier(tier)) continue;
      const knownTiers = this.getTiers(door)?.[kind] ?? [];
      if (knownTiers.includes(tier)) continue;
      const tiers = { ...this.getTiers(door), [kind]: [...knownTiers, tier].slice(-MAX_TIERS_PER_KIND) };
      this.tiersByDoor.set(transaction, { ...this.tiersByDoor.get(), [door]: tiers });
    }
  }
}
