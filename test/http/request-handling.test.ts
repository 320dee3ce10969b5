import { once } from "node:events";
import http from "node:http";
import { expect, test, vi } from "vitest";
import { PIN } from "../support/api";
import { waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";

test.each([
  ["no body", undefined, {}],
  ["nulls", '{"scope":null,"reason":null}', {}],
  ["an empty body", "", {}],
  ["a form content type", '{"scope":"all"}', { "content-type": "application/x-www-form-urlencoded" }],
  ["a BOM, CRLF and upper case", '\ufeff{\r\n"scope": " ALL "\r\n}\r\n', {}],
])("a freeze with %s freezes scope all", async (_, body, headers) => {
  const purser = await startPurser();
  expect((await purser.call("POST", "/routing-spend/freeze", body, headers)).status).toBe(200);
  expect((await purser.getBudget()).frozen).toBe(true);
});

test.each([
  ["is truncated", `{"planId": "p", "nonce": "n", "pin": x${PIN}`, 400, "not valid JSON"],
  ["is not an object", "[1]", 422, "body"],
  ["is null", "null", 422, "body"],
  ["gives the PIN as a number", `{"planId": "p", "nonce": "n", "pin": ${PIN}}`, 422, "pin"],
  ["is nested 100,000 levels deep", `{"pin": ${"[".repeat(100_000)}${"]".repeat(100_000)}}`, 422, "nests more than 64"],
  ["exceeds 1 MiB", `{"pin": "${"1".repeat(1_100_000)}"}`, 413, "1048576 bytes"],
])("a body that %s is rejected with an error that does not contain the PIN", async (_, body, status, message) => {
  const purser = await startPurser();
  const response = await purser.call("POST", "/routing-spend/commit", body);
  expect(response).toMatchObject({
    status,
    body: { error: expect.any(String), message: expect.stringContaining(message) },
  });
  expect(JSON.stringify(response.body) + purser.logLines).not.toContain(PIN);
});

test("an oversized array is rejected for its length before its items are validated", async () => {
  const purser = await startPurser();
  const { body } = await purser.renderPlan({ action: "price-set", door: "openai", points: Array(500_000).fill({}) });
  expect(body).toMatchObject({ field: "points", message: expect.stringContaining("more than") });
});

test("an unknown route or a malformed URL gets a standard error body", async () => {
  const purser = await startPurser({ bare: true });
  expect(await purser.get("/nowhere")).toMatchObject({ status: 404, body: { error: "not_found" } });
  expect(await purser.get("/flows/%zz")).toMatchObject({ status: 400, body: { error: "bad_request" } });
});

test("an agent can read its own and the shared budgets, but not another agent's", async () => {
  const purser = await startPurser();
  const [agent] = [await purser.addAgent("a"), await purser.addAgent("b")];
  const flow = { ownerKey: "o", idempotencyKey: "k", goal: "g", budgetUsd: 1 };
  const [ownFlow] = [
    (await agent.post("/flows", flow)).body,
    await purser.post("/flows", { ...flow, controllerId: "b" }),
  ];
  expect((await agent.get("/routing-spend/caps")).body.budgets.map(({ scope }) => scope)).toEqual([
    "all",
    "key:openai",
    "agent:a",
    `flow:${ownFlow.flowId}`,
  ]);
});

test("an unexpected error in a handler returns 500, is logged with its stack, and degrades health", async () => {
  const purser = await startPurser({ bare: true });
  vi.spyOn(purser.worker.agents, "list").mockImplementationOnce(() => {
    throw new TypeError("injected bug");
  });

  const { status, body } = await purser.get("/agents");

  expect([status, body.error]).toEqual([500, "internal"]);
  expect(body.message).not.toContain("injected bug");
  expect(purser.logLines.join()).toContain("TypeError: injected bug");
  expect((await purser.get("/healthz")).body.status).toBe("degraded");
});

test("a client that disconnects before a streamed response starts does not degrade health", async () => {
  const purser = await startPurser();
  const streamCsv = vi.spyOn(purser.worker.summaries, "streamCsv");
  const headers = { authorization: `Bearer ${purser.token}` };
  const request = http.get(`${purser.worker.url}/routing-spend/export.csv`, { headers });
  await waitUntil(() => streamCsv.mock.calls.length > 0);

  await once(request.destroy(), "error");

  expect((await purser.get("/routing-spend/export.csv")).status).toBe(200);
  expect((await purser.get("/healthz")).body.status).toBe("ok");
});
