import { InputFile } from "grammy";
import type { InlineKeyboardButton } from "grammy/types";
import { isWriteUnavailableError, type Store } from "../../src/db/store";
import type { AlertDocument } from "../../src/domain/alerts/alert";
import { getRetryDelayMs } from "../../src/domain/alerts/alert-dispatcher";
import { type Clock, MINUTE_MS, sleep } from "../../src/lib/clock";
import { getErrorMessage } from "../../src/lib/errors";
import type { Health } from "../../src/lib/health";
import type { Logger } from "../../src/lib/logger";
import { splitText, truncate } from "../../src/lib/text";
import { type BotApi, isPermanentError, isTelegramError, TelegramApiError } from "./bot-api";
import { type ChatAddress, GENERAL_TOPIC_ID } from "./chat-address";
import type { SendPriority, SendRateLimiter } from "./send-rate-limiter";

// Telegram's limit is 4,096 characters. The remainder is reserved for a prompt or an outcome below the text.
export const MAX_MESSAGE_LENGTH = 3800;
const MAX_CAPTION_LENGTH = 1024;
const MAX_TOAST_LENGTH = 200;
const REPLY_RETRY_TIMEOUT_MS = 5 * MINUTE_MS;
const MAX_PENDING_REPLIES = 200;

export type InlineKeyboard = InlineKeyboardButton[][];

/** `text` is sent without a parse mode, so user input in it is never interpreted as markup. */
export interface OutgoingMessage {
  text: string;
  keyboard?: InlineKeyboard;
  image?: Buffer;
  /** In a part from `splitMessage`, `text` is sent in its place if Telegram rejects it. */
  document?: AlertDocument;
}

/**
 * Splits a message to fit Telegram's limits. The image goes with the first part, and the keyboard with the last. A
 * document follows the text, or precedes it if there is a keyboard.
 */
export function splitMessage({ text, keyboard, image, document }: OutgoingMessage): OutgoingMessage[] {
  const parts: OutgoingMessage[] = splitText(text, MAX_MESSAGE_LENGTH).map((partText) => ({ text: partText }));
  if (image && parts.length === 1 && text.length <= MAX_CAPTION_LENGTH) parts[0]!.image = image;
  else if (image) parts.unshift({ text: "", image });
  if (document) {
    // `appendOutcome` can edit only a text message, so a keyboard must not go with a document.
    const index = keyboard?.length ? 0 : parts.length;
    parts.splice(index, 0, { text: `Telegram refused the file ${document.fileName}.`, document });
  }
  return parts.map((part, index) => (index === parts.length - 1 ? { ...part, keyboard } : part));
}

/** Whether `error` is an expected failure of a request that requires the lease, rather than a programming error. */
export const isRequestFailure = (error: unknown): boolean => isTelegramError(error) || isWriteUnavailableError(error);

export interface MessengerDependencies {
  store: Pick<Store, "assertLeaseHolder">;
  clock: Clock;
  log: Logger;
  health: Health;
  api: BotApi;
  rateLimiter: SendRateLimiter;
  stopSignal: AbortSignal;
}

/** Sends and edits all of the bot's messages, within Telegram's rate limits. */
export class Messenger {
  private pendingReplyCount = 0;

  constructor(private readonly dependencies: MessengerDependencies) {}

  /**
   * Waits for the rate limiter, makes one attempt, and resolves with the message id. If `image` cannot be sent, only
   * the text is sent.
   */
  async sendMessage(
    { chatId, topicId }: ChatAddress,
    { text, keyboard, image, document }: OutgoingMessage,
    priority: SendPriority,
  ): Promise<number | undefined> {
    const { api } = this.dependencies;
    const commonFields = {
      chat_id: chatId,
      // Telegram rejects the General topic's id as a `message_thread_id`.
      message_thread_id: topicId === GENERAL_TOPIC_ID ? undefined : topicId,
      reply_markup: keyboard?.length ? { inline_keyboard: keyboard } : undefined,
    };
    if (document) {
      const payload = { ...commonFields, document: new InputFile(Buffer.from(document.content), document.fileName) };
      try {
        return await this.sendRateLimited(chatId, priority, () => api.callMethod("sendDocument", payload));
      } catch (error) {
        if (!isPermanentError(error) && !(error instanceof TelegramApiError && error.status === 413)) throw error;
      }
    }
    if (image) {
      const payload = { ...commonFields, photo: new InputFile(image, "chart.png"), caption: text || undefined };
      try {
        return await this.sendRateLimited(chatId, priority, () => api.callMethod("sendPhoto", payload));
      } catch (error) {
        if (!isTelegramError(error) || (error instanceof TelegramApiError && error.retryAfterMs > 0)) throw error;
        if (text === "") return undefined;
      }
    }
    const payload = { ...commonFields, text, link_preview_options: { is_disabled: true } };
    return this.sendRateLimited(chatId, priority, () => api.callMethod("sendMessage", payload));
  }

