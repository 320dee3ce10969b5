import type { Message } from "grammy/types";
import type { WriteOperation } from "../../src/db/store";
import { pinSchema } from "../../src/domain/auth/pin";
import type { FlowWaker } from "../../src/domain/flows/flow-waker";
import type { BudgetWindows } from "../../src/domain/spend/budget-windows";
import { type Clock, MINUTE_MS, SECOND_MS } from "../../src/lib/clock";
import type { Logger } from "../../src/lib/logger";
import { SlidingWindowRateLimiter } from "../../src/lib/sliding-window-rate-limiter";
import { formatInline } from "../../src/lib/text";
import { formatTime } from "../../src/lib/time-zone";
import type { CommandRegistry } from "../commands/command-registry";
import { type FreezeDependencies, freezeTarget } from "../commands/freeze";
import type { AlertsTopic } from "../state/alerts-topic";
import type { ChatState } from "../state/chat-state";
import type { HandledUpdates } from "../state/handled-updates";
import type { Pairing } from "../state/pairing";
import type { BotApi } from "../telegram/bot-api";
import { getChatAddress, isGroupChat } from "../telegram/chat-address";
import { type CommandSender, isAnonymousSender, isForwardedMessage } from "../telegram/command-sender";
import { explainError, joinLines } from "../telegram/formatting";
import { parseCommand, type ParsedCommand } from "./command-parser";
import { toMessageOrigin } from "./flow-identity";
import { containsPin, removePin } from "./pin-detection";
import type { PinKeypads } from "./pin-keypads";
import type { Responder } from "./responder";
import type { ReviewComments } from "./review-comments";

const MAX_COMMAND_AGE_MS = 10 * MINUTE_MS;
// Matches, for example, /freez, /freeze_all and /frezze.
const MISSPELLED_FREEZE_PATTERN = /^fr[ei]+[sz]/;

export interface MessageHandlerDependencies extends FreezeDependencies {
  clock: Clock;
  log: Logger;
  windows: BudgetWindows;
  flowWaker: FlowWaker;
  api: BotApi;
  chatState: ChatState;
  handledUpdates: HandledUpdates;
  pairing: Pairing;
  alertsTopic: AlertsTopic;
  commandRegistry: CommandRegistry;
  keypads: PinKeypads;
  responder: Responder;
  reviewComments: ReviewComments;
  wakeDispatcher: () => void;
}

/** Authorizes an incoming message and routes it to a command, to pairing, or to the flows that wait for a reply. */
export class MessageHandler {
  /** Limits the log lines and replies about rejected commands, for each user and chat. */
  private readonly rejectionRateLimiter: SlidingWindowRateLimiter;

  constructor(private readonly dependencies: MessageHandlerDependencies) {
    this.rejectionRateLimiter = new SlidingWindowRateLimiter(dependencies.clock, 1, MINUTE_MS);
  }

