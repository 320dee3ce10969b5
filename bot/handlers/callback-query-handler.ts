import type { CallbackQuery, Message } from "grammy/types";
import type { PlanInput } from "../../src/contracts/plans";
import type { WriteOperation } from "../../src/db/store";
import { ADMIN_CALLER } from "../../src/domain/auth/agents";
import type { FlowRetrier } from "../../src/domain/flows/flow-retrier";
import type { FlowWaker } from "../../src/domain/flows/flow-waker";
import { formatScope } from "../../src/domain/alerts/templates/operator-terms";
import { isTagScope, type Scope } from "../../src/domain/spend/scope";
import { formatInline } from "../../src/lib/text";
import { type FreezeDependencies, freezeTarget } from "../commands/freeze";
import type { ButtonAction, ButtonRegistry } from "../state/button-registry";
import type { ChatState } from "../state/chat-state";
import type { HandledUpdates } from "../state/handled-updates";
import { type ChatAddress, getChatAddress, isGroupChat } from "../telegram/chat-address";
import { type CommandSender, getActorName, isAnonymousSender } from "../telegram/command-sender";
import { explainError } from "../telegram/formatting";
import type { Messenger } from "../telegram/messenger";
import { toReviewer } from "./flow-identity";
import { isKeypadData, type PinKeypads } from "./pin-keypads";
import type { Responder } from "./responder";

export interface CallbackQueryHandlerDependencies extends FreezeDependencies {
  flowWaker: FlowWaker;
  flowRetrier: FlowRetrier;
  messenger: Messenger;
  chatState: ChatState;
  handledUpdates: HandledUpdates;
  buttonRegistry: ButtonRegistry;
  keypads: PinKeypads;
  responder: Responder;
}

/** Authorizes a button press and executes the button's action. */
export class CallbackQueryHandler {
  constructor(private readonly dependencies: CallbackQueryHandlerDependencies) {}

  /** A Freeze button blocks admission synchronously. Resolves after the query's writes have committed. */
  async handleQuery(query: CallbackQuery): Promise<void> {
    const { chatState, handledUpdates, buttonRegistry, keypads, responder } = this.dependencies;
    const { id, from, data = "" } = query;

    // Any chat member can press a message's buttons, and a client can send arbitrary `data`.
    if (isAnonymousSender(query) || !chatState.operatorIds.includes(from.id))
      return this.showToast(query, "Only Purser's operators can use this.");
    if (isKeypadData(data)) return responder.runInBackground(keypads.handleKeyPress(data, id, from.id));
    const action = buttonRegistry.findAction(data);
    if (!action)
      return this.showToast(query, "This button is too old, and did nothing. Use a command instead: see /help.");
    const markHandled = handledUpdates.claimKey(`press ${id}`);
    if (!markHandled) return;

    const sender: CommandSender = { userId: from.id, address: this.getReplyAddress(query) };
    if (action.kind === "freeze") return this.freezeScope(query, action.scope, sender, markHandled);
    await Promise.all([this.executeAction(query, action, sender), handledUpdates.commitClaim(markHandled)]);
  }

  private async executeAction(
    query: CallbackQuery,
    action: Exclude<ButtonAction, { kind: "freeze" }>,
    sender: CommandSender,
  ): Promise<void> {
    const { health, messenger, responder } = this.dependencies;
    if (action.kind === "plan") return this.openPlan(query, action.request, sender);
    try {
      await (action.kind === "retry"
        ? this.retryFlow(query, action.flowId, sender)
        : this.submitReview(query, action, sender));
    } catch (error) {
      responder.runInBackground(messenger.showToast(query.id, explainError(error, health), { isModal: true }));
    }
  }

  /** The alert is not edited, since it may have the buttons of other flows. */
  private async retryFlow(query: CallbackQuery, flowId: string, sender: CommandSender): Promise<void> {
    const { flowRetrier, responder } = this.dependencies;
    const { flow, created } = await flowRetrier.retry(ADMIN_CALLER, flowId, getActorName(sender));
    if (!created) return this.showToast(query, `Already retried as ${flow.flowId}, which is ${flow.status}.`);
    const outcome = `🔁 Flow ${flowId} is retried as ${flow.flowId}.`;
    this.showToast(query, outcome);
    responder.sendText(sender, `${outcome} It continues, with no new money, when ${flow.controllerId} next runs it.`);
  }

