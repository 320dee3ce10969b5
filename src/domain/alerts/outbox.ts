import type { Alert, AlertKind } from "../../contracts/alerts";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { TypedEvent } from "../../lib/typed-event";
import { insertAlertActivity } from "./activity-repository";
import type { AlertAttachments, AlertQueue, RenderedAlert } from "./alert";
import { renderAlert } from "./alert-renderer";
import { countAlerts, insertAlert } from "./outbox-repository";

/** The durable queue of alerts. Raising an alert does not wait for its delivery. */
export class Outbox {
  /** Emitted after this process commits an alert. */
  readonly onRaised = new TypedEvent<[alert: RenderedAlert]>();
  /** Carries an alert about a storage failure, which cannot be queued, directly to the dispatcher. */
  readonly onUnstorable = new TypedEvent<[alert: RenderedAlert]>();

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  /** Queues an alert, which commits with the change that it reports, and returns its id. */
  raise<Kind extends AlertKind>(transaction: Transaction, alert: Alert<Kind>, attachments?: AlertAttachments): number {
    const renderedAlert = { ...renderAlert(alert), ...attachments };
    const id = insertAlert(transaction, renderedAlert, this.clock.now());
    insertAlertActivity(transaction, id, renderedAlert, this.clock.now());
    transaction.afterCommit(() => this.onRaised.emit(renderedAlert));
    return id;
  }

  /** Whether any channel whose name starts with `channelPrefix` has delivered the alert `id` of `queue`. */
  isDelivered(channelPrefix: string, queue: AlertQueue, id: number): boolean {
    return this.store.tables.alertCursors
      .listLoaded()
      .filter(({ lane, agent }) => lane === queue.priority && agent === queue.agent)
      .some(({ channel, deliveredId }) => channel.startsWith(channelPrefix) && deliveredId >= id);
  }

  /** The number of alerts that at least one channel has not delivered. */
  countPending(): Promise<number> {
    return countAlerts(this.store.database);
  }
}
