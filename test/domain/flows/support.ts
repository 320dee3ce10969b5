import { randomUUID } from "node:crypto";
import { DEFAULT_AGENT_OPTIONS } from "../../../src/domain/auth/agents";
import { startPurser } from "../../support/purser";

const NO_QUOTAS = { createPerSecPerController: Infinity, maxActivePerController: Infinity };

export const createReviewWait = (fields = {}) => ({ kind: "human-review", question: "Ship it?", ...fields });
export const createExternalCallWait = (fields = {}) => ({
  kind: "external-call",
  serviceId: "ci",
  correlationId: randomUUID(),
  ...fields,
});
export const createAgentCallbackWait = (fields = {}) => ({
  kind: "cross-agent-callback",
  threadId: "t",
  correlationId: randomUUID(),
  expectedAgentId: "other",
  ...fields,
});
export const createReplyWait = (fields = {}) => ({
  kind: "reply",
  channel: "slack",
  threadId: "T1",
  peer: "U1",
  ...fields,
});
export const createTickWait = (dueAt) => ({ kind: "scheduled-tick", dueAt });

async function getSuccessBody(request) {
  const { status, body } = await request;
  if (status >= 300) throw new Error(`${status} ${JSON.stringify(body)}`);
  return body;
}

/** Calls the flow routes with one token. The `try…` methods return the response, and the others throw on an error status. */
function createController(api) {
  const controller = {
    ...api,
    tryCreate: (fields = {}) =>
      api.post("/flows", { ownerKey: "owner", idempotencyKey: randomUUID(), goal: "A goal", ...fields }),
    tryChange(flow, name, fields = {}) {
      const revision = ["ping", "cancel-request"].includes(name) ? {} : { expectedRevision: flow.revision };
      return api.post(`/flows/${flow.flowId}/${name}`, { ...revision, ...fields });
    },
    tryCallback: ({ flowId, waitJson }, fields = {}) =>
      api.post(`/flows/${flowId}/resume-via-callback`, { correlationId: waitJson?.correlationId, ...fields }),
    create: (fields?) => getSuccessBody(controller.tryCreate(fields)),
    change: (flow, name, fields?) => getSuccessBody(controller.tryChange(flow, name, fields)),
    createRunning: async (fields?) =>
      controller.change(await controller.create(fields), "start", { currentStep: "work" }),
    createWaiting: async (waitJson, fields?) =>
      controller.change(await controller.createRunning(fields), "wait", { waitJson }),
    read: ({ flowId }) => getSuccessBody(api.get(`/flows/${flowId}`)),
    listEvents: async (query = "") => (await getSuccessBody(api.get(`/flows/events?limit=1000&${query}`))).events,
  };
  return controller;
}

/** Starts a worker with the agents `scout` and `other`. Quotas are disabled unless `flows.rateLimits` is set. */
export async function startFlows({ flows = {}, settings = {}, ...options } = {}) {
  const purser = await startPurser({
    bare: true,
    settings: { ...settings, flows: { rateLimits: NO_QUOTAS, ...flows } },
    ...options,
  });
  const { store, agents } = purser.worker;
  const addAgent = (transaction, name) => agents.add(transaction, name, DEFAULT_AGENT_OPTIONS);
  const tokens = await store.write((transaction) => ({
    scout: addAgent(transaction, "scout"),
    other: addAgent(transaction, "other"),
  }));
  const connectTo = (worker) => {
    const createClient = (token) => createController(worker.withToken(token));
    return {
      purser: worker,
      clock: worker.clock,
      admin: createClient(worker.token),
      scout: createClient(tokens.scout),
      other: createClient(tokens.other),
      anonymous: createClient(null),
    };
  };
  return {
    ...connectTo(purser),
    /** Starts another worker on the same PostgreSQL database, and returns the same clients for it. */
    startPeer: async () => connectTo(await purser.startPeer()),
  };
}

/** Like `startFlows`, with a PIN and a live door. */
export const startPaidFlows = (options = {}) => startFlows({ bare: false, ...options });

export const getOutcome = ({ status, body }) => [status, body.error ?? body.status];
