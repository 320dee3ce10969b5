import { expect, test } from "vitest";
import { PIN } from "../../support/api";
import { startPurser } from "../../support/purser";
import { createBrowser, signIn, startPurserAndListRoutes } from "./support";

const PUBLIC_ROUTES = ["GET /", "GET /dashboard", "GET /dashboard/*", "GET /healthz"];
const ANONYMOUS_ROUTES = [
  "POST /dashboard/session",
  "DELETE /dashboard/session",
  "POST /flows/:id/resume-via-callback",
];
const VIEWER_ROUTES = [
  ...["GET", "POST", "DELETE"].map((method) => `${method} /dashboard/session`),
  "GET /status",
  ...["agents", "calls", "caps", "caps/preview", "export.csv", "insights", "reconciliation", "summary"]
    .concat("prices", "prices/drift", "prices/observed")
    .map((path) => `GET /routing-spend/${path}`),
  ...["", "/waiting", "/events", "/:id", "/:id/steps"].map((path) => `GET /flows${path}`),
  ...["", "/digest", "/:id"].map((path) => `GET /initiatives${path}`),
];

test("every route is tried as a viewer, signed out, and from another origin", async () => {
  const { purser, routes } = await startPurserAndListRoutes();
  const { flowId } = (await purser.post("/flows", { ownerKey: "o", idempotencyKey: "k", goal: "g" })).body;
  const { cookie } = await signIn(purser);
  const listAllowedRoutes = async (browser, deniedStatus) => {
    const allowedRoutes = [];
    for (const route of routes) {
      const [method, pattern] = route.split(" ");
      const session = route === "DELETE /dashboard/session" && browser.renew ? await browser.renew() : browser;
      const { status } = await session.call(method, pattern.replace(/:\w+/g, flowId).replace("*", ""));
      expect(status, route).toBeLessThan(500);
      if (status !== deniedStatus) allowedRoutes.push(route);
    }
    return allowedRoutes.sort();
  };

  const viewer = { ...(await signIn(purser, "viewer")), renew: () => signIn(purser, "viewer") };
  expect(await listAllowedRoutes(viewer, 403)).toEqual([...PUBLIC_ROUTES, ...VIEWER_ROUTES].sort());
  expect(await listAllowedRoutes(createBrowser(purser), 401)).toEqual([...PUBLIC_ROUTES, ...ANONYMOUS_ROUTES].sort());
  for (const headers of [
    { origin: "http://127.0.0.1:1" },
    { origin: "null" },
    { origin: undefined, "sec-fetch-site": "same-site" },
    { origin: "http://rebound.example", host: "rebound.example" },
  ])
    expect(await listAllowedRoutes(createBrowser(purser, cookie, headers), 403)).toEqual(PUBLIC_ROUTES.toSorted());
});

test("a viewer sees a flow's summary, without its state, step results or callback secret", async () => {
  const purser = await startPurser();
  const fields = { ownerKey: "o", idempotencyKey: "k", goal: "Publish", stateJson: { note: "private-state" } };
  const runner = { runnerId: "r", leaseMs: 1000, pid: 1, pidSpace: "host" };
  const { results } = (await purser.post("/flows/run", { operations: [{ op: "claim", flow: fields, runner }] })).body;
  const { flowId } = results[0].flow;
  const step = { flowId, name: "draft", stepIndex: 0, attempts: 1, durationMs: 1, resultJson: '"private-result"' };
  await purser.post("/flows/run", { operations: [{ op: "save", runnerId: "r", status: "succeeded", ...step }] });
  const waitJson = { kind: "external-call", serviceId: "ci", correlationId: "private-correlation-id-1234" };
  const { revision } = (await purser.get(`/flows/${flowId}`)).body;
  await purser.post(`/flows/${flowId}/wait`, { expectedRevision: revision, waitJson });
  const [viewer, operator] = [await signIn(purser, "viewer"), await signIn(purser)];

  for (const path of ["/flows", "/flows/waiting", `/flows/${flowId}`, `/flows/${flowId}/steps?results=true`]) {
    expect(JSON.stringify((await operator.get(path)).body), path).toContain("private-");
    const viewerText = JSON.stringify((await viewer.get(path)).body);
    expect(viewerText, path).toMatch(/Publish|draft/);
    expect(viewerText, path).not.toContain("private-");
  }
});

test("an operator's changes are logged as the dashboard's, and its wrong PINs lock only the dashboard", async () => {
  const purser = await startPurser();
  const operator = await signIn(purser);
  let dailyCapUsd = 100;
  const commit = async (pin) => {
    const { planId, nonce } = (
      await operator.post("/routing-spend/plan", { action: "caps-adjust", scope: "all", dailyCapUsd: ++dailyCapUsd })
    ).body;
    return (await operator.post("/routing-spend/commit", { planId, nonce, pin })).body;
  };

  expect(await commit(PIN)).toMatchObject({ stillFrozen: [] });
  await operator.post("/routing-spend/freeze");
  const { entries } = (await purser.get("/routing-spend/caps/log?limit=2")).body;
  expect(entries.map(({ actor }) => actor)).toEqual(["dashboard", "dashboard"]);

  for (let count = 0; count < 5; count++) await commit("000000");
  expect((await commit(PIN)).error).toBe("pin_locked");
  await expect(purser.apply({ action: "unfreeze", scope: "all" })).resolves.toMatchObject({ stillFrozen: [] });
});

test("the cookie neither authorizes the proxy nor creates a credential", async () => {
  const purser = await startPurser();
  const operator = await signIn(purser);
  expect((await operator.post("/routing-spend/tokens", { budgetUsd: 1 })).status).toBe(403);
  expect((await operator.post("/dashboard/links", { role: "operator" })).status).toBe(403);
  expect((await operator.post("/doors/openai/v1/chat/completions", { model: "m", messages: [] })).status).toBe(401);
});
