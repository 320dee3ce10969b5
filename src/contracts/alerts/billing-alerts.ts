import { z } from "zod";
import { pricePointSchema } from "../price-point";
import { driftSchema } from "../prices";
import { correctionSchema } from "../reconciliation";

export const BILLING_ALERT_SCHEMAS = {
  "price-offer": z.object({
    door: z.string(),
    modelId: z.string(),
    point: pricePointSchema.extend({ asOf: z.number().int() }),
    baseModelId: z.string().optional().describe("Set if no list has modelId, so that point is this model's price."),
    timezone: z.string(),
  }),
  "price-drift": z.object({ models: z.array(driftSchema) }),
  "over-billed": z.object({
    providerName: z.string(),
    accountScope: z.enum(["organization", "api-key"]),
    doors: z.array(z.string()),
    days: z.array(
      z.object({
        day: z.string().describe("A UTC date, or a range such as 2024-07-01/2024-07-03."),
        billedUsd: z.number(),
        bookedUsd: z.number(),
        isFirstDay: z.boolean().describe("The first metered day, whose bill can include earlier spend."),
      }),
    ),
  }),
  "correction-offer": z.object({ providerName: z.string(), corrections: z.array(correctionSchema) }),
};
