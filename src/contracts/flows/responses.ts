import { z } from "zod";
import { integerSchema, timestampSchema } from "../common";
import { renderedPlanSchema } from "../plans";
import { FLOW_STATUSES, WAIT_KINDS } from "./constants";
import { notifyPolicySchema, reviewSchema, waitSchema } from "./requests";

const flowStatusSchema = z.enum(FLOW_STATUSES);
const waitKindSchema = z.enum(WAIT_KINDS);
const nullableStringSchema = z.string().nullable();

const baseWakeSchema = z.object({
  kind: waitKindSchema,
  waitInstanceId: z.string(),
  at: timestampSchema,
  /** The flow's `currentStep` during the wait. */
  step: nullableStringSchema,
  /** Such as `dueWake`, `callback`, `top-up`, `admin`, `agent:scout` or `telegram:12345`. */
  by: z.string(),
  /** Absent after a top-up, so that a controller cannot interpret it as approval of the work. */
  verdict: reviewSchema.shape.verdict.optional(),
  /** The reviewer's comment on `verdict`. */
  comment: z.string().optional(),
  /** The text of the reply that ended the wait. */
  text: z.string().optional(),
  /** The `payload` of the callback that ended the wait. */
  payload: z.unknown(),
});

const wakeSchema = baseWakeSchema.extend({
  /** Only after a budget wait: the flow's `wake` from before it was parked. */
  earlier: baseWakeSchema.nullable().optional(),
});

const budgetRequestSchema = z.object({
  window: z.string(),
  capUsd: z.number(),
  amountUsd: z.number(),
  /** The scope of the cap. Absent if it is the flow's own. */
  scope: z.string().optional(),
  /** When the cap's window resets, which resumes the flow. Absent for a lifetime cap. */
  resetsAt: timestampSchema.optional(),
});

export const flowStubSchema = z.object({ flowId: z.string(), status: flowStatusSchema, revision: integerSchema });

export const flowSchema = flowStubSchema.extend({
  controllerId: z.string(),
  controllerInstanceId: nullableStringSchema,
  ownerKey: z.string(),
  idempotencyKey: z.string(),
  goal: z.string(),
  currentStep: nullableStringSchema,
  stateJson: z.record(z.unknown()),
  waitJson: waitSchema.nullable(),
  waitInstanceId: nullableStringSchema,
  waitingSince: timestampSchema.nullable(),
  /** Null until a wait has ended, and again once the controller begins the next one. */
  wake: wakeSchema.nullable(),
  /** Set from a wake until the controller's next heartbeat. */
  awaitsHeartbeat: z.literal(true).optional(),
  /** Set while the open wait is the step `currentStep` of `flows.run`: its index among the function's steps. */
  waitStepIndex: integerSchema.optional(),
  /** Set if the function of `flows.run` returned undefined, for which `result` is null. */
  isResultUndefined: z.literal(true).optional(),
  budgetRequest: budgetRequestSchema.nullable(),
  /** The size of the open review's `details`, if it has any. */
  detailsBytes: integerSchema.optional(),
  /** Set on a successor: the flow that it retries, and who asked for that. */
  retryOf: z.string().optional(),
  retriedBy: z.string().optional(),
  /** Set once the flow has been retried. */
  successorId: z.string().optional(),
  /** Set on the first flow of a chain of retries: the flow that its keys resolve to. */
  latestSuccessorId: z.string().optional(),
  /** When its state, result, wake and steps were deleted. */
  prunedAt: timestampSchema.optional(),
  /** Set if pruning deleted a `result` other than null. */
  isResultPruned: z.literal(true).optional(),
  notifyPolicy: notifyPolicySchema,
  result: z.unknown(),
  failureReason: nullableStringSchema,
  cancelRequestedAt: timestampSchema.nullable(),
  cancelRequestedBy: nullableStringSchema,
  createdAt: timestampSchema,
  updatedAt: timestampSchema,
  heartbeatAt: timestampSchema,
  endedAt: timestampSchema.nullable(),
  /** The `requestId` of the latest change. A retry of that request succeeds without side effects. */
  lastRequestId: nullableStringSchema,
  /** The `seq` of the flow's latest audit event. */
  eventSeq: integerSchema,
});

export const flowCostSchema = z.object({
  /** Includes top-ups. */
  budgetUsd: z.number().nullable(),
  costUsd: z.number(),
  heldUsd: z.number(),
});

export const flowRecordSchema = flowSchema.merge(flowCostSchema).describe("The flow");

export const flowRecordOrStubSchema = z
  .union([flowRecordSchema, flowStubSchema])
  .describe("The flow. Callers other than its controller and the admin get only flowId, status and revision.");

export const reviewedFlowSchema = flowRecordSchema
  .extend({ plan: renderedPlanSchema.optional() })
  .describe("The flow. If it has exhausted its budget, approval returns a top-up plan whose commit resumes it.");

export const pruneResultSchema = z
  .object({
    before: timestampSchema,
    flowCount: integerSchema,
    stepCount: integerSchema,
    freedBytes: integerSchema,
    /** Pass it as `after` to continue. Null once every flow has been examined. */
    next: integerSchema.nullable(),
  })
  .describe("What this request pruned, or would prune if dryRun is set");

export const wokenFlowsSchema = z.object({ flows: z.array(flowStubSchema) }).describe("The resumed flows");

/** Excludes initiatives, which have their own digest. */
export const flowOverviewSchema = z.object({
  live: integerSchema,
  /** The ten oldest flows in a `human-review` wait. */
  needSomeone: z.array(
    z.object({
      flowId: z.string(),
      controllerId: z.string(),
      goal: z.string(),
      question: z.string(),
      waitInstanceId: z.string(),
    }),
  ),
  needSomeoneCount: integerSchema,
});

export const flowPageSchema = z
  .object({
    flows: z.array(flowRecordSchema),
    /** Null on the last page. */
    next: nullableStringSchema,
  })
  .describe("A page of flows");

const eventSchema = z.object({
  seq: integerSchema,
  at: timestampSchema,
  flowId: z.string(),
  revision: integerSchema,
  currentStep: nullableStringSchema,
  from_status: flowStatusSchema.nullable(),
  to_status: flowStatusSchema,
  /** The wait that this change began, ended or happened in. */
  waitKind: waitKindSchema.nullable(),
  controllerId: z.string(),
  op: z.enum([
    "create",
    "start",
    "wait",
    "resume",
    "state",
    "ping",
    "finish",
    "fail",
    "cancel-request",
    "cancel",
    "mark-lost",
  ]),
});

export const eventPageSchema = z
  .object({
    events: z.array(eventSchema),
    /** Pass it as `after` to get the next page. */
    next: integerSchema,
  })
  .describe("A page of events");
