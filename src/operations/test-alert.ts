import { setTimeout as delay } from "node:timers/promises";
import type { Settings } from "../config/settings";
import { TELEGRAM_CHANNEL, WEBHOOK_CHANNEL } from "../contracts/alerts/channel-names";
import type { Store } from "../db/store";
import type { Outbox } from "../domain/alerts/outbox";
import { SECOND_MS } from "../lib/clock";

export interface TestAlertDependencies {
  settings: Pick<Settings, "telegram" | "alerts">;
  store: Store;
  outbox: Outbox;
}

const DELIVERY_TIMEOUT_MS = 10 * SECOND_MS;
const POLL_INTERVAL_MS = 50;

/** Resolves with whether Telegram, or a webhook if there is no bot, received the alert within `DELIVERY_TIMEOUT_MS`. */
export async function sendTestAlert({ settings, store, outbox }: TestAlertDependencies): Promise<boolean> {
  const alertId = await store.write((transaction) => outbox.raise(transaction, { kind: "test", fields: {} }));
  if (!settings.telegram && settings.alerts.webhooks.length === 0) return false;

  const channelPrefix = settings.telegram ? TELEGRAM_CHANNEL : `${WEBHOOK_CHANNEL} `;
  for (let elapsedMs = 0; elapsedMs <= DELIVERY_TIMEOUT_MS && !store.isClosed; elapsedMs += POLL_INTERVAL_MS) {
    await store.synchronize();
    if (outbox.isDelivered(channelPrefix, { priority: "urgent", agent: "" }, alertId)) return true;
    await delay(POLL_INTERVAL_MS);
  }
  return false;
}
