// The protocol between `flows.run` and the worker. A runner is one execution of a flow's function.
import { z } from "zod";
import { createLineSchema, createOptionalSchema, integerSchema, timestampSchema } from "../common";
import { booleanQuerySchema, createFlowSchema, FLOW_CHANGE_SCHEMAS, formatSizeLimitMessage } from "./requests";
import { flowStubSchema } from "./responses";

export const MAX_STEP_RESULT_BYTES = 1024 * 1024;
export const MAX_STEP_COUNT = 10_000;
export const MAX_RUNNER_OPERATIONS = 16;
const MAX_SLEEP_MS = 1e13;

// A lone surrogate would be stored as U+FFFD, so the name would no longer match its row.
export const stepNameSchema = createLineSchema(128).regex(/^\P{Cs}*$/u, "must be well-formed Unicode");

const stepKindSchema = z.enum(["run", "send", "sleep", "review", "reply", "callback"]);
const stepStatusSchema = z.enum(["succeeded", "failed"]);
const runnerIdSchema = createLineSchema(64);
const countSchema = integerSchema.nonnegative().safe();

/** The worker never parses a result, so its cost does not depend on the result's structure, and no number is rounded. */
const resultJsonSchema = z
  .string()
  .refine((text) => Buffer.byteLength(text) <= MAX_STEP_RESULT_BYTES, formatSizeLimitMessage(MAX_STEP_RESULT_BYTES))
  .refine((text) => !text.includes("\0"), "must be JSON text");

const runnerSchema = z.strictObject({
  runnerId: runnerIdSchema,
  /** How long after a heartbeat the runner may still be running a step. */
  leaseMs: integerSchema.min(100).max(3_600_000),
  pid: countSchema,
  /** Equal for two processes only if they can see each other's `pid`. */
  pidSpace: createLineSchema(256),
});

const leaseVersionSchema = z.strictObject({ runnerId: runnerIdSchema, heartbeatCount: countSchema });

const runnerFields = { flowId: createLineSchema(64), runnerId: runnerIdSchema };
const stepFields = {
  ...runnerFields,
  name: stepNameSchema,
  stepIndex: countSchema.max(MAX_STEP_COUNT - 1, `a flow can have at most ${MAX_STEP_COUNT} steps`),
};

const runnerOperationSchema = z.discriminatedUnion("op", [
  z.strictObject({
    op: z.literal("claim"),
    flow: createFlowSchema,
    runner: runnerSchema,
    /** Takes the flow from this runner, unless it has sent another heartbeat. */
    replaces: leaseVersionSchema.optional(),
  }),
  z.strictObject({ op: z.literal("heartbeat"), ...runnerFields, currentStep: stepNameSchema.optional() }),
  z.strictObject({
    op: z.literal("save"),
    ...stepFields,
    /** A `send` step hands out the address of the open wait. */
    kind: z.enum(["run", "send"]).default("run"),
    status: stepStatusSchema,
    attempts: countSchema,
    durationMs: countSchema,
    resultJson: resultJsonSchema.optional(),
  }),
  z.strictObject({
    op: z.literal("wait"),
    ...stepFields,
    wait: FLOW_CHANGE_SCHEMAS.wait.shape.waitJson,
  }),
  z.strictObject({ op: z.literal("sleep"), ...stepFields, durationMs: countSchema.max(MAX_SLEEP_MS) }),
  z.strictObject({
    op: z.literal("end"),
    ...runnerFields,
    transition: z.enum(["finish", "fail", "cancel"]),
    currentStep: stepNameSchema.optional(),
    result: FLOW_CHANGE_SCHEMAS.finish.shape.result,
    failureReason: FLOW_CHANGE_SCHEMAS.cancel.shape.failureReason,
  }),
  z.strictObject({ op: z.literal("release"), ...runnerFields }),
]);

export const runnerRequestSchema = z.strictObject({
  operations: z.array(runnerOperationSchema).min(1).max(MAX_RUNNER_OPERATIONS),
});

/** The part of a flow that its runner acts on. */
const runStateSchema = flowStubSchema.extend({
  isCancelRequested: z.boolean(),
  /** The latest wait at a cap, unless the function has begun a wait since. */
  budgetWait: z.object({ waitInstanceId: z.string(), wasRejected: z.boolean() }).optional(),
  /** Only for an ended flow. It is absent if the function returned undefined. */
  result: z.unknown(),
  isResultPruned: z.literal(true).optional(),
  failureReason: z.string().optional(),
});

const storedStepSchema = z.object({
  name: z.string(),
  kind: stepKindSchema,
  status: stepStatusSchema,
  /** The result as JSON text, or `{name, message}` of a failed step's error. Absent if the result is undefined. */
  resultJson: z.string().optional(),
});

const runnerResultSchema = z.object({
  flow: runStateSchema,
  /** For `claim`: the flow existed, so it may have steps to replay. */
  mayHaveSteps: z.boolean().optional(),
  /** For `claim`: the other runner that holds the flow. */
  holder: runnerSchema.merge(leaseVersionSchema).optional(),
  /** For `wait` and `sleep`: the step, once its wait has ended. */
  step: storedStepSchema.optional(),
  /** For `wait` and `sleep`: set while the flow is in this step's wait. */
  openWait: z.object({ correlationId: z.string().optional() }).optional(),
});

const runnerErrorSchema = z.object({
  error: z.string(),
  message: z.string(),
  /** The HTTP status of `error`. */
  status: integerSchema,
  details: z.record(z.unknown()),
});

export const runnerResponseSchema = z
  .object({ results: z.array(z.union([runnerResultSchema, runnerErrorSchema])) })
  .describe("The result or the error of each operation, in order");

export const stepQuerySchema = z.strictObject({
  /** The `next` of the previous page. */
  after: createOptionalSchema(stepNameSchema),
  /** Returns each step's `resultJson` instead of its `costUsd`. */
  results: booleanQuerySchema,
});

const flowStepSchema = storedStepSchema.extend({
  attempts: integerSchema,
  /** From the start of its first attempt, or of its wait, to its end. */
  durationMs: integerSchema,
  endedAt: timestampSchema,
  /** What is booked for the calls of all its attempts. */
  costUsd: z.number().optional(),
});

export const stepPageSchema = z
  .object({ steps: z.array(flowStepSchema), next: z.string().nullable() })
  .describe("A page of steps, in the order in which the function reached them");

export type RunnerOperation = z.output<typeof runnerOperationSchema>;
export type RunnerOperationOf<Name extends RunnerOperation["op"]> = Extract<RunnerOperation, { op: Name }>;
export type RunnerResult = z.infer<typeof runnerResultSchema>;
export type RunnerResponse = z.infer<typeof runnerResponseSchema>;
export type RunState = z.infer<typeof runStateSchema>;
export type StepKind = z.infer<typeof stepKindSchema>;
export type StoredStep = z.infer<typeof storedStepSchema>;
export type FlowStep = z.infer<typeof flowStepSchema>;
export type StepQuery = Partial<z.output<typeof stepQuerySchema>>;
export type StepPage = z.infer<typeof stepPageSchema>;
