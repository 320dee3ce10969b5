import { z } from "zod";
import { createValidationError, PurserError } from "../lib/errors";
import { timeZoneSchema } from "../lib/time-zone-schema";
import { createCaseInsensitiveEnum, createLineSchema, integerSchema, timestampSchema } from "./common";
import { MAX_TAG_COUNT, parseTagKey, parseTagPair, type TagEntry } from "./tags";

export const GRAINS = ["hour", "day", "month", "total"] as const;
export type Grain = (typeof GRAINS)[number];

export const DIMENSIONS = ["door", "model", "key", "agent", "flow"] as const;
export type Dimension = (typeof DIMENSIONS)[number];

export const PERIOD_NAMES = ["today", "yesterday", "week", "month", "last-month", "year", "all"] as const;
export type PeriodName = (typeof PERIOD_NAMES)[number];

export type Grouping = Dimension | `tag:${string}`;

const TAG_PREFIX = "tag:";

export const findTagKey = (grouping: Grouping | undefined): string | undefined =>
  grouping?.startsWith(TAG_PREFIX) ? grouping.slice(TAG_PREFIX.length) : undefined;

/** The dimension, or the tag's key. */
export const getGroupingName = (grouping: Grouping): string => findTagKey(grouping) ?? grouping;

/** Throws `invalid_argument` for `field`, or `bad_request` if a tag's key is malformed. */
export function parseGrouping(input: string, field: string): Grouping {
  const text = input.trim().toLowerCase();
  if (text.startsWith(TAG_PREFIX)) return `${TAG_PREFIX}${parseTagKey(text.slice(TAG_PREFIX.length), field)}`;
  const dimension = DIMENSIONS.find((name) => name === text);
  if (!dimension) throw createValidationError(field, `must be one of ${DIMENSIONS.join(", ")}, or tag:KEY`);
  return dimension;
}

/** Parses `KEY=VALUE`, or `KEY=` for the calls without that tag. */
export function parseTagFilter(text: string, field: string): TagEntry {
  const key = /^([^=]*)=\s*$/.exec(text)?.[1];
  return key === undefined ? parseTagPair(text, field) : [parseTagKey(key, field), ""];
}

/** Converts a parser that throws `PurserError` to a zod transform. */
function createTransform<Input, Output>(
  parse: (input: Input, field: string) => Output,
): (input: Input, context: z.RefinementCtx) => Output {
  return (input, context) => {
    try {
      return parse(input, "");
    } catch (error) {
      if (!(error instanceof PurserError)) throw error;
      const params = error.code === "bad_request" ? { errorCode: error.code } : undefined;
      context.addIssue({ code: "custom", message: error.message.replace(/^: /, ""), params });
      return z.NEVER;
    }
  };
}

const groupingSchema = z
  .string()
  .transform(createTransform(parseGrouping))
  .describe(`${DIMENSIONS.join(", ")} or tag:KEY`);
const filterValueSchema = createLineSchema(256).optional();
const nullableFilterValueSchema = createLineSchema(256).or(z.literal("")).optional().describe("Empty: calls with none");
const rangeBoundSchema = z.string().max(64).optional();

/** The parameters that select calls, in a summary, an export or a list. */
export const callSelectionSchema = z.strictObject({
  period: createCaseInsensitiveEnum(PERIOD_NAMES).optional(),
  from: rangeBoundSchema,
  to: rangeBoundSchema,
  timezone: timeZoneSchema.optional(),
  door: filterValueSchema,
  model: filterValueSchema,
  key: nullableFilterValueSchema,
  agent: filterValueSchema,
  flow: nullableFilterValueSchema,
  tag: z
    .union([z.string(), z.array(z.string()).min(1).max(MAX_TAG_COUNT)])
    .transform(createTransform((texts, field) => [texts].flat().map((text) => parseTagFilter(text, field))))
    .optional()
    .describe("KEY=VALUE, or KEY= for calls without that tag. It can be repeated."),
});

