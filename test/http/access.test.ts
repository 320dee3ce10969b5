import { expect, test } from "vitest";
import { systemClock } from "../../src/lib/clock";
import { ADMIN_TOKEN, PIN } from "../support/api";
import { startFakeProvider } from "../support/fake-provider";
import { BOT_TOKEN, startFakeTelegram } from "../support/fake-telegram";
import { startPurserAndListRoutes } from "./dashboard/support";

const addPathPrefix = (prefix, routes) => routes.map((route) => route.replace(" ", ` ${prefix}`));

// Routes that reject an agent that is not the controller of the flow in the path.
const CONTROLLER_ONLY_ROUTES = addPathPrefix(
  "/flows/:id/",
  ["start", "wait", "resume", "state", "finish", "fail", "cancel", "ping"].map((operation) => `POST ${operation}`),
);

// They take a cookie instead of a token. dashboard/roles.test.ts tries them.
const SESSION_ROUTES = ["GET", "POST", "DELETE"].map((method) => `${method} /dashboard/session`);

const STEPS_ROUTE = "GET /flows/:id/steps";

// Routes that take no revision, and reject an agent that does not own the flow or the initiative in the path.
const OWNER_ONLY_ROUTES = [
  "POST /flows/:id/retry",
  ...addPathPrefix("/initiatives/:id", ["GET ", "PATCH ", "POST /phase/:phaseId", "POST /advance"]),
];

const ROUTES_BY_ACCESS_LEVEL = {
  public: ["GET /healthz", "GET /", "GET /dashboard", "GET /dashboard/*"],
  optional: ["POST /flows/:id/resume-via-callback"],
  agent: [
    ...addPathPrefix("/routing-spend/", ["POST reserve", "POST settle", "POST release", "POST freeze", "POST plan"]),
    ...addPathPrefix("/routing-spend/", [
      "GET calls",
      "GET caps",
      "GET prices",
      "GET summary",
      "GET insights",
      "GET export.csv",
    ]),
    ...addPathPrefix("/flows", [
      "POST ",
      "GET ",
      "GET /waiting",
      "GET /events",
      "GET /:id",
      "POST /reply",
      "POST /run",
      "POST /:id/cancel-request",
    ]),
    ...CONTROLLER_ONLY_ROUTES,
    ...OWNER_ONLY_ROUTES,
    ...addPathPrefix("/routing-spend/", ["GET live-doors", "POST tokens", "GET tokens", "DELETE tokens/:tokenId"]),
    STEPS_ROUTE,
  ],
  admin: [
    ...["GET /activity", "GET /routing-spend/caps/preview", "POST /dashboard/links", "DELETE /dashboard/sessions"],
    ...["GET /status", "GET /metrics", "GET /openapi.json", "POST /reload", "GET /agents", "DELETE /agents/:name"],
    ...["GET /telegram", "POST /telegram/pairing", "POST /alerts/test", "POST /key-checks", "POST /flows/:id/review"],
    ...addPathPrefix("/routing-spend/", [
      "POST commit",
      "GET caps/log",
      "GET agents",
      "DELETE agents/:name",
      "GET reconciliation",
      "POST reconciliation",
    ]),
    ...addPathPrefix("/routing-spend/prices/", ["POST refresh", "POST import", "GET observed", "GET drift"]),
    ...addPathPrefix("/initiatives", ["GET ", "POST ", "GET /digest", "DELETE /:id"]),
    "POST /flows/prune",
  ],
};

const VALID_BODIES = {
  start: { currentStep: "s" },
  wait: { waitJson: { kind: "human-review", question: "q" } },
  resume: { waitInstanceId: "w" },
  state: { statePatch: {} },
  fail: { failureReason: "r" },
};

test("ROUTES_BY_ACCESS_LEVEL lists every registered route", async () => {
  const { routes } = await startPurserAndListRoutes({ bare: true });
  expect(routes.sort()).toEqual([...Object.values(ROUTES_BY_ACCESS_LEVEL).flat(), ...SESSION_ROUTES].sort());
});

test("each route enforces its access level, and reveals no secret to any caller", async () => {
  const telegram = await startFakeTelegram();
  const env = { ...telegram.env, PURSER_KEY_OPENAI: "sk-provider-secret" };
  const settings = { doors: { openai: { baseUrl: (await startFakeProvider()).url } } };
  const { purser } = await startPurserAndListRoutes({ env, settings, clock: systemClock });
  const [owner, other, revoked] = [
    await purser.addAgent("owner"),
    await purser.addAgent("other"),
    await purser.addAgent("revoked"),
  ];
  await purser.call("DELETE", "/agents/revoked");
  const flow = { ownerKey: "o", idempotencyKey: "k", goal: "private-goal", stateJson: { note: "private-state" } };
  const { flowId } = (await owner.post("/flows", flow)).body;
  await owner.spendUsd(0.01, { reserveId: "private-call" });

  const responseText = { nonAdmin: "", admin: "" };
  async function getAccessResult(api, route) {
    const [method, pattern] = route.split(" ");
    const operation = CONTROLLER_ONLY_ROUTES.includes(route) && route.split("/").at(-1);
    const body =
      operation && operation !== "ping"
        ? { expectedRevision: 999, ...VALID_BODIES[operation] }
        : method === "GET"
          ? undefined
          : pattern.endsWith(":phaseId")
            ? { status: "done" }
            : {};
    const response = await api.call(method, pattern.replace(/:\w+/g, flowId), body);
    responseText[api === purser ? "admin" : "nonAdmin"] += JSON.stringify(response.body);
    expect(response.body.error, route).not.toBe("internal");
    return [401, 403].includes(response.status) ? response.status : "allowed";
  }

  // In order: no token, a revoked token, another agent's token, the admin token.
  const EXPECTED_RESULTS = {
    public: ["allowed", "allowed", "allowed", "allowed"],
    optional: ["allowed", 401, "allowed", "allowed"],
    agent: [401, 401, "allowed", "allowed"],
    admin: [401, 401, 403, "allowed"],
  };
  for (const [access, routes] of Object.entries(ROUTES_BY_ACCESS_LEVEL)) {
    for (const route of routes) {
      const results = [];
      for (const api of [purser.withToken(null), revoked, other, purser])
        results.push(await getAccessResult(api, route));
      expect(results, route).toEqual(
        [...CONTROLLER_ONLY_ROUTES, ...OWNER_ONLY_ROUTES, STEPS_ROUTE].includes(route)
          ? [401, 401, 403, "allowed"]
          : EXPECTED_RESULTS[access],
      );
    }
  }

  expect(responseText.nonAdmin).not.toContain("private-");
  const allOutput =
    responseText.nonAdmin + responseText.admin + purser.logLines + telegram.messages.map(({ text }) => text);
  for (const secret of [ADMIN_TOKEN, PIN, BOT_TOKEN, env.PURSER_KEY_OPENAI, owner.token, revoked.token])
    expect(allOutput).not.toContain(secret);
});
