// The reference model of flow transitions. It shares no code with the worker.

const isTerminal = ({ status }) => ["succeeded", "failed", "cancelled"].includes(status);

/** Applies `operation` to `flow` and returns true, or returns false if the worker is expected to reject it. */
export function applyFlowOperation(flow, operation, { expectedRevision, waitJson }) {
  if (isTerminal(flow)) return false;
  if (operation === "cancel-request") {
    if (!flow.cancelRequested) Object.assign(flow, { cancelRequested: true, revision: flow.revision + 1 });
    return true;
  }
  if (expectedRevision !== flow.revision) return false;

  const { status, cancelRequested } = flow;
  const nextStatus = {
    start: !cancelRequested && status !== "waiting" && "running",
    wait: !cancelRequested && status === "running" && "waiting",
    resume: status === "waiting" && "running",
    state: status,
    finish: status === "running" && "succeeded",
    fail: status !== "queued" && "failed",
    cancel: cancelRequested && "cancelled",
  }[operation];
  if (!nextStatus) return false;
  Object.assign(flow, { status: nextStatus, revision: flow.revision + 1 });
  if (operation === "wait") flow.dueAt = waitJson.dueAt;
  return true;
}

export function wakeIfDue(flow, now) {
  if (flow.status === "waiting" && flow.dueAt <= now)
    Object.assign(flow, { status: "running", revision: flow.revision + 1 });
}

export const canChargeFlow = (flow, agent) =>
  flow.agent === agent && flow.status === "running" && !flow.cancelRequested;
