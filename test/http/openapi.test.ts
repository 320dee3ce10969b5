import SwaggerParser from "@apidevtools/swagger-parser";
import { expect, test } from "vitest";
import { systemClock } from "../../src/lib/clock";
import {
  createAgentCallbackWait,
  createExternalCallWait,
  createReplyWait,
  createReviewWait,
  createTickWait,
  startPaidFlows,
} from "../domain/flows/support";
import { createLiteLlmEntry, startFakeServer } from "../reporting/support";
import { PIN } from "../support/api";
import { OPERATOR_ID, startFakeTelegram } from "../support/fake-telegram";
import { startPurser } from "../support/purser";
import { createBrowser, getLinkToken, signIn } from "./dashboard/support";
import { compileSchema, createOpenApiValidator, listOperations } from "./openapi-validator";

async function fetchDocument() {
  const purser = await startPurser({ bare: true });
  return (await purser.get("/openapi.json")).body;
}

test("/openapi.json is a valid OpenAPI 3.0 document", async () => {
  const document = await fetchDocument();
  await expect(SwaggerParser.validate(document, { resolve: { external: false } })).resolves.toMatchObject({
    openapi: "3.0.3",
  });
});

test("every operation has a summary, and JSON responses are typed as objects", async () => {
  for (const { method, path, summary, responses } of listOperations(await fetchDocument())) {
    expect(summary, `${method} ${path}`).toBeTruthy();
    for (const { content } of Object.values(responses)) {
      const schema = content["application/json"]?.schema;
      if (schema) expect((schema.anyOf?.[0] ?? schema).type, `${method} ${path}`).toBe("object");
    }
  }
});

test("request bodies and query parameters are described by their validation schemas", async () => {
  const { paths } = await fetchDocument();
  const getBodySchema = (path) => paths[path].post.requestBody.content["application/json"].schema;

  expect(getBodySchema("/flows")).toMatchObject({
    required: ["ownerKey", "idempotencyKey", "goal"],
    properties: { goal: { type: "string", maxLength: 1024 } },
    additionalProperties: false,
  });
  expect(getBodySchema("/flows/{id}/wait").properties.waitJson.anyOf).toHaveLength(5);
  expect(getBodySchema("/flows/{id}/finish").required).toEqual(["expectedRevision"]);
  expect(paths["/flows/events"].get.parameters).toContainEqual(
    expect.objectContaining({ name: "wait", in: "query", required: false }),
  );
});

test("operations state the token that they require", async () => {
  const { paths } = await fetchDocument();
  expect(paths["/healthz"].get.security).toEqual([]);
  expect(paths["/status"].get).toMatchObject({ security: [{ token: [] }], description: "Requires the admin token." });
});

test("a response schema rejects a missing, mistyped or undocumented field", async () => {
  const { paths } = await fetchDocument();
  const validate = compileSchema(paths["/routing-spend/settle"].post.responses[200].content["application/json"].schema);
  const bodies = [{ costUsd: 1 }, {}, { costUsd: "1" }, { costUsd: 1, extra: 1 }];
  expect(bodies.map((body) => validate(body))).toEqual([true, false, false, false]);
});

/** A worker with a bot, two price feeds of which one fails, and a door whose provider reports its costs. */
async function createFixture() {
  const telegram = await startFakeTelegram();
  const completion = { id: "gen-1", choices: [], usage: { prompt_tokens: 0, completion_tokens: 1000 } };
  const server = await startFakeServer({
    "/prices": { m: createLiteLlmEntry(2, 20), unpriced: { litellm_provider: "openai" } },
    "/v1/chat/completions": (_request, response) => (
      response.setHeader("content-type", "application/json"), completion
    ),
    "/v1/key": { data: { usage: 0.5, usage_daily: 0.5 } },
    "/v1/generation": { data: { total_cost: 0.5 } },
  });
  const fixture = await startPaidFlows({
    clock: systemClock,
    doors: ["openai", "openrouter"],
    env: { ...telegram.env, PURSER_KEY_OPENROUTER: "fake-key" },
    settings: {
      doors: { openrouter: { baseUrl: server.url } },
      priceFeeds: ["prices", "missing"].map((path) => ({ format: "litellm", url: `${server.url}/${path}` })),
      reports: {
        discounts: [{ door: "openai", percent: 10 }],
        credits: [{ door: "openai", amountUsd: 20 }],
        subscriptions: [{ name: "Max", usdPerMonth: 31 }],
      },
    },
  });
  return { ...fixture, ...createOpenApiValidator((await fixture.admin.get("/openapi.json")).body) };
}

