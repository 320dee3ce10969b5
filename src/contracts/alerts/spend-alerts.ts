import { z } from "zod";
import { STALE_MODES } from "../common";
import { callFieldsSchema } from "./proxy-alerts";

const capSchema = z.object({
  scope: z.string(),
  window: z.string(),
  /** Includes any top-up. */
  capUsd: z.number(),
  bookedUsd: z.number(),
  /** The cap minus booked spend and open holds, and at least 0. */
  remainingUsd: z.number(),
  resetsAt: z.number().nullable(),
});

export type CapFields = z.infer<typeof capSchema>;

/** The call is the one whose booking crossed the threshold. */
const capThresholdSchema = callFieldsSchema.extend({
  cap: capSchema,
  suggestedTopUpUsd: z.number(),
  timezone: z.string(),
});

/** `message` is the one that the caller received. */
const refusalSchema = callFieldsSchema.extend({ reason: z.string(), message: z.string() });

const priceAgeSchema = z.object({
  door: z.string(),
  /** Oldest price first. */
  modelIds: z.array(z.string()),
  staleMode: z.enum(STALE_MODES),
  hasConservativeMax: z.boolean(),
  timezone: z.string(),
});

export type PriceAgeFields = z.infer<typeof priceAgeSchema>;

export const SPEND_ALERT_SCHEMAS = {
  "cap-50": capThresholdSchema,
  "cap-80": capThresholdSchema,
  "cap-passed": capThresholdSchema,
  "cap-refused": callFieldsSchema.extend({
    message: z.string(),
    /** The caps that the hold exceeds, lowest `remainingUsd` first. */
    caps: z.array(capSchema),
    /** The distinct scopes of `caps`, without flow scopes. Never empty. */
    scopes: z.array(z.string()),
    suggestedTopUpUsd: z.number(),
    /** The current windows were opened under a system clock that has since been set back. */
    windowsAheadOfClock: z.boolean(),
    timezone: z.string(),
  }),
  "refused-not-live": refusalSchema,
  "refused-no-cap-slice": refusalSchema,
  "refused-unbounded-reservation": refusalSchema,
  "refused-unknown-price": refusalSchema,
  "refused-implausible-price": refusalSchema,
  "refused-stale-price-fail-closed": refusalSchema,
  "refused-model-not-allowed": refusalSchema,
  "refused-invalid-cap": refusalSchema,
  "refused-flow-not-active": refusalSchema,
  overrun: callFieldsSchema.extend({ reserveId: z.string(), holdUsd: z.number(), costUsd: z.number() }),
  "unpriced-usage": callFieldsSchema.extend({ unpricedUsage: z.string() }),
  runaway: callFieldsSchema.extend({
    spentUsd: z.number(),
    thresholdUsd: z.number(),
    intervalMinutes: z.number(),
    frozen: z.boolean(),
  }),
  freeze: z.object({ scope: z.string(), actor: z.string(), reason: z.string().nullable() }),
  "price-notice": priceAgeSchema.extend({ freshUntil: z.number() }),
  "stale-price": priceAgeSchema.extend({ oldestAsOf: z.number() }),
};
