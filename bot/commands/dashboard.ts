import { readLease } from "../../src/db/lease-repository";
import type { Store } from "../../src/db/store";
import type { DashboardSessions } from "../../src/domain/auth/dashboard-sessions";
import { createValidationError } from "../../src/lib/errors";
import { quoteInline } from "../../src/lib/text";
import { isGroupChat } from "../telegram/chat-address";
import { getActorName } from "../telegram/command-sender";
import { joinLines } from "../telegram/formatting";
import type { Messenger } from "../telegram/messenger";
import type { Command } from "./command";

export interface DashboardCommandDependencies {
  store: Store;
  settings: { publicUrl?: string };
  dashboardSessions: DashboardSessions;
  messenger: Messenger;
}

export function createDashboardCommand(dependencies: DashboardCommandDependencies): Command {
  const { store, settings, dashboardSessions, messenger } = dependencies;
  return {
    name: "dashboard",
    usage: "[viewer | signout]",
    description: "A sign-in link, sent to your private chat",
    changesState: true,
    async run(argumentText, sender) {
      const argument = argumentText.toLowerCase().replace(/[\s—–-]/g, "") || "operator";
      if (argument === "signout" || argument === "signoutall") {
        await dashboardSessions.signOutAll(getActorName(sender));
        return "Every browser is signed out of the dashboard, and unused links no longer work.";
      }
      if (argument !== "operator" && argument !== "viewer")
        throw createValidationError("argument", `must be viewer or signout, got ${quoteInline(argumentText)}`);

      const { url } = await dashboardSessions.createLink(argument, getActorName(sender), readLease(store).url!);
      const text = joinLines(
        `This link signs one browser in with the ${argument} role, within 10 minutes:`,
        url,
        settings.publicUrl === undefined &&
          "It opens only on the worker's machine. To open it elsewhere, set publicUrl in purser.yaml.",
      );
      if (!isGroupChat(sender.address.chatId)) return text;
      const messageId = await messenger.sendReply({ chatId: sender.userId }, [{ text }]);
      return messageId === undefined
        ? "The link could not be sent to you. Open a private chat with this bot, and send /dashboard there."
        : "The link is in your private chat with this bot.";
    },
  };
}
