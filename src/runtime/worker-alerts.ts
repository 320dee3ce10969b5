import type { Store } from "../db/store";
import type { Transaction } from "../db/transaction";
import { listWorkers, type WorkerRow } from "../db/worker-repository";
import type { AlertDeduplicator } from "../domain/alerts/alert-deduplicator";
import type { Outbox } from "../domain/alerts/outbox";
import type { BudgetWindows } from "../domain/spend/budget-windows";
import { countHoldsOfOwner } from "../domain/spend/ledger-repository";
import { type Clock, MINUTE_MS, SECOND_MS } from "../lib/clock";
import { formatWorkerName, listWorkerProblems } from "../operations/worker-status";

export interface WorkerAlertsDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  windows: BudgetWindows;
}

/** A worker in a crash loop raises at most one alert in this interval. */
const VANISHED_ALERT_INTERVAL_MS = 10 * MINUTE_MS;
/** Workers differ briefly while the operator reloads one after another. */
export const DIFFERENCE_GRACE_MS = 30 * SECOND_MS;
const DIFFERENCE_KEY = "workers differ";

/** The lease holder's alerts about the workers that share a PostgreSQL database. */
export class WorkerAlerts {
  /** The subjects of the current problems, and the monotonic time since which they have been the same. */
  private lastSeen = { subjects: "", since: 0 };

  constructor(private readonly dependencies: WorkerAlertsDependencies) {}

  /** Call it after the row of `worker` has been deleted, and before its holds are booked. */
  reportVanished(transaction: Transaction, worker: WorkerRow): void {
    const { outbox, alertDeduplicator, windows } = this.dependencies;
    const address = `${worker.hostName} ${worker.url}`;
    if (!alertDeduplicator.claim(transaction, "worker vanished", address, VANISHED_ALERT_INTERVAL_MS)) return;
    const fields = {
      worker: formatWorkerName(worker),
      heartbeatAt: worker.heartbeatAt,
      timezone: windows.timeZone,
      openCallCount: countHoldsOfOwner(transaction, worker.id),
      remainingWorkerCount: listWorkers(transaction).length,
    };
    outbox.raise(transaction, { kind: "worker-vanished", fields });
  }

  /** Raises one alert for each set of differences that lasts `DIFFERENCE_GRACE_MS`. */
  reportDifferences(transaction: Transaction): void {
    const { store, clock, outbox, alertDeduplicator } = this.dependencies;
    const problems = listWorkerProblems(store);
    const subjects = [
      ...new Set(problems.map((problem) => (problem.kind === "setting" ? problem.setting : "clock"))),
    ].join();
    if (subjects !== this.lastSeen.subjects) this.lastSeen = { subjects, since: clock.monotonicNow() };
    if (clock.monotonicNow() - this.lastSeen.since < DIFFERENCE_GRACE_MS) return;
    if (problems.length === 0) alertDeduplicator.reset(transaction, DIFFERENCE_KEY);
    else if (alertDeduplicator.claim(transaction, DIFFERENCE_KEY, subjects))
      outbox.raise(transaction, { kind: "workers-differ", fields: { problems } });
  }
}
