import { listSecrets, type Settings } from "../../config/settings";
import { isWriteUnavailableError, type Store } from "../../db/store";
import { type Cancel, type Clock, DAY_MS, MINUTE_MS, SECOND_MS, sleep } from "../../lib/clock";
import { getErrorMessage } from "../../lib/errors";
import type { Health } from "../../lib/health";
import { type Logger, redactSecrets } from "../../lib/logger";
import { getAlertQueue, type QueuedAlert, UNSTORED_ALERT_ID } from "./alert";
import type { AlertChannel } from "./alert-channel";
import type { AlertDeduplicator } from "./alert-deduplicator";
import { redactAlert } from "./alert-redaction";
import { DELETE_BATCH_SIZE, DeliveryCursors, MAX_QUEUED_ALERTS } from "./delivery-cursors";
import { DeliveryScheduler } from "./delivery-scheduler";
import type { Outbox } from "./outbox";

export interface AlertDispatcherDependencies {
  store: Store;
  clock: Clock;
  log: Logger;
  health: Health;
  settings: Settings;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
}

interface ChannelState {
  channel: AlertChannel;
  scheduler: DeliveryScheduler;
  /** An alert that could not be written to the outbox. It is delivered before any stored alert. */
  unstoredAlert?: QueuedAlert;
  /** The monotonic time of the first failure since the last successful delivery. */
  failingSince?: number;
  /** Whether `wake` has been called since the channel last began to check its pending alerts. */
  isCheckDue?: boolean;
  /** Resolves the pending `waitForWake`. */
  wake?: () => void;
}

const REPORT_FAILURE_AFTER_MS = 5 * MINUTE_MS;
const HEALTH_COMPONENT = "alerts";

/** Backoff: a quarter of the outage's duration so far, clamped to between 1 and 30 seconds. */
export const getRetryDelayMs = (failingForMs: number): number =>
  Math.min(Math.max(failingForMs / 4, SECOND_MS), 30 * SECOND_MS);

/** Delivers the outbox to each channel, and retries failed deliveries. */
export class AlertDispatcher {
  private readonly channelStates: ChannelState[];
  private readonly cursors: DeliveryCursors;
  private readonly secrets: readonly string[];

  constructor(
    private readonly dependencies: AlertDispatcherDependencies,
    channels: readonly AlertChannel[],
  ) {
    const channelNames = channels.map(({ name }) => name);
    this.cursors = new DeliveryCursors(dependencies.store, channelNames);
    this.channelStates = channels.map((channel) => ({
      channel,
      scheduler: new DeliveryScheduler(dependencies.store, this.cursors, channel),
    }));
    this.secrets = listSecrets(dependencies.settings);
  }

  /** Makes each idle channel check its pending alerts and its delay again. */
  readonly wake = (): void => {
    for (const state of this.channelStates) {
      state.isCheckDue = true;
      state.wake?.();
    }
  };

  /** Resolves after `signal` has aborted and the delivery cursors are saved. */
  async run(signal: AbortSignal): Promise<void> {
    const { outbox, store, clock, health } = this.dependencies;
    const subscriptions: Cancel[] = [
      outbox.onRaised.subscribe(this.wake),
      store.onExternalChange.subscribe((tableNames) => {
        if (!tableNames || tableNames.has("alerts") || tableNames.has("chatState")) this.wake();
      }),
      outbox.onUnstorable.subscribe((alert) => {
        for (const state of this.channelStates)
          state.unstoredAlert = { ...alert, ...getAlertQueue(alert), id: UNSTORED_ALERT_ID, raisedAt: clock.now() };
        this.wake();
      }),
    ];
    signal.addEventListener("abort", this.wake);
    await Promise.all([this.saveAndPrune(), ...this.channelStates.map((state) => this.runDeliveryLoop(state, signal))]);
    for (const unsubscribe of subscriptions) unsubscribe();
    health.reportRecovery(HEALTH_COMPONENT);
  }

