import type { Message } from "grammy/types";
import type { ChatAddress } from "./chat-address";

/** The user who sent a command or pressed a button, and the address for the reply. */
export interface CommandSender {
  userId: number;
  address: ChatAddress;
}

export const getActorName = ({ userId }: CommandSender): string => `telegram:${userId}`;

// Telegram substitutes these ids for anonymous admins, channels and automatic forwards.
const PLACEHOLDER_USER_IDS = [1087968824, 136817688, 777000];

export const isAnonymousSender = ({ from, sender_chat }: Pick<Message, "from" | "sender_chat">): boolean =>
  !from || sender_chat !== undefined || PLACEHOLDER_USER_IDS.includes(from.id);

/** Older Bot API servers send `forward_date` instead of `forward_origin`. */
export const isForwardedMessage = (message: Message): boolean =>
  message.forward_origin !== undefined || "forward_date" in message || message.is_automatic_forward === true;
