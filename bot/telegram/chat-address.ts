import type { Message } from "grammy/types";

export const GENERAL_TOPIC_ID = 1;

/** A chat, and optionally a forum topic in it. */
export interface ChatAddress {
  chatId: number;
  topicId?: number;
}

/** A group's id is negative. A private chat's id is its user's id, which is positive. */
export const isGroupChat = (chatId: number): boolean => chatId < 0;

/** Reply threads also have a `message_thread_id`, but Telegram rejects a message that is addressed to one. */
export function getChatAddress(message: Pick<Message, "chat" | "is_topic_message" | "message_thread_id">): ChatAddress {
  return { chatId: message.chat.id, topicId: message.is_topic_message ? message.message_thread_id : undefined };
}
