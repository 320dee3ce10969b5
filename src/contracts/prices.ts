import { z } from "zod";
import { integerSchema, lowerCaseNameSchema, timestampSchema } from "./common";
import { pricePointSchema } from "./price-point";

const feedFormatSchema = z.string().describe("Such as litellm or openrouter");
const feedSchema = z.object({ format: feedFormatSchema, url: z.string() });

const doorPriceSchema = pricePointSchema.extend({ door: z.string(), asOf: timestampSchema });

const approvedPriceSchema = doorPriceSchema.extend({
  approvedAt: timestampSchema,
  /** `asOf`, or a later time at which a feed listed the same rates. Staleness is counted from it. */
  confirmedAt: timestampSchema,
  followsFeed: z.boolean(),
  stale: z.boolean(),
});

export const priceListSchema = z.object({ prices: z.array(approvedPriceSchema) }).describe("The approved prices");

export const observedPriceQuerySchema = z.strictObject({ door: lowerCaseNameSchema.optional() });

const observedPriceSchema = doorPriceSchema.extend({ source: feedFormatSchema });

export const observedPriceListSchema = z
  .object({ prices: z.array(observedPriceSchema) })
  .describe("The observed prices");

export const driftSchema = z.object({
  door: z.string(),
  modelId: z.string(),
  /** Such as "in $2.50 → $3.00". */
  changes: z.array(z.string()),
  /** `calls` and `spentUsd` cover the last 30 days. */
  calls: integerSchema,
  spentUsd: z.number(),
});

export const driftListSchema = z.object({ drift: z.array(driftSchema) }).describe("The models whose prices differ");

export const priceImportQuerySchema = z.strictObject({
  asOf: z.preprocess((text) => (/^\d+$/.test(String(text)) ? Number(text) : text), pricePointSchema.shape.asOf),
});

/** The route receives the file as bytes. The report process parses and validates it. */
export const priceImportBodySchema = z.record(z.unknown()).describe("A price list in LiteLLM's or OpenRouter's format");

export const priceListCountsSchema = z
  .object({
    format: feedFormatSchema,
    asOf: timestampSchema,
    entries: integerSchema,
    usable: integerSchema,
    /** The number of unusable entries, by reason. */
    skipped: z.record(integerSchema),
    /** The number of usable prices, by door. */
    doors: z.record(integerSchema),
  })
  .describe("The entry counts of the price list");

export const priceRefreshSchema = z
  .object({
    feeds: z.array(feedSchema.merge(priceListCountsSchema)),
    failures: z.array(feedSchema.extend({ error: z.string() })),
    /** The number of observed prices from all sources, by door. Doors with none are omitted. */
    doors: z.record(integerSchema),
  })
  .describe("The result for each feed, under feeds or failures");

export type PriceView = z.infer<typeof approvedPriceSchema>;
export type ApprovedPriceList = z.infer<typeof priceListSchema>;
export type ObservedPriceList = z.infer<typeof observedPriceListSchema>;
export type DriftView = z.infer<typeof driftSchema>;
export type DriftList = z.infer<typeof driftListSchema>;
export type PriceListCounts = z.infer<typeof priceListCountsSchema>;
export type PriceRefreshResult = z.infer<typeof priceRefreshSchema>;
