import type { AlertQueue, QueuedAlert } from "./alert";

export type AlertBatch = readonly [QueuedAlert, ...QueuedAlert[]];

/** A destination for alerts. Each channel has its own delivery cursors and is retried independently. */
export interface AlertChannel {
  /** The key of its stored cursors. It must be stable across restarts and contain no secret. */
  readonly name: string;
  /** Its name in messages to the operator. */
  readonly label: string;
  /**
   * Whether the operator relies on it to receive alerts. A lasting failure of the primary channel degrades health,
   * because an alert about that failure would not arrive. A lasting failure of any other channel raises an alert.
   */
  readonly isPrimary: boolean;
  /** The delay until it may deliver an alert of `queue`. `Infinity` means until `AlertDispatcher.wake` is called. */
  getDelayMs(queue: AlertQueue): number;
  /**
   * Delivers the first alert, merged with as many of the following ones as fit, and resolves with the delivered count.
   * If it rejects, the dispatcher retries the same alerts.
   */
  deliver(alerts: AlertBatch): Promise<number>;
}
