import type { CHAT_ALERT_SCHEMAS, PollingFailureReason } from "../../../contracts/alerts/chat-alerts";
import type { AlertTemplates } from "./alert-template";

export const POLLING_FAILED_MESSAGE = "Purser cannot receive chat commands, not even /freeze.";

export const POLLING_DIAGNOSTICS: Record<PollingFailureReason, { problem: string; fix: string }> = {
  "invalid-token": {
    problem: "Telegram does not accept the bot's token.",
    fix: "Copy the token from BotFather into PURSER_TELEGRAM_TOKEN, and run `purser reload`.",
  },
  conflict: {
    problem: "Another program is reading this bot's messages (409 Conflict).",
    fix: "Stop it, or give Purser a bot of its own.",
  },
};

/** The text that the alert and the health report share. */
export function formatPollingFailure(reason: PollingFailureReason): string {
  const { problem, fix } = POLLING_DIAGNOSTICS[reason];
  return `${POLLING_FAILED_MESSAGE} ${problem} ${fix}`;
}

export const CHAT_ALERT_TEMPLATES: AlertTemplates<typeof CHAT_ALERT_SCHEMAS> = {
  "polling-failed": ({ reason }) => ({
    urgent: true,
    text: `🚨 ${formatPollingFailure(reason)}\nPurser keeps retrying. Caps are still enforced, and \`purser freeze\` works on its machine.`,
  }),
  "polling-recovered": () => ({
    urgent: true,
    text: "✅ Purser is receiving chat commands again. If one went unanswered, send it again.",
  }),
};
