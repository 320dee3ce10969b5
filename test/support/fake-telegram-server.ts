import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import {
  BOT_TOKEN,
  createFakeChats,
  GROUP_ID,
  OPERATOR_ID,
  createErrorResponse,
  type SentMessage,
} from "./fake-telegram-chats";

/** `lost-reply` executes the request and then resets the connection. `hang` never responds. */
type Failure = "reset" | "html-502" | "hang" | "lost-reply" | ReturnType<typeof createErrorResponse>;

/** Node's multipart parser requires spaces and quotes that grammY omits. */
function parseMultipartForm(body: Buffer, boundary: string) {
  const fields = Object.fromEntries(
    body
      .toString("latin1")
      .split(`--${boundary}`)
      .slice(1, -1)
      .map((part) => [
        /name="([^"]+)"/.exec(part)[1],
        Buffer.from(part.slice(part.indexOf("\r\n\r\n") + 4, -2), "latin1"),
      ]),
  );
  const resolveFieldValue = (bytes) => fields[/^attach:\/\/(.+)/.exec(String(bytes))?.[1]] ?? String(bytes);
  return Object.fromEntries(Object.entries(fields).map(([name, bytes]) => [name, resolveFieldValue(bytes)]));
}

/** A Bot API server on loopback, with one forum group and one operator. It does not depend on the test runner. */
export async function startTelegramServer({ now = Date.now, forum = true, canManageTopics = true } = {}) {
  let pendingUpdates = [];
  let lastUpdateId = 1000;
  let lastQueryId = 0;
  let pendingPoll: { sendUpdates: () => void; finish: (reply) => void } | undefined;
  let failureRules: { method: string; failure: Failure; times: number; when: (payload) => boolean }[] = [];

  function addUpdate(content) {
    const update = { ...content, update_id: ++lastUpdateId };
    pendingUpdates.push(update);
    // Deferred, so that updates added in the same tick are returned in one batch.
    queueMicrotask(() => pendingPoll?.sendUpdates());
    return update;
  }
  const { state, methods, buildMessageFields, addTopic } = createFakeChats({
    getNow: now,
    forum,
    canManageTopics,
    addUpdate,
  });

  function getUpdates({ offset, limit = 100, timeout = 0 }, response, sendResponse) {
    if (telegram.hasWebhook)
      return sendResponse(
        createErrorResponse(
          409,
          "can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first",
        ),
      );
    if (offset <= lastUpdateId + 11) pendingUpdates = pendingUpdates.filter(({ update_id }) => update_id >= offset);
    const sendUpdates = () => finish({ ok: true, result: pendingUpdates.slice(0, limit) });
    const timer = setTimeout(sendUpdates, Math.min(timeout, 50) * 1000);
    const clearPoll = () => {
      clearTimeout(timer);
      if (pendingPoll?.sendUpdates === sendUpdates) pendingPoll = undefined;
    };
    const finish = (reply) => (clearPoll(), sendResponse(reply));
    if (pendingUpdates.length > 0 || timeout === 0) return sendUpdates();
    if (pendingPoll) {
      telegram.conflictCount += 1;
      pendingPoll.finish(
        createErrorResponse(
          409,
          "terminated by other getUpdates request; make sure that only one bot instance is running",
        ),
      );
    }
    pendingPoll = { sendUpdates, finish };
    response.on("close", clearPoll);
  }

  async function handleRequest(request, response) {
    const [, token, method] = /^\/bot([^/]*)\/(\w+)/.exec(request.url) ?? [];
    const body = await buffer(request);
    const boundary = /boundary=(.+)/.exec(request.headers["content-type"])?.[1];
    const payload = boundary ? parseMultipartForm(body, boundary) : JSON.parse(String(body) || "{}");
    telegram.calls.push({ method, payload, at: now() });

    const rule = failureRules.find(
      (candidate) => [method, "*"].includes(candidate.method) && candidate.times > 0 && candidate.when(payload),
    );
    if (rule) rule.times -= 1;
    const sendResponse = (reply) => {
      if (reply === "reset" || rule?.failure === "lost-reply") response.destroy();
      else if (reply === "html-502")
        response.writeHead(502, { "content-type": "text/html" }).end("<html>502 Bad Gateway</html>");
      else if (reply !== "hang")
        response.writeHead(reply.error_code ?? 200, { "content-type": "application/json" }).end(JSON.stringify(reply));
    };
    if (rule && rule.failure !== "lost-reply") return sendResponse(rule.failure);
    if (token !== BOT_TOKEN) return sendResponse(createErrorResponse(401, "Unauthorized"));
    if (method === "getUpdates") return getUpdates(payload, response, sendResponse);
    if (method === "deleteWebhook") return sendResponse({ ok: true, result: !(telegram.hasWebhook = false) });
    if (!methods[method]) return sendResponse(createErrorResponse(404, "Not Found"));
    try {
      sendResponse({ ok: true, result: methods[method](payload) });
    } catch (error) {
      if (error instanceof Error) throw error;
      sendResponse(error);
    }
  }

  const server = http.createServer((request, response) =>
    handleRequest(request, response).catch((error) => {
      if (!request.destroyed || request.complete) throw error;
    }),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const botEnv = { PURSER_TELEGRAM_TOKEN: BOT_TOKEN, PURSER_TELEGRAM_API_ROOT: url };

  const telegram = Object.assign(state, {
    url,
    /** Environment variables for an unpaired bot. */
    botEnv,
    /** Environment variables for the bot, the group and the operator. */
    env: { ...botEnv, PURSER_TELEGRAM_CHAT_ID: String(GROUP_ID), PURSER_TELEGRAM_OPERATORS: String(OPERATOR_ID) },
    calls: [] as { method: string; payload; at: number }[],
    getCalls: (method) => telegram.calls.filter((call) => call.method === method),
    /** The number of long polls that a concurrent poll has terminated with 409. */
    conflictCount: 0,
    hasWebhook: false,
    /** Whether every update has been acknowledged and a long poll is pending. */
    isIdle: () => pendingPoll !== undefined && pendingUpdates.length === 0,
    /** Creates a topic as a user. Returns its id. */
    addTopic,

    /** Queues a user's message, by default from the operator in General. `fields` are merged into the message. */
    sendUserMessage(text, { from = OPERATOR_ID, chatId = GROUP_ID, topicId = undefined, ...fields } = {}) {
      if (chatId > 0 && !state.chats.has(chatId)) state.chats.set(chatId, {});
      const command = /^\/\w+(@\w+)?/.exec(text)?.[0];
      const entities = command && [{ type: "bot_command", offset: 0, length: command.length }];
      const sender = { id: from, is_bot: false, first_name: "Sam" };
      return addUpdate({
        message: {
          ...buildMessageFields(++state.lastMessageId, chatId, topicId),
          from: sender,
          text,
          entities,
          ...fields,
        },
      });
    },
    /** Queues the /start message that opening a `t.me` pairing link sends. */
    openLink(link, { from = OPERATOR_ID, chatId = GROUP_ID } = {}) {
      const { pathname, searchParams } = new URL(link);
      return searchParams.has("start")
        ? telegram.sendUserMessage(`/start ${searchParams.get("start")}`, { from, chatId: from })
        : telegram.sendUserMessage(`/start@${pathname.slice(1)} ${searchParams.get("startgroup")}`, { from, chatId });
    },
    pressButton(message: SentMessage, label, { from = OPERATOR_ID } = {}) {
      const button = message.buttons.find(({ text }) => text === label);
      if (!button) throw new Error(`No button with label "${label}" in message: ${message.text}`);
      return addUpdate({
        callback_query: {
          id: String(++lastQueryId),
          from: { id: from, is_bot: false, first_name: "Sam" },
          message: { ...buildMessageFields(message.id, message.chatId, message.topicId), text: message.text },
          chat_instance: "1",
          data: button.callback_data,
        },
      });
    },
    /** Presses each digit, then OK. */
    enterPin: (keypad: SentMessage, pin, options = {}) =>
      [...pin, "OK"].map((key) => telegram.pressButton(keypad, key, options)),
    /** Queues any update under a new update id. */
    replayUpdate: addUpdate,
    /** Simulates the reset of update ids that follows an idle week. */
    restartUpdateIds: (firstId) => void (lastUpdateId = firstId - 1),

    /** Fails `times` calls to `method` (`*` for any), including a pending long poll, or all until `clearFailures`. */
    injectFailure(method, failure: Failure, { times = Infinity, when = (_payload) => true } = {}) {
      const rule = { method, failure, times, when };
      failureRules.push(rule);
      if (!pendingPoll || !["*", "getUpdates"].includes(method)) return;
      rule.times -= 1;
      pendingPoll.finish(failure === "lost-reply" ? "reset" : failure);
    },
    clearFailures: () => void (failureRules = []),
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  });
  return telegram;
}
