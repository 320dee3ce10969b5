import { z } from "zod";
import { createOptionalSchema, nameSchema, timestampSchema, usdSchema } from "./common";
import { tagsSchema, tagsViewSchema } from "./tags";

export const DEFAULT_TOKEN_TTL_SECONDS = 24 * 3600;
export const MAX_TOKEN_TTL_SECONDS = 30 * DEFAULT_TOKEN_TTL_SECONDS;

export const createTokenRequestSchema = z.strictObject({
  /** The lifetime budget of the token and its descendants. */
  budgetUsd: usdSchema,
  /** A token never outlives its parent. */
  ttlSeconds: createOptionalSchema(z.number().int().min(1).max(MAX_TOKEN_TTL_SECONDS)),
  tags: tagsSchema.nullish(),
  /** The parent. Only the admin can name another than itself. */
  agent: createOptionalSchema(nameSchema),
});

export const tokenParamsSchema = z.object({ tokenId: z.string() });

export const createdTokenSchema = z
  .object({ tokenId: z.string(), token: z.string(), expiresAt: timestampSchema })
  .describe("The child token, which cannot be retrieved later");

export const revokedTokenSchema = z
  .object({
    /** Of the token and its descendants. It includes `heldUsd`. */
    costUsd: z.number(),
    /** The holds of calls that are still open, which may settle for less. */
    heldUsd: z.number(),
  })
  .describe("What the revoked token cost");

const tokenSchema = z.object({
  tokenId: z.string(),
  /** Null if its parent is the agent. */
  parentTokenId: z.string().nullable(),
  agent: z.string(),
  tags: tagsViewSchema,
  /** Null if the operator has removed its cap. */
  budgetUsd: z.number().nullable(),
  ...revokedTokenSchema.shape,
  /** Whether it or an ancestor is frozen. */
  frozen: z.boolean(),
  createdAt: timestampSchema,
  expiresAt: timestampSchema,
});

export const tokenListSchema = z.object({ tokens: z.array(tokenSchema) }).describe("Valid child tokens, newest first");

export type CreateTokenInput = z.input<typeof createTokenRequestSchema>;
export type CreateTokenRequest = z.output<typeof createTokenRequestSchema>;
export type CreatedToken = z.infer<typeof createdTokenSchema>;
export type RevokedToken = z.infer<typeof revokedTokenSchema>;
export type TokenView = z.infer<typeof tokenSchema>;
export type TokenList = z.infer<typeof tokenListSchema>;
