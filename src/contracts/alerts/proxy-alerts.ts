import { z } from "zod";

export const callFieldsSchema = z.object({ agent: z.string(), door: z.string(), modelId: z.string() });

const chainFieldsSchema = z.object({ chain: z.string(), firstDoor: z.string() });

export const PROXY_ALERT_SCHEMAS = {
  "usage-missing": callFieldsSchema.extend({ missingCounts: z.array(z.enum(["input", "output"])) }),
  "reply-truncated": callFieldsSchema.extend({ outputLimit: z.number() }),
  "door-failing": z.object({
    door: z.string(),
    errorCount: z.number(),
    /** Of the last call. Null if no response arrived. */
    httpStatus: z.number().nullable(),
    /** Why the last call had no complete response, if it had none. */
    failure: z.string().nullable(),
    keyRejected: z.boolean(),
    /** Whether its circuit breaker is open. */
    paused: z.boolean(),
  }),
  "door-recovered": z.object({ door: z.string() }),
  "chain-fallback": chainFieldsSchema.extend({
    agent: z.string(),
    door: z.string(),
    free: z.boolean(),
    cause: z.enum(["failure", "refusal"]),
  }),
  /** `agent` is null if the first door had failed for every agent. */
  "chain-recovered": chainFieldsSchema.extend({ agent: z.string().nullable() }),
};
