import { z } from "zod";
import { createLineSchema, createOptionalSchema, limitSchema, nameSchema, usdSchema } from "../common";
import { FLOW_ID_PATTERN, FLOW_STATUSES, MAX_COMMENT_LENGTH, MAX_DETAILS_BYTES, WAIT_KINDS } from "./constants";
import { isTelegramChannel, parseTelegramThread, parseTelegramUser } from "./telegram-address";

export const MAX_STATE_BYTES = 64 * 1024;
const MAX_WAIT_BYTES = 8 * 1024;
const MAX_POLL_SECONDS = 60;

export const getJsonByteLength = (value: unknown): number => Buffer.byteLength(JSON.stringify(value) ?? "");
export const formatSizeLimitMessage = (maxBytes: number): string =>
  `is larger than the limit of ${maxBytes / 1024} KiB of JSON`;

const limitJsonSize = <Schema extends z.ZodTypeAny>(maxBytes: number, schema: Schema): z.ZodEffects<Schema> =>
  schema.refine((value) => getJsonByteLength(value) <= maxBytes, formatSizeLimitMessage(maxBytes));

const keySchema = z.string().min(1).max(256);
const externalIdSchema = z.union([keySchema, z.number().int().safe()], {
  errorMap: () => ({ message: "must be an integer, or a string of 1 to 256 characters" }),
});
// Numeric strings are accepted, as they are for `threadId`.
const topicIdSchema = createOptionalSchema(
  z.preprocess(
    (value) => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value),
    z.number().int().positive().safe(),
  ),
);
const stateSchema = limitJsonSize(MAX_STATE_BYTES, z.record(z.unknown()));
const jsonValueSchema = limitJsonSize(MAX_STATE_BYTES, z.unknown());
const correlationIdSchema = z.string().min(22, "must be 22 characters or more, so that it cannot be guessed").max(256);
const failureReasonSchema = z.string().min(1).max(8192);
const detailsSchema = z
  .string()
  .refine(
    (text) => Buffer.byteLength(text) <= MAX_DETAILS_BYTES,
    `is larger than the limit of ${MAX_DETAILS_BYTES / 1024} KiB`,
  )
  .describe("The text to review. Lists of flows omit it.");
const timestampInputSchema = z
  .number()
  .nonnegative()
  .max(1e14, "must be Unix milliseconds")
  // Interpreted as milliseconds, these values are before 1974, so the wait would end immediately.
  .refine(
    (timestampMs) => timestampMs < 1e9 || timestampMs >= 1e11,
    "looks like Unix seconds, and must be milliseconds",
  )
  // Python's `time.time() * 1000` is fractional. Rounding up prevents an early wake.
  .transform((timestampMs) => Math.ceil(timestampMs));

const addressFields = { channel: createLineSchema(64), threadId: externalIdSchema, peer: externalIdSchema };

function validateAddress(
  { channel, threadId, peer }: z.output<z.ZodObject<typeof addressFields>>,
  context: z.RefinementCtx,
): void {
  if (!isTelegramChannel(channel)) return;
  if (!parseTelegramUser(peer))
    context.addIssue({ code: "custom", path: ["peer"], message: "must be a Telegram user id or @username" });
  if (!parseTelegramThread(threadId)) {
    const message = "must be a topic id (42), a chat id (-1001234567890), or both (-1001234567890:42)";
    context.addIssue({ code: "custom", path: ["threadId"], message });
  }
}

export const waitSchema = z
  .discriminatedUnion("kind", [
    z.strictObject({ kind: z.literal("scheduled-tick"), dueAt: timestampInputSchema }),
    z.strictObject({
      kind: z.literal("human-review"),
      question: z.string().min(1),
      details: createOptionalSchema(detailsSchema),
      reviewerId: createOptionalSchema(externalIdSchema),
      topicId: topicIdSchema,
    }),
    z.strictObject({ kind: z.literal("reply"), ...addressFields }),
    z.strictObject({
      kind: z.literal("external-call"),
      serviceId: keySchema,
      correlationId: correlationIdSchema,
      deadline: createOptionalSchema(timestampInputSchema),
    }),
    z.strictObject({
      kind: z.literal("cross-agent-callback"),
      threadId: externalIdSchema,
      correlationId: correlationIdSchema,
      expectedAgentId: nameSchema,
    }),
  ])
  .superRefine((wait, context) => {
    if (wait.kind === "reply") validateAddress(wait, context);
  });

const controllerFields = {
  /** For an agent's token, the default and only valid value is the agent's name. */
  controllerId: createOptionalSchema(nameSchema),
  controllerInstanceId: createOptionalSchema(keySchema),
};
const revisionSchema = z.number().int().nonnegative();
const changeFields = {
  ...controllerFields,
  expectedRevision: revisionSchema,
  requestId: createOptionalSchema(keySchema),
};
// `ping` and `cancel-request` accept `expectedRevision` and ignore it, so a caller can send it with every request.
const unversionedChangeSchema = z
  .strictObject({ ...controllerFields, expectedRevision: createOptionalSchema(revisionSchema) })
  .transform(({ controllerId, controllerInstanceId }) => ({ controllerId, controllerInstanceId }));

