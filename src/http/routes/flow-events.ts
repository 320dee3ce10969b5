import { eventFilterSchema } from "../../contracts/flows/requests";
import { eventPageSchema } from "../../contracts/flows/responses";
import type { FlowEventLog } from "../../domain/flows/flow-event-log";
import type { FlowRegistry } from "../../domain/flows/flow-registry";
import { AGENT_ACCESS, type App } from "../app";

export interface FlowEventRouteDependencies {
  flowEventLog: FlowEventLog;
  flowRegistry: FlowRegistry;
}

export function registerFlowEventRoutes(app: App, { flowEventLog, flowRegistry }: FlowEventRouteDependencies): void {
  app.addHook("preClose", async () => flowEventLog.closePolls());

  app.get(
    "/flows/events",
    {
      // An open long poll does no work, and `FlowEventLog` limits their number.
      config: { ...AGENT_ACCESS, schedulingWeight: 0 },
      schema: {
        summary: "List audit events after a cursor, with optional long polling",
        querystring: eventFilterSchema,
        response: { 200: eventPageSchema },
      },
    },
    ({ query, caller }, reply) => {
      const disconnectController = new AbortController();
      reply.raw.once("close", () => disconnectController.abort());
      const controllerId = flowRegistry.resolveControllerId(caller, query.controllerId);
      return flowEventLog.read({ ...query, controllerId }, caller.name, disconnectController.signal);
    },
  );
}
