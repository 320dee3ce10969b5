import type { Store } from "../../db/store";
import { type AlertQueue, getQueueKey, type QueuedAlert } from "./alert";
import type { AlertChannel } from "./alert-channel";
import type { DeliveryCursors } from "./delivery-cursors";
import { listAlertRows, parseAlertRow } from "./outbox-repository";

// These bound the time for which loading and redacting a batch blocks the event loop.
const MAX_BATCH_SIZE = 200;
const MAX_BATCH_CHARACTERS = 64 * 1024;
// With a longer backlog, one message per alert would delay the newest urgent alert by minutes.
const MAX_UNMERGED_URGENT_ALERTS = 10;

/** Selects the alerts that one channel delivers next: by priority, then round-robin by agent. */
export class DeliveryScheduler {
  /** The keys of the queues that have been served in the current round of their priority. */
  private readonly servedQueueKeys = new Set<string>();

  constructor(
    private readonly store: Store,
    private readonly cursors: DeliveryCursors,
    private readonly channel: AlertChannel,
  ) {}

  /** The delay until the channel may deliver a stored alert, or `Infinity` if none is pending. */
  async getDelayMs(): Promise<number> {
    return Math.min(...(await this.listPendingQueues()).map((queue) => this.channel.getDelayMs(queue)));
  }

  /** Returns alerts of one priority in delivery order, or none if the channel may not deliver any yet. */
  async selectBatch(): Promise<QueuedAlert[]> {
    const readyQueues = (await this.listPendingQueues()).filter((queue) => this.channel.getDelayMs(queue) <= 0);
    const priority = readyQueues[0]?.priority;
    const ids = await this.interleaveQueues(readyQueues.filter((queue) => queue.priority === priority));
    const isMergeable = priority !== "urgent" || ids.length > MAX_UNMERGED_URGENT_ALERTS;
    const batchIds = ids.slice(0, isMergeable ? MAX_BATCH_SIZE : 1);
    return (await listAlertRows(this.store.database, batchIds, MAX_BATCH_CHARACTERS)).map(parseAlertRow);
  }

  markDelivered(alert: QueuedAlert): void {
    this.cursors.markDelivered(this.channel.name, alert);
    this.servedQueueKeys.add(getQueueKey(alert));
  }

  private async listPendingQueues(): Promise<AlertQueue[]> {
    const queues = await this.cursors.listPendingQueues(this.channel.name);
    if (queues.length === 0) this.servedQueueKeys.clear();
    return queues;
  }

  /** Orders the pending ids by round, and within a round by age. A round has one alert of each queue. */
  private async interleaveQueues(queues: AlertQueue[]): Promise<number[]> {
    const { cursors, channel, servedQueueKeys } = this;
    const keys = queues.map(getQueueKey);
    if (keys.every((key) => servedQueueKeys.has(key))) for (const key of keys) servedQueueKeys.delete(key);
    const entries: { id: number; round: number }[] = [];
    for (const queue of queues) {
      const firstRound = Number(servedQueueKeys.has(getQueueKey(queue)));
      const ids = await cursors.listPendingIds(channel.name, queue, MAX_BATCH_SIZE);
      entries.push(...ids.map((id, index) => ({ id, round: firstRound + index })));
    }
    return entries.sort((a, b) => a.round - b.round || a.id - b.id).map(({ id }) => id);
  }
}
