import { z } from "zod";
import { INITIATIVE_STATUSES, PHASE_STATUSES } from "./constants";

const isoTimeSchema = z.string().describe("ISO 8601");

const phaseSchema = z.object({
  id: z.string(),
  name: z.string(),
  summary: z.string().optional(),
  status: z.enum(PHASE_STATUSES),
  startedAt: isoTimeSchema.optional(),
  completedAt: isoTimeSchema.optional(),
});

const linkSchema = z.object({
  type: z.string(),
  label: z.string(),
  url: z.string().optional(),
  ref: z.string().optional(),
});

export const storedInitiativeSchema = z.object({
  id: z.string(),
  title: z.string(),
  description: z.string(),
  status: z.enum(INITIATIVE_STATUSES),
  /** The agent that may read and update it. */
  owner: z.string().optional(),
  phases: z.array(phaseSchema),
  /** The index of the first phase that is not done, or of the last phase if all are done. */
  currentPhaseIndex: z.number().int(),
  needsUser: z.boolean(),
  needsUserReason: z.string().optional(),
  blockers: z.array(z.string()),
  links: z.array(linkSchema),
  nextCheckAt: isoTimeSchema.optional(),
  lastTouchedAt: isoTimeSchema,
  createdAt: isoTimeSchema,
  updatedAt: isoTimeSchema,
});

export const initiativeSchema = storedInitiativeSchema
  .extend({
    /** What is booked for the calls that are tagged `initiative=ID`. */
    costUsd: z.number(),
  })
  .describe("The initiative");

export const initiativeListSchema = z.object({ initiatives: z.array(initiativeSchema) }).describe("The initiatives");

export const digestItemSchema = z.object({
  initiativeId: z.string(),
  title: z.string(),
  reason: z.enum(["needs-user", "next-check-due", "ready-to-advance", "stale"]),
  detail: z.string(),
});

export const digestSchema = z.object({ items: z.array(digestItemSchema) }).describe("The digest");
