// Selects the alert for each change of a flow. Webhooks receive the fields, so they are copied one by one.
import type { Alert, AlertFields } from "../../contracts/alerts";
import type { FlowSummary, WaitSummary } from "../../contracts/alerts/flow-alerts";
import type { Flow, Wait } from "../../contracts/flows/flow";

// A larger batch of lost flows is reported in a single alert.
const MAX_INDIVIDUAL_LOST_ALERTS = 5;
const MAX_LISTED_LOST_FLOWS = 20;

const summarizeFlow = ({ flowId, controllerId, goal }: Flow): FlowSummary => ({ flowId, controllerId, goal });

function summarizeWait(wait: Wait): WaitSummary {
  switch (wait.kind) {
    case "scheduled-tick":
      return { kind: wait.kind, dueAt: wait.dueAt };
    case "human-review":
      return { kind: wait.kind };
    case "reply":
      return { kind: wait.kind, channel: wait.channel, peer: wait.peer };
    case "external-call":
      return { kind: wait.kind, serviceId: wait.serviceId };
    case "cross-agent-callback":
      return { kind: wait.kind, expectedAgentId: wait.expectedAgentId };
  }
}

/** Returns undefined unless `flow` has a `human-review` wait. It ignores `notifyPolicy.kind`. */
export function createReviewAlert(flow: Flow): Alert<"flow-review" | "flow-budget"> | undefined {
  const { waitJson: wait, budgetRequest, notifyPolicy } = flow;
  if (wait?.kind !== "human-review") return undefined;
  const fields = { ...summarizeFlow(flow), waitInstanceId: flow.waitInstanceId!, question: wait.question };
  if (budgetRequest) {
    const { window, capUsd, amountUsd } = budgetRequest;
    return { kind: "flow-budget", fields: { ...fields, window, capUsd, amountUsd } };
  }
  const topicId = wait.topicId ?? notifyPolicy.topicId;
  return {
    kind: "flow-review",
    fields: { ...fields, reviewerId: wait.reviewerId, topicId, detailsBytes: flow.detailsBytes },
  };
}

/** Returns undefined unless `notifyPolicy` includes waits. */
export function createWaitingAlert(flow: Flow, timezone: string): Alert<"flow-waiting"> | undefined {
  const { kind, topicId } = flow.notifyPolicy;
  if (!kind.startsWith("on-wait")) return undefined;
  const wait = summarizeWait(flow.waitJson!);
  return { kind: "flow-waiting", fields: { ...summarizeFlow(flow), wait, timezone, topicId } };
}

/** Returns undefined unless `notifyPolicy` includes terminal statuses, and for a lost flow, which has its own alert. */
export function createEndedAlert(flow: Flow): Alert<"flow-ended"> | undefined {
  const { failureReason, notifyPolicy } = flow;
  if (flow.status === "lost" || !notifyPolicy.kind.endsWith("terminal")) return undefined;
  const status = flow.status as AlertFields<"flow-ended">["status"];
  return {
    kind: "flow-ended",
    fields: { ...summarizeFlow(flow), status, failureReason, topicId: notifyPolicy.topicId },
  };
}

/** These ignore `notifyPolicy`, so they always reach the operator's alerts topic. */
export function createLostAlerts(lostFlows: Flow[], failureReason: string): Alert<"flow-lost">[] {
  const groups = lostFlows.length > MAX_INDIVIDUAL_LOST_ALERTS ? [lostFlows] : lostFlows.map((flow) => [flow]);
  return groups.map((group) => ({
    kind: "flow-lost",
    fields: { lostCount: group.length, flows: group.slice(0, MAX_LISTED_LOST_FLOWS).map(summarizeFlow), failureReason },
  }));
}
