import { type Flow, type FlowOperation, type FlowStatus, LIVE_STATUSES } from "../../contracts/flows/flow";
import { PurserError } from "../../lib/errors";

export type TransitionName = Exclude<FlowOperation, "create">;

const TRANSITIONS: Record<TransitionName, { from: readonly FlowStatus[]; to?: FlowStatus }> = {
  start: { from: ["queued", "running"], to: "running" },
  wait: { from: ["running"], to: "waiting" },
  resume: { from: ["waiting"], to: "running" },
  state: { from: LIVE_STATUSES },
  ping: { from: ["running"] },
  finish: { from: ["running"], to: "succeeded" },
  fail: { from: ["running", "waiting"], to: "failed" },
  "cancel-request": { from: LIVE_STATUSES },
  cancel: { from: LIVE_STATUSES, to: "cancelled" },
  "mark-lost": { from: LIVE_STATUSES, to: "lost" },
};

/** Returns the status after `operation`. Throws if `operation` is not allowed in the flow's current state. */
export function validateTransition(operation: TransitionName, { flowId, status, cancelRequestedAt }: Flow): FlowStatus {
  const { from, to = status } = TRANSITIONS[operation];
  if (cancelRequestedAt !== null && (operation === "start" || operation === "wait"))
    throw new PurserError(
      "cancel_requested",
      `Flow "${flowId}" has a cancel request, so it can end but not ${operation}.`,
    );
  if (!from.includes(status))
    throw new PurserError(
      "invalid_transition",
      `${operation} requires a flow that is ${from.join(" or ")}, but flow "${flowId}" is ${status}.`,
    );
  if (cancelRequestedAt === null && operation === "cancel")
    throw new PurserError("invalid_transition", `cancel requires a cancel-request, and flow "${flowId}" has none.`);
  return to;
}
