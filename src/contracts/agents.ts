import { z } from "zod";
import { integerSchema, timestampSchema } from "./common";
import { tagsViewSchema } from "./tags";

export const agentParamsSchema = z.object({ name: z.string() });

const agentSchema = z.object({
  name: z.string(),
  /** Whether the proxy may lower a call's output limit to fit the caps. */
  keepOutputLimit: z.boolean(),
  clampOutput: z.boolean(),
  /** How long a call that exceeds a cap waits for a top-up. */
  topUpWaitSeconds: integerSchema,
  /** Model ids, where `*` matches any text. Null allows every model. */
  allowedModels: z.array(z.string()).nullable(),
  tags: tagsViewSchema,
  addedAt: timestampSchema,
  /** When its token was last used, to within a minute. */
  lastUsedAt: timestampSchema.nullable(),
  /** The tokens that a rotation has replaced, and whose overlap has not ended. */
  previousTokens: z.array(z.object({ expiresAt: timestampSchema, lastUsedAt: timestampSchema.nullable() })),
});

export const agentListSchema = z
  .object({
    agents: z.array(agentSchema),
    total: z.number().int().optional().describe("Set if the query has search, limit or offset"),
  })
  .describe("The agents with a valid token");

export const revokedAgentSchema = z.object({ name: z.string(), revoked: z.boolean() }).describe("The revoked agent");

export const liveDoorListSchema = z
  .object({
    /** `provider` is a descriptor's name, or the door's name if no descriptor matches it. */
    doors: z.array(z.object({ name: z.string(), wire: z.string(), provider: z.string() })),
    /** The setting `publicUrl`, if it is set. */
    publicUrl: z.string().optional(),
  })
  .describe("The doors that are live");

export type LiveDoorList = z.infer<typeof liveDoorListSchema>;
export type AgentView = z.infer<typeof agentSchema>;
export type AgentList = z.infer<typeof agentListSchema>;
export type RevokedAgent = z.infer<typeof revokedAgentSchema>;
