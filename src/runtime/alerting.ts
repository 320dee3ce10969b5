import { setMaxListeners } from "node:events";
import type { BotDependencies } from "../../bot/bot";
import { listSecrets } from "../config/settings";
import { AlertDispatcher, type AlertDispatcherDependencies } from "../domain/alerts/alert-dispatcher";
import { createLogChannel } from "../domain/alerts/log-channel";
import { WebhookChannel } from "../domain/alerts/webhook-channel";
import { SECOND_MS } from "../lib/clock";
import { waitAtMost } from "../lib/timeout";
import type { LeaderTask } from "./leader-task-runner";

export type AlertingDependencies = AlertDispatcherDependencies &
  Omit<BotDependencies, "telegramSettings" | "stopSignal" | "abortSignal" | "wakeDispatcher">;

// How long admission waits for a /freeze that was sent while no worker was polling.
const BACKLOG_TIMEOUT_MS = 2 * SECOND_MS;
// A message that is aborted in flight is sent again after the next start.
const PENDING_SEND_TIMEOUT_MS = SECOND_MS;

/** Delivers alerts and runs the bot. `start` resolves once the queued chat commands have been handled. */
export function createAlertingTask(dependencies: AlertingDependencies): LeaderTask {
  const { settings, log } = dependencies;
  let stopDelivery: (() => Promise<void>) | undefined;

  return {
    getStartSettings: () => [settings.telegram, settings.alerts, listSecrets(settings)],
    async start() {
      const [stopController, abortController] = [new AbortController(), new AbortController()];
      setMaxListeners(0, stopController.signal, abortController.signal);
      // A copy, so that a reload cannot change the chat of a bot that is still running.
      const telegramSettings = structuredClone(settings.telegram);
      const bot =
        telegramSettings &&
        (await import("../../bot/bot")).createBot({
          ...dependencies,
          telegramSettings,
          stopSignal: stopController.signal,
          abortSignal: abortController.signal,
          wakeDispatcher: () => dispatcher.wake(),
        });
      const webhookChannels = settings.alerts.webhooks.map(
        (webhook) => new WebhookChannel(dependencies, webhook, abortController.signal),
      );
      const dispatcher = new AlertDispatcher(dependencies, [
        createLogChannel(log),
        ...(bot ? [bot.channel] : []),
        ...webhookChannels,
      ]);

      const finished = Promise.all([dispatcher.run(stopController.signal), bot?.run()]);
      stopDelivery = async () => {
        stopController.abort();
        await waitAtMost(PENDING_SEND_TIMEOUT_MS, finished);
        abortController.abort();
        await finished;
      };
      if (bot) await waitAtMost(BACKLOG_TIMEOUT_MS, bot.backlogHandled);
    },
    stop: () => stopDelivery?.(),
  };
}
