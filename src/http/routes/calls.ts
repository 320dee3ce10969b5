import type { Settings } from "../../config/settings";
import {
  callCostSchema,
  holdSchema,
  refusalResponseSchema,
  releaseRequestSchema,
  reserveRequestSchema,
  settleRequestSchema,
} from "../../contracts/calls";
import type { Agents } from "../../domain/auth/agents";
import { createTokenUsage } from "../../domain/pricing/usage";
import type { AdmissionController } from "../../domain/spend/admission-controller";
import { getReserveId } from "../../domain/spend/calls";
import type { Ledger } from "../../domain/spend/ledger";
import { createDeclaredReservation } from "../../domain/spend/reservation";
import { toUsd } from "../../lib/money";
import { type App, SINGLE_WRITE_CONFIG } from "../app";

export interface CallRouteDependencies {
  admissionController: AdmissionController;
  ledger: Ledger;
  agents: Agents;
  settings: Pick<Settings, "chains">;
}

export function registerCallRoutes(
  app: App,
  { admissionController, ledger, agents, settings }: CallRouteDependencies,
): void {
  app.post(
    "/routing-spend/reserve",
    {
      config: SINGLE_WRITE_CONFIG,
      schema: {
        summary: "Hold a call's maximum cost",
        body: reserveRequestSchema,
        response: {
          200: holdSchema.describe("The open hold that has this reserveId"),
          201: holdSchema,
          402: refusalResponseSchema,
        },
      },
    },
    async ({ body, caller }, reply) => {
      const result = await admissionController.reserve(createDeclaredReservation(body, caller, settings.chains));
      if (result.kind === "refused") {
        const { reason, message, retryable } = result;
        return reply.code(402).send({ error: "refused", reason, message, retryable });
      }
      const { call, expiresAt, replayed } = result;
      return reply.code(replayed ? 200 : 201).send({
        reserveId: getReserveId(call),
        door: call.door,
        modelId: call.modelId,
        reserveUsd: toUsd(call.holdNanos),
        expiresAt,
      });
    },
  );

  app.post(
    "/routing-spend/settle",
    {
      config: SINGLE_WRITE_CONFIG,
      schema: { summary: "Book a call's actual usage", body: settleRequestSchema, response: { 200: callCostSchema } },
    },
    async ({ body: { reserveId, inputTokens, outputTokens, cachedInputTokens }, caller }) => {
      const usage = createTokenUsage(inputTokens, outputTokens, cachedInputTokens);
      const assertAuthorized = (): void => agents.assertValid(caller);
      const costNanos = await ledger.settle(reserveId, caller.tokenId, usage, caller.childToken?.id, assertAuthorized);
      return { costUsd: toUsd(costNanos) };
    },
  );

  app.post(
    "/routing-spend/release",
    {
      config: SINGLE_WRITE_CONFIG,
      schema: {
        summary: "Release the hold of a call that was not billed",
        body: releaseRequestSchema,
        response: { 200: callCostSchema },
      },
    },
    async ({ body, caller }) => {
      await ledger.release(body.reserveId, caller.tokenId, caller.childToken?.id, () => agents.assertValid(caller));
      return { costUsd: 0 };
    },
  );
}
