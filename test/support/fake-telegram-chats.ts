export const BOT = { id: 123456, is_bot: true, first_name: "Purser", username: "purser_test_bot" };
export const BOT_TOKEN = `${BOT.id}:fake-secret_of-the-test-bot`;
export const OPERATOR_ID = 4242;
export const GROUP_ID = -1001234567890;

const ERROR_PREFIXES = { 400: "Bad Request: ", 403: "Forbidden: ", 409: "Conflict: ", 429: "Too Many Requests: " };

/** The body of a Bot API error response. */
export function createErrorResponse(code: number, description: string, parameters?: object) {
  return { ok: false, error_code: code, description: (ERROR_PREFIXES[code] ?? "") + description, parameters };
}

export const createRateLimitResponse = (seconds) =>
  createErrorResponse(429, `retry after ${seconds}`, { retry_after: seconds });

export interface SentMessage {
  id: number;
  chatId: number;
  topicId?: number;
  text: string;
  buttons: { text: string; callback_data: string }[];
  photo?: Buffer;
  document?: Buffer;
  sentAt: number;
  editCount: number;
}

/** Creates the fake's chat state and the Bot API methods that act on it. A method fails by throwing an error response. */
export function createFakeChats({ getNow, forum, canManageTopics, addUpdate }) {
  const group = { forum, canManageTopics, isAdmin: true, kicked: false, migratedToChatId: undefined };
  const state = {
    /** By chat id. A test may modify or add a group, or add a private chat (`{}`, or `{ blocked: true }`). */
    chats: new Map<number, Partial<typeof group> & { blocked?: boolean }>([
      [GROUP_ID, group],
      [OPERATOR_ID, {}],
    ]),
    group,
    topics: [] as { id: number; chatId: number; name: string; deleted?: boolean; closed?: boolean }[],
    /** The bot's messages, oldest first, with edits applied. */
    messages: [] as SentMessage[],
    toasts: [] as { queryId: string; text?: string }[],
    deletedMessageIds: [] as number[],
    menu: [] as { command: string; description: string }[],
    lastMessageId: 1,
  };

  function getAccessibleChat(chatId) {
    const chat = state.chats.get(Number(chatId));
    if (!chat && chatId > 0) throw createErrorResponse(403, "bot can't initiate conversation with a user");
    if (!chat) throw createErrorResponse(400, "chat not found");
    if (chat.migratedToChatId)
      throw createErrorResponse(400, "group chat was upgraded to a supergroup chat", {
        migrate_to_chat_id: chat.migratedToChatId,
      });
    if (chat.kicked) throw createErrorResponse(403, "bot was kicked from the supergroup chat");
    if (chat.blocked) throw createErrorResponse(403, "bot was blocked by the user");
    return chat;
  }

  const findTopic = (chatId, id) =>
    state.topics.find((topic) => topic.chatId === chatId && topic.id === id && !topic.deleted);

  function buildChat(id) {
    return id > 0
      ? { id, type: "private" }
      : { id, type: "supergroup", title: "Agents", is_forum: state.chats.get(id)?.forum || undefined };
  }

  /** The id, date, chat and topic fields of a message. */
  const buildMessageFields = (id, chatId, topicId?) => ({
    message_id: id,
    date: Math.floor(getNow() / 1000),
    chat: buildChat(chatId),
    ...(topicId && { message_thread_id: topicId, is_topic_message: true }),
  });

  function validateContent(text, maxLength, markup) {
    if (!text.isWellFormed()) throw createErrorResponse(400, "strings must be encoded in UTF-8");
    if (text.length > maxLength)
      throw createErrorResponse(400, maxLength === 1024 ? "message caption is too long" : "message is too long");
    const buttons = (typeof markup === "string" ? JSON.parse(markup) : markup)?.inline_keyboard.flat() ?? [];
    if (buttons.some(({ callback_data }) => Buffer.byteLength(callback_data) > 64))
      throw createErrorResponse(400, "BUTTON_DATA_INVALID");
    return { text, buttons };
  }

  function storeMessage({ chat_id, message_thread_id, reply_markup, photo, document }, text, maxLength) {
    const [chatId, topicId] = [Number(chat_id), message_thread_id && Number(message_thread_id)];
    getAccessibleChat(chatId);
    if (topicId && !findTopic(chatId, topicId)) throw createErrorResponse(400, "message thread not found");
    if (topicId && findTopic(chatId, topicId).closed) throw createErrorResponse(400, "TOPIC_CLOSED");
    const content = validateContent(text, maxLength, reply_markup);
    const recentMessages = state.messages
      .slice(-100)
      .filter(
        (message) => message.chatId === chatId && message.sentAt > getNow() - 60_000 && message.sentAt <= getNow(),
      );
    if (chatId < 0 && recentMessages.length >= 20)
      throw createRateLimitResponse(Math.ceil((recentMessages[0].sentAt + 60_000 - getNow()) / 1000));
    const id = ++state.lastMessageId;
    state.messages.push({ id, chatId, topicId, ...content, photo, document, sentAt: getNow(), editCount: 0 });
    return { ...buildMessageFields(id, chatId, topicId), from: BOT, text };
  }

  function addTopic(name, { chatId = GROUP_ID, from = { id: OPERATOR_ID } } = {}) {
    const id = ++state.lastMessageId;
    state.topics.push({ id, chatId, name });
    addUpdate({
      message: { ...buildMessageFields(id, chatId, id), from, forum_topic_created: { name, icon_color: 7322096 } },
    });
    return id;
  }

  const methods = {
    getMe: () => BOT,
    getChat: ({ chat_id }) => (getAccessibleChat(chat_id), buildChat(chat_id)),
    getChatMember({ chat_id }) {
      const { isAdmin, canManageTopics } = getAccessibleChat(chat_id);
      return isAdmin
        ? { status: "administrator", user: BOT, can_manage_topics: canManageTopics }
        : { status: "member", user: BOT };
    },
    setMyCommands: ({ commands }) => ((state.menu = commands), true),
    sendMessage(payload) {
      if (!payload.text?.trim()) throw createErrorResponse(400, "message text is empty");
      return storeMessage(payload, payload.text, 4096);
    },
    sendDocument: (payload) => storeMessage(payload, payload.caption ?? "", 1024),
    sendPhoto: (payload) => storeMessage(payload, payload.caption ?? "", 1024),
    editMessageText({ chat_id, message_id, text, reply_markup }) {
      const message = state.messages.find(({ id, chatId }) => id === message_id && chatId === chat_id);
      if (!message) throw createErrorResponse(400, "message to edit not found");
      const content = validateContent(text, 4096, reply_markup);
      if (JSON.stringify(content) === JSON.stringify({ text: message.text, buttons: message.buttons }))
        throw createErrorResponse(
          400,
          "message is not modified: specified new message content and reply markup are exactly the same",
        );
      Object.assign(message, content, { editCount: message.editCount + 1 });
      return { ...buildMessageFields(message_id, chat_id, message.topicId), text };
    },
    deleteMessage: ({ message_id }) => (state.deletedMessageIds.push(message_id), true),
    answerCallbackQuery({ callback_query_id, text }) {
      if (text?.length > 200) throw createErrorResponse(400, "MESSAGE_TOO_LONG");
      state.toasts.push({ queryId: callback_query_id, text });
      return true;
    },
    createForumTopic({ chat_id, name }) {
      const chat = getAccessibleChat(chat_id);
      if (!chat.forum) throw createErrorResponse(400, "the chat is not a forum");
      if (!chat.isAdmin || !chat.canManageTopics) throw createErrorResponse(400, "not enough rights to create a topic");
      return { message_thread_id: addTopic(name, { chatId: chat_id, from: BOT }), name, icon_color: 7322096 };
    },
    reopenForumTopic({ chat_id, message_thread_id }) {
      const topic = findTopic(chat_id, message_thread_id);
      if (!topic) throw createErrorResponse(400, "TOPIC_ID_INVALID");
      if (!topic.closed) throw createErrorResponse(400, "TOPIC_NOT_MODIFIED");
      topic.closed = false;
      return true;
    },
  };
  return { state, methods, buildMessageFields, addTopic };
}
