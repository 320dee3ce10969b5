import {
  type TelegramPairing,
  telegramPairingSchema,
  type TelegramStatus,
  telegramStatusSchema,
  testAlertResponseSchema,
} from "../../contracts/telegram";
import type { App } from "../app";

export interface TelegramRouteDependencies {
  getTelegramStatus(): Promise<TelegramStatus>;
  startTelegramPairing(): Promise<TelegramPairing>;
  /** Resolves with whether the alert was delivered. */
  sendTestAlert(): Promise<boolean>;
}

export function registerTelegramRoutes(
  app: App,
  { getTelegramStatus, startTelegramPairing, sendTestAlert }: TelegramRouteDependencies,
): void {
  app.get(
    "/telegram",
    { schema: { summary: "Check the bot's configuration against Telegram", response: { 200: telegramStatusSchema } } },
    () => getTelegramStatus(),
  );

  app.post(
    "/telegram/pairing",
    {
      schema: { summary: "Create a single-use link that pairs an operator", response: { 200: telegramPairingSchema } },
    },
    () => startTelegramPairing(),
  );

  app.post(
    "/alerts/test",
    { schema: { summary: "Raise a test alert and wait for its delivery", response: { 200: testAlertResponseSchema } } },
    async () => ({ delivered: await sendTestAlert() }),
  );
}
