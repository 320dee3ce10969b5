import { z } from "zod";
import { integerSchema, timestampSchema } from "../common";
import { digestItemSchema } from "../initiatives/responses";
import { findingSchema } from "../insights";

const spendOverviewSchema = z.object({
  costUsd: z.number(),
  callCount: integerSchema,
  capUsd: z.number().nullable(),
  estimatedUsd: z.number(),
  cacheSavingUsd: z.number(),
  /** Ordered by descending cost. A last row named "(others)" aggregates the names that are not listed. */
  rows: z.array(z.object({ name: z.string(), costUsd: z.number() })),
  adjustments: z
    .object({ discountsUsd: z.number(), creditsUsd: z.number(), subscriptionsUsd: z.number(), netUsd: z.number() })
    .optional(),
});

/** The amounts are those of the agent of `mainCause`. */
const unusualSpendSchema = z.object({ totalUsd: z.number(), baselineUsd: z.number(), mainCause: findingSchema });

export const REPORTING_ALERT_SCHEMAS = {
  digest: z.object({
    at: timestampSchema,
    timezone: z.string(),
    /** Grouped by agent. */
    yesterday: spendOverviewSchema,
    /** Present if an agent spent much more than usual yesterday. */
    unusual: unusualSpendSchema.optional(),
    month: z.object({
      costUsd: z.number(),
      dailyAverageUsd: z.number(),
      projectedUsd: z.number(),
      capUsd: z.number().nullable(),
      /** Null except on the first day of a month. */
      previousMonthUsd: z.number().nullable(),
    }),
    /** The first few of `waitingFlowCount`. */
    waitingFlows: z.array(
      z.object({ flowId: z.string(), controllerId: z.string(), goal: z.string(), question: z.string() }),
    ),
    waitingFlowCount: integerSchema,
    /** The first few of `initiativeCount`. */
    initiatives: z.array(digestItemSchema),
    initiativeCount: integerSchema,
  }),
  statement: z.object({
    /** Such as `2024-07`. */
    month: z.string(),
    from: timestampSchema,
    to: timestampSchema,
    timezone: z.string(),
    /** Grouped by agent. */
    spend: spendOverviewSchema,
    /** `by` is `model` or `tag:KEY`. */
    breakdowns: z.array(z.object({ by: z.string(), rows: spendOverviewSchema.shape.rows })),
  }),
  restore: z.object({
    backupCreatedAt: timestampSchema,
    restoredAt: timestampSchema,
    timezone: z.string(),
    /** The spend since the backup that was copied from the replaced database. Null if its ledger could not be read. */
    carriedOverUsd: z.number().nullable(),
    /** The spend of the replaced database that the caps no longer count. Null if that database could not be read. */
    lostUsd: z.number().nullable(),
    /** False if the backup has everything that the replaced database had recorded, or if no database was replaced. */
    hasLostChanges: z.boolean(),
    /** The agents that were added, or whose token was rotated, after the backup. */
    agentsWithLostToken: z.array(z.string()),
  }),
};

export type StatementFields = z.infer<typeof REPORTING_ALERT_SCHEMAS.statement>;
export type SpendOverview = z.infer<typeof spendOverviewSchema>;
export type UnusualSpend = z.infer<typeof unusualSpendSchema>;
export type DigestFields = z.infer<typeof REPORTING_ALERT_SCHEMAS.digest>;
