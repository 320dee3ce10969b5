import { POLLING_DIAGNOSTICS } from "../../src/domain/alerts/templates/chat-templates";
import type { TelegramApiError } from "./bot-api";

export const ALERTS_TOPIC_NAME = "💰 Routing & Spend Alerts";

/** A set-up problem and its fix, both written for the operator. */
export interface Diagnostic {
  problem: string;
  fix: string;
}

export const DIAGNOSTICS = {
  invalidToken: POLLING_DIAGNOSTICS["invalid-token"],
  notForum: {
    problem: "The group has no topics.",
    fix: "Turn on Topics in the group's settings.",
  },
  noTopicRights: {
    problem: "The bot may not create topics.",
    fix: "Make it an admin of the group, with the right to manage topics.",
  },
  noSendRights: {
    problem: "The bot may not write in the group.",
    fix: "Make it an admin of the group.",
  },
  notMember: {
    problem: "The bot is not in the alerts chat, or there is no such chat.",
    fix: "Add the bot to the group and check PURSER_TELEGRAM_CHAT_ID, or pair again with `purser init`.",
  },
  privateChatBlocked: {
    problem: "The bot may not write to your private chat.",
    fix: "Open the chat with the bot, unblock it, and press Start.",
  },
  topicClosed: {
    problem: "The alerts topic is closed.",
    fix: "Reopen it in Telegram.",
  },
  wrongTopicId: {
    problem: "The group has no topic with the id in PURSER_TELEGRAM_TOPIC_ID.",
    fix: "Correct that setting, or remove it so that Purser creates its own topic.",
  },
  topicNotFound: {
    problem: "The alerts topic cannot be found.",
    fix: "Send /topic new to create another, or /topic here in one that exists.",
  },
  topicCreationUnconfirmed: {
    problem: "Telegram did not say whether it created the alerts topic.",
    fix: `If "${ALERTS_TOPIC_NAME}" is there, send /topic here in it. If not, send /topic new.`,
  },
  storageFailed: {
    problem: "The alerts topic cannot be created while the database cannot be written.",
    fix: "Check the disk.",
  },
} satisfies Record<string, Diagnostic>;

const DIAGNOSTICS_BY_DESCRIPTION: [RegExp, Diagnostic][] = [
  [/thread not found|TOPIC_DELETED|TOPIC_ID_INVALID/i, DIAGNOSTICS.topicNotFound],
  [/TOPIC_CLOSED/i, DIAGNOSTICS.topicClosed],
  [/not a forum|FORUM_MISSING/i, DIAGNOSTICS.notForum],
  [/rights to create|ADMIN_REQUIRED/i, DIAGNOSTICS.noTopicRights],
  [/rights|WRITE_FORBIDDEN/i, DIAGNOSTICS.noSendRights],
  [/blocked|initiate|deactivated/i, DIAGNOSTICS.privateChatBlocked],
  [/chat not found|kicked|not a member|chat was deleted/i, DIAGNOSTICS.notMember],
];

/** Returns undefined if the error may be about the content of the message, rather than about the chat or topic. */
export function findChatDiagnostic({ description }: TelegramApiError): Diagnostic | undefined {
  return DIAGNOSTICS_BY_DESCRIPTION.find(([pattern]) => pattern.test(description))?.[1];
}

export function getDiagnostic(error: TelegramApiError): Diagnostic {
  return findChatDiagnostic(error) ?? { problem: error.message, fix: "Run `purser doctor`." };
}

export const formatDiagnostic = ({ problem, fix }: Diagnostic): string => `${problem} ${fix}`;
