import { TELEGRAM_CHANNEL } from "../src/contracts/alerts/channel-names";
import { type AlertAction, type AlertQueue, getQueueKey, NO_AGENT, type QueuedAlert } from "../src/domain/alerts/alert";
import type { AlertBatch, AlertChannel } from "../src/domain/alerts/alert-channel";
import { type AlertMergingDependencies, mergeAlerts, toFallbackText } from "../src/domain/alerts/alert-merging";
import type { CapAlerts } from "../src/domain/spend/cap-alerts";
import { MINUTE_MS } from "../src/lib/clock";
import { SlidingWindowRateLimiter } from "../src/lib/sliding-window-rate-limiter";
import type { ReviewDocuments } from "./review-documents";
import type { AlertsTopic } from "./state/alerts-topic";
import type { ButtonRegistry } from "./state/button-registry";
import type { ChatState } from "./state/chat-state";
import { isPermanentError } from "./telegram/bot-api";
import { type ChatAddress, isGroupChat } from "./telegram/chat-address";
import {
  type Diagnostic,
  DIAGNOSTICS,
  findChatDiagnostic,
  formatDiagnostic,
  getDiagnostic,
} from "./telegram/diagnostics";
import { MAX_MESSAGE_LENGTH, type Messenger, type OutgoingMessage, splitMessage } from "./telegram/messenger";
import type { SendPriority, SendRateLimiter } from "./telegram/send-rate-limiter";

// Reserves 300 characters for the note that `appendNote` adds.
const MAX_MERGED_LENGTH = MAX_MESSAGE_LENGTH - 300;
const MAX_MERGED_ACTIONS = 8;
// An agent's further alerts of the same priority are sent at `backlog` priority, which leaves capacity for others.
const AGENT_MESSAGES_PER_MINUTE = 5;

/** An attachment, a `topicId` and an approval button each apply to exactly one alert. */
const requiresOwnMessage = ({ actions, imageBase64, document, topicId }: QueuedAlert): boolean =>
  imageBase64 !== undefined ||
  document !== undefined ||
  topicId !== undefined ||
  (actions ?? []).some(({ kind }) => kind === "review" || kind === "plan");

/** `/flows ID` has a Retry button too, so these do not limit how many alerts a message merges. */
const omitRetries = (actions: AlertAction[] = []): AlertAction[] => actions.filter(({ kind }) => kind !== "retry");

/** The longest prefix of the batch that can share one message. */
function selectMergeableAlerts([first, ...rest]: AlertBatch): AlertBatch {
  if (requiresOwnMessage(first)) return [first];
  const distinctActions = new Set(omitRetries(first.actions).map((action) => JSON.stringify(action)));
  const endIndex = rest.findIndex((alert) => {
    for (const action of omitRetries(alert.actions)) distinctActions.add(JSON.stringify(action));
    return requiresOwnMessage(alert) || distinctActions.size > MAX_MERGED_ACTIONS;
  });
  return [first, ...(endIndex === -1 ? rest : rest.slice(0, endIndex))];
}

/** Telegram rejected the content of a merged message. Truncating it would drop alerts, so they are sent separately. */
class MergedMessageRejectedError extends Error {}

interface Delivery {
  firstAlert: QueuedAlert;
  isMerged: boolean;
  message: OutgoingMessage;
}

function appendNote({ message, ...delivery }: Delivery, note: string): Delivery {
  return { ...delivery, message: { ...message, text: `${message.text}\n\nℹ️ ${note}` } };
}

export interface TelegramChannelDependencies extends AlertMergingDependencies {
  messenger: Messenger;
  rateLimiter: SendRateLimiter;
  chatState: ChatState;
  alertsTopic: AlertsTopic;
  buttonRegistry: ButtonRegistry;
  reviewDocuments: ReviewDocuments;
  capAlerts: CapAlerts;
}

/**
 * Delivers alerts to the alerts topic. If that fails permanently, delivers them to the lifeline with a diagnostic.
 * The private send methods resolve with a `Diagnostic` on a permanent failure, and reject on a transient one.
 */
