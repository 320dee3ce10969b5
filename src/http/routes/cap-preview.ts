import { capPreviewQuerySchema, capPreviewSchema } from "../../contracts/cap-preview";
import type { Scopes } from "../../domain/auth/scopes";
import type { Summaries } from "../../reporting/summaries/summaries";
import type { App } from "../app";

export interface CapPreviewRouteDependencies {
  scopes: Scopes;
  summaries: Summaries;
}

export function registerCapPreviewRoutes(app: App, { scopes, summaries }: CapPreviewRouteDependencies): void {
  app.get(
    "/routing-spend/caps/preview",
    {
      schema: {
        summary: "Count the days of the last 30 on which a cap would have been reached",
        querystring: capPreviewQuerySchema,
        response: { 200: capPreviewSchema },
      },
    },
    async ({ query }) => {
      const [scope] = await scopes.readScopes(query.scope, () => [scopes.resolve(query.scope)]);
      return summaries.getCapPreview({ ...query, scope: scope! });
    },
  );
}
