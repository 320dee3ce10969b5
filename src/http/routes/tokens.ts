import {
  createdTokenSchema,
  createTokenRequestSchema,
  revokedTokenSchema,
  tokenListSchema,
  tokenParamsSchema,
} from "../../contracts/tokens";
import type { ChildTokens } from "../../domain/auth/child-tokens";
import { AGENT_ACCESS, type App } from "../app";

export interface TokenRouteDependencies {
  childTokens: ChildTokens;
}

export function registerTokenRoutes(app: App, { childTokens }: TokenRouteDependencies): void {
  app.post(
    "/routing-spend/tokens",
    {
      config: { ...AGENT_ACCESS, requiresToken: true },
      schema: {
        summary: "Create a child token with its own budget",
        body: createTokenRequestSchema,
        response: { 201: createdTokenSchema },
      },
    },
    async ({ body, caller }, reply) => reply.code(201).send(await childTokens.create(caller, body)),
  );

  app.get(
    "/routing-spend/tokens",
    { config: AGENT_ACCESS, schema: { summary: "List the caller's child tokens", response: { 200: tokenListSchema } } },
    async ({ caller }) => ({ tokens: await childTokens.list(caller) }),
  );

  app.delete(
    "/routing-spend/tokens/:tokenId",
    {
      config: AGENT_ACCESS,
      schema: {
        summary: "Revoke a child token and its descendants",
        params: tokenParamsSchema,
        response: { 200: revokedTokenSchema },
      },
    },
    ({ params, caller }) => childTokens.revoke(caller, params.tokenId),
  );
}
