import { z } from "zod";
import { budgetSchema } from "./budgets";
import { integerSchema, timestampSchema } from "./common";
import { booleanQuerySchema } from "./flows/requests";
import { flowOverviewSchema } from "./flows/responses";
import { leaseRoleSchema, workerProblemSchema, workerSchema } from "./workers";

export const healthSchema = z
  .object({ status: z.enum(["ok", "degraded"]), role: leaseRoleSchema })
  .describe("The health and lease role of this process");

const burnRateSchema = z.object({
  /** The amount booked in the last 60 minutes. */
  usdPerHour: z.number(),
  /** Sorted by `usdPerHour`, descending. */
  byAgent: z.array(z.object({ agent: z.string(), usdPerHour: z.number() })),
  /** When scope `all` reaches its cap at this rate. Null if there is no cap, or if the window resets first. */
  dayRunsOutAt: timestampSchema.nullable(),
  monthRunsOutAt: timestampSchema.nullable(),
  /** The overall spend by the end of the month, at its average rate so far and within the caps. Null until that covers 24 hours. */
  monthForecastUsd: z.number().nullable(),
});

const jobRunSchema = z.object({
  name: z.string(),
  /** The cron expression and time zone that `dueAt` was calculated from. */
  schedule: z.string(),
  dueAt: timestampSchema,
  lastRunAt: timestampSchema.nullable(),
  lastError: z.string().nullable(),
  failuresInARow: integerSchema,
});

const doorHealthSchema = z.object({
  /** `failing` after a run of errors, and `unavailable` while the circuit breaker is open. */
  state: z.enum(["ok", "failing", "unavailable"]),
  /** The calls of the last 15 minutes, up to the latest 200. The next two fields describe them. */
  callCount: integerSchema,
  /** From 0 to 1. */
  errorRate: z.number(),
  medianDurationMs: integerSchema.nullable(),
  /** The last error of the current run of errors, as the end of a sentence about the door. */
  problem: z.string().nullable(),
});

const keyCheckSchema = z.object({
  door: z.string(),
  /** The environment variable that holds the key. */
  keyVariable: z.string(),
  /** `inconclusive` if the provider answered with a status that shows nothing about the key. */
  outcome: z.enum(["accepted", "rejected", "unreachable", "inconclusive"]),
  /** The HTTP status or the network error. */
  detail: z.string(),
});

export const keyChecksSchema = z
  .object({ checks: z.array(keyCheckSchema) })
  .describe("The result for each live door that has a key");

export const statusQuerySchema = z.object({
  /** Limits `budgets` to `all` and 50 scopes that are frozen or at 80% of a cap, and `burn.byAgent` to ten agents. */
  brief: booleanQuerySchema,
});

export const statusSchema = healthSchema
  .extend({
    problems: z.array(z.string()),
    now: timestampSchema,
    startedAt: timestampSchema,
    timezone: z.string(),
    machineId: z.string(),
    freezes: z.array(
      z.object({ scope: z.string(), frozenAt: timestampSchema, actor: z.string(), reason: z.string().nullable() }),
    ),
    budgets: z.array(budgetSchema),
    burn: burnRateSchema,
    doors: z.array(z.object({ door: z.string(), free: z.boolean(), keyRef: z.string(), health: doorHealthSchema })),
    /** In lower case, with revoked agents. An agent's index selects its colour in charts. */
    agentNamesByAge: z.array(z.string()),
    openHolds: integerSchema,
    outboxDepth: integerSchema,
    flows: flowOverviewSchema,
    jobs: z.array(jobRunSchema),
    workers: z.array(workerSchema),
    workerProblems: z.array(workerProblemSchema),
    nextSteps: z.array(z.string()),
  })
  .describe("The status of the worker");

export const reloadResponseSchema = z
  .object({ startedAt: timestampSchema })
  .describe("The start time of the worker, which has applied the settings");

export const metricsResponseSchema = z.string().describe("Metrics in the Prometheus text format");

export const openApiDocumentSchema = z.record(z.unknown()).describe("This OpenAPI document");

export type DoorHealthReport = z.infer<typeof doorHealthSchema>;
export type KeyCheck = z.infer<typeof keyCheckSchema>;
export type KeyChecks = z.infer<typeof keyChecksSchema>;
export type JobRunView = z.infer<typeof jobRunSchema>;
export type StatusQuery = Partial<z.infer<typeof statusQuerySchema>>;
export type Status = z.infer<typeof statusSchema>;
