import { z } from "zod";

const flowSummarySchema = z.object({ flowId: z.string(), controllerId: z.string(), goal: z.string() });
export type FlowSummary = z.infer<typeof flowSummarySchema>;

const userIdSchema = z.union([z.string(), z.number()]);

/** Omits `correlationId`, which is a credential: anyone who has it can resume the wait. */
const waitSummarySchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("scheduled-tick"), dueAt: z.number() }),
  z.object({ kind: z.literal("human-review") }),
  z.object({ kind: z.literal("reply"), channel: z.string(), peer: userIdSchema }),
  z.object({ kind: z.literal("external-call"), serviceId: z.string() }),
  z.object({ kind: z.literal("cross-agent-callback"), expectedAgentId: z.string() }),
]);
export type WaitSummary = z.infer<typeof waitSummarySchema>;

const reviewSchema = flowSummarySchema.extend({ waitInstanceId: z.string(), question: z.string() });
const topicId = z.number().optional();

export const FLOW_ALERT_SCHEMAS = {
  "flow-waiting": flowSummarySchema.extend({ wait: waitSummarySchema, timezone: z.string(), topicId }),
  "flow-review": reviewSchema.extend({
    reviewerId: userIdSchema.optional(),
    topicId,
    detailsBytes: z.number().optional(),
  }),
  /** `amountUsd` is the top-up that approval requests. */
  "flow-budget": reviewSchema.extend({ window: z.string(), capUsd: z.number(), amountUsd: z.number() }),
  "flow-review-flood": z.object({ controllerId: z.string(), maxReviewCount: z.number(), windowMs: z.number() }),
  "flow-ended": flowSummarySchema.extend({
    status: z.enum(["succeeded", "failed", "cancelled"]),
    failureReason: z.string().nullable(),
    topicId,
  }),
  "flow-storage": z.object({ controllerId: z.string(), usedMb: z.number(), limitMb: z.number() }),
  /** `flows` is truncated if `lostCount` is large. */
  "flow-lost": z.object({ lostCount: z.number(), flows: z.array(flowSummarySchema), failureReason: z.string() }),
  /** `divergences` is truncated if `divergenceCount` is large. */
  "flow-divergence": z.object({ divergenceCount: z.number(), divergences: z.array(z.string()) }),
  /** `problems` is truncated if `problemCount` is large. `entry` is absent for a problem with the whole file. */
  "initiatives-import": z.object({
    fileName: z.string(),
    problemCount: z.number(),
    problems: z.array(
      z.object({ entry: z.object({ index: z.number(), id: z.string().optional() }).optional(), message: z.string() }),
    ),
  }),
};
