import type { Update } from "grammy/types";
import type { TelegramSettings } from "../src/config/environment";
import type { Settings } from "../src/config/settings";
import type { Store } from "../src/db/store";
import type { AlertChannel } from "../src/domain/alerts/alert-channel";
import type { AlertDeduplicator } from "../src/domain/alerts/alert-deduplicator";
import type { Outbox } from "../src/domain/alerts/outbox";
import type { FlowRetrier } from "../src/domain/flows/flow-retrier";
import type { FlowWaker } from "../src/domain/flows/flow-waker";
import type { Plans } from "../src/domain/plans/plans";
import type { CapAlerts } from "../src/domain/spend/cap-alerts";
import type { CapsLog } from "../src/domain/spend/caps-log";
import type { Health } from "../src/lib/health";
import type { Logger } from "../src/lib/logger";
import { type CommandDependencies, createCommandRegistry } from "./commands/command-registry";
import { CallbackQueryHandler } from "./handlers/callback-query-handler";
import { parseCommand } from "./handlers/command-parser";
import { MessageHandler } from "./handlers/message-handler";
import { PinKeypads } from "./handlers/pin-keypads";
import { Responder } from "./handlers/responder";
import { ReviewComments } from "./handlers/review-comments";
import { Poller } from "./poller";
import { ReviewDocuments } from "./review-documents";
import { AlertsTopic } from "./state/alerts-topic";
import { ButtonRegistry } from "./state/button-registry";
import { ChatState } from "./state/chat-state";
import { HandledUpdates } from "./state/handled-updates";
import { Pairing } from "./state/pairing";
import { PollingAlerts } from "./state/polling-alerts";
import { TelegramChannel } from "./telegram-channel";
import { BotApi } from "./telegram/bot-api";
import { isGroupChat } from "./telegram/chat-address";
import { formatDiagnostic } from "./telegram/diagnostics";
import { isRequestFailure, Messenger } from "./telegram/messenger";
import { SendRateLimiter } from "./telegram/send-rate-limiter";

export interface BotDependencies extends Omit<CommandDependencies, "chatState" | "alertsTopic" | "messenger"> {
  telegramSettings: TelegramSettings;
  store: Store;
  log: Logger;
  health: Health;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  capAlerts: CapAlerts;
  capsLog: CapsLog;
  plans: Plans;
  settings: Settings;
  flowWaker: FlowWaker;
  flowRetrier: FlowRetrier;
  /** After this aborts, the bot starts no new work. */
  stopSignal: AbortSignal;
  /** Aborts the requests that are in flight. */
  abortSignal: AbortSignal;
}

export interface Bot {
  channel: AlertChannel;
  /** Resolves after the commands that were queued at start-up have been handled, or after polling has failed. */
  backlogHandled: Promise<void>;
  /** Resolves after `stopSignal` has aborted and all of the bot's background tasks have finished. */
  run(): Promise<void>;
}

export function createBot(dependencies: BotDependencies): Bot {
  const { telegramSettings, store, clock, log, health, windows, stopSignal, abortSignal } = dependencies;
  const { outbox, alertDeduplicator, capsLog, plans, flowWaker, freezes, scopes, wakeDispatcher } = dependencies;
  const { settings, flowStore, flowRetrier } = dependencies;

  const api = new BotApi(telegramSettings, abortSignal);
  const rateLimiter = new SendRateLimiter(clock);
  const messenger = new Messenger({ store, clock, log, health, api, rateLimiter, stopSignal });
  const chatState = new ChatState({ store, clock, telegramSettings });
  const alertsTopic = new AlertsTopic({ clock, log, api, rateLimiter, chatState });
  const buttonRegistry = new ButtonRegistry(store);
  const commandRegistry = createCommandRegistry({ ...dependencies, chatState, alertsTopic, messenger });
  const keypads = new PinKeypads({ clock, health, windows, plans, messenger });
  const reviewDocuments = new ReviewDocuments(flowStore, settings);
  const responder = new Responder({ health, messenger, buttonRegistry, reviewDocuments, keypads });

  const handledUpdates = new HandledUpdates(store);
  const handlerDependencies = { health, freezes, scopes, flowWaker, chatState, handledUpdates, keypads, responder };
  const callbackQueryHandler = new CallbackQueryHandler({
    ...handlerDependencies,
    flowRetrier,
    messenger,
    buttonRegistry,
  });
  const messageHandler = new MessageHandler({
    ...handlerDependencies,
    clock,
    log,
    windows,
    api,
    alertsTopic,
    commandRegistry,
    reviewComments: new ReviewComments({ store, flowStore, buttonRegistry }),
    pairing: new Pairing({ store, clock, capsLog }),
    wakeDispatcher,
  });

  async function handleUpdate({ message, callback_query }: Update, maxAgeMs: number): Promise<void> {
    try {
      if (message) await messageHandler.handleMessage(message, maxAgeMs);
      else if (callback_query) await callbackQueryHandler.handleQuery(callback_query);
    } catch (error) {
      if (isRequestFailure(error)) log.error({ err: error }, "A Telegram update could not be handled");
      else health.reportUnexpectedError(error, "A Telegram update could not be handled");
    }
  }

  /** Handlers start in order but run concurrently, so that a slow command cannot delay a /freeze. */
  async function handleUpdates(updates: Update[], maxAgeMs: number): Promise<void> {
    await store.synchronize();
    const pendingHandlers: Promise<void>[] = [];
    for (const update of updates) {
      pendingHandlers.push(handleUpdate(update, maxAgeMs));
      // /start can change the operator, which determines how later updates are authorized.
      if (update.message && parseCommand(update.message, api.botUser?.username.toLowerCase())?.name === "start")
        await pendingHandlers.at(-1);
    }
    await Promise.all(pendingHandlers);
  }

  async function prepareAlertsTopic(): Promise<void> {
    const { chatId } = chatState;
    if (chatId === undefined || !isGroupChat(chatId)) return;
    try {
      const result = await alertsTopic.findOrCreateTopic(chatId);
      if (typeof result !== "number") log.warn(formatDiagnostic(result));
    } catch (error) {
      // After a failed request, the first alert retries the creation.
      if (!isRequestFailure(error)) throw error;
    }
  }

  const pollingAlerts = new PollingAlerts({ store, outbox, alertDeduplicator });
  const poller = new Poller({ store, clock, log, health, api, pollingAlerts, handleUpdates });

  return {
    channel: new TelegramChannel({
      clock,
      windows,
      messenger,
      rateLimiter,
      chatState,
      alertsTopic,
      buttonRegistry,
      reviewDocuments,
      capAlerts: dependencies.capAlerts,
    }),
    backlogHandled: poller.backlogHandled,
    async run() {
      if (chatState.operatorIds.length === 0)
        log.warn("The bot has no operator yet. Pair it with `purser init`, or set PURSER_TELEGRAM_OPERATORS.");
      const commands = commandRegistry.menu.map(({ name, description }) => ({ command: name, description }));
      responder.runInBackground(api.tryCallMethod("setMyCommands", { commands }));
      responder.runInBackground(prepareAlertsTopic());
      await poller.run(stopSignal);
      await responder.waitForBackgroundTasks();
      await keypads.closeAllKeypads();
    },
  };
}
