import { LRUCache } from "lru-cache";
import { type Clock, MINUTE_MS, SECOND_MS } from "../../src/lib/clock";
import { TelegramApiError } from "./bot-api";
import { isGroupChat } from "./chat-address";

/**
 * Telegram allows about one message per second in a chat, with short bursts, and 20 per minute in a group. Each
 * priority has a lower limit than the one above it, which reserves capacity for higher priorities.
 */
const LIMITS_BY_PRIORITY = {
  reply: { burstSize: 3, groupMessagesPerMinute: 20, resumeDelayMs: 0 },
  urgent: { burstSize: 2, groupMessagesPerMinute: 18, resumeDelayMs: 50 },
  ordinary: { burstSize: 1, groupMessagesPerMinute: 16, resumeDelayMs: 100 },
  reviews: { burstSize: 1, groupMessagesPerMinute: 14, resumeDelayMs: 100 },
  notices: { burstSize: 1, groupMessagesPerMinute: 12, resumeDelayMs: 100 },
  // A burst size of 0 requires the chat to have been idle for a second, so every other priority goes first.
  backlog: { burstSize: 0, groupMessagesPerMinute: 9, resumeDelayMs: 200 },
} as const;

export type SendPriority = keyof typeof LIMITS_BY_PRIORITY;

/** Calculates how long a message must be delayed to stay within Telegram's rate limits. */
export class SendRateLimiter {
  private readonly sendTimesByChatId = new LRUCache<number, number[]>({ max: 1000 });
  private pausedUntil = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** The remainder of the pause that a `retry_after` response started. */
  getPauseMs(priority: SendPriority): number {
    return Math.max(0, this.pausedUntil + LIMITS_BY_PRIORITY[priority].resumeDelayMs - this.clock.monotonicNow());
  }

  getDelayMs(chatId: number, priority: SendPriority): number {
    const { burstSize, groupMessagesPerMinute } = LIMITS_BY_PRIORITY[priority];
    const sendTimes = this.sendTimesByChatId.get(chatId) ?? [];
    // A leaky bucket that drains one message per second.
    const bucketEmptyAt = sendTimes.reduce((emptyAt, sentAt) => Math.max(emptyAt, sentAt) + SECOND_MS, -Infinity);
    const groupLimitEndsAt = isGroupChat(chatId)
      ? (sendTimes.at(-groupMessagesPerMinute) ?? -Infinity) + MINUTE_MS
      : -Infinity;
    const allowedAt = Math.max(bucketEmptyAt - (burstSize - 1) * SECOND_MS, groupLimitEndsAt);
    return Math.max(allowedAt - this.clock.monotonicNow(), this.getPauseMs(priority));
  }

  /** Counts one message against the limits. Returns a function that undoes this, for a send that fails. */
  recordSend(chatId: number): () => void {
    const now = this.clock.monotonicNow();
    const sendTimes = this.sendTimesByChatId.get(chatId) ?? [];
    this.sendTimesByChatId.set(chatId, sendTimes);
    if (sendTimes.push(now) > LIMITS_BY_PRIORITY.reply.groupMessagesPerMinute) sendTimes.shift();
    return () => {
      const index = sendTimes.lastIndexOf(now);
      if (index !== -1) sendTimes.splice(index, 1);
    };
  }

  /** Pauses sending to all chats if `error` has a `retryAfterMs`. */
  applyRetryAfter(error: unknown): void {
    if (error instanceof TelegramApiError && error.retryAfterMs > 0)
      this.pausedUntil = Math.max(this.pausedUntil, this.clock.monotonicNow() + error.retryAfterMs);
  }
}
