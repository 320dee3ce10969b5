import type { Queryable } from "../../src/db/queryable";
import type { Transaction } from "../../src/db/transaction";

/** The alerts topic of one group. Without `topicId`, its creation was requested but has not been confirmed. */
export interface TopicRecord {
  chatId: number;
  topicId?: number;
  /** The id of the deleted topic that this one replaces. Cleared after the first delivery to this one. */
  replaces?: number;
}

/** The rows of `chat_state`, by name. */
interface ChatStateValues {
  pairingCode: { hash: string; expiresAt: number };
  pairedChatId: number;
  pairedUserId: number;
  /** Chat migrations, from a group's id to its supergroup's id. */
  moves: Record<number, number>;
  topic: TopicRecord;
  mutedUntil: number;
}

export function readChatValue<Name extends keyof ChatStateValues>(
  database: Queryable,
  name: Name,
): ChatStateValues[Name] | undefined {
  const row = database.tables.chatState.find(name);
  return row && (JSON.parse(row.json) as ChatStateValues[Name]);
}

/** A `value` of undefined deletes the row. */
export function writeChatValue<Name extends keyof ChatStateValues>(
  transaction: Transaction,
  name: Name,
  value: ChatStateValues[Name] | undefined,
): void {
  if (value === undefined) transaction.delete("chatState", { name });
  else transaction.put("chatState", { name, json: JSON.stringify(value) });
}