export class TelegramChannel implements AlertChannel {
  readonly name = TELEGRAM_CHANNEL;
  readonly label = "Telegram";
  readonly isPrimary = true;
  // Lets the retry of a multi-part alert resume after the parts that were sent.
  private progress = { alertId: -1, sentPartCounts: new Map<string, number>() };
  private readonly queueRateLimiter: SlidingWindowRateLimiter;

  constructor(private readonly dependencies: TelegramChannelDependencies) {
    this.queueRateLimiter = new SlidingWindowRateLimiter(dependencies.clock, AGENT_MESSAGES_PER_MINUTE, MINUTE_MS);
  }

  getDelayMs(queue: AlertQueue): number {
    const { chatState, rateLimiter } = this.dependencies;
    const chatId = chatState.chatId ?? chatState.lifelineChatId ?? chatState.operatorIds[0];
    if (chatId === undefined) return Infinity;
    // A mute ends at a wall-clock time, which can jump, so it is checked at least once a minute.
    const muteDelayMs = queue.priority === "urgent" ? 0 : Math.min(chatState.remainingMuteMs, MINUTE_MS);
    const queueDelayMs = queue.agent === NO_AGENT ? 0 : this.queueRateLimiter.getDelayMs(getQueueKey(queue));
    const sendDelayMs = Math.min(
      Math.max(queueDelayMs, rateLimiter.getDelayMs(chatId, queue.priority)),
      rateLimiter.getDelayMs(chatId, "backlog"),
    );
    return Math.max(muteDelayMs, sendDelayMs);
  }

  /** An alert whose state a later one has replaced counts as delivered, and is not sent. */
  async deliver(alerts: AlertBatch): Promise<number> {
    const [firstAlert, ...otherAlerts] = alerts.filter((alert) => !this.dependencies.capAlerts.isSuperseded(alert));
    const nextAlert = firstAlert && otherAlerts[(await this.sendMerged([firstAlert, ...otherAlerts])) - 1];
    return nextAlert ? alerts.indexOf(nextAlert) : alerts.length;
  }

  private async sendMerged(alerts: AlertBatch): Promise<number> {
    const { buttonRegistry, reviewDocuments, chatState } = this.dependencies;
    const [firstAlert] = alerts;
    const { text, count } = mergeAlerts(selectMergeableAlerts(alerts), MAX_MERGED_LENGTH, this.dependencies);
    const allActions = alerts.slice(0, count).flatMap((alert) => alert.actions ?? []);
    const actions = allActions.length > MAX_MERGED_ACTIONS ? omitRetries(allActions) : allActions;
    const document = firstAlert.document ?? (await reviewDocuments.findDocument(actions));
    const keyboard = await buttonRegistry.createKeyboard(actions, `${firstAlert.id} ${firstAlert.raisedAt}`);
    const image = firstAlert.imageBase64 === undefined ? undefined : Buffer.from(firstAlert.imageBase64, "base64");
    if (this.progress.alertId !== firstAlert.id) this.progress = { alertId: firstAlert.id, sentPartCounts: new Map() };

    try {
      await this.routeDelivery({
        firstAlert,
        isMerged: count > 1,
        message: { text, keyboard, image, document },
      });
    } catch (error) {
      if (error instanceof MergedMessageRejectedError) return this.sendMerged([firstAlert]);
      const migration = isPermanentError(error) && error.migration;
      if (migration && (await chatState.recordMigration(migration))) return this.sendMerged(alerts);
      throw error;
    }
    this.progress.alertId = -1;
    return count;
  }

  private async routeDelivery(delivery: Delivery): Promise<void> {
    const { chatId } = this.dependencies.chatState;
    if (chatId === undefined) return this.sendToLifeline(delivery);
    const { topicId } = delivery.firstAlert;
    if (topicId !== undefined && isGroupChat(chatId)) {
      if (!(await this.sendToAddress({ chatId, topicId }, delivery))) return;
      delivery = appendNote(delivery, `This was meant for topic ${topicId}, but could not be sent there.`);
    }

    const diagnostic = isGroupChat(chatId)
      ? await this.sendToAlertsTopic(chatId, delivery)
      : await this.sendToAddress({ chatId }, delivery);
    if (!diagnostic) return;
    const note = `This alert could not be sent to its usual destination. ${formatDiagnostic(diagnostic)}`;
    await this.sendToLifeline(appendNote(delivery, note), diagnostic);
  }

