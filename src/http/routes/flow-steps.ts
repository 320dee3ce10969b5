import { flowParamsSchema } from "../../contracts/flows/requests";
import {
  MAX_STEP_RESULT_BYTES,
  runnerRequestSchema,
  type RunnerResponse,
  runnerResponseSchema,
  stepPageSchema,
  stepQuerySchema,
} from "../../contracts/flows/steps";
import type { FlowRunners } from "../../domain/flows/flow-runners";
import type { FlowSteps } from "../../domain/flows/flow-steps";
import { ERROR_STATUS, PurserError } from "../../lib/errors";
import { AGENT_ACCESS, type App, SINGLE_WRITE_CONFIG } from "../app";

export interface FlowStepRouteDependencies {
  flowRunners: FlowRunners;
  flowSteps: FlowSteps;
}

// A result is JSON text within a JSON string, whose escapes can double its size.
const MAX_RUNNER_BODY_BYTES = 2 * MAX_STEP_RESULT_BYTES + 64 * 1024;

/** A failure of the worker fails the whole request, which the client repeats. */
function convertOperationError(error: unknown): RunnerResponse["results"][number] {
  if (!(error instanceof PurserError) || ERROR_STATUS[error.code] >= 500) throw error;
  return { error: error.code, message: error.message, status: ERROR_STATUS[error.code], details: error.details };
}

export function registerFlowStepRoutes(app: App, { flowRunners, flowSteps }: FlowStepRouteDependencies): void {
  app.post(
    "/flows/run",
    {
      config: SINGLE_WRITE_CONFIG,
      bodyLimit: MAX_RUNNER_BODY_BYTES,
      schema: {
        summary: "Claim flows, store their steps and end them, for the client's flows.run",
        body: runnerRequestSchema,
        response: { 200: runnerResponseSchema },
      },
    },
    async ({ body, caller }) => ({
      results: await Promise.all(
        body.operations.map((operation) => flowRunners.execute(caller, operation).catch(convertOperationError)),
      ),
    }),
  );

  app.get(
    "/flows/:id/steps",
    {
      config: AGENT_ACCESS,
      schema: {
        summary: "List a flow's stored steps, with their costs or their results",
        params: flowParamsSchema,
        querystring: stepQuerySchema,
        response: { 200: stepPageSchema },
      },
    },
    ({ params, query, caller }) => flowSteps.listVisiblePage(caller, params.id, query),
  );
}