  /** An inaccessible message has `date` 0 and no topic id. In the alerts group it is assumed to be in the alerts topic. */
  private getReplyAddress({ message, from }: CallbackQuery): ChatAddress {
    if (!message) return { chatId: from.id };
    const { chatId, topicId } = this.dependencies.chatState;
    const address = getChatAddress(message as Message);
    const isAlertsGroup = address.chatId === chatId && isGroupChat(chatId);
    return message.date === 0 && isAlertsGroup ? { chatId, topicId: address.topicId ?? topicId } : address;
  }

  /** A Freeze button is single-use, so that a late second press cannot revert an unfreeze. That press gets a new button. */
  private async freezeScope(
    query: CallbackQuery,
    scope: string,
    sender: CommandSender,
    markHandled: WriteOperation<void>,
  ): Promise<void> {
    const { freezes, handledUpdates, responder } = this.dependencies;
    const markButtonUsed = handledUpdates.claimKey(`button ${query.data}`);
    if (markButtonUsed) {
      // Parsing a tag's value, which a caller chose, could select other scopes.
      const target = isTagScope(scope) ? { scopes: [scope] } : scope;
      const replyText = await freezeTarget(this.dependencies, target, sender, (transaction) => {
        markHandled(transaction);
        markButtonUsed(transaction);
      });
      responder.sendText(sender, replyText);
      return this.showToast(query, replyText.split("\n")[0]);
    }
    if (freezes.isFrozen(scope as Scope)) this.showToast(query, `🧊 Already frozen: ${scope}.`);
    else {
      const text = `⚠️ That button had been used, and ${formatScope(scope)} can still spend. To stop it again, press this one.`;
      responder.sendResult(sender, () => ({ text, actions: [{ kind: "freeze", scope }] }));
      this.showToast(query, "That button had been used, and did nothing.");
    }
    await handledUpdates.commitClaim(markHandled);
  }

  private openPlan(query: CallbackQuery, plan: PlanInput, sender: CommandSender): void {
    const { keypads, responder } = this.dependencies;
    const sourceKey = `${sender.userId} ${query.data}`;
    const isAlreadyOpen = keypads.hasKeypadForSource(sourceKey);
    this.showToast(query, isAlreadyOpen ? "Its keypad is already open, further down." : undefined);
    responder.sendResult(sender, () => ({ plan }), sourceKey);
  }

  private async submitReview(
    query: CallbackQuery,
    { flowId, waitInstanceId, approve }: Extract<ButtonAction, { kind: "review" }>,
    sender: CommandSender,
  ): Promise<void> {
    const { flowWaker, buttonRegistry, messenger, responder } = this.dependencies;
    const { id, username, first_name } = query.from;
    const verdict = approve ? "approved" : "rejected";
    const comment = buttonRegistry.findComment(id, waitInstanceId);
    const reviewer = toReviewer({ id, username });
    const result = await flowWaker.review({ flowId, waitInstanceId, verdict, comment, reviewer });
    if (result.kind === "top-up") return this.openPlan(query, result.request, sender);

    const reviewerName = formatInline(first_name ?? String(id), 40);
    const outcome = `${approve ? "✅ Approved" : "❌ Rejected"} by ${reviewerName}${comment ? ", with a comment" : ""}. Flow ${flowId} has been resumed.`;
    const { message_id: messageId, text } = (query.message ?? {}) as Partial<Message>;
    this.showToast(query, outcome);
    responder.runInBackground(messenger.appendOutcome(sender.address, { messageId, text }, outcome));
  }

  private showToast({ id }: CallbackQuery, text?: string): void {
    const { messenger, responder } = this.dependencies;
    responder.runInBackground(messenger.showToast(id, text));
  }
}
