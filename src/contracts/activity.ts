import { z } from "zod";
import {
  createCaseInsensitiveEnum,
  integerSchema,
  limitSchema,
  lowerCaseNameSchema,
  nameSchema,
  timestampSchema,
} from "./common";

export const ACTIVITY_TYPES = ["alert", "refusal"] as const;

const timeQuerySchema = z.coerce.number().int().nonnegative().safe().optional();

export const activityQuerySchema = z.strictObject({
  type: createCaseInsensitiveEnum(ACTIVITY_TYPES).optional(),
  /** The kind of an alert, or the reason of a refusal. */
  kind: lowerCaseNameSchema.optional(),
  agent: nameSchema.optional(),
  door: lowerCaseNameSchema.optional(),
  /** In Unix milliseconds. `from` is inclusive and `to` is exclusive. */
  from: timeQuerySchema,
  to: timeQuerySchema,
  limit: limitSchema,
  before: z
    .string()
    .regex(/^\d{1,15}:[ -~]{1,300}$/, "must be the next of the previous page")
    .optional(),
});

const activityEntrySchema = z.object({
  id: z.string(),
  type: z.enum(ACTIVITY_TYPES),
  /** For refusals, the start of their minute. */
  at: timestampSchema,
  kind: z.string(),
  agent: z.string().nullable(),
  door: z.string().nullable(),
  /** The alert's text, or the message of the latest refusal. */
  text: z.string(),
  urgent: z.boolean(),
  /** The number of refusals of this agent, door and reason in this minute. It is 1 for an alert. */
  count: integerSchema,
});

export const activityPageSchema = z
  .object({
    entries: z.array(activityEntrySchema),
    /** Pass it as `before` to get the next page. Null on the last page. */
    next: z.string().nullable(),
  })
  .describe("A page of alerts and refusals, newest first");

export type ActivityType = (typeof ACTIVITY_TYPES)[number];
export type ActivityQuery = z.infer<typeof activityQuerySchema>;
export type ActivityEntry = z.infer<typeof activityEntrySchema>;
export type ActivityPage = z.infer<typeof activityPageSchema>;
