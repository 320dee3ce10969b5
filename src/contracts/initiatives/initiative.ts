import type { z } from "zod";
import type { initiativeFieldsSchema, initiativeFilterSchema, newInitiativeSchema } from "./requests";
import type {
  digestItemSchema,
  digestSchema,
  initiativeListSchema,
  initiativeSchema,
  storedInitiativeSchema,
} from "./responses";

export * from "./constants";

/** Timestamps are ISO 8601 strings. */
export type Initiative = z.infer<typeof storedInitiativeSchema>;
/** An initiative with its cost, as the API returns it. */
export type InitiativeRecord = z.infer<typeof initiativeSchema>;
export type InitiativeStatus = Initiative["status"];
export type InitiativeLink = Initiative["links"][number];
export type InitiativeList = z.infer<typeof initiativeListSchema>;
export type Phase = Initiative["phases"][number];
export type PhaseStatus = Phase["status"];
export type DigestItem = z.infer<typeof digestItemSchema>;
export type InitiativeDigest = z.infer<typeof digestSchema>;

/** Each field that is present replaces the stored value. Null clears a field. */
export type InitiativePatch = z.infer<typeof initiativeFieldsSchema>;
export type NewInitiative = InitiativePatch & Pick<z.infer<typeof newInitiativeSchema>, "id" | "title" | "phases">;
export type InitiativeFilter = z.infer<typeof initiativeFilterSchema>;