  /**
   * Retries each part for up to `REPLY_RETRY_TIMEOUT_MS`, and never rejects. Resolves with the id of the last message,
   * or with undefined if any part was not sent.
   */
  async sendReply(address: ChatAddress, parts: OutgoingMessage[]): Promise<number | undefined> {
    const { log, health, stopSignal } = this.dependencies;
    if (this.pendingReplyCount >= MAX_PENDING_REPLIES) return undefined;
    this.pendingReplyCount += 1;
    try {
      let messageId: number | undefined;
      for (const [index, part] of parts.entries()) {
        // Later parts have a lower priority, so a long reply cannot delay the reply to a /freeze.
        messageId = await this.sendWithRetry(address, part, index === 0 ? "reply" : "urgent");
      }
      return messageId;
    } catch (error) {
      if (!isRequestFailure(error) && error !== stopSignal.reason)
        health.reportUnexpectedError(error, "A chat reply was not sent");
      else if (!stopSignal.aborted)
        log.warn(`A reply in chat ${address.chatId} was not sent: ${getErrorMessage(error)}`);
      return undefined;
    } finally {
      this.pendingReplyCount -= 1;
    }
  }

  async sendTextReply(address: ChatAddress, text: string): Promise<void> {
    await this.sendReply(address, splitMessage({ text }));
  }

  /**
   * Edits one of the bot's messages to show `outcome` below `text`, and replaces its buttons with `keyboard`. If the
   * message cannot be edited, sends `outcome` as a new message.
   */
  async appendOutcome(
    address: ChatAddress,
    { messageId, text, keyboard = [] }: { messageId?: number; text?: string; keyboard?: InlineKeyboard },
    outcome: string,
  ): Promise<void> {
    const { api, rateLimiter } = this.dependencies;
    if (messageId === undefined || text === undefined || rateLimiter.getPauseMs("reply") > 0)
      return this.sendTextReply(address, outcome);
    try {
      await api.callMethod("editMessageText", {
        chat_id: address.chatId,
        message_id: messageId,
        text: `${text}\n\n${outcome}`,
        reply_markup: { inline_keyboard: keyboard },
        link_preview_options: { is_disabled: true },
      });
    } catch (error) {
      if (!isTelegramError(error)) throw error;
      rateLimiter.applyRetryAfter(error);
      await this.sendTextReply(address, outcome);
    }
  }

  /** Answers a callback query, which stops the button's spinner. Best effort. Only the query's sender sees `text`. */
  async showToast(queryId: string, text?: string, { isModal = false } = {}): Promise<void> {
    await this.dependencies.api.tryCallMethod("answerCallbackQuery", {
      callback_query_id: queryId,
      text: text && truncate(text, MAX_TOAST_LENGTH),
      show_alert: isModal,
    });
  }

  /** After a permanent error, follows a chat migration or retries without `topicId`. */
  private async sendWithRetry(
    address: ChatAddress,
    message: OutgoingMessage,
    priority: SendPriority,
  ): Promise<number | undefined> {
    const { clock, rateLimiter, stopSignal } = this.dependencies;
    const startedAt = clock.monotonicNow();
    for (;;) {
      try {
        return await this.sendMessage(address, message, priority);
      } catch (error) {
        const elapsedMs = clock.monotonicNow() - startedAt;
        if (!isRequestFailure(error) || stopSignal.aborted || elapsedMs > REPLY_RETRY_TIMEOUT_MS) throw error;
        if (!isPermanentError(error))
          await sleep(clock, rateLimiter.getPauseMs(priority) || getRetryDelayMs(elapsedMs), stopSignal);
        else if (error.migration && error.migration.toChatId !== address.chatId)
          address = { chatId: error.migration.toChatId };
        else if (address.topicId !== undefined) address = { chatId: address.chatId };
        else throw error;
      }
    }
  }

  private async sendRateLimited(
    chatId: number,
    priority: SendPriority,
    sendRequest: () => Promise<{ message_id: number }>,
  ): Promise<number> {
    const { store, clock, rateLimiter, stopSignal } = this.dependencies;
    for (;;) {
      await store.assertLeaseHolder();
      const delayMs = rateLimiter.getDelayMs(chatId, priority);
      if (delayMs === 0) break;
      await sleep(clock, delayMs, stopSignal);
      stopSignal.throwIfAborted();
    }
    const undoRecordSend = rateLimiter.recordSend(chatId);
    try {
      return (await sendRequest()).message_id;
    } catch (error) {
      undoRecordSend();
      rateLimiter.applyRetryAfter(error);
      throw error;
    }
  }
}