  /**
   * A /freeze blocks admission synchronously. Resolves after the message's writes have committed. `maxAgeMs` is an
   * upper bound on how long the message was queued at Telegram.
   */
  async handleMessage(message: Message, maxAgeMs: number): Promise<void> {
    const { clock, api, chatState, handledUpdates, alertsTopic, keypads, responder, reviewComments } =
      this.dependencies;
    if (message.migrate_to_chat_id !== undefined) {
      await chatState.recordMigration({ fromChatId: message.chat.id, toChatId: message.migrate_to_chat_id });
      return;
    }
    if (message.forum_topic_created) return alertsTopic.handleTopicCreated(message);

    // Telegram may restart update ids after an idle week, so a replay is recognised by chat and message id. The key
    // includes the bot's id, because a private chat has the same id with every bot and restarts its message ids at 1.
    const markHandled = handledUpdates.claimKey(`message ${api.botUser?.id} ${message.chat.id} ${message.message_id}`);
    if (!markHandled) return;
    const ownUsername = api.botUser?.username.toLowerCase();
    const command = parseCommand(message, ownUsername);
    const isForAnotherBot = command?.botUsername !== undefined && command.botUsername !== ownUsername;
    if (isForAnotherBot) return;
    if (isAnonymousSender(message) || isForwardedMessage(message)) return this.rejectMessage(message, command);

    const sender = { userId: message.from!.id, address: getChatAddress(message) };
    if (command && this.hasValidPairingCode(command)) return this.pairSender(command.argumentText, sender, markHandled);
    const isOperator = chatState.operatorIds.includes(sender.userId);
    const isPinMessage = keypads.hasKeypadForUser(sender.userId) && pinSchema.safeParse(message.text?.trim()).success;
    if (isOperator && (isPinMessage || (command && containsPin(command)))) {
      const isFreeze = command?.name === "freeze";
      this.deletePinMessage(message, sender, isFreeze ? "Freezing takes no PIN." : "Nothing was done.");
      if (!isFreeze) return handledUpdates.commitClaim(markHandled);
      command.argumentText = removePin(command.argumentText);
    }
    if (command && this.isKnownCommand(command)) {
      if (!isOperator) return this.rejectMessage(message, command);
      // `message.date` alone would expire every command on a machine whose clock is ahead of Telegram's.
      const ageMs = Math.min(maxAgeMs, clock.now() - message.date * SECOND_MS);
      return this.executeCommand(command, ageMs, sender, markHandled);
    }

    const { text, reply_to_message: repliedMessage } = message;
    const isCommentCandidate = isOperator && !command && repliedMessage && repliedMessage.from?.id === api.botUser?.id;
    const review = isCommentCandidate ? reviewComments.findReview(repliedMessage) : undefined;
    if (review && text !== undefined) {
      const reply = reviewComments.saveComment(review, sender.userId, text, markHandled);
      responder.sendResult(sender, () => reply);
      // `sendResult` reports a failure to the sender.
      return void (await Promise.allSettled([reply]));
    }

    const hasResumedFlow = await this.deliverToFlows(message, sender, markHandled);
    if (command && isOperator && !hasResumedFlow && this.isAddressedToPurser(command, sender)) {
      const hint = `There is no command /${formatInline(command.name, 32)}, so nothing was done. /freeze stops all paid calls, and /help lists the rest.`;
      responder.sendText(sender, hint);
    }
  }

  private isKnownCommand({ name }: ParsedCommand): boolean {
    return name === "freeze" || this.dependencies.commandRegistry.findCommand(name) !== undefined;
  }

  private hasValidPairingCode({ name, argumentText }: ParsedCommand): boolean {
    return name === "start" && this.dependencies.pairing.isValidCode(argumentText);
  }

  /** An unknown command in a group may be for another bot, so it gets a reply only if it is likely to be for Purser. */
  private isAddressedToPurser({ name, botUsername }: ParsedCommand, { address }: CommandSender): boolean {
    const { chatId, topicId } = this.dependencies.chatState;
    const isInAlertsTopic = address.chatId === chatId && address.topicId === topicId;
    return (
      !isGroupChat(address.chatId) ||
      isInAlertsTopic ||
      botUsername !== undefined ||
      MISSPELLED_FREEZE_PATTERN.test(name)
    );
  }

  private async executeCommand(
    { name, argumentText }: ParsedCommand,
    ageMs: number,
    sender: CommandSender,
    markHandled: WriteOperation<void>,
  ): Promise<void> {
    const { clock, windows, handledUpdates, commandRegistry, responder } = this.dependencies;
    if (name === "freeze")
      return responder.sendText(sender, await freezeTarget(this.dependencies, argumentText, sender, markHandled));

    await handledUpdates.commitClaim(markHandled);
    const command = commandRegistry.findCommand(name)!;
    const { changesState } = command;
    if (
      (typeof changesState === "function" ? changesState(argumentText) : changesState) &&
      ageMs > MAX_COMMAND_AGE_MS
    ) {
      const sentTime = formatTime(clock.now() - ageMs, windows.timeZone);
      const text = `Your /${name} of ${sentTime} has only now arrived, so it was not carried out. Send it again if you still need it.`;
      return responder.sendText(sender, text);
    }
    responder.sendResult(sender, () => command.run(argumentText, sender));
  }

