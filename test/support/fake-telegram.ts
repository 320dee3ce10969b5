import type { SentMessage } from "./fake-telegram-chats";
import { startTelegramServer } from "./fake-telegram-server";
import { registerCleanup, waitUntil } from "./helpers";

export {
  BOT,
  BOT_TOKEN,
  GROUP_ID,
  OPERATOR_ID,
  createErrorResponse,
  createRateLimitResponse,
} from "./fake-telegram-chats";

type MessageMatcher = string | RegExp | ((message: SentMessage) => unknown);

function matchesMessage(message: SentMessage, matcher: MessageMatcher) {
  if (typeof matcher === "function") return matcher(message);
  return typeof matcher === "string" ? message.text.includes(matcher) : matcher.test(message.text);
}

/**
 * Starts a fake Telegram that stops when the test ends. Pass its `env` to the worker. The bot's rate limits and retries
 * use the worker's clock, so pass a fake clock here too: the wait methods advance it.
 */
export async function startFakeTelegram({ clock = undefined, ...options } = {}) {
  const server = await startTelegramServer({ now: clock?.now, ...options });
  registerCleanup(server.close);

  const telegram = Object.assign(server, {
    /** Polls `condition`, and advances the fake clock by `stepMs` after each falsy result. */
    waitUntil: <T>(condition: () => T | Promise<T>, stepMs = 250) =>
      waitUntil(async () => (await condition()) || void clock?.advance(stepMs)),
    findMessages: (matcher: MessageMatcher) => server.messages.filter((message) => matchesMessage(message, matcher)),
    /** Resolves with the bot's first matching message whose id is greater than `afterId`. */
    waitForMessage: (matcher: MessageMatcher, { afterId = 0 } = {}) =>
      telegram.waitUntil(() =>
        server.messages.find((message) => message.id > afterId && matchesMessage(message, matcher)),
      ),
    /** Sends a user's message, and resolves with the bot's next message in the same chat and topic. */
    sendCommand(text, options = {}) {
      const { message_id, chat, message_thread_id } = server.sendUserMessage(text, options).message;
      return telegram.waitForMessage(({ chatId, topicId }) => chatId === chat.id && topicId === message_thread_id, {
        afterId: message_id,
      });
    },
    /** Resolves after the bot has acknowledged every update. Its replies may still be in flight. */
    waitUntilIdle: () => telegram.waitUntil(server.isIdle),
  });
  return telegram;
}
