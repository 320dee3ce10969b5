import type { FastifyReply } from "fastify";
import type { FlowFilter, FlowRecord } from "../../contracts/flows/flow";
import {
  createFlowSchema,
  FLOW_CHANGE_SCHEMAS,
  type FlowChangeName,
  flowFilterSchema,
  flowParamsSchema,
  flowQuerySchema,
  waitingFlowFilterSchema,
} from "../../contracts/flows/requests";
import { flowPageSchema, flowRecordOrStubSchema, flowRecordSchema } from "../../contracts/flows/responses";
import type { Store } from "../../db/store";
import type { Caller } from "../../domain/auth/agents";
import type { FlowReader } from "../../domain/flows/flow-reader";
import type { FlowRegistry } from "../../domain/flows/flow-registry";
import type { FlowStore } from "../../domain/flows/flow-store";
import { AGENT_ACCESS, type App, sendSerialized } from "../app";

export interface FlowRouteDependencies {
  store: Store;
  flowRegistry: FlowRegistry;
  flowStore: FlowStore;
  flowReader: FlowReader;
}

const CHANGE_SUMMARIES: Record<FlowChangeName, string> = {
  start: "Start a step",
  wait: "Wait for a time, a review, a reply or a callback",
  resume: "End a wait as the controller",
  state: "Save state",
  finish: "End a flow as succeeded",
  fail: "End a flow as failed",
  cancel: "End a flow whose cancellation was requested",
  ping: "Send a heartbeat",
  "cancel-request": "Request a flow's cancellation, which stops its steps, waits and spending",
};

export function registerFlowRoutes(
  app: App,
  { store, flowRegistry, flowStore, flowReader }: FlowRouteDependencies,
): void {
  function sendVisibleFlows(reply: FastifyReply, caller: Caller, filter: FlowFilter): FastifyReply {
    const controllerId = flowRegistry.resolveControllerId(caller, filter.controllerId);
    return sendSerialized(reply, Buffer.from(flowReader.serializeFlowPage({ ...filter, controllerId })));
  }

  app.post(
    "/flows",
    {
      config: AGENT_ACCESS,
      schema: {
        summary: "Create a flow, once per ownerKey and idempotencyKey",
        body: createFlowSchema,
        response: { 200: flowRecordSchema.describe("The existing flow"), 201: flowRecordSchema },
      },
    },
    async ({ body, caller }, reply) => {
      const { flow, created } = await flowRegistry.create(caller, body);
      // The caller is the controller or the admin, so it gets the full record.
      return reply.code(created ? 201 : 200).send(flowRegistry.toVisibleRecord(caller, flow) as FlowRecord);
    },
  );

  app.get(
    "/flows",
    {
      config: AGENT_ACCESS,
      schema: { summary: "List flows, newest first", querystring: flowFilterSchema, response: { 200: flowPageSchema } },
    },
    async ({ query, caller }, reply) => sendVisibleFlows(reply, caller, query),
  );

  app.get(
    "/flows/waiting",
    {
      config: AGENT_ACCESS,
      schema: {
        summary: "List waiting flows, newest first",
        querystring: waitingFlowFilterSchema,
        response: { 200: flowPageSchema },
      },
    },
    async ({ query, caller }, reply) => sendVisibleFlows(reply, caller, { ...query, status: "waiting" }),
  );

  app.get(
    "/flows/:id",
    {
      config: AGENT_ACCESS,
      schema: {
        summary: "Get a flow",
        params: flowParamsSchema,
        querystring: flowQuerySchema,
        response: { 200: flowRecordOrStubSchema },
      },
    },
    ({ params, query, caller }) => {
      store.detectExternalChanges();
      return flowRegistry.toVisibleRecord(caller, flowStore.get(params.id, query));
    },
  );

  for (const name of Object.keys(FLOW_CHANGE_SCHEMAS) as FlowChangeName[]) {
    app.post(
      `/flows/:id/${name}`,
      {
        config: AGENT_ACCESS,
        schema: {
          summary: CHANGE_SUMMARIES[name],
          params: flowParamsSchema,
          body: FLOW_CHANGE_SCHEMAS[name],
          // Any agent may request cancellation. The other changes are restricted to the controller and the admin.
          response: { 200: name === "cancel-request" ? flowRecordOrStubSchema : flowRecordSchema },
        },
      },
      async ({ params, body, caller }) =>
        flowRegistry.toVisibleRecord(caller, await flowRegistry.change(caller, params.id, name, body)),
    );
  }
}
