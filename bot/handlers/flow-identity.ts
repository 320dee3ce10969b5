// Translates Telegram users and threads into the channel-independent types of `FlowWaker`.
import { parseTelegramUser, TELEGRAM } from "../../src/contracts/flows/telegram-address";
import type { MessageOrigin, Reviewer } from "../../src/domain/flows/flow-waker";
import { GENERAL_TOPIC_ID } from "../telegram/chat-address";

interface TelegramUser {
  id: number;
  username?: string;
}

interface TelegramOrigin {
  chatId: number;
  /** Absent in the General topic, in a group without topics, and in a private chat. */
  topicId?: number;
  /** Whether this is the operator's group, to which a `threadId` without a chat id refers. */
  isHomeChat: boolean;
  from: TelegramUser;
}

const formatActor = ({ id }: TelegramUser): string => `${TELEGRAM}:${id}`;

function getUserAliases({ id, username }: TelegramUser): string[] {
  return username ? [String(id), username.toLowerCase()] : [String(id)];
}

export function toReviewer(user: TelegramUser): Reviewer {
  return {
    actor: formatActor(user),
    matchesReviewerId: (reviewerId) => getUserAliases(user).some((alias) => alias === parseTelegramUser(reviewerId)),
  };
}

export function toMessageOrigin({
  chatId,
  topicId = GENERAL_TOPIC_ID,
  isHomeChat,
  from,
}: TelegramOrigin): MessageOrigin {
  const threadIds = isHomeChat ? [`${chatId}:${topicId}`, topicId] : [`${chatId}:${topicId}`];
  return {
    actor: formatActor(from),
    sources: threadIds.flatMap((threadId) =>
      getUserAliases(from).map((peer) => ({ channel: TELEGRAM, threadId, peer })),
    ),
  };
}
