import type { Message } from "grammy/types";
import type { Store, WriteOperation } from "../../src/db/store";
import type { FlowStore } from "../../src/domain/flows/flow-store";
import { quoteInline } from "../../src/lib/text";
import type { CommandResult } from "../commands/command";
import { parseReviewFileName, type ReviewReference } from "../review-documents";
import type { ButtonRegistry } from "../state/button-registry";

const MAX_QUOTED_LENGTH = 200;

export interface ReviewCommentsDependencies {
  store: Store;
  flowStore: FlowStore;
  buttonRegistry: ButtonRegistry;
}

/** An operator's reply to a review is a comment. Only a button gives the verdict, so no wording can be misread as one. */
export class ReviewComments {
  constructor(private readonly dependencies: ReviewCommentsDependencies) {}

  /** Returns the review whose buttons or details `botMessage` carries. */
  findReview(botMessage: Pick<Message, "reply_markup" | "document">): ReviewReference | undefined {
    const button = botMessage.reply_markup?.inline_keyboard[0]?.[0];
    const action =
      button && "callback_data" in button && this.dependencies.buttonRegistry.findAction(button.callback_data);
    return action && action.kind === "review" ? action : parseReviewFileName(botMessage.document?.file_name);
  }

  /** Resolves with the reply to send, after the commit. */
  saveComment(
    { flowId, waitInstanceId }: ReviewReference,
    userId: number,
    comment: string,
    markHandled: WriteOperation<void>,
  ): Promise<CommandResult> {
    const { store, flowStore, buttonRegistry } = this.dependencies;
    return store.write((transaction): CommandResult => {
      markHandled(transaction);
      const flow = flowStore.find(flowId);
      if (flow?.waitInstanceId !== waitInstanceId)
        return `That review of flow ${flowId} is over, so your comment was not saved.`;
      buttonRegistry.saveComment(transaction, userId, waitInstanceId, comment);
      return {
        text: `💬 Flow ${flowId} gets your comment when you press Approve or Reject: ${quoteInline(comment, MAX_QUOTED_LENGTH)}`,
        actions: [{ kind: "review", flowId, waitInstanceId }],
      };
    });
  }
}
