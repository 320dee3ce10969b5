import { activityPageSchema, activityQuerySchema } from "../../contracts/activity";
import type { ActivityLog } from "../../domain/alerts/activity-log";
import type { Agents } from "../../domain/auth/agents";
import type { App } from "../app";

export interface ActivityRouteDependencies {
  activityLog: ActivityLog;
  agents: Agents;
}

export function registerActivityRoutes(app: App, { activityLog, agents }: ActivityRouteDependencies): void {
  app.get(
    "/activity",
    {
      schema: {
        summary: "List the alerts and refusals of the last 90 days, newest first",
        querystring: activityQuerySchema,
        response: { 200: activityPageSchema },
      },
    },
    ({ query }) =>
      activityLog.list({ ...query, agent: query.agent && (agents.findCanonicalName(query.agent) ?? query.agent) }),
  );
}