/** Asserts that each of `fields` is a non-empty array, since an empty one conforms to any item schema. */
function expectItems(body, ...fields) {
  for (const field of fields) expect(body[field].length, field).toBeGreaterThan(0);
}

async function exerciseCallRoutes({ sendRequest, scout }) {
  const request = { door: "openai", modelId: "m", inputTokens: 10, maxOutputTokens: 1000 };
  await sendRequest(scout, "POST /routing-spend/reserve", { ...request, reserveId: "a" }, 201);
  await sendRequest(scout, "POST /routing-spend/reserve", { ...request, reserveId: "a" }, 200);
  await sendRequest(scout, "POST /routing-spend/reserve", { ...request, modelId: "unknown" }, 402);
  await sendRequest(scout, "POST /routing-spend/settle", { reserveId: "a", inputTokens: 10, outputTokens: 500 });
  const { tokenId } = await sendRequest(scout, "POST /routing-spend/tokens", { budgetUsd: 1, tags: { run: "1" } }, 201);
  expectItems(await sendRequest(scout, "GET /routing-spend/tokens"), "tokens");
  await sendRequest(scout, `DELETE /routing-spend/tokens/${tokenId}`);
  await scout.reserve({ reserveId: "b" });
  expectItems(await sendRequest(scout, "GET /routing-spend/calls"), "calls");
  expectItems(await sendRequest(scout, "GET /routing-spend/live-doors"), "doors");
  await sendRequest(scout, "POST /routing-spend/release", { reserveId: "b" });
}

async function exerciseAuthorityRoutes({ sendRequest, admin }) {
  const steps = ["first", "second"].map((name) => ({ action: "agent-add", name }));
  const { planId, nonce } = await sendRequest(admin, "POST /routing-spend/plan", { action: "batch", steps });
  await sendRequest(admin, "POST /routing-spend/commit", { planId, nonce, pin: PIN });
  await sendRequest(admin, "POST /routing-spend/freeze", { scope: "first", reason: "test" });
  expectItems(await sendRequest(admin, "GET /routing-spend/caps"), "budgets");
  expectItems(await sendRequest(admin, "GET /routing-spend/caps/log"), "entries");
  expectItems(await sendRequest(admin, "GET /agents"), "agents");
  expectItems(await sendRequest(admin, "GET /routing-spend/agents"), "agents");
  await sendRequest(admin, "DELETE /agents/first");
  await sendRequest(admin, "DELETE /routing-spend/agents/second");
}

async function exercisePriceRoutes({ sendRequest, admin }) {
  expectItems(await sendRequest(admin, "GET /routing-spend/prices"), "prices");
  await sendRequest(admin, "POST /routing-spend/prices/import", { n: createLiteLlmEntry(1, 2) });
  expectItems(await sendRequest(admin, "POST /routing-spend/prices/refresh"), "feeds", "failures");
  expectItems(await sendRequest(admin, "GET /routing-spend/prices/observed"), "prices");
  expectItems(await sendRequest(admin, "GET /routing-spend/prices/drift"), "drift");
}