const reportRequestSchema = callSelectionSchema.extend({
  grain: createCaseInsensitiveEnum(GRAINS).optional(),
  by: groupingSchema.optional(),
  thenBy: groupingSchema.optional(),
});

/** With neither `grain` nor `by`, an export has one row per call. */
export const exportRequestSchema = reportRequestSchema.extend({
  excel: createCaseInsensitiveEnum(["true", "false", "1", "0"])
    .transform((text) => text === "true" || text === "1")
    .optional()
    .describe("Adds a byte order mark, and keeps tag values that look like numbers or dates as text"),
});

export const exportResponseSchema = z.string().describe("CSV with a header row");

export const summaryRequestSchema = reportRequestSchema.extend({
  /** The number of most expensive names that get their own rows. The rest are aggregated in one row per period. */
  top: z.coerce.number().int().min(1).max(50_000).default(1000),
});

const sumsSchema = z.object({
  calls: integerSchema,
  /** The cost is `exactUsd` plus `estimatedUsd`. */
  exactUsd: z.number(),
  estimatedUsd: z.number(),
  cacheSavingUsd: z.number(),
  inputTokens: integerSchema,
  cachedInputTokens: integerSchema,
  /** Part of `inputTokens`. It leaves out the cache writes of `unitemizedCalls`. */
  cacheWriteTokens: integerSchema,
  outputTokens: integerSchema,
  /** How many of the calls were booked by release 0.1.0, which did not record cache writes. Absent if none. */
  unitemizedCalls: integerSchema.optional(),
});

const rowSchema = sumsSchema.extend({
  period: z.string(),
  startsAt: timestampSchema.nullable(),
  /** The door, model, key, agent, flow id or tag value. Null for the calls that have none. */
  name: z.string().nullable(),
  /** Like `name`. Present if the summary has `thenBy`. */
  thenName: z.string().nullable().optional(),
  /** The goal of the flow that `name` or `thenName` identifies. An agent gets only those of its own flows. */
  goal: z.string().optional(),
  /** Present on the row that aggregates the names beyond `top`. */
  others: z.literal(true).optional(),
  costUsd: z.number(),
});

const adjustmentsSchema = z.object({
  discounts: z.array(z.object({ door: z.string(), percent: z.number(), amountUsd: z.number() })),
  credits: z.array(
    z.object({ door: z.string(), expires: z.string().nullable(), amountUsd: z.number(), leftUsd: z.number() }),
  ),
  subscriptions: z.array(z.object({ name: z.string(), amountUsd: z.number() })),
  /** Gross spend, minus discounts and credits, plus subscriptions. */
  netUsd: z.number(),
});

export const summarySchema = sumsSchema
  .merge(adjustmentsSchema.partial())
  .extend({
    from: timestampSchema.nullable(),
    to: timestampSchema.nullable(),
    timezone: z.string(),
    grain: z.enum(GRAINS),
    by: (z.string() as z.ZodType<Grouping>).nullable(),
    thenBy: (z.string() as z.ZodType<Grouping>).optional(),
    totalUsd: z.number(),
    rows: z.array(rowSchema),
  })
  .describe("Booked spend. Discounts, credits, subscriptions and netUsd are omitted from a filtered summary.");

export type CallSelection = z.infer<typeof callSelectionSchema>;
export type ReportRequest = z.infer<typeof reportRequestSchema>;
/** The selection as a client gives it. `from` and `to` also accept Unix milliseconds. */
export type CallSelectionInput = Omit<CallSelection, "from" | "to" | "tag"> & {
  from?: number | string;
  to?: number | string;
  tag?: string | readonly string[];
};
export type ExportRequest = z.infer<typeof exportRequestSchema>;
export type SummaryRequest = z.infer<typeof summaryRequestSchema>;
export type SumsView = z.infer<typeof sumsSchema>;
export type RowView = z.infer<typeof rowSchema>;
export type AdjustmentsView = z.infer<typeof adjustmentsSchema>;
export type SummaryView = z.infer<typeof summarySchema>;
