import type { JSX } from "preact";
import { buildPath } from "../../../client/base-connection";
import { type FlowRecord, isLive, RETRYABLE_STATUSES, type Verdict } from "../../../contracts/flows/flow";
import type { RenderedPlan } from "../../../contracts/plans";
import { Button } from "../../components/button";
import { FormDialog, showDialog } from "../../components/dialog";
import { TextAreaField } from "../../components/fields";
import { showSuccess } from "../../components/toast";
import { showPlan } from "../../dialogs/plan-dialog";
import { connection } from "../../lib/api";
import { readText } from "../../lib/form-values";
import { buildHref, navigateTo } from "../../lib/route";

/** The dialog keeps the `flow` that it opened with, so that a verdict never answers a later question. */
function ReviewDialog({
  flow,
  question,
  verdict,
}: {
  flow: FlowRecord;
  question: string;
  verdict: Verdict;
}): JSX.Element {
  const label = verdict === "approved" ? "Approve" : "Reject";
  async function submitReview(form: FormData): Promise<void> {
    const body = { waitInstanceId: flow.waitInstanceId, verdict, comment: readText(form, "comment") || undefined };
    const { plan } = await connection.post<{ plan?: RenderedPlan }>(buildPath`/flows/${flow.flowId}/review`, body);
    if (plan) showPlan("Confirm top-up", plan);
    else showSuccess(`The review is ${verdict}.`);
  }
  return (
    <FormDialog
      title={`${label} the review`}
      submitLabel={label}
      isDestructive={verdict === "rejected"}
      onSubmit={submitReview}
    >
      <p class="multiline">{question}</p>
      <TextAreaField label="Comment" name="comment" hint="Optional. The flow receives it with the verdict." />
    </FormDialog>
  );
}

export function ReviewButtons({ flow, question }: { flow: FlowRecord; question: string }): JSX.Element {
  const showReviewDialog = (verdict: Verdict): void =>
    showDialog(<ReviewDialog flow={flow} question={question} verdict={verdict} />);
  return (
    <div class="actions">
      <Button variant="primary" icon="check" onClick={() => showReviewDialog("approved")}>
        Approve
      </Button>
      <Button onClick={() => showReviewDialog("rejected")}>Reject</Button>
    </div>
  );
}

function CancelDialog({ flowId }: { flowId: string }): JSX.Element {
  async function requestCancel(): Promise<void> {
    await connection.post(buildPath`/flows/${flowId}/cancel-request`);
    showSuccess("Cancellation is requested.");
  }
  return (
    <FormDialog title="Stop this flow?" submitLabel="Stop flow" isDestructive onSubmit={requestCancel}>
      <p>Its steps, waits and spending stop at once. A cancelled flow cannot be resumed.</p>
    </FormDialog>
  );
}

async function retryFlow(flowId: string): Promise<void> {
  const successor = await connection.post<FlowRecord>(buildPath`/flows/${flowId}/retry`);
  navigateTo(buildHref("flows", { id: successor.flowId }));
  showSuccess("This flow continues the one that you retried.");
}

/** An initiative is stored as a flow, which only the initiative's own routes change. */
export const findInitiativeId = ({ controllerId, ownerKey }: FlowRecord): string | undefined =>
  controllerId === "InitiativeTracker" ? ownerKey.replace("initiative:", "") : undefined;

export function FlowActions({ flow }: { flow: FlowRecord }): JSX.Element | null {
  const { flowId, status, cancelRequestedAt, successorId } = flow;
  if (RETRYABLE_STATUSES.includes(status) && !successorId)
    return (
      <Button variant="primary" icon="refresh" onClick={() => retryFlow(flowId)}>
        Retry
      </Button>
    );
  if (!isLive(flow) || cancelRequestedAt !== null) return null;
  return (
    <Button variant="danger-text" onClick={() => showDialog(<CancelDialog flowId={flowId} />)}>
      Cancel flow
    </Button>
  );
}
