import { type FlowRecord, toFlowStub } from "../../contracts/flows/flow";
import { callbackSchema, flowParamsSchema, replySchema, reviewSchema } from "../../contracts/flows/requests";
import { flowRecordOrStubSchema, reviewedFlowSchema, wokenFlowsSchema } from "../../contracts/flows/responses";
import { getActorName } from "../../domain/auth/agents";
import type { FlowRegistry } from "../../domain/flows/flow-registry";
import type { FlowWaker } from "../../domain/flows/flow-waker";
import type { Plans } from "../../domain/plans/plans";
import { AGENT_ACCESS, type App } from "../app";

export interface FlowWakeRouteDependencies {
  flowWaker: FlowWaker;
  flowRegistry: FlowRegistry;
  plans: Plans;
}

// The maximum payload size, plus a margin for the whitespace of pretty-printed JSON.
const MAX_CALLBACK_BYTES = 256 * 1024;

export function registerFlowWakeRoutes(app: App, { flowWaker, flowRegistry, plans }: FlowWakeRouteDependencies): void {
  app.post(
    "/flows/:id/resume-via-callback",
    {
      config: { access: "optional" },
      bodyLimit: MAX_CALLBACK_BYTES,
      schema: {
        summary: "End a wait with its correlationId",
        params: flowParamsSchema,
        body: callbackSchema,
        response: { 200: flowRecordOrStubSchema },
      },
    },
    async ({ params, body, caller }) =>
      flowRegistry.readVisibleRecord(caller, await flowWaker.deliverCallback(caller, params.id, body)),
  );

  app.post(
    "/flows/reply",
    {
      config: AGENT_ACCESS,
      schema: {
        summary: "Deliver a message to the flows that wait for it",
        body: replySchema,
        response: { 200: wokenFlowsSchema },
      },
    },
    async ({ body, caller }) => ({ flows: (await flowWaker.deliverBridgedReply(caller, body)).map(toFlowStub) }),
  );

  app.post(
    "/flows/:id/review",
    {
      schema: {
        summary: "Approve or reject a human-review wait",
        params: flowParamsSchema,
        body: reviewSchema,
        response: { 200: reviewedFlowSchema },
      },
    },
    async ({ params, body, caller }) => {
      const result = await flowWaker.review({ flowId: params.id, ...body, adminActor: getActorName(caller) });
      const plan = result.kind === "top-up" ? await plans.render(result.request, getActorName(caller)) : undefined;
      // The admin always gets the full record.
      return { ...((await flowRegistry.readVisibleRecord(caller, result.flow)) as FlowRecord), plan };
    },
  );
}
