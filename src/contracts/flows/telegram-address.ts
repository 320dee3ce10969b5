export const TELEGRAM = "telegram";
const GENERAL_TOPIC_ID = "1";

export const isTelegramChannel = (channel: string): boolean => channel.trim().toLowerCase() === TELEGRAM;

/** Returns the canonical form of a topic id, chat id, chat and topic pair or topic link, or undefined if invalid. */
export function parseTelegramThread(threadId: string | number): string | undefined {
  const text = String(threadId)
    .trim()
    .toLowerCase()
    .replace(/general$/, GENERAL_TOPIC_ID)
    // A topic link omits the -100 prefix of a supergroup's id.
    .replace(/^(?:https?:\/\/)?t\.me\/c\/(\d+)\/(\d+)(?:\/\d*)?$/, "-100$1:$2");
  const [, chatOrTopicId, topicId = GENERAL_TOPIC_ID] = /^(-?[1-9]\d*)(?:\s*[:/_]\s*([1-9]\d*))?$/.exec(text) ?? [];
  return chatOrTopicId && (topicId === GENERAL_TOPIC_ID ? chatOrTopicId : `${chatOrTopicId}:${topicId}`);
}

/** Returns the user id or the lower-case username, or undefined if `user` is neither. */
export function parseTelegramUser(user: string | number): string | undefined {
  return /^(?:telegram:|@)?([1-9]\d*|[a-z]\w{2,31})$/.exec(String(user).trim().toLowerCase())?.[1];
}
