import { listSecrets, type Settings } from "../src/config/settings";
import type { AlertAction, AlertDocument } from "../src/domain/alerts/alert";
import type { FlowStore } from "../src/domain/flows/flow-store";
import { redactSecrets } from "../src/lib/logger";

export interface ReviewReference {
  flowId: string;
  waitInstanceId: string;
}

const FILE_NAME_PATTERN = /^review-(f\w+-\w+)-(w\w+)\.txt$/;

/** The inverse of the file name that `findDocument` generates. */
export function parseReviewFileName(fileName = ""): ReviewReference | undefined {
  const [, flowId, waitInstanceId] = FILE_NAME_PATTERN.exec(fileName) ?? [];
  return flowId && waitInstanceId ? { flowId, waitInstanceId } : undefined;
}

/** Loads a review's `details` when its message is sent, so that neither the outbox nor a webhook contains them. */
export class ReviewDocuments {
  constructor(
    private readonly flowStore: FlowStore,
    private readonly settings: Settings,
  ) {}

  /** Resolves with undefined unless `actions` has a review that has details and is still open. */
  async findDocument(actions: readonly AlertAction[] = []): Promise<AlertDocument | undefined> {
    const review = actions.find((action) => action.kind === "review");
    if (review?.kind !== "review" || !review.hasDetails) return undefined;
    const { flowId, waitInstanceId } = review;
    const details = await this.flowStore.readReviewDetails(flowId, waitInstanceId);
    if (details === undefined) return undefined;
    return {
      fileName: `review-${flowId}-${waitInstanceId}.txt`,
      content: redactSecrets(details, listSecrets(this.settings)),
    };
  }
}