export const notifyPolicySchema = z.strictObject({
  kind: z.enum(["silent", "on-wait", "on-terminal", "on-wait-and-terminal"]),
  topicId: topicIdSchema,
});

export const createFlowSchema = z.strictObject({
  ...controllerFields,
  ownerKey: keySchema,
  idempotencyKey: keySchema,
  goal: z.string().min(1).max(1024),
  stateJson: createOptionalSchema(stateSchema),
  notifyPolicy: createOptionalSchema(notifyPolicySchema),
  // Null is rejected: `JSON.stringify` converts NaN to null, and an invalid budget must not mean no budget.
  budgetUsd: usdSchema.optional(),
});

/** The request body of each `POST /flows/:id/NAME` route. */
export const FLOW_CHANGE_SCHEMAS = {
  start: z.strictObject({
    ...changeFields,
    currentStep: createLineSchema(128),
    statePatch: createOptionalSchema(stateSchema),
  }),
  wait: z.strictObject({
    ...changeFields,
    waitJson: waitSchema.refine(
      (wait) => getJsonByteLength({ ...wait, details: undefined }) <= MAX_WAIT_BYTES,
      `${formatSizeLimitMessage(MAX_WAIT_BYTES)}. Put a review's long text in details.`,
    ),
    statePatch: createOptionalSchema(stateSchema),
  }),
  resume: z.strictObject({ ...changeFields, waitInstanceId: keySchema, statePatch: createOptionalSchema(stateSchema) }),
  state: z.strictObject({ ...changeFields, statePatch: stateSchema }),
  finish: z.strictObject({ ...changeFields, result: jsonValueSchema }),
  fail: z.strictObject({ ...changeFields, failureReason: failureReasonSchema, result: jsonValueSchema }),
  cancel: z.strictObject({
    ...changeFields,
    failureReason: createOptionalSchema(failureReasonSchema),
    result: jsonValueSchema,
  }),
  ping: unversionedChangeSchema,
  "cancel-request": unversionedChangeSchema,
};

export type FlowChangeName = keyof typeof FLOW_CHANGE_SCHEMAS;
export type FlowChangeRequest<Name extends FlowChangeName> = z.output<(typeof FLOW_CHANGE_SCHEMAS)[Name]>;

export const callbackSchema = z.strictObject({ correlationId: correlationIdSchema, payload: jsonValueSchema });

export const reviewSchema = z.strictObject({
  waitInstanceId: keySchema,
  verdict: z.enum(["approved", "rejected"]),
  comment: createOptionalSchema(z.string().max(MAX_COMMENT_LENGTH)),
});

export const retrySchema = z.strictObject({});

export const pruneSchema = z.strictObject({
  before: z
    .union([z.string().min(1).max(64), z.number()])
    .describe("A date in the operator's time zone, an ISO 8601 time, or Unix milliseconds"),
  dryRun: z.boolean().optional(),
  /** The `next` of the previous response. */
  after: createOptionalSchema(z.number().int().nonnegative().safe()),
});

export const replySchema = z
  .strictObject({ ...addressFields, text: limitJsonSize(MAX_STATE_BYTES, z.string()) })
  .superRefine(validateAddress);

/** A boolean query parameter. An empty value means true. */
export const booleanQuerySchema = z
  .string()
  .toLowerCase()
  .pipe(z.enum(["true", "false", "1", "0", ""]))
  .transform((text) => text !== "false" && text !== "0")
  .optional();

export const flowFilterSchema = z.strictObject({
  /** `live` matches `queued`, `running` and `waiting`. */
  status: z.enum([...FLOW_STATUSES, "live"]).optional(),
  waitKind: z.enum(WAIT_KINDS).optional(),
  controllerId: nameSchema.optional(),
  ownerKey: keySchema.optional(),
  limit: limitSchema,
  /** The `next` of the previous page. */
  before: z.string().regex(FLOW_ID_PATTERN, "must be a flowId, such as the `next` of the previous page").optional(),
  bypassCache: booleanQuerySchema,
});

export const waitingFlowFilterSchema = flowFilterSchema.omit({ status: true });

export const flowQuerySchema = flowFilterSchema.pick({ bypassCache: true }).extend({
  /** False omits `waitJson.details`. */
  details: booleanQuerySchema,
});

export const flowParamsSchema = z.object({ id: z.string() });

export const eventFilterSchema = z.strictObject({
  after: z.coerce.number().int().nonnegative().safe().default(0),
  limit: limitSchema,
  /** The long-poll timeout in seconds, used if no event matches yet. */
  wait: z.coerce
    .number()
    .nonnegative()
    .default(0)
    .transform((seconds) => Math.min(seconds, MAX_POLL_SECONDS)),
  flowId: keySchema.optional(),
  controllerId: nameSchema.optional(),
  /** Returns the newest `limit` events instead of the oldest. */
  tail: booleanQuerySchema,
});
