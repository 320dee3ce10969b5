import type { TelegramSettings } from "../../src/config/environment";
import { isWriteUnavailableError, type Store } from "../../src/db/store";
import type { Clock } from "../../src/lib/clock";
import type { ChatMigration } from "../telegram/bot-api";
import { readChatValue, type TopicRecord, writeChatValue } from "./chat-state-repository";

export interface ChatStateDependencies {
  store: Store;
  clock: Clock;
  telegramSettings?: TelegramSettings;
}

/**
 * The bot's operators and alert destinations. `telegramSettings` overrides the values that pairing stored. Nothing is
 * cached, so several instances can share one database.
 */
export class ChatState {
  private readonly store: Store;
  private readonly clock: Clock;
  /** The values from the environment, which no chat command can change. */
  readonly configured: Partial<Pick<TelegramSettings, "operators" | "chatId" | "topicId" | "lifelineChatId">>;

  constructor({ store, clock, telegramSettings }: ChatStateDependencies) {
    this.store = store;
    this.clock = clock;
    this.configured = telegramSettings ?? {};
  }

  get operatorIds(): number[] {
    const configuredIds = this.configured.operators ?? [];
    const pairedUserId = readChatValue(this.store, "pairedUserId");
    return configuredIds.length > 0 || pairedUserId === undefined ? configuredIds : [pairedUserId];
  }

  /** The chat that receives alerts. */
  get chatId(): number | undefined {
    return this.resolveMigration(this.configured.chatId ?? readChatValue(this.store, "pairedChatId"));
  }

  get lifelineChatId(): number | undefined {
    return this.resolveMigration(this.configured.lifelineChatId);
  }

  /** Undefined if the stored record belongs to a chat other than `chatId`. */
  get topicRecord(): TopicRecord | undefined {
    const record = readChatValue(this.store, "topic");
    return record?.chatId === this.chatId ? record : undefined;
  }

  get topicId(): number | undefined {
    return this.configured.topicId ?? this.topicRecord?.topicId;
  }

  get remainingMuteMs(): number {
    return Math.max(0, (readChatValue(this.store, "mutedUntil") ?? 0) - this.clock.now());
  }

  /** `undefined` ends the mute. */
  setMutedUntil(mutedUntil: number | undefined): Promise<void> {
    return this.store.write((transaction) => writeChatValue(transaction, "mutedUntil", mutedUntil));
  }

  setChatId(chatId: number): Promise<void> {
    return this.store.write((transaction) => writeChatValue(transaction, "pairedChatId", chatId));
  }

  /** Rejects unless this process holds the lease, so that a former holder cannot create a second topic. */
  setTopicRecord(record: TopicRecord): Promise<void> {
    return this.store.writeAsLeaseHolder((transaction) => writeChatValue(transaction, "topic", record));
  }

  /** Also resolves after a storage failure, which the store reports and retries. `undefined` deletes the record. */
  async setTopicRecordWithRetry(record: TopicRecord | undefined): Promise<void> {
    try {
      await this.store.writeWithRetry((transaction) => writeChatValue(transaction, "topic", record));
    } catch (error) {
      if (!isWriteUnavailableError(error)) throw error;
    }
  }

  /** Resolves with whether the migration changed `chatId` or `lifelineChatId`. */
  recordMigration({ fromChatId, toChatId }: ChatMigration): Promise<boolean> {
    return this.store.write((transaction) => {
      const migrations = readChatValue(transaction, "moves") ?? {};
      if (![this.chatId, this.lifelineChatId].includes(fromChatId) || fromChatId in migrations) return false;
      writeChatValue(transaction, "moves", { ...migrations, [fromChatId]: toChatId });
      return true;
    });
  }

  private resolveMigration(chatId: number | undefined): number | undefined {
    return chatId === undefined ? undefined : readChatValue(this.store, "moves")?.[chatId] ?? chatId;
  }
}
