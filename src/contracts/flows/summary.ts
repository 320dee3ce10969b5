import type { FlowRecord } from "./flow";

// Each list names what is included, so that a new field is private by default.
const FLOW_FIELDS = [
  "flowId",
  "status",
  "revision",
  "controllerId",
  "ownerKey",
  "idempotencyKey",
  "goal",
  "currentStep",
  "waitingSince",
  "budgetRequest",
  "cancelRequestedAt",
  "cancelRequestedBy",
  "createdAt",
  "updatedAt",
  "heartbeatAt",
  "endedAt",
  "retryOf",
  "successorId",
  "prunedAt",
  "eventSeq",
  "budgetUsd",
  "costUsd",
  "heldUsd",
] as const;
const WAIT_FIELDS = ["kind", "question", "dueAt", "deadline", "serviceId", "expectedAgentId", "channel"];
const STEP_FIELDS = ["name", "kind", "status", "attempts", "durationMs", "endedAt", "costUsd"];
const WAKE_FIELDS = ["kind", "at", "step", "by", "verdict"];

/** What a dashboard viewer sees of a flow: no state, result, failure reason, review details or `correlationId`. */
export interface FlowSummary extends Pick<FlowRecord, (typeof FLOW_FIELDS)[number]> {
  waitJson: Partial<FlowRecord["waitJson"]>;
  wake: Partial<FlowRecord["wake"]>;
}

const pickFields = (source: object, fields: readonly string[]): object =>
  Object.fromEntries(Object.entries(source).filter(([field]) => fields.includes(field)));

export const toStepSummary = (step: object): object => pickFields(step, STEP_FIELDS);

export function toFlowSummary(flow: FlowRecord): FlowSummary {
  return {
    ...pickFields(flow, FLOW_FIELDS),
    waitJson: flow.waitJson && pickFields(flow.waitJson, WAIT_FIELDS),
    wake: flow.wake && pickFields(flow.wake, WAKE_FIELDS),
  } as FlowSummary;
}