async function exerciseReportRoutes({ sendRequest, admin }) {
  await admin.post("/doors/openrouter/v1/chat/completions", { model: "m", max_tokens: 1000, messages: [] });
  expectItems(await sendRequest(admin, "GET /routing-spend/summary"), "rows", "discounts", "credits", "subscriptions");
  expectItems(await sendRequest(admin, "GET /routing-spend/insights"), "findings");
  const { rows } = await sendRequest(admin, "GET /routing-spend/summary?grain=day&by=agent&top=1");
  expect(rows).toContainEqual(expect.objectContaining({ others: true }));
  await sendRequest(admin, "GET /routing-spend/export.csv");
  await sendRequest(admin, "POST /routing-spend/reconciliation");
  const { doors } = await sendRequest(admin, "GET /routing-spend/reconciliation");
  expectItems(
    doors.find(({ door }) => door === "openrouter"),
    "corrections",
  );
}

async function exerciseFlowRoutes({ sendRequest, admin, scout, other, clock }) {
  const fields = { ownerKey: "o", idempotencyKey: "k", goal: "g", budgetUsd: 1, stateJson: { n: 1 } };
  await sendRequest(scout, "POST /flows", fields, 201);
  let flow = await sendRequest(scout, "POST /flows", fields, 200);
  const path = `/flows/${flow.flowId}`;
  const changeFlow = async (name, body = {}) => {
    const { revision } = await scout.read(flow);
    flow = await sendRequest(scout, `POST ${path}/${name}`, { expectedRevision: revision, ...body });
  };

  await changeFlow("start", { currentStep: "work" });
  await changeFlow("state", { statePatch: { n: 2 } });
  await changeFlow("ping");
  for (const waitJson of [createTickWait(clock.now() + 3_600_000), createAgentCallbackWait()]) {
    await changeFlow("wait", { waitJson });
    await changeFlow("resume", { waitInstanceId: flow.waitInstanceId });
  }
  await changeFlow("wait", { waitJson: createExternalCallWait() });
  await sendRequest(other, `POST ${path}/resume-via-callback`, {
    correlationId: flow.waitJson.correlationId,
    payload: [1],
  });
  await changeFlow("wait", { waitJson: createReplyWait() });
  expectItems(await sendRequest(scout, "GET /flows/waiting"), "flows");
  const { kind, ...address } = flow.waitJson;
  expectItems(await sendRequest(admin, "POST /flows/reply", { ...address, text: "Yes" }), "flows");
  await changeFlow("wait", { waitJson: createReviewWait() });
  await sendRequest(admin, `POST ${path}/review`, { waitInstanceId: flow.waitInstanceId, verdict: "approved" });

  // A call that exceeds the budget parks the flow, and approval then returns a plan.
  await scout.reserveUsd(2, { flowId: flow.flowId });
  const { waitInstanceId } = await sendRequest(scout, `GET ${path}`);
  const { plan } = await sendRequest(admin, `POST ${path}/review`, { waitInstanceId, verdict: "approved" });
  await admin.commit(plan);
  await changeFlow("finish", { result: { done: true } });
  await sendRequest(other, `GET ${path}`);

  const failing = await scout.createRunning();
  await sendRequest(scout, `POST /flows/${failing.flowId}/fail`, {
    expectedRevision: failing.revision,
    failureReason: "r",
  });
  const { flowId } = await scout.createRunning();
  const { revision } = await sendRequest(other, `POST /flows/${flowId}/cancel-request`);
  await sendRequest(scout, `POST /flows/${flowId}/cancel`, { expectedRevision: revision });
  expectItems(await sendRequest(scout, "GET /flows?limit=2"), "flows");
  expectItems(await sendRequest(scout, "GET /flows/events"), "events");

  const runner = { runnerId: "r", leaseMs: 1000, pid: 1, pidSpace: "host" };
  const claim = { op: "claim", flow: { ownerKey: "o", idempotencyKey: "run", goal: "g" }, runner };
  const { results } = await sendRequest(scout, "POST /flows/run", { operations: [claim] });
  const step = { flowId: results[0].flow.flowId, name: "a", stepIndex: 0, attempts: 1, durationMs: 1 };
  const operations = ["r", "stale"].map((runnerId) => ({ op: "save", runnerId, status: "succeeded", ...step }));
  await sendRequest(scout, "POST /flows/run", { operations });
  expectItems(await sendRequest(scout, `GET /flows/${step.flowId}/steps`), "steps");

  const failedFlow = await scout.change(await scout.createRunning(), "fail", { failureReason: "Down" });
  for (const status of [201, 200]) await sendRequest(scout, `POST /flows/${failedFlow.flowId}/retry`, {}, status);
  await sendRequest(admin, "POST /flows/prune", { before: "2099-01-01" });
}

