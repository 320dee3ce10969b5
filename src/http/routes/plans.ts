import { CLI_PROOF_HEADER, isValidCliProof } from "../../config/cli-proof";
import type { Settings } from "../../config/settings";
import { commitRequestSchema, commitResultSchema, planRequestSchema, renderedPlanSchema } from "../../contracts/plans";
import { getActorName } from "../../domain/auth/agents";
import type { Plans } from "../../domain/plans/plans";
import { AGENT_ACCESS, type App } from "../app";
import { MAX_REQUEST_WEIGHT } from "../request-scheduler";

export interface PlanRouteDependencies {
  plans: Plans;
  settings: Pick<Settings, "home">;
}

// A plan can contain a complete price list.
const MAX_PLAN_BYTES = 4 * 1024 * 1024;
// Bounds the validation of a plan that is far beyond the limits of an agent's plan.
const MAX_AGENT_PLAN_VALUES = 2000;

export function registerPlanRoutes(app: App, { plans, settings }: PlanRouteDependencies): void {
  app.post(
    "/routing-spend/plan",
    {
      config: { ...AGENT_ACCESS, schedulingWeight: MAX_REQUEST_WEIGHT, maxAgentValueCount: MAX_AGENT_PLAN_VALUES },
      bodyLimit: MAX_PLAN_BYTES,
      // `render` validates the body without blocking the event loop, so its schema serves only the OpenAPI document.
      validatorCompiler: () => () => true,
      schema: { summary: "Render a change as a plan", body: planRequestSchema, response: { 200: renderedPlanSchema } },
    },
    ({ body, caller }) => plans.render(body, getActorName(caller), caller.isAdmin ? undefined : caller.name),
  );

  app.post(
    "/routing-spend/commit",
    {
      schema: {
        summary: "Commit a plan with the PIN",
        body: commitRequestSchema,
        response: { 200: commitResultSchema },
      },
    },
    ({ body, headers, caller }) => {
      if (caller.dashboardRole) return plans.commit(body, getActorName(caller));
      return plans.commit(
        body,
        isValidCliProof(settings.home, body.planId, headers[CLI_PROOF_HEADER]) ? "cli" : "http",
      );
    },
  );
}
