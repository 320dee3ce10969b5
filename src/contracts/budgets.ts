import { z } from "zod";
import { integerSchema, limitSchema, timestampSchema } from "./common";
import { listPageQuerySchema } from "./list-page";
import { scopeTextSchema } from "./plans";

const scopeSchema = z.string().describe("all, key:NAME, agent:NAME, tag:KEY=VALUE, tag:KEY=*, flow:ID or token:ID");

const windowSchema = z.object({
  /** Includes `topUpUsd`. Null if the window has no cap. */
  capUsd: z.number().nullable(),
  topUpUsd: z.number(),
  /** Booked plus held. */
  committedUsd: z.number(),
  resetsAt: timestampSchema.nullable(),
  /** Set for a wildcard, and for a tag in a window where its key has no cap. `committedUsd` is then 0. */
  untracked: z.boolean().optional(),
});

export const budgetSchema = z.object({
  scope: scopeSchema,
  frozen: z.boolean(),
  heldUsd: z.number(),
  windows: z.object({
    hourly: windowSchema,
    daily: windowSchema,
    weekly: windowSchema,
    monthly: windowSchema,
    lifetime: windowSchema,
  }),
});

/** With `scope`, only that budget is returned. */
export const budgetQuerySchema = listPageQuerySchema.extend({
  scope: scopeTextSchema.optional(),
  /** `usage` lists `all`, the frozen scopes, and then the others by the largest committed share of a cap. */
  sort: z.enum(["scope", "usage"]).optional(),
});

export const budgetListSchema = z
  .object({
    budgets: z.array(budgetSchema),
    total: integerSchema.optional().describe("Set if the query has search, limit, offset or sort"),
  })
  .describe("The caller's budgets");

export const freezeRequestSchema = z.strictObject({ scope: scopeTextSchema.nullish(), reason: z.string().nullish() });

export const freezeResponseSchema = z
  .object({
    /** The first element of `scopes`. `alreadyFrozen` refers to it. */
    scope: scopeSchema,
    alreadyFrozen: z.boolean(),
    frozen: z.boolean(),
    /** A bare name can match both a key and an agent. */
    scopes: z.array(scopeSchema),
  })
  .describe("The frozen scopes");

export const capsLogQuerySchema = z.strictObject({ limit: limitSchema, before: z.coerce.number().int().optional() });

const capsLogEntrySchema = z.object({
  id: integerSchema,
  at: timestampSchema,
  /** Such as `agent:researcher`, `admin`, `cli` or `telegram:12345`. */
  actor: z.string(),
  action: z.string(),
  text: z.string(),
});

export const capsLogPageSchema = z.object({ entries: z.array(capsLogEntrySchema) }).describe("A page of the caps log");

export type WindowView = z.infer<typeof windowSchema>;
export type BudgetView = z.infer<typeof budgetSchema>;
export type BudgetQuery = z.infer<typeof budgetQuerySchema>;
export type BudgetList = z.infer<typeof budgetListSchema>;
export type CapsLogEntry = z.infer<typeof capsLogEntrySchema>;
export type CapsLogPage = z.infer<typeof capsLogPageSchema>;
