import { z } from "zod";
import { createCaseInsensitiveEnum, timestampSchema } from "./common";
import { exportRequestSchema } from "./summaries";

export const FINDING_KINDS = [
  "cache-miss",
  "call-volume",
  "model-change",
  "context-growth",
  "output-growth",
  "repeated-request",
  "estimates",
] as const;
export type FindingKind = (typeof FINDING_KINDS)[number];

/** The periods of a summary except `all`, which has no previous seven days. */
export const INSIGHT_PERIODS = ["today", "yesterday", "week", "month", "last-month", "year"] as const;

export const insightsRequestSchema = exportRequestSchema
  .pick({ from: true, to: true, timezone: true, agent: true })
  .extend({ period: createCaseInsensitiveEnum(INSIGHT_PERIODS).optional() });

export const findingSchema = z.object({
  kind: z.enum(FINDING_KINDS),
  agent: z.string(),
  extraUsd: z.number().describe("Negative for a saving"),
  message: z.string(),
});

export const insightsSchema = z
  .object({
    from: timestampSchema,
    to: timestampSchema,
    timezone: z.string(),
    totalUsd: z.number(),
    baselineUsd: z.number().describe("What the same agents spent in as long a time, over the seven days before `from`"),
    findings: z.array(findingSchema),
  })
  .describe("The findings are ordered by descending extraUsd, and add up to totalUsd minus baselineUsd.");

export type InsightsRequest = z.infer<typeof insightsRequestSchema>;
export type FindingView = z.infer<typeof findingSchema>;
export type InsightsView = z.infer<typeof insightsSchema>;
