import { insightsRequestSchema, insightsSchema } from "../../contracts/insights";
import type { Insights } from "../../reporting/insights/insights";
import { AGENT_ACCESS, type App } from "../app";
import { REPORT_WEIGHT, restrictToCaller } from "./summaries";

export interface InsightRouteDependencies {
  insights: Insights;
}

export function registerInsightRoutes(app: App, { insights }: InsightRouteDependencies): void {
  app.get(
    "/routing-spend/insights",
    {
      config: { ...AGENT_ACCESS, schedulingWeight: REPORT_WEIGHT },
      schema: {
        summary: "Explain a period's spend against each agent's previous seven days",
        querystring: insightsRequestSchema,
        response: { 200: insightsSchema },
      },
    },
    ({ query, caller }) => insights.explainSpend(restrictToCaller(caller, query)),
  );
}
