import { DateTime } from "luxon";
import { z } from "zod";
import { createCaseInsensitiveEnum, createLineSchema, createOptionalSchema, nameSchema } from "../common";
import { createListSchema, type ListSchema } from "../list-schema";
import { INITIATIVE_STATUSES, PHASE_STATUSES } from "./constants";

const MAX_ITEMS = 200;

const INVALID_TIME_MESSAGE = "must be an ISO 8601 time, such as 2024-07-01T09:00:00Z";
const isoTimeSchema = z
  .string()
  .max(64)
  // SQL and Python write a space between the date and the time.
  .transform((text) => text.trim().replace(" ", "T"))
  .refine((text) => /^\d{4}-\d\d-\d\d/.test(text) && DateTime.fromISO(text).isValid, INVALID_TIME_MESSAGE);
const textSchema = z.string().max(4096);

export const initiativeStatusSchema = createCaseInsensitiveEnum(INITIATIVE_STATUSES);
export const initiativeFilterSchema = z.strictObject({ status: initiativeStatusSchema.optional() });
export const initiativeParamsSchema = z.object({ id: z.string() });
export const phaseParamsSchema = initiativeParamsSchema.extend({ phaseId: z.string() });
export const advanceSchema = z.strictObject({});
export const phaseChangeSchema = z.strictObject({ status: createCaseInsensitiveEnum(PHASE_STATUSES) });

const phaseSchema = z.strictObject({
  id: createLineSchema(128),
  name: z.string().min(1).max(256),
  summary: createOptionalSchema(textSchema),
  status: createOptionalSchema(phaseChangeSchema.shape.status),
  startedAt: createOptionalSchema(isoTimeSchema),
  completedAt: createOptionalSchema(isoTimeSchema),
});

const linkSchema = z.strictObject({
  type: createLineSchema(64),
  label: z.string().min(1).max(256),
  url: createOptionalSchema(textSchema),
  ref: createOptionalSchema(textSchema),
});

const createPhaseListSchema = <Item extends z.ZodType<{ id: string }, z.ZodTypeDef, unknown>>(
  item: Item,
): ListSchema<Item> =>
  createListSchema(item, { min: 1, max: MAX_ITEMS }).refine(
    (phases) => new Set(phases.map(({ id }) => id)).size === phases.length,
    "must have unique ids",
  );

export const initiativeFieldsSchema = z
  .strictObject({
    title: z.string().min(1).max(1024),
    description: z.string().max(32 * 1024),
    status: initiativeStatusSchema,
    owner: nameSchema.nullable(),
    phases: createPhaseListSchema(phaseSchema),
    needsUser: z.boolean(),
    needsUserReason: textSchema.nullable(),
    blockers: createListSchema(textSchema.min(1), { max: MAX_ITEMS }),
    links: createListSchema(linkSchema, { max: MAX_ITEMS }),
    nextCheckAt: isoTimeSchema.nullable(),
  })
  .partial();

/** Read-only fields are accepted and ignored, so that a client can send back an edited response. */
export const initiativePatchSchema = initiativeFieldsSchema.extend({
  id: z.string().optional(),
  currentPhaseIndex: z.number().optional(),
  costUsd: z.number().optional(),
  lastTouchedAt: isoTimeSchema.optional(),
  createdAt: isoTimeSchema.optional(),
  updatedAt: isoTimeSchema.optional(),
});

export const newInitiativeSchema = initiativePatchSchema.required({ title: true, phases: true }).extend({
  id: z
    .string()
    .regex(
      /^[a-z0-9][a-z0-9-]{0,62}$/,
      "must be 1 to 63 lower-case letters, digits or dashes, not beginning with a dash",
    )
    .refine((id) => id !== "digest", "cannot be digest, which is reserved for the route /initiatives/digest"),
});

/** An entry of initiatives.json. Another program writes that file, so unknown fields are ignored. */
export const importedInitiativeSchema = newInitiativeSchema
  // An owner has write access, which the file must not grant.
  .omit({ owner: true, costUsd: true })
  .extend({
    currentPhaseIndex: z.unknown(),
    status: createOptionalSchema(initiativeStatusSchema),
    phases: createPhaseListSchema(phaseSchema.strip()),
    description: createOptionalSchema(initiativePatchSchema.shape.description),
    needsUser: createOptionalSchema(z.boolean()),
    blockers: createOptionalSchema(initiativePatchSchema.shape.blockers),
    links: createOptionalSchema(createListSchema(linkSchema.strip(), { max: MAX_ITEMS })),
    lastTouchedAt: createOptionalSchema(isoTimeSchema),
    createdAt: createOptionalSchema(isoTimeSchema),
    updatedAt: createOptionalSchema(isoTimeSchema),
  })
  .strip();
