import type { PriceAgeFields } from "../../contracts/alerts/spend-alerts";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, DAY_MS } from "../../lib/clock";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import { getFreshUntil, type Prices } from "../pricing/prices";
import type { BudgetWindows } from "./budget-windows";
import type { Door, Doors } from "./doors";

export interface StalePriceMonitorDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  doors: Doors;
  prices: Prices;
  windows: BudgetWindows;
}

const NOTICE_PERIOD_MS = 7 * DAY_MS;

/** Raises `price-notice` a week before the prices of a paid door become stale, then `stale-price` daily until renewal. */
export class StalePriceMonitor {
  constructor(private readonly dependencies: StalePriceMonitorDependencies) {}

  check(): Promise<void> {
    const { store, doors } = this.dependencies;
    return store.write((transaction) => doors.list().forEach((door) => this.checkDoor(transaction, door)));
  }

  private checkDoor(transaction: Transaction, door: Door): void {
    const { clock, outbox, alertDeduplicator, prices } = this.dependencies;
    const maxAgeMs = door.freshnessSlaDays * DAY_MS;
    const staleBefore = clock.now() - maxAgeMs;
    const expiringPrices =
      door.live && !door.free ? prices.listOlderThan(door.name, staleBefore + NOTICE_PERIOD_MS) : [];
    const stalePrices = expiringPrices.filter(({ confirmedAt }) => confirmedAt < staleBefore);
    const staleAlertKey = `stale-price ${door.name}`;

    if (stalePrices[0]) {
      if (!alertDeduplicator.claim(transaction, staleAlertKey, "", DAY_MS)) return;
      const fields = { ...this.buildAlertFields(door, stalePrices), oldestAsOf: stalePrices[0].confirmedAt };
      outbox.raise(transaction, { kind: "stale-price", fields });
      return;
    }

    alertDeduplicator.reset(transaction, staleAlertKey);
    // If `freshnessSlaDays` is within the notice period, every price would raise a notice as soon as it was approved.
    if (!expiringPrices[0] || maxAgeMs <= NOTICE_PERIOD_MS) return;
    const oldestAsOf = expiringPrices[0].confirmedAt;
    if (!alertDeduplicator.claim(transaction, `price-notice ${door.name}`, String(oldestAsOf))) return;
    const fields = { ...this.buildAlertFields(door, expiringPrices), freshUntil: getFreshUntil(door, oldestAsOf) };
    outbox.raise(transaction, { kind: "price-notice", fields });
  }

  private buildAlertFields(door: Door, prices: readonly { modelId: string }[]): PriceAgeFields {
    return {
      door: door.name,
      modelIds: prices.map(({ modelId }) => modelId),
      staleMode: door.staleMode,
      hasConservativeMax: Boolean(door.conservativeMax),
      timezone: this.dependencies.windows.timeZone,
    };
  }
}
