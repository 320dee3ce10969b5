import type { Alert } from "../../contracts/alerts";
import type { Store } from "../../db/store";
import { MINUTE_MS } from "../../lib/clock";
import type { AlertDeduplicator } from "./alert-deduplicator";
import type { Outbox } from "./outbox";

/** A condition that keeps starting and ending raises at most one pair of alerts in this interval. */
const MIN_INTERVAL_MS = 10 * MINUTE_MS;

/** Raises one alert when a condition starts, and one when it ends. Both methods are cheap to call on every request. */
export class ConditionAlerts {
  constructor(
    private readonly store: Store,
    private readonly outbox: Outbox,
    private readonly alertDeduplicator: AlertDeduplicator,
  ) {}

  raise(condition: string, alert: Alert): void {
    const { alertDeduplicator } = this;
    const key = `condition ${condition}`;
    if (alertDeduplicator.isClaimed(key)) return;
    void this.store.tryWrite((transaction) => {
      if (alertDeduplicator.isClaimed(key)) return;
      if (!alertDeduplicator.claim(transaction, `condition-started ${condition}`, "", MIN_INTERVAL_MS)) return;
      alertDeduplicator.claim(transaction, key);
      this.outbox.raise(transaction, alert);
    });
  }

  resolve(condition: string, alert: Alert): void {
    const key = `condition ${condition}`;
    if (!this.alertDeduplicator.isClaimed(key)) return;
    void this.store.tryWrite((transaction) => {
      if (this.alertDeduplicator.reset(transaction, key)) this.outbox.raise(transaction, alert);
    });
  }
}
