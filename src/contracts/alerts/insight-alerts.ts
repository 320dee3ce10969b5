import { z } from "zod";
import { integerSchema } from "../common";
import { callFieldsSchema } from "./proxy-alerts";

export const INSIGHT_ALERT_SCHEMAS = {
  "cache-miss": callFieldsSchema.extend({
    missCount: integerSchema,
    /** The share of the input that the earlier calls read from the cache. */
    usualCachedPercent: integerSchema,
    /** The average cost of those calls. `callCostUsd` is that of the misses. */
    usualCallCostUsd: z.number(),
    callCostUsd: z.number(),
  }),
  "repeated-request": callFieldsSchema.extend({ repeatCount: integerSchema, callCostUsd: z.number() }),
};