  /**
   * Resolves with whether the message resumed a flow. It is marked as handled in either case, so that a replay of it
   * cannot resume a later wait.
   */
  private async deliverToFlows(
    message: Message,
    sender: CommandSender,
    markHandled: WriteOperation<void>,
  ): Promise<boolean> {
    const { health, flowWaker, chatState, responder } = this.dependencies;
    const text = message.text ?? message.caption;
    if (text === undefined) return false;
    const { id, username } = message.from!;
    const isHomeChat = message.chat.id === chatState.chatId;
    const origin = toMessageOrigin({ ...sender.address, isHomeChat, from: { id, username } });
    try {
      return (await flowWaker.deliverMessage(origin, text, markHandled)).length > 0;
    } catch (error) {
      const warning = `⚠️ Your reply was not delivered, so please send it again later. ${explainError(error, health)}`;
      if (await flowWaker.mayHaveWaitingFlow(origin)) responder.sendText(sender, warning);
      return false;
    }
  }

  private async pairSender(code: string, sender: CommandSender, markHandled: WriteOperation<void>): Promise<void> {
    const { chatState, pairing, responder, wakeDispatcher } = this.dependencies;
    const previousOperatorIds = chatState.operatorIds;
    if (!(await pairing.redeemCode(code, sender, markHandled))) return;
    wakeDispatcher();

    const { operatorIds, chatId, configured } = chatState;
    const confirmation = joinLines(
      "✅ Paired with Purser.",
      operatorIds.includes(sender.userId)
        ? "You can now command it: /freeze stops all paid calls, and /help lists the rest."
        : `To command it, add your user id, ${sender.userId}, to PURSER_TELEGRAM_OPERATORS.`,
      chatId === sender.address.chatId
        ? "Alerts will arrive in this chat."
        : `Alerts still go to chat ${configured.chatId}, which is set in PURSER_TELEGRAM_CHAT_ID.`,
    );
    responder.sendText(sender, confirmation);
    const warning = `🔐 Telegram user ${sender.userId} was paired with Purser, so your commands are no longer accepted. If you did not do this, someone else has its admin token.`;
    for (const userId of previousOperatorIds)
      if (!operatorIds.includes(userId)) responder.sendText({ address: { chatId: userId } }, warning);
  }

  private deletePinMessage({ chat, message_id }: Message, sender: CommandSender, replyPrefix: string): void {
    const { api, responder } = this.dependencies;
    responder.sendResult(sender, async () => {
      const isDeleted = await api.tryCallMethod("deleteMessage", { chat_id: chat.id, message_id });
      return `${replyPrefix} Enter the PIN only on the keypad's buttons. ${isDeleted ? "Your message was deleted." : "Please delete your message."} If it was the PIN and others saw it, change it with \`purser pin set\`.`;
    });
  }

  /**
   * Logs a rejected command. It replies only if the sender may be an operator, who could otherwise assume that an
   * ignored /freeze had taken effect.
   */
  private rejectMessage(message: Message, command: ParsedCommand | undefined): void {
    const { log, chatState, responder } = this.dependencies;
    if (!command || !this.isKnownCommand(command)) return;
    const { chat, from } = message;
    const rateLimitKey = `${from?.id} ${chat.id}`;
    if (this.rejectionRateLimiter.getDelayMs(rateLimitKey) > 0) return;
    this.rejectionRateLimiter.consume(rateLimitKey);

    let reason: string | undefined;
    if (isAnonymousSender(message)) {
      if (chat.id === chatState.chatId || this.hasValidPairingCode(command))
        reason = 'it was sent anonymously. Turn off "Remain anonymous", or use your private chat with the bot';
    } else if (chatState.operatorIds.includes(from!.id)) reason = "it was forwarded. Type it yourself";
    log.info(
      `Ignored /${command.name} from Telegram user ${from?.id} in chat ${chat.id}: ${reason ?? "not an operator"}.`,
    );
    if (reason)
      responder.sendText({ address: getChatAddress(message) }, `That command did nothing, because ${reason}.`);
  }
}
