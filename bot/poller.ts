import type { Update } from "grammy/types";
import type { PollingFailureReason } from "../src/contracts/alerts/chat-alerts";
import { isWriteUnavailableError, type Store } from "../src/db/store";
import { formatPollingFailure, POLLING_FAILED_MESSAGE } from "../src/domain/alerts/templates/chat-templates";
import { type Clock, DAY_MS, MINUTE_MS, SECOND_MS, sleep } from "../src/lib/clock";
import { getErrorMessage } from "../src/lib/errors";
import type { Health } from "../src/lib/health";
import type { Logger } from "../src/lib/logger";
import type { PollingAlerts } from "./state/polling-alerts";
import { type BotApi, isInvalidTokenError, TelegramApiError } from "./telegram/bot-api";
import { isRequestFailure } from "./telegram/messenger";

const BATCH_SIZE = 100;
const LONG_POLL_SECONDS = 25;
// Used after a failure, so that recovery is detected quickly.
const PROBE_POLL_SECONDS = 2;
// The first retry is immediate, because the server may only have closed a keep-alive connection.
const RETRY_DELAYS_MS = [0, 500, 1000, 2000, 3000];
// Prevents a busy loop against a server that ignores the `timeout` parameter.
const MIN_EMPTY_POLL_MS = 250;
const LEASE_RETRY_MS = 250;
const OUTAGE_THRESHOLD_MS = MINUTE_MS;
// Two competing pollers fail alternately, so one successful poll does not show that the conflict has ended.
const HEALTH_RECOVERY_DELAY_MS = 4 * SECOND_MS;
const RECOVERY_ALERT_DELAY_MS = MINUTE_MS;

/** Classifies the failures that need an operator's action. Returns undefined for a transient one. */
function getFailureReason(error: unknown): PollingFailureReason | undefined {
  if (isInvalidTokenError(error)) return "invalid-token";
  return error instanceof TelegramApiError && error.status === 409 ? "conflict" : undefined;
}

export interface PollerDependencies {
  store: Pick<Store, "assertLeaseHolder" | "pendingRetryCount">;
  clock: Clock;
  log: Logger;
  health: Health;
  api: BotApi;
  pollingAlerts: PollingAlerts;
  /**
   * Resolves after the updates' writes have committed, without waiting for replies, and never rejects. `maxAgeMs` is an
   * upper bound on how long the updates were queued at Telegram.
   */
  handleUpdates: (updates: Update[], maxAgeMs: number) => Promise<void>;
}

/**
 * Long-polls `getUpdates`. grammY's own loop is unsuitable: it exits on 409 and 401, can sleep for minutes at start-up,
 * and lets a slow command delay a /freeze.
 */
export class Poller {
  /** Resolves after the updates that were queued at start-up have been handled, or after polling has failed twice. */
  readonly backlogHandled: Promise<void>;

  private resolveBacklogHandled!: () => void;
  private isBacklogHandled = false;
  /** When a poll last emptied Telegram's queue. Wall-clock time, which includes time spent in system suspend. */
  private queueDrainedAt = -Infinity;
  private offset?: number;
  private offsetSetAt = 0;
  private previousUpdateIds = new Set<number>();
  private consecutiveFailureCount = 0;
  private failingSince = 0;
  private failureReportedAt = -Infinity;
  private hasDeletedWebhook = false;

