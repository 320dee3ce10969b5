import { z } from "zod";
import { timestampSchema } from "./common";
import { type PlanInput, planRequestSchema } from "./plans";

export const correctionSchema = z.object({
  reserveId: z.string(),
  agent: z.string(),
  modelId: z.string(),
  bookedUsd: z.number(),
  estimated: z.boolean(),
  trueUsd: z.number(),
});

const doorReconciliationSchema = z.object({
  door: z.string(),
  status: z.enum(["reconciled", "over-billed", "not reconciled"]),
  /** Why the door is not reconciled, or the error of the last attempt. */
  reason: z.string().optional(),
  /** Other doors on the same bill. The amounts include them. */
  sharedWith: z.array(z.string()).optional(),
  checkedAt: timestampSchema.optional(),
  billedUsd: z.number().optional(),
  bookedUsd: z.number().optional(),
  days: z.array(z.object({ day: z.string(), billedUsd: z.number(), bookedUsd: z.number(), overBilled: z.boolean() })),
  corrections: z.array(correctionSchema),
  /** The request body for `POST /routing-spend/plan` that books all of `corrections`. */
  correctionPlan: (planRequestSchema as z.ZodType<PlanInput>).optional(),
});

export const reconciliationSchema = z
  .object({ doors: z.array(doorReconciliationSchema) })
  .describe("Booked and billed amounts, by door");

export type Correction = z.infer<typeof correctionSchema>;
export type DoorReconciliation = z.infer<typeof doorReconciliationSchema>;
export type ReconciliationView = z.infer<typeof reconciliationSchema>;