  private async runDeliveryLoop(state: ChannelState, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        // The batch is selected after the wait, so an urgent alert raised during the wait goes first.
        const { channel, scheduler, unstoredAlert } = state;
        state.isCheckDue = false;
        const delayMs = unstoredAlert ? channel.getDelayMs(unstoredAlert) : await scheduler.getDelayMs();
        if (delayMs <= 0) await this.deliverBatch(state);
        else if (!state.isCheckDue) await this.waitForWake(state, delayMs);
      } catch (error) {
        if (signal.aborted) return;
        await sleep(this.dependencies.clock, getRetryDelayMs(this.recordFailure(state, error)), signal);
      }
    }
  }

  private waitForWake(state: ChannelState, timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const cancelTimer = timeoutMs === Infinity ? undefined : this.dependencies.clock.setTimer(timeoutMs, resolve);
      state.wake = () => {
        cancelTimer?.();
        resolve();
      };
    });
  }

  private async deliverBatch(state: ChannelState): Promise<void> {
    const { channel, scheduler } = state;
    await this.dependencies.store.assertLeaseHolder();
    const { unstoredAlert } = state;
    const pending = unstoredAlert ? [unstoredAlert] : await scheduler.selectBatch();
    const [first, ...rest] = pending.map((alert) => redactAlert(alert, this.secrets));
    if (!first) return;
    const deliveredCount = await channel.deliver([first, ...rest]);

    this.recordSuccess(state);
    if (unstoredAlert) {
      // A newer unstored alert may have replaced this one during the delivery.
      if (state.unstoredAlert === unstoredAlert) state.unstoredAlert = undefined;
      return;
    }
    for (const alert of pending.slice(0, deliveredCount)) scheduler.markDelivered(alert);
    await this.saveAndPrune();
  }

  /** Saves the cursors, and prunes the outbox in batches. After a storage failure, the next delivery does both. */
  private async saveAndPrune(): Promise<void> {
    try {
      while (await this.pruneBatch());
    } catch (error) {
      if (!isWriteUnavailableError(error)) this.dependencies.store.onUnexpectedError.emit(error);
    }
  }

  /** Resolves with whether more alerts may remain to be deleted. */
  private async pruneBatch(): Promise<boolean> {
    const { store, alertDeduplicator, outbox } = this.dependencies;
    const deliveredIds = await this.cursors.listDeliveredIds();
    const isOverflowing =
      deliveredIds.length < DELETE_BATCH_SIZE &&
      (await outbox.countPending()) - deliveredIds.length > MAX_QUEUED_ALERTS;
    const droppedIds = isOverflowing && deliveredIds.length === 0 ? await this.cursors.listDroppableIds() : [];
    await store.writeAsLeaseHolder((transaction) => {
      this.cursors.saveCursors(transaction);
      for (const id of [...deliveredIds, ...droppedIds]) transaction.delete("alerts", { id });
      if (droppedIds.length > 0 && alertDeduplicator.claim(transaction, "alerts dropped", "", DAY_MS))
        outbox.raise(transaction, { kind: "alerts-dropped", fields: { maxQueuedAlerts: MAX_QUEUED_ALERTS } });
    });
    return isOverflowing || deliveredIds.length === DELETE_BATCH_SIZE;
  }

  /** Returns how long the channel has been failing, in milliseconds. */
  private recordFailure(state: ChannelState, error: unknown): number {
    const { store, clock, log, health, outbox, alertDeduplicator } = this.dependencies;
    const { name, label, isPrimary } = state.channel;
    const errorMessage = redactSecrets(getErrorMessage(error), this.secrets);
    const problem = `Alerts are not reaching ${label}: ${errorMessage}`;
    if (state.failingSince === undefined) log.warn(`${problem} Retrying.`);
    state.failingSince ??= clock.monotonicNow();
    const failingForMs = clock.monotonicNow() - state.failingSince;
    if (failingForMs < REPORT_FAILURE_AFTER_MS) return failingForMs;

    if (isPrimary) health.reportFailure(HEALTH_COMPONENT, problem);
    else
      void store.tryWrite((transaction) => {
        if (alertDeduplicator.claimDaily(transaction, "channel failed", name))
          outbox.raise(transaction, { kind: "channel-failed", fields: { channel: label, error: errorMessage } });
      });
    return failingForMs;
  }

  private recordSuccess(state: ChannelState): void {
    if (state.failingSince === undefined) return;
    const { health, log } = this.dependencies;
    state.failingSince = undefined;
    if (state.channel.isPrimary) health.reportRecovery(HEALTH_COMPONENT);
    log.info(`Alerts are reaching ${state.channel.label} again.`);
  }
}
