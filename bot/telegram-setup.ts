// ./setup-checks is imported on demand, so that a worker without a bot does not load grammY.
import type { TelegramPairing, TelegramStatus } from "../src/contracts/telegram";
import { PurserError } from "../src/lib/errors";
import { ChatState, type ChatStateDependencies } from "./state/chat-state";
import { Pairing, type PairingDependencies } from "./state/pairing";
import { type Diagnostic, formatDiagnostic } from "./telegram/diagnostics";

const NOT_CONFIGURED: Diagnostic = {
  problem: "No bot is set up, so alerts are only logged.",
  fix: "Run `purser init`, or set PURSER_TELEGRAM_TOKEN to a token from BotFather and run `purser reload`.",
};

export type TelegramSetupDependencies = ChatStateDependencies & PairingDependencies;

export async function getTelegramStatus(dependencies: TelegramSetupDependencies): Promise<TelegramStatus> {
  const { telegramSettings } = dependencies;
  const chatState = new ChatState(dependencies);
  const checkResult =
    telegramSettings && (await (await import("./setup-checks")).checkSetup(telegramSettings, chatState));
  return {
    configured: telegramSettings !== undefined,
    botUsername: checkResult?.botUsername ?? null,
    paired: telegramSettings !== undefined && chatState.operatorIds.length > 0,
    pairingOpen: new Pairing(dependencies).hasActiveCode,
    chatId: chatState.chatId ?? null,
    operators: chatState.operatorIds,
    topicId: chatState.topicId ?? null,
    problems: checkResult?.problems ?? [NOT_CONFIGURED],
  };
}

/** Creates a pairing code and two links that contain it. `groupUrl` also requests the admin rights that the bot needs. */
export async function startTelegramPairing(dependencies: TelegramSetupDependencies): Promise<TelegramPairing> {
  const { telegramSettings } = dependencies;
  if (!telegramSettings) throw new PurserError("conflict", formatDiagnostic(NOT_CONFIGURED));
  const { fetchBotUsername } = await import("./setup-checks");
  const botUrl = `https://t.me/${await fetchBotUsername(telegramSettings)}`;
  const { code, expiresAt } = await new Pairing(dependencies).createCode();
  return {
    privateUrl: `${botUrl}?start=${code}`,
    groupUrl: `${botUrl}?startgroup=${code}&admin=manage_topics+delete_messages`,
    expiresAt,
  };
}
