import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { ALERT_PRIORITIES, type AlertQueue, getQueueKey, type QueuedAlert } from "./alert";
import { listQueueLengths, listStoredQueues, type QueueLength } from "./alert-queue-repository";
import { listAlertIds } from "./outbox-repository";

/** Bounds the outbox on disk. */
export const MAX_QUEUED_ALERTS = 100_000;
// Bounds the transaction's duration, and with it the latency of a queued freeze.
export const DELETE_BATCH_SIZE = 200;

interface Cursor {
  channelName: string;
  queue: AlertQueue;
  deliveredId: number;
}

const getCursorKey = (channelName: string, queue: AlertQueue): string => `${channelName}\n${getQueueKey(queue)}`;

/** Lowest priority first, then longest first. A short queue is last: a working channel may be about to deliver it. */
function compareDropOrder(a: QueueLength, b: QueueLength): number {
  return (
    Number(b.alertCount > DELETE_BATCH_SIZE) - Number(a.alertCount > DELETE_BATCH_SIZE) ||
    ALERT_PRIORITIES.indexOf(b.priority) - ALERT_PRIORITIES.indexOf(a.priority) ||
    b.alertCount - a.alertCount
  );
}

/** The last delivered alert id for each channel and queue. An alert is deleted once every channel has delivered it. */
export class DeliveryCursors {
  // Takes precedence over the stored cursors, so that no alert is repeated while the database cannot be written.
  private readonly unsavedCursors = new Map<string, Cursor>();

  constructor(
    private readonly store: Store,
    private readonly channelNames: readonly string[],
  ) {}

  /** The queues with alerts that the channel has not delivered, highest priority first. */
  async listPendingQueues(channelName: string): Promise<AlertQueue[]> {
    const queues = await listStoredQueues(this.store.database);
    return queues.filter((queue) => queue.lastId > this.getDeliveredId(channelName, queue));
  }

  /** The oldest alerts of `queue` that the channel has not delivered. */
  listPendingIds(channelName: string, queue: AlertQueue, limit: number): Promise<number[]> {
    return listAlertIds(this.store.database, queue, { afterId: this.getDeliveredId(channelName, queue), limit });
  }

  /** Marks an alert and all earlier alerts of its queue as delivered, in memory until `saveCursors`. */
  markDelivered(channelName: string, { id, priority, agent }: QueuedAlert): void {
    const queue = { priority, agent };
    this.unsavedCursors.set(getCursorKey(channelName, queue), { channelName, queue, deliveredId: id });
  }

  /** Also deletes the cursors of channels that are not configured. */
  saveCursors(transaction: Transaction): void {
    for (const row of transaction.tables.alertCursors.listLoaded())
      if (!this.channelNames.includes(row.channel)) transaction.delete("alertCursors", row);
    for (const [key, cursor] of this.unsavedCursors) {
      const { channelName: channel, queue, deliveredId } = cursor;
      transaction.put("alertCursors", { channel, lane: queue.priority, agent: queue.agent, deliveredId });
      transaction.afterCommit(() => {
        if (this.unsavedCursors.get(key) === cursor) this.unsavedCursors.delete(key);
      });
    }
  }

  /** One batch of the alerts that every channel has delivered. */
  async listDeliveredIds(): Promise<number[]> {
    const ids: number[] = [];
    for (const queue of await listStoredQueues(this.store.database)) {
      const maxId = Math.min(queue.lastId, ...this.channelNames.map((name) => this.getDeliveredId(name, queue)));
      const limit = DELETE_BATCH_SIZE - ids.length;
      if (limit > 0) ids.push(...(await listAlertIds(this.store.database, queue, { maxId, limit })));
    }
    return ids;
  }

  /** One batch of the undelivered alerts that are dropped first. */
  async listDroppableIds(): Promise<number[]> {
    const [queue] = (await listQueueLengths(this.store.database)).sort(compareDropOrder);
    return queue ? listAlertIds(this.store.database, queue, { limit: DELETE_BATCH_SIZE }) : [];
  }

  private getDeliveredId(channelName: string, queue: AlertQueue): number {
    const cursor =
      this.unsavedCursors.get(getCursorKey(channelName, queue)) ??
      this.store.tables.alertCursors.find(channelName, queue.priority, queue.agent);
    return cursor?.deliveredId ?? 0;
  }
}
