import type { PollingFailureReason } from "../../src/contracts/alerts/chat-alerts";
import type { Store } from "../../src/db/store";
import type { AlertDeduplicator } from "../../src/domain/alerts/alert-deduplicator";
import type { Outbox } from "../../src/domain/alerts/outbox";
import { HOUR_MS } from "../../src/lib/clock";

export interface PollingAlertsDependencies {
  store: Store;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
}

/** Raises `polling-failed` at most hourly for the same reason, and `polling-recovered` only after it. */
export class PollingAlerts {
  private hasRaisedFailure = false;

  constructor(private readonly dependencies: PollingAlertsDependencies) {}

  raiseFailure(reason: PollingFailureReason): void {
    const { store, outbox, alertDeduplicator } = this.dependencies;
    void store.tryWriteAsLeaseHolder((transaction) => {
      if (!alertDeduplicator.claim(transaction, "polling failed", reason, HOUR_MS)) return;
      outbox.raise(transaction, { kind: "polling-failed", fields: { reason } });
      this.hasRaisedFailure = true;
    });
  }

  raiseRecovery(): void {
    const { store, outbox } = this.dependencies;
    if (!this.hasRaisedFailure) return;
    this.hasRaisedFailure = false;
    void store.tryWriteAsLeaseHolder((transaction) =>
      outbox.raise(transaction, { kind: "polling-recovered", fields: {} }),
    );
  }
}
