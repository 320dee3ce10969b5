// Derives the indexed columns `state`, `timer` and `timer_at` from a flow.
import { INITIATIVE_TRACKER } from "../../contracts/common";
import { type Flow, isLive, WAIT_KINDS } from "../../contracts/flows/flow";

/** A flow's state is its status, or the kind of its wait while it is waiting. */
export const LIVE_STATES = ["queued", "running", ...WAIT_KINDS] as const;

/**
 * One timer per live state, `deadline` for an `external-call` wait that has a deadline, and `woken` for a running flow
 * whose controller has sent no heartbeat since its wake.
 */
export const FLOW_TIMERS = [...LIVE_STATES, "deadline", "woken"] as const;
export type FlowTimer = (typeof FLOW_TIMERS)[number];

export const getFlowState = (flow: Flow): string => flow.waitJson?.kind ?? flow.status;

/** Returns null for a flow that cannot time out: a terminal one, or an initiative. */
export function getTimer(flow: Flow): FlowTimer | null {
  if (!isLive(flow) || flow.controllerId === INITIATIVE_TRACKER) return null;
  if (flow.status === "running" && flow.awaitsHeartbeat) return "woken";
  if (flow.budgetRequest?.resetsAt !== undefined) return "scheduled-tick";
  const wait = flow.waitJson;
  return wait?.kind === "external-call" && wait.deadline !== undefined ? "deadline" : (getFlowState(flow) as FlowTimer);
}

/** Returns the due time of a `scheduled-tick`, and otherwise the time from which the timeout is measured. */
export function getTimerTimestamp(flow: Flow): number {
  const { status, waitJson: wait, budgetRequest, waitingSince, heartbeatAt, createdAt } = flow;
  if (budgetRequest?.resetsAt !== undefined) return budgetRequest.resetsAt;
  if (wait?.kind === "scheduled-tick") return wait.dueAt;
  if (wait?.kind === "external-call" && wait.deadline !== undefined) return wait.deadline;
  return waitingSince ?? (status === "queued" ? createdAt : heartbeatAt);
}
