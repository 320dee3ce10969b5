import { z } from "zod";
import { timeZoneSchema } from "../lib/time-zone-schema";
import { reserveIdSchema } from "./calls";
import {
  createLineSchema,
  lowerCaseNameSchema,
  modelIdSchema,
  nameSchema,
  STALE_MODES,
  timestampSchema,
  usdSchema,
} from "./common";
import { createListSchema } from "./list-schema";
import { conservativeMaxSchema, pricePointSchema } from "./price-point";
import { tagsSchema } from "./tags";

export const MAX_PLAN_PRICE_POINTS = 5000;
export const MAX_PLAN_STEPS = 200;

const MAX_ALLOWED_MODELS = 100;
export const MAX_OVERLAP_SECONDS = 30 * 24 * 60 * 60;

export const scopeTextSchema = createLineSchema(256);

const capSchema = usdSchema.nullable().optional();
const agentFields = {
  name: nameSchema,
  keepOutputLimit: z.boolean().optional(),
  clampOutput: z.boolean().optional(),
  /** Replaces the tags of every call of the agent. */
  tags: tagsSchema.nullish(),
  topUpWaitSeconds: z.number().int().min(0).max(240).optional(),
  /** Model ids, in any letter case, where `*` matches any text. Null allows every model. */
  allowedModels: createListSchema(modelIdSchema, { min: 1, max: MAX_ALLOWED_MODELS }).nullish(),
};

const STEP_SCHEMAS = [
  z.strictObject({
    action: z.literal("caps-adjust"),
    scope: scopeTextSchema,
    hourlyCapUsd: capSchema,
    dailyCapUsd: capSchema,
    weeklyCapUsd: capSchema,
    monthlyCapUsd: capSchema,
    lifetimeCapUsd: capSchema,
  }),
  z.strictObject({
    action: z.literal("go-live"),
    door: lowerCaseNameSchema,
    enabled: z.boolean().default(true),
    keyRef: lowerCaseNameSchema.optional(),
    free: z.boolean().optional(),
    toolAllowanceUsd: usdSchema.nullable().optional(),
  }),
  z.strictObject({ action: z.literal("unfreeze"), scope: scopeTextSchema }),
  z.strictObject({ action: z.literal("top-up"), amountUsd: usdSchema.positive(), scope: scopeTextSchema.optional() }),
  z.strictObject({
    action: z.literal("price-set"),
    door: lowerCaseNameSchema,
    points: createListSchema(pricePointSchema, { max: MAX_PLAN_PRICE_POINTS }),
    /** Fields that a point omits keep their approved or observed values. */
    keepKnown: z.boolean().optional(),
    /** The points stay fresh while a feed lists the same rates. */
    followsFeed: z.boolean().optional(),
    freshnessSlaDays: z.number().positive().max(3650).optional(),
    staleMode: z.enum(STALE_MODES).optional(),
    conservativeMax: conservativeMaxSchema.nullable().optional(),
  }),
  z.strictObject({
    action: z.literal("price-promote"),
    door: lowerCaseNameSchema.optional(),
    modelIds: createListSchema(modelIdSchema, { min: 1, max: MAX_PLAN_PRICE_POINTS }).optional(),
  }),
  z.strictObject({ action: z.literal("price-renew"), door: lowerCaseNameSchema.optional() }),
  z.strictObject({
    action: z.literal("correct"),
    reserveId: reserveIdSchema,
    agent: nameSchema.optional(),
    costUsd: usdSchema,
    reason: createLineSchema(500),
  }),
  z.strictObject({ action: z.literal("agent-add"), ...agentFields }),
  z.strictObject({ action: z.literal("agent-update"), ...agentFields }),
  z.strictObject({
    action: z.literal("agent-rotate"),
    name: nameSchema,
    /** How long the previous token stays valid. Default: 0. */
    overlapSeconds: z.number().int().min(0).max(MAX_OVERLAP_SECONDS).optional(),
  }),
  z.strictObject({ action: z.literal("timezone"), timezone: timeZoneSchema }),
] as const;

const planStepSchema = z.discriminatedUnion("action", [...STEP_SCHEMAS]);

/** The body of `POST /plan`. */
export const planRequestSchema = z.discriminatedUnion("action", [
  ...STEP_SCHEMAS,
  z.strictObject({
    action: z.literal("batch"),
    steps: createListSchema(planStepSchema, { min: 1, max: MAX_PLAN_STEPS, hasLargeItems: true }),
  }),
]);

export const renderedPlanSchema = z
  .object({
    planId: z.string(),
    nonce: z.string(),
    renderedText: z.string(),
    /** `renderedText` with each long list of prices summarized. Absent if it has none. */
    summaryText: z.string().optional(),
    expiresAt: timestampSchema,
  })
  .describe("The plan, which has no effect until it is committed");

export const commitRequestSchema = z.strictObject({
  planId: z.string().max(100),
  nonce: z.string().max(100),
  pin: z.string().max(100),
});

export const commitResultSchema = z
  .object({
    planId: z.string(),
    renderedText: z.string(),
    /** The scopes that are frozen after the commit. */
    stillFrozen: z.array(z.string()),
    /** The new token, if the plan added or rotated exactly one agent. */
    token: z.string().optional(),
    /** The tokens of all added and rotated agents, by name. */
    tokens: z.record(z.string()).optional(),
  })
  .describe("The committed plan");

export type RenderedPlan = z.infer<typeof renderedPlanSchema>;
export type CommitRequest = z.infer<typeof commitRequestSchema>;
export type CommitResult = z.infer<typeof commitResultSchema>;
export type PlanRequest = z.output<typeof planRequestSchema>;
export type PlanInput = z.input<typeof planRequestSchema>;
export type PlanStepInput = z.input<typeof planStepSchema>;
export type PlanRequestOf<Action extends PlanRequest["action"]> = Extract<PlanRequest, { action: Action }>;