async function exerciseInitiativeRoutes({ sendRequest, admin }) {
  const initiative = { id: "a", title: "A", phases: [{ id: "p", name: "P" }], links: [{ type: "pr", label: "PR" }] };
  await sendRequest(admin, "POST /initiatives", initiative, 201);
  await sendRequest(admin, "PATCH /initiatives/a", { needsUser: true, needsUserReason: "Decide", nextCheckAt: null });
  expectItems(await sendRequest(admin, "GET /initiatives"), "initiatives");
  expectItems(await sendRequest(admin, "GET /initiatives/digest"), "items");
  await sendRequest(admin, "POST /initiatives/a/advance", {});
  await sendRequest(admin, "POST /initiatives/a/phase/p", { status: "done" });
  await sendRequest(admin, "GET /initiatives/a");
  await sendRequest(admin, "DELETE /initiatives/a");
}

async function exerciseWorkerRoutes({ sendRequest, admin, scout }) {
  await scout.createWaiting(createReviewWait({ reviewerId: OPERATOR_ID }));
  const status = await sendRequest(admin, "GET /status");
  expectItems(status, "freezes", "budgets", "doors", "jobs");
  expectItems(status.burn, "byAgent");
  expectItems(status.flows, "needSomeone");
  for (const path of ["/healthz", "/metrics", "/openapi.json", "/telegram"]) await sendRequest(admin, `GET ${path}`);
  await sendRequest(admin, "POST /telegram/pairing");
  await sendRequest(admin, "POST /alerts/test");
  expectItems(await sendRequest(admin, "POST /key-checks"), "checks");
  await sendRequest(admin, "POST /reload", undefined, 202);
}

async function exerciseDashboardRoutes({ sendRequest, admin, purser }) {
  const { url } = await sendRequest(admin, "POST /dashboard/links", { role: "viewer" }, 201);
  await sendRequest(createBrowser(purser), "POST /dashboard/session", { token: getLinkToken(url) });
  const browser = await signIn(purser);
  for (const method of ["GET", "DELETE"]) await sendRequest(browser, `${method} /dashboard/session`);
  await sendRequest(admin, "DELETE /dashboard/sessions");
  expectItems(await sendRequest(admin, "GET /activity"), "entries");
  expectItems(await sendRequest(admin, "GET /routing-spend/caps/preview?capUsd=0.001"), "reachedDates");
}

async function exerciseErrorResponses({ sendRequest, operations, admin }) {
  for (const { method, path } of operations.filter(({ path }) => path !== "/healthz"))
    await sendRequest(admin.withToken("unknown"), `${method} ${path.replace(/\{\w+\}/g, "x")}`, undefined, 401);
  await sendRequest(admin, "POST /flows", { goal: 1 }, 422);
}

test("every documented response of every operation is exercised, and conforms to its schema", async () => {
  const fixture = await createFixture();

  await exerciseCallRoutes(fixture);
  await exerciseAuthorityRoutes(fixture);
  await exercisePriceRoutes(fixture);
  await exerciseReportRoutes(fixture);
  await exerciseFlowRoutes(fixture);
  await exerciseInitiativeRoutes(fixture);
  await exerciseDashboardRoutes(fixture);
  await exerciseWorkerRoutes(fixture);
  await exerciseErrorResponses(fixture);

  // No request can make /healthz fail. Its 503 takes an outage of PostgreSQL, which test/cluster causes.
  expect([...fixture.unexercisedResponses]).toEqual(["GET /healthz 503", "GET /healthz default"]);
});
