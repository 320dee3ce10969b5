import type { JSX } from "preact";
import type { FlowRecord, FlowStatus, WaitKind } from "../../../contracts/flows/flow";
import { Badge, type Tone } from "../../components/layout";
import { formatLabel } from "../../lib/format";

const STATUS_TONES: Record<FlowStatus, Tone> = {
  queued: "neutral",
  running: "info",
  waiting: "neutral",
  succeeded: "success",
  failed: "danger",
  cancelled: "neutral",
  lost: "danger",
};

/** Each completes the phrase "Waiting for". */
export const WAIT_DESCRIPTIONS: Record<WaitKind, string> = {
  "scheduled-tick": "a set time",
  "human-review": "a review",
  reply: "a reply",
  "external-call": "a callback",
  "cross-agent-callback": "another agent",
};

export function FlowStatusBadge({ flow }: { flow: FlowRecord }): JSX.Element {
  const { status, waitJson, budgetRequest, cancelRequestedAt, endedAt } = flow;
  if (endedAt === null && cancelRequestedAt !== null) return <Badge tone="warning">Cancelling</Badge>;
  if (status !== "waiting" || !waitJson) return <Badge tone={STATUS_TONES[status]}>{formatLabel(status)}</Badge>;
  if (waitJson.kind === "human-review")
    return <Badge tone="warning">{budgetRequest ? "Needs a top-up" : "Needs a review"}</Badge>;
  return <Badge>Waiting for {WAIT_DESCRIPTIONS[waitJson.kind]}</Badge>;
}
