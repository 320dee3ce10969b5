import type { Message } from "grammy/types";
import pLimit from "p-limit";
import { type Clock, SECOND_MS } from "../../src/lib/clock";
import { hasErrorCode } from "../../src/lib/errors";
import type { Logger } from "../../src/lib/logger";
import { type BotApi, isPermanentError, TelegramNetworkError } from "../telegram/bot-api";
import { ALERTS_TOPIC_NAME, type Diagnostic, DIAGNOSTICS, getDiagnostic } from "../telegram/diagnostics";
import type { SendRateLimiter } from "../telegram/send-rate-limiter";
import type { ChatState } from "./chat-state";
import type { TopicRecord } from "./chat-state-repository";

// Long enough that a burst of alerts makes one request, and short enough that the first alert after a fix retries.
const CREATION_FAILURE_TTL_MS = 10 * SECOND_MS;

/** The topic's id, or the reason why the group has no usable topic. */
type TopicResult = number | Diagnostic;

export interface AlertsTopicDependencies {
  clock: Clock;
  log: Logger;
  api: BotApi;
  rateLimiter: SendRateLimiter;
  chatState: ChatState;
}

/**
 * Creates and replaces the forum topic for alerts. `createForumTopic` is not idempotent, so the intent is stored before
 * the request, and a request with an unknown result is never retried automatically. Transient errors reject.
 */
export class AlertsTopic {
  private readonly runSerially = pLimit(1);
  private lastCreationFailure?: { chatId: number; diagnostic: Diagnostic; failedAt: number };

  constructor(private readonly dependencies: AlertsTopicDependencies) {}

  findOrCreateTopic(chatId: number): Promise<TopicResult> {
    return this.runSerially(() => this.findKnownResult(chatId) ?? this.createTopic({ chatId }));
  }

  /** Replaces `missingTopicId`, unless it is itself a replacement that has never received a message. */
  replaceMissingTopic(chatId: number, missingTopicId: number): Promise<TopicResult> {
    return this.runSerially(() => {
      const { topicRecord, configured } = this.dependencies.chatState;
      if (configured.topicId !== undefined) return DIAGNOSTICS.wrongTopicId;
      if (topicRecord?.topicId !== missingTopicId) return this.findKnownResult(chatId) ?? DIAGNOSTICS.topicNotFound;
      if (topicRecord.replaces !== undefined) return DIAGNOSTICS.topicNotFound;
      return this.createTopic({ chatId, replaces: missingTopicId });
    });
  }

  /** For `/topic new`. Creates a topic even after an unconfirmed creation or replacement, but keeps a confirmed one. */
  createTopicUnlessConfirmed(chatId: number): Promise<TopicResult> {
    return this.runSerially(() => {
      const { topicId, replaces } = this.dependencies.chatState.topicRecord ?? {};
      if (topicId !== undefined && replaces === undefined) return topicId;
      return this.createTopic({ chatId, replaces: topicId ?? replaces });
    });
  }

  /** Call after a delivery to `topicId`. It clears `replaces`, so the topic can be replaced if it is deleted later. */
  async confirmTopic(topicId: number): Promise<void> {
    const { chatState } = this.dependencies;
    const { topicRecord } = chatState;
    if (topicRecord?.topicId === topicId && topicRecord.replaces !== undefined)
      await chatState.setTopicRecordWithRetry({ chatId: topicRecord.chatId, topicId });
  }

  /** Recovers the topic id from the bot's own `forum_topic_created` message, in case the response was lost. */
  async handleTopicCreated({ chat, from, forum_topic_created, message_id }: Message): Promise<void> {
    const { api, chatState } = this.dependencies;
    const { topicRecord } = chatState;
    const isOwnTopic = from?.id === api.botUser?.id && forum_topic_created?.name === ALERTS_TOPIC_NAME;
    if (!isOwnTopic || topicRecord?.chatId !== chat.id || topicRecord.topicId !== undefined) return;
    // Message ids increase, so this excludes a redelivered message about the deleted topic.
    if (message_id > (topicRecord.replaces ?? 0))
      await chatState.setTopicRecordWithRetry({ ...topicRecord, topicId: message_id });
  }

  private findKnownResult(chatId: number): TopicResult | undefined {
    const { clock, chatState } = this.dependencies;
    const { topicId, topicRecord } = chatState;
    if (topicId !== undefined) return topicId;
    if (topicRecord) return DIAGNOSTICS.topicCreationUnconfirmed;
    const failure = this.lastCreationFailure;
    const isRecent = failure?.chatId === chatId && clock.monotonicNow() - failure.failedAt < CREATION_FAILURE_TTL_MS;
    return isRecent ? failure.diagnostic : undefined;
  }

  private async createTopic(intent: TopicRecord): Promise<TopicResult> {
    const { clock, log, api, rateLimiter, chatState } = this.dependencies;
    const { chatId } = intent;
    // Checks connectivity first, because a request during an outage would leave the creation unconfirmed.
    await api.fetchBotUser();
    try {
      await chatState.setTopicRecord(intent);
    } catch (error) {
      if (hasErrorCode(error, "storage_failed")) return DIAGNOSTICS.storageFailed;
      throw error;
    }

    let topicId: number;
    try {
      const topic = await api.callMethod("createForumTopic", { chat_id: chatId, name: ALERTS_TOPIC_NAME });
      topicId = topic.message_thread_id;
    } catch (error) {
      if (error instanceof TelegramNetworkError && error.mayHaveBeenSent)
        return chatState.topicId ?? DIAGNOSTICS.topicCreationUnconfirmed;
      await chatState.setTopicRecordWithRetry(undefined);
      rateLimiter.applyRetryAfter(error);
      if (!isPermanentError(error) || error.migration) throw error;
      this.lastCreationFailure = { chatId, diagnostic: getDiagnostic(error), failedAt: clock.monotonicNow() };
      return this.lastCreationFailure.diagnostic;
    }
    await chatState.setTopicRecordWithRetry({ ...intent, topicId });
    log.info(`Created the alerts topic, with id ${topicId}.`);
    return topicId;
  }
}
