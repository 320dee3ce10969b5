import { z } from "zod";
import { createCaseInsensitiveEnum, integerSchema, usdSchema } from "./common";
import { scopeTextSchema } from "./plans";

const windowNameSchema = createCaseInsensitiveEnum(["hourly", "daily", "weekly", "monthly", "lifetime"] as const);

export const capPreviewQuerySchema = z.strictObject({
  scope: scopeTextSchema.default("all"),
  window: windowNameSchema.default("daily"),
  capUsd: z.preprocess((text) => (typeof text === "string" && text.trim() !== "" ? Number(text) : text), usdSchema),
});

export const capPreviewSchema = z
  .object({
    scope: z.string(),
    window: z.string(),
    capUsd: z.number(),
    /** The number of days that were examined: 30, including today. */
    dayCount: integerSchema,
    /** The number of days with a call by whose end the window's booked spend was at least `capUsd`. */
    reachedDayCount: integerSchema,
    /** Those days, such as `2024-07-01`, oldest first. */
    reachedDates: z.array(z.string()),
    /** The most that was booked in one window. For `tag:KEY=*`, by one value. */
    peakUsd: z.number(),
  })
  .describe("The days on which the cap would have been reached");

export type CapPreviewQuery = z.infer<typeof capPreviewQuerySchema>;
export type CapPreview = z.infer<typeof capPreviewSchema>;