  constructor(private readonly dependencies: PollerDependencies) {
    this.backlogHandled = new Promise((resolve) => (this.resolveBacklogHandled = resolve));
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.pollUpdates(signal);
      } catch (error) {
        if (!isRequestFailure(error)) this.dependencies.health.reportUnexpectedError(error, "Polling Telegram failed");
        if (isWriteUnavailableError(error)) await this.waitForLease(signal);
        else if (!signal.aborted) await this.handleFailure(error, signal);
      }
    }
    this.dependencies.health.reportRecovery("polling");
  }

  private async pollUpdates(signal: AbortSignal): Promise<void> {
    const { clock, store, api, handleUpdates } = this.dependencies;
    await store.assertLeaseHolder({ isExclusive: true });
    // Telegram may restart update ids at a lower value after an idle week. An old offset would discard those updates.
    if (clock.monotonicNow() - this.offsetSetAt > DAY_MS) this.offset = undefined;
    const timeoutSeconds = this.getPollTimeoutSeconds();
    const startedAt = performance.now();
    const [updates] = await Promise.all([
      api.callMethod(
        "getUpdates",
        {
          offset: this.offset,
          limit: BATCH_SIZE,
          timeout: timeoutSeconds,
          allowed_updates: ["message", "callback_query"],
        },
        { signal, extraTimeoutMs: timeoutSeconds * SECOND_MS },
      ),
      api.botUser ?? api.fetchBotUser(signal),
    ]);

    const newUpdates = updates.filter(({ update_id }) => !this.previousUpdateIds.has(update_id));
    this.previousUpdateIds = new Set(updates.map(({ update_id }) => update_id));
    const maxAgeMs = clock.now() - this.queueDrainedAt;
    if (updates.length < BATCH_SIZE) this.queueDrainedAt = clock.now();
    await handleUpdates(newUpdates, maxAgeMs);
    this.recordSuccess(newUpdates);
    // The offset does not advance while a freeze is uncommitted, so Telegram redelivers the update after a restart.
    if (updates.length > 0 && (store.pendingRetryCount === 0 || updates.length === BATCH_SIZE)) {
      this.offset = updates.at(-1)!.update_id + 1;
      this.offsetSetAt = clock.monotonicNow();
    }

    if (newUpdates.length < BATCH_SIZE) {
      this.isBacklogHandled = true;
      this.resolveBacklogHandled();
    }
    if (timeoutSeconds > 0 && newUpdates.length === 0 && performance.now() - startedAt < MIN_EMPTY_POLL_MS)
      await sleep(clock, MIN_EMPTY_POLL_MS, signal);
  }

  /** It does not back off, so that a /freeze that was sent during a database outage is read as soon as that ends. */
  private waitForLease(signal: AbortSignal): Promise<void> {
    this.resolveBacklogHandled();
    return sleep(this.dependencies.clock, LEASE_RETRY_MS, signal);
  }

  private getPollTimeoutSeconds(): number {
    if (!this.isBacklogHandled) return 0;
    const isRecovering = this.consecutiveFailureCount > 0 || this.msSinceFailureReport < HEALTH_RECOVERY_DELAY_MS;
    return isRecovering ? PROBE_POLL_SECONDS : LONG_POLL_SECONDS;
  }

  private get msSinceFailureReport(): number {
    return this.dependencies.clock.monotonicNow() - this.failureReportedAt;
  }

  private async handleFailure(error: unknown, signal: AbortSignal): Promise<void> {
    const { clock, log, health, api, pollingAlerts } = this.dependencies;
    if (error instanceof TelegramApiError && /webhook is active/i.test(error.description) && !this.hasDeletedWebhook) {
      log.warn("The bot has a webhook, which prevents Purser from polling for commands. Deleting it.");
      this.hasDeletedWebhook = (await api.tryCallMethod("deleteWebhook", {}, { signal })) !== undefined;
      if (this.hasDeletedWebhook) return;
    }

    if (this.consecutiveFailureCount === 0) this.failingSince = clock.monotonicNow();
    if (this.consecutiveFailureCount === 1) log.warn(`Cannot read chat commands: ${getErrorMessage(error)} Retrying.`);
    const reason = getFailureReason(error);
    if (reason) {
      this.failureReportedAt = clock.monotonicNow();
      if (health.reportFailure("polling", formatPollingFailure(reason))) pollingAlerts.raiseFailure(reason);
    } else if (clock.monotonicNow() - this.failingSince >= OUTAGE_THRESHOLD_MS) {
      health.reportFailure("polling", `${POLLING_FAILED_MESSAGE} ${getErrorMessage(error)}`);
    }

    const backoffMs = RETRY_DELAYS_MS[this.consecutiveFailureCount++] ?? RETRY_DELAYS_MS.at(-1)!;
    const delayMs = Math.max(backoffMs, error instanceof TelegramApiError ? error.retryAfterMs : 0);
    if (delayMs === 0) return;
    this.resolveBacklogHandled();
    await sleep(clock, delayMs, signal);
  }

  private recordSuccess(newUpdates: Update[]): void {
    const { log, health, pollingAlerts } = this.dependencies;
    if (this.consecutiveFailureCount > 1) log.info("Chat commands are being received again.");
    this.consecutiveFailureCount = 0;
    if (newUpdates.length > 0 || this.msSinceFailureReport >= HEALTH_RECOVERY_DELAY_MS)
      health.reportRecovery("polling");
    if (this.msSinceFailureReport >= RECOVERY_ALERT_DELAY_MS) pollingAlerts.raiseRecovery();
  }
}
