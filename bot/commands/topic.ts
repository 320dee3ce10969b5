import { tokenizeCommand } from "../../src/domain/plans/argument-parsers";
import type { AlertsTopic } from "../state/alerts-topic";
import type { ChatState } from "../state/chat-state";
import { isTelegramError } from "../telegram/bot-api";
import { type ChatAddress, isGroupChat } from "../telegram/chat-address";
import { ALERTS_TOPIC_NAME, DIAGNOSTICS, formatDiagnostic } from "../telegram/diagnostics";
import type { Command } from "./command";

export interface TopicCommandDependencies {
  chatState: ChatState;
  alertsTopic: AlertsTopic;
  wakeDispatcher: () => void;
}

function describeAlertDestination({ chatId, topicId, topicRecord }: ChatState): string {
  if (chatId === undefined || !isGroupChat(chatId))
    return "Alerts go to your private chat. To move them, make the bot an admin of a group with topics, and send /topic new there.";
  if (topicId !== undefined)
    return `Alerts go to topic ${topicId} in chat ${chatId}. To move them, send /topic here in another topic.`;
  if (topicRecord) return formatDiagnostic(DIAGNOSTICS.topicCreationUnconfirmed);
  return `There is no alerts topic in chat ${chatId} yet. /topic new creates it, or reports why it cannot.`;
}

/** Makes `chatId` the alerts chat if it is a group, unless PURSER_TELEGRAM_CHAT_ID is set. */
async function selectAlertsGroup(chatId: number, chatState: ChatState): Promise<void> {
  if (isGroupChat(chatId) && chatState.configured.chatId === undefined) await chatState.setChatId(chatId);
}

async function selectTopic(address: ChatAddress, chatState: ChatState): Promise<string> {
  if (address.topicId === undefined) return "Send /topic here inside the topic that alerts should go to.";
  await selectAlertsGroup(address.chatId, chatState);
  if (address.chatId !== chatState.chatId)
    return "Alerts go to another group, which is set in PURSER_TELEGRAM_CHAT_ID.";
  await chatState.setTopicRecord(address);
  return `Alerts go to this topic (${address.topicId}) from now on.`;
}

async function createTopic(
  address: ChatAddress,
  { chatState, alertsTopic }: TopicCommandDependencies,
): Promise<string> {
  await selectAlertsGroup(address.chatId, chatState);
  const { chatId, topicId: previousTopicId } = chatState;
  if (chatId === undefined || !isGroupChat(chatId)) return describeAlertDestination(chatState);
  try {
    const result = await alertsTopic.createTopicUnlessConfirmed(chatId);
    if (typeof result !== "number") return formatDiagnostic(result);
    return result === previousTopicId
      ? `There is an alerts topic already (${result}). If it is deleted, Purser replaces it with the next alert.`
      : `Created "${ALERTS_TOPIC_NAME}" (topic ${result}). Alerts go there from now on.`;
  } catch (error) {
    if (isTelegramError(error)) return `${error.message} Send /topic new again.`;
    throw error;
  }
}

export function createTopicCommand(dependencies: TopicCommandDependencies): Command {
  const { chatState, wakeDispatcher } = dependencies;
  return {
    name: "topic",
    usage: "[new | here]",
    description: "Show or change where alerts go",
    changesState: true,
    run(argumentText, { address }) {
      const subcommand = tokenizeCommand(argumentText).join(" ").toLowerCase();
      if (subcommand === "") return describeAlertDestination(chatState);
      if (subcommand !== "new" && subcommand !== "here") return "Send /topic, /topic new or /topic here.";
      if (chatState.configured.topicId !== undefined)
        return "The alerts topic is set in PURSER_TELEGRAM_TOPIC_ID. Change or remove it, and run `purser reload`.";
      const reply = subcommand === "new" ? createTopic(address, dependencies) : selectTopic(address, chatState);
      return reply.finally(wakeDispatcher);
    },
  };
}
