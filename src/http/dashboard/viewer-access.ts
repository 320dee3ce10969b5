import type { FastifyRequest } from "fastify";
import type { FlowPage, FlowRecord } from "../../contracts/flows/flow";
import type { StepPage } from "../../contracts/flows/steps";
import { toFlowSummary, toStepSummary } from "../../contracts/flows/summary";
import type { Status } from "../../contracts/status";
import type { App } from "../app";

/** Reduces a successful response to what a viewer may see. */
type ResponseFilter = (body: never) => object;

const summarizeFlowPage = ({ flows, next }: FlowPage): object => ({ flows: flows.map(toFlowSummary), next });

const summarizeStepPage = ({ steps, next }: StepPage): object => ({ steps: steps.map(toStepSummary), next });

/** The errors of jobs and workers can contain paths and addresses. */
const removeDiagnostics = (status: Status): Status => ({
  ...status,
  problems: [],
  jobs: [],
  workers: [],
  workerProblems: [],
});

/** Every route that a viewer may call. A route that is not listed here is forbidden. */
const VIEWER_ROUTES = new Map<string, ResponseFilter | null>([
  ["GET /dashboard/session", null],
  ["POST /dashboard/session", null],
  ["DELETE /dashboard/session", null],
  ["GET /status", removeDiagnostics],
  ["GET /routing-spend/agents", null],
  ["GET /routing-spend/calls", null],
  ["GET /routing-spend/caps", null],
  ["GET /routing-spend/caps/preview", null],
  ["GET /routing-spend/export.csv", null],
  ["GET /routing-spend/insights", null],
  ["GET /routing-spend/prices", null],
  ["GET /routing-spend/prices/drift", null],
  ["GET /routing-spend/prices/observed", null],
  ["GET /routing-spend/reconciliation", null],
  ["GET /routing-spend/summary", null],
  ["GET /flows", summarizeFlowPage],
  ["GET /flows/waiting", summarizeFlowPage],
  ["GET /flows/events", null],
  ["GET /flows/:id", (flow: FlowRecord) => toFlowSummary(flow)],
  ["GET /flows/:id/steps", summarizeStepPage],
  ["GET /initiatives", null],
  ["GET /initiatives/digest", null],
  ["GET /initiatives/:id", null],
]);

export const isViewerRoute = ({ method, routeOptions }: FastifyRequest): boolean =>
  VIEWER_ROUTES.has(`${method} ${routeOptions.url}`);

/** Applies to the routes that are registered afterwards. */
export function registerViewerFilters(app: App): void {
  app.addHook("onRoute", (route) => {
    const filterResponse = VIEWER_ROUTES.get(`${route.method} ${route.url}`);
    if (!filterResponse) return;
    const { handler } = route;
    route.handler = async function (request, reply) {
      const body = await handler.call(this, request, reply);
      return request.caller.dashboardRole === "viewer" ? filterResponse(body as never) : body;
    };
  });
}
