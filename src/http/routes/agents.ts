import { agentListSchema, agentParamsSchema, revokedAgentSchema } from "../../contracts/agents";
import { listPageQuerySchema, selectPage } from "../../contracts/list-page";
import { type Agents, getActorName } from "../../domain/auth/agents";
import type { App } from "../app";

export interface AgentRouteDependencies {
  agents: Agents;
}

export function registerAgentRoutes(app: App, { agents }: AgentRouteDependencies): void {
  for (const url of ["/routing-spend/agents", "/agents"]) {
    app.get(
      url,
      { schema: { summary: "List agents", querystring: listPageQuerySchema, response: { 200: agentListSchema } } },
      ({ query }) => {
        const { page, total } = selectPage(agents.list(), ({ name }) => name, query);
        return { agents: agents.listViews(page), total: Object.keys(query).length > 0 ? total : undefined };
      },
    );

    app.delete(
      `${url}/:name`,
      {
        schema: {
          summary: "Revoke an agent's token",
          params: agentParamsSchema,
          response: { 200: revokedAgentSchema },
        },
      },
      async ({ params, caller }) => ({ name: await agents.revoke(params.name, getActorName(caller)), revoked: true }),
    );
  }
}
