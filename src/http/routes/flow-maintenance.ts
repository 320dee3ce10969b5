import type { FlowRecord } from "../../contracts/flows/flow";
import { flowParamsSchema, pruneSchema, retrySchema } from "../../contracts/flows/requests";
import { flowRecordSchema, pruneResultSchema } from "../../contracts/flows/responses";
import type { FlowPruner } from "../../domain/flows/flow-pruner";
import type { FlowRegistry } from "../../domain/flows/flow-registry";
import type { FlowRetrier } from "../../domain/flows/flow-retrier";
import type { BudgetWindows } from "../../domain/spend/budget-windows";
import type { Clock } from "../../lib/clock";
import { parseTime } from "../../reporting/summaries/time-range";
import { AGENT_ACCESS, type App } from "../app";

export interface FlowMaintenanceRouteDependencies {
  clock: Clock;
  windows: BudgetWindows;
  flowRegistry: FlowRegistry;
  flowRetrier: FlowRetrier;
  flowPruner: FlowPruner;
}

export function registerFlowMaintenanceRoutes(app: App, dependencies: FlowMaintenanceRouteDependencies): void {
  const { clock, windows, flowRegistry, flowRetrier, flowPruner } = dependencies;

  app.post(
    "/flows/:id/retry",
    {
      config: AGENT_ACCESS,
      schema: {
        summary: "Create the successor of a lost or failed flow, once",
        params: flowParamsSchema,
        body: retrySchema,
        response: { 200: flowRecordSchema.describe("The existing successor"), 201: flowRecordSchema },
      },
    },
    async ({ params, caller }, reply) => {
      const { flow, created } = await flowRetrier.retry(caller, params.id);
      return reply.code(created ? 201 : 200).send((await flowRegistry.readVisibleRecord(caller, flow)) as FlowRecord);
    },
  );

  app.post(
    "/flows/prune",
    {
      schema: {
        summary: "Delete the payloads and steps of ended flows, keeping their keys",
        body: pruneSchema,
        response: { 200: pruneResultSchema },
      },
    },
    ({ body }) =>
      flowPruner.prune({
        ...body,
        before: parseTime(String(body.before), "before", clock.now(), windows.timeZone).from,
      }),
  );
}
