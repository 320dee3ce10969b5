import type { Logger } from "../../lib/logger";
import type { AlertChannel } from "./alert-channel";

/** Writes each alert to the log. It is always enabled. */
export function createLogChannel(log: Logger): AlertChannel {
  return {
    name: "log",
    label: "the log",
    isPrimary: false,
    getDelayMs: () => 0,
    async deliver(alerts) {
      for (const { kind, text, logText } of alerts) log.warn({ alert: kind }, logText ?? text);
      return alerts.length;
    },
  };
}