  private async sendToAlertsTopic(chatId: number, delivery: Delivery): Promise<Diagnostic | undefined> {
    const { alertsTopic } = this.dependencies;
    let result = await alertsTopic.findOrCreateTopic(chatId);
    while (typeof result === "number") {
      const topicId = result;
      const diagnostic = await this.sendToAddress({ chatId, topicId }, delivery);
      if (!diagnostic) await alertsTopic.confirmTopic(topicId);
      if (diagnostic !== DIAGNOSTICS.topicNotFound) return diagnostic;
      result = await alertsTopic.replaceMissingTopic(chatId, topicId);
    }
    return result;
  }

  /** Tries `lifelineChatId`, then the group's General topic, then all operators' private chats. Rejects if all fail. */
  private async sendToLifeline(delivery: Delivery, cause?: Diagnostic): Promise<void> {
    const { lifelineChatId, chatId, operatorIds } = this.dependencies.chatState;
    const groupChatId = chatId !== undefined && isGroupChat(chatId) ? chatId : undefined;
    let firstDiagnostic = cause;
    for (const fallbackChatIds of [[lifelineChatId], [groupChatId], operatorIds]) {
      let isDelivered = false;
      for (const fallbackChatId of fallbackChatIds) {
        if (fallbackChatId === undefined) continue;
        const diagnostic = await this.sendToAddress({ chatId: fallbackChatId }, delivery);
        isDelivered ||= !diagnostic;
        firstDiagnostic ??= diagnostic;
      }
      if (isDelivered) return;
    }
    throw new Error(formatDiagnostic(firstDiagnostic ?? DIAGNOSTICS.notMember));
  }

  private async sendToAddress(address: ChatAddress, delivery: Delivery): Promise<Diagnostic | undefined> {
    const { sentPartCounts } = this.progress;
    const addressKey = `${address.chatId} ${address.topicId}`;
    const parts = splitMessage(delivery.message);
    // A timestamp or note may have been appended since the previous attempt, so the last part is always sent.
    const startIndex = Math.min(sentPartCounts.get(addressKey) ?? 0, parts.length - 1);
    for (let index = startIndex; index < parts.length; index++) {
      // This delivery blocks all other alerts, so its later parts use the higher rate limit of urgent alerts.
      const priority = index === 0 ? delivery.firstAlert.priority : "urgent";
      const diagnostic = await this.sendPart(address, parts[index]!, priority, delivery);
      if (diagnostic) return diagnostic;
      sentPartCounts.set(addressKey, index + 1);
      this.queueRateLimiter.consume(getQueueKey(delivery.firstAlert));
    }
    return undefined;
  }

  /** If Telegram rejects the content, tries simpler variants of it, so that one alert cannot block the queue. */
  private async sendPart(
    address: ChatAddress,
    part: OutgoingMessage,
    priority: SendPriority,
    { firstAlert, isMerged }: Delivery,
  ): Promise<Diagnostic | undefined> {
    const fallbackText = toFallbackText(part.text);
    const variants = [
      part,
      { text: fallbackText, keyboard: part.keyboard },
      { text: fallbackText },
      { text: `Telegram refused the text of an alert (${firstAlert.kind}). It is in Purser's log.` },
    ];
    let diagnostic: Diagnostic | undefined;
    for (const variant of variants) {
      try {
        await this.dependencies.messenger.sendMessage(address, variant, priority);
        return undefined;
      } catch (error) {
        if (!isPermanentError(error) || error.migration) throw error;
        diagnostic = getDiagnostic(error);
        if (error.status === 403 || findChatDiagnostic(error)) break;
        if (isMerged) throw new MergedMessageRejectedError();
      }
    }
    return diagnostic;
  }
}
