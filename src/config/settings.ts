import type { NetworkSettings } from "../lib/network-settings";
import { listDatabaseUrlSecrets } from "./database-url";
import type { Environment } from "./environment";
import type { FileSettings } from "./settings-schema";

export interface Settings extends Environment, FileSettings {
  network: NetworkSettings;
  /** One message for each line of `.env` that has no effect. */
  warnings: string[];
}

/** The values to redact from logs and messages. Webhook and heartbeat URLs are credentials too. */
export function listSecrets({ adminToken, telegram, keys, alerts, heartbeatUrl, databaseUrl }: Settings): string[] {
  const botSecret = telegram?.token.split(":")[1];
  const webhookUrls = alerts.webhooks.map(({ url }) => url);
  const databaseSecrets = databaseUrl === undefined ? [] : listDatabaseUrlSecrets(databaseUrl);
  return [
    adminToken,
    telegram?.token,
    botSecret,
    heartbeatUrl,
    ...keys.values(),
    ...webhookUrls,
    ...databaseSecrets,
  ].filter((secret) => secret !== undefined);
}
