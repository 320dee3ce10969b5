import os from "node:os";
import type { LeaseState } from "../db/lease-state";
import type { Store } from "../db/store";
import { renderAlert } from "../domain/alerts/alert-renderer";
import type { Outbox } from "../domain/alerts/outbox";
import { type Cancel, type Clock, MINUTE_MS, SECOND_MS } from "../lib/clock";
import { getErrorMessage, hasErrorCode, type PurserError } from "../lib/errors";
import type { Health } from "../lib/health";
import type { Logger } from "../lib/logger";

export interface OutageMonitorDependencies {
  store: Store;
  clock: Clock;
  lease: LeaseState;
  health: Health;
  log: Logger;
  outbox: Outbox;
}

const HEALTH_COMPONENT = "storage";
// A dropped connection or a restart of the server ends sooner, and needs no operator.
const ALERT_AFTER_MS = 10 * SECOND_MS;
const MIN_ALERT_INTERVAL_MS = 10 * MINUTE_MS;

/** Reports the outages of PostgreSQL. Only the lease holder alerts, since it alone runs the dispatcher. */
export function watchOutages(
  { store, clock, lease, health, log, outbox }: OutageMonitorDependencies,
  onFatal: (error: PurserError) => void,
): Cancel {
  let failingSince = 0;
  let alertedAt = -Infinity;
  let isAlertOpen = false;

  const subscriptions = [
    store.onFailure.subscribe((error) => {
      if (hasErrorCode(error, "bad_database")) return onFatal(error as PurserError);
      const now = clock.monotonicNow();
      const problem = `The database cannot be written: ${getErrorMessage(error)}.`;
      if (health.reportFailure(HEALTH_COMPONENT, problem)) {
        failingSince = now;
        log.error(problem);
      }
      if (isAlertOpen || lease.role !== "holder") return;
      if (now - failingSince < ALERT_AFTER_MS || now - alertedAt < MIN_ALERT_INTERVAL_MS) return;
      alertedAt = now;
      isAlertOpen = true;
      outbox.onUnstorable.emit(
        renderAlert({ kind: "database-unreachable", fields: { hostName: os.hostname(), problem } }),
      );
    }),
    store.onRecovery.subscribe(() => {
      if (health.reportRecovery(HEALTH_COMPONENT)) log.info("The database can be written again.");
      if (!isAlertOpen) return;
      isAlertOpen = false;
      void store.tryWrite((transaction) => outbox.raise(transaction, { kind: "storage-recovered", fields: {} }));
    }),
  ];
  return () => subscriptions.forEach((unsubscribe) => unsubscribe());
}
