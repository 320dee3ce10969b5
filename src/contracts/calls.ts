import { z } from "zod";
import {
  chainLinksSchema,
  createCaseInsensitiveEnum,
  createLineSchema,
  integerSchema,
  limitSchema,
  lowerCaseNameSchema,
  modelIdSchema,
  nameSchema,
  timestampSchema,
} from "./common";
import { tokenCountSchema } from "./price-point";
import { type CallSelectionInput, callSelectionSchema } from "./summaries";
import { tagsSchema, tagsViewSchema } from "./tags";

export const reserveIdSchema = createLineSchema(200);

export const reserveRequestSchema = z.strictObject({
  door: lowerCaseNameSchema.optional(),
  modelId: modelIdSchema.optional(),
  /** The name of a chain in the settings, or its doors and models in order. */
  chain: z.union([lowerCaseNameSchema, chainLinksSchema]).optional(),
  inputTokens: tokenCountSchema,
  maxOutputTokens: tokenCountSchema.nullish(),
  reserveId: reserveIdSchema.optional(),
  flowId: createLineSchema(200).optional(),
  /** The step of that flow which makes the call. */
  stepName: createLineSchema(128).optional(),
  tags: tagsSchema.nullish(),
});

export const settleRequestSchema = z
  .strictObject({
    reserveId: reserveIdSchema,
    /** Includes `cachedInputTokens`. */
    inputTokens: tokenCountSchema,
    outputTokens: tokenCountSchema,
    cachedInputTokens: tokenCountSchema.optional(),
  })
  .refine(({ inputTokens, cachedInputTokens = 0 }) => cachedInputTokens <= inputTokens, {
    path: ["cachedInputTokens"],
    message: "must not be more than inputTokens, which includes them",
  });

export const releaseRequestSchema = z.strictObject({ reserveId: reserveIdSchema });

export const CALL_SORTS = ["time", "cost"] as const;
export type CallSort = (typeof CALL_SORTS)[number];

export const callQuerySchema = callSelectionSchema.extend({
  /** Descending. Default: `time`. */
  sort: createCaseInsensitiveEnum(CALL_SORTS).optional(),
  limit: limitSchema,
  /** Returns only the calls that are listed after the call with this `reserveId`. */
  before: reserveIdSchema.optional(),
  beforeSeq: z.coerce.number().int().optional(),
  agent: nameSchema.optional(),
});

export const holdSchema = z
  .object({
    reserveId: z.string(),
    door: z.string(),
    modelId: z.string(),
    reserveUsd: z.number(),
    expiresAt: timestampSchema,
  })
  .describe("The hold");

export const REFUSAL_REASONS = [
  "not-live",
  "frozen",
  "no-cap-slice",
  "lease-liveness-unconfirmed",
  "unbounded-reservation",
  "unknown-price",
  "implausible-price",
  "stale-price-fail-closed",
  "invalid-cap",
  "cap-exceeded",
  "ledger-error",
  "flow-not-active",
  "chain-exhausted",
  "door-unavailable",
  "model-not-allowed",
] as const;

export const refusalResponseSchema = z
  .object({
    error: z.literal("refused"),
    reason: z.enum(REFUSAL_REASONS),
    message: z.string(),
    /** Whether a retry can succeed without operator action. */
    retryable: z.boolean(),
  })
  .describe("The call was refused");

export const callCostSchema = z.object({ costUsd: z.number() }).describe("The booked cost");

const callSchema = z.object({
  reserveId: z.string(),
  /** Pass it as `beforeSeq` to get the next page. */
  seq: integerSchema,
  admittedAt: timestampSchema,
  door: z.string(),
  modelId: z.string(),
  agent: z.string(),
  flowId: z.string().nullable(),
  tags: tagsViewSchema,
  /** The child token that made the call, if one did. */
  tokenId: z.string().nullable(),
  state: z.enum(["open", "settled", "released", "expired", "corrected"]),
  inputTokens: integerSchema,
  /** Part of `inputTokens`, as is `cacheWriteTokens`. */
  cachedInputTokens: integerSchema,
  /** Null if release 0.1.0 booked the call. */
  cacheWriteTokens: integerSchema.nullable(),
  outputTokens: integerSchema,
  reserveUsd: z.number(),
  /** Equals `reserveUsd` while the call is open. */
  costUsd: z.number(),
  estimated: z.boolean(),
  /** The provider's status. Null if the proxy did not make the call, or no response arrived. */
  httpStatus: integerSchema.nullable(),
  /** From sending the request to the end of the response. Null unless the proxy made the call and it has ended. */
  durationMs: integerSchema.nullable(),
});

export const callPageSchema = z.object({ calls: z.array(callSchema) }).describe("A page of calls");

export type ReserveRequest = z.output<typeof reserveRequestSchema>;
export type SettleRequest = z.output<typeof settleRequestSchema>;
export type CallListRequest = z.output<typeof callQuerySchema>;
export type CallQuery = CallSelectionInput & Partial<Pick<CallListRequest, "sort" | "limit" | "before" | "beforeSeq">>;
export type HoldView = z.infer<typeof holdSchema>;
export type RefusalReason = (typeof REFUSAL_REASONS)[number];
export type CallCost = z.infer<typeof callCostSchema>;
export type CallView = z.infer<typeof callSchema>;
export type CallPage = z.infer<typeof callPageSchema>;
