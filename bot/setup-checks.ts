import type { TelegramSettings } from "../src/config/environment";
import { PurserError } from "../src/lib/errors";
import type { ChatState } from "./state/chat-state";
import { BotApi, isInvalidTokenError, isPermanentError, isTelegramError } from "./telegram/bot-api";
import { GENERAL_TOPIC_ID, isGroupChat } from "./telegram/chat-address";
import {
  type Diagnostic,
  DIAGNOSTICS,
  findChatDiagnostic,
  formatDiagnostic,
  getDiagnostic,
} from "./telegram/diagnostics";

const NOT_PAIRED: Diagnostic = {
  problem: "Nobody is paired with the bot, so all chat commands are ignored.",
  fix: "Run `purser init` and open its link, or set PURSER_TELEGRAM_OPERATORS and PURSER_TELEGRAM_CHAT_ID.",
};

const NOT_ADMIN: Diagnostic = {
  problem: "The bot is not an admin of the group, so Telegram may not deliver a plain /freeze to it.",
  fix: "Make it an admin, with the right to manage topics.",
};

const TOPIC_DELETED: Diagnostic = {
  problem: "The alerts topic has been deleted.",
  fix: "Nothing: the next alert creates another.",
};

function diagnoseConnectionError(error: Error): Diagnostic {
  if (isInvalidTokenError(error)) return DIAGNOSTICS.invalidToken;
  return { problem: error.message, fix: "Check this machine's network, and PURSER_TELEGRAM_API_ROOT if it is set." };
}

/** The Bot API cannot look up a topic, and most methods succeed on a deleted one. `reopenForumTopic` fails on it. */
async function isTopicDeleted(api: BotApi, chatId: number, topicId: number): Promise<boolean> {
  try {
    await api.callMethod("reopenForumTopic", { chat_id: chatId, message_thread_id: topicId });
    return false;
  } catch (error) {
    if (!isTelegramError(error)) throw error;
    return isPermanentError(error) && findChatDiagnostic(error) === DIAGNOSTICS.topicNotFound;
  }
}

async function checkGroup(api: BotApi, chatState: ChatState, chatId: number): Promise<Diagnostic[]> {
  const [chat, member] = await Promise.all([
    api.callMethod("getChat", { chat_id: chatId }),
    api.callMethod("getChatMember", { chat_id: chatId, user_id: api.botUser!.id }),
  ]);
  if (member.status === "left" || member.status === "kicked") return [DIAGNOSTICS.notMember];
  const { topicId, topicRecord, configured } = chatState;
  const usesGeneralTopic = topicId === GENERAL_TOPIC_ID;
  const isAdmin = member.status === "administrator";
  const diagnostics = [
    !chat.is_forum && !usesGeneralTopic && DIAGNOSTICS.notForum,
    !isAdmin && NOT_ADMIN,
    isAdmin && !member.can_manage_topics && configured.topicId === undefined && DIAGNOSTICS.noTopicRights,
    topicId === undefined && topicRecord !== undefined && DIAGNOSTICS.topicCreationUnconfirmed,
  ].filter((diagnostic) => diagnostic !== false);
  if (diagnostics.length > 0 || topicId === undefined || usesGeneralTopic) return diagnostics;

  if (!(await isTopicDeleted(api, chatId, topicId))) return [];
  if (configured.topicId !== undefined) return [DIAGNOSTICS.wrongTopicId];
  return [topicRecord?.replaces === undefined ? TOPIC_DELETED : DIAGNOSTICS.topicNotFound];
}

async function checkLifelineChat(api: BotApi, chatId: number): Promise<Diagnostic[]> {
  try {
    await api.callMethod("getChat", { chat_id: chatId });
    return [];
  } catch (error) {
    if (!isPermanentError(error)) throw error;
    const problem = `The bot cannot reach the lifeline chat: ${error.description}.`;
    return [
      { problem, fix: "Check PURSER_TELEGRAM_LIFELINE_CHAT_ID, and add the bot to that chat or press Start in it." },
    ];
  }
}

/** Checks the token, the chats, the bot's rights and the alerts topic against the Bot API. */
export async function checkSetup(
  settings: TelegramSettings,
  chatState: ChatState,
): Promise<{ botUsername: string | null; problems: Diagnostic[] }> {
  const api = new BotApi(settings);
  const problems: Diagnostic[] = [];
  try {
    await api.fetchBotUser();
    const { chatId, lifelineChatId, operatorIds } = chatState;
    if (operatorIds.length === 0) problems.push(NOT_PAIRED);
    if (lifelineChatId !== undefined) problems.push(...(await checkLifelineChat(api, lifelineChatId)));
    if (chatId !== undefined && isGroupChat(chatId)) problems.push(...(await checkGroup(api, chatState, chatId)));
    else if (chatId !== undefined) await api.callMethod("getChat", { chat_id: chatId });
  } catch (error) {
    if (!isTelegramError(error)) throw error;
    problems.push(isPermanentError(error) ? getDiagnostic(error) : diagnoseConnectionError(error));
  }
  return { botUsername: api.botUser?.username ?? null, problems };
}

/** Throws `upstream_failed` if Telegram is unreachable or rejects the token. */
export async function fetchBotUsername(settings: TelegramSettings): Promise<string> {
  try {
    return (await new BotApi(settings).fetchBotUser()).username;
  } catch (error) {
    if (!isTelegramError(error)) throw error;
    throw new PurserError("upstream_failed", formatDiagnostic(diagnoseConnectionError(error)));
  }
}
