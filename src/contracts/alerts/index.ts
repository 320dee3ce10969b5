import type { z } from "zod";
import { AUTH_ALERT_SCHEMAS } from "./auth-alerts";
import { BILLING_ALERT_SCHEMAS } from "./billing-alerts";
import { CHAT_ALERT_SCHEMAS } from "./chat-alerts";
import { FLOW_ALERT_SCHEMAS } from "./flow-alerts";
import { INSIGHT_ALERT_SCHEMAS } from "./insight-alerts";
import { PROXY_ALERT_SCHEMAS } from "./proxy-alerts";
import { REPORTING_ALERT_SCHEMAS } from "./reporting-alerts";
import { SPEND_ALERT_SCHEMAS } from "./spend-alerts";
import { SYSTEM_ALERT_SCHEMAS } from "./system-alerts";

/** The fields of each alert kind. JSON webhooks deliver them as `fields`. */
export const ALERT_SCHEMAS = {
  ...SPEND_ALERT_SCHEMAS,
  ...PROXY_ALERT_SCHEMAS,
  ...INSIGHT_ALERT_SCHEMAS,
  ...AUTH_ALERT_SCHEMAS,
  ...FLOW_ALERT_SCHEMAS,
  ...REPORTING_ALERT_SCHEMAS,
  ...BILLING_ALERT_SCHEMAS,
  ...CHAT_ALERT_SCHEMAS,
  ...SYSTEM_ALERT_SCHEMAS,
};

export type AlertKind = keyof typeof ALERT_SCHEMAS;

export type AlertFields<Kind extends AlertKind> = z.infer<(typeof ALERT_SCHEMAS)[Kind]>;

export type Alert<Kind extends AlertKind = AlertKind> = {
  [Each in Kind]: { kind: Each; fields: AlertFields<Each> };
}[Kind];
