import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Connection } from "../../src/client/connection";
import { createLiteLlmEntry, startFakeServer } from "../reporting/support";
import { startPurser } from "../support/purser";

const createConnection = (url, options = {}) => new Connection({ url, token: "token", retryForMs: 0, ...options });

async function connectToWorker() {
  const { worker, token } = await startPurser();
  return createConnection(worker.url, { token });
}

test("a binary body is sent unchanged", async () => {
  const connection = await connectToWorker();
  const body = Buffer.from(JSON.stringify({ m: createLiteLlmEntry(1, 2) }));
  const counts = await connection.post("/routing-spend/prices/import", body);
  expect(counts).toMatchObject({ format: "litellm", usable: 1 });
});

test("openStream returns a response that is not JSON", async () => {
  const connection = await connectToWorker();
  const stream = await connection.openStream({ method: "GET", path: "/metrics" });
  expect(await text(stream)).toContain("purser_open_holds 0");
});

test("openStream throws the worker's error", async () => {
  const connection = await connectToWorker();
  await expect(
    connection.openStream({ method: "GET", path: "/routing-spend/export.csv", query: { by: "colour" } }),
  ).rejects.toMatchObject({ code: "invalid_argument", status: 422, details: { field: "by" } });
});

test("additional headers are sent, and undefined query parameters are omitted", async () => {
  const server = await startFakeServer({
    "/": (_request, response) => (response.setHeader("content-type", "application/json"), {}),
  });
  await createConnection(server.url, { headers: { "x-example": "value" } }).get("/", { a: "1 &", b: undefined });
  expect(server.requests[0].headers).toMatchObject({ "x-example": "value", authorization: "Bearer token" });
  expect(server.requests[0].query).toEqual({ a: "1 &" });
});

test.each([
  ["send", "the headers", () => undefined],
  ["send", "the end of the body", (_request, response) => void response.write("{")],
  ["openStream", "the headers", () => undefined],
])("%s times out while it waits for %s", async (method, _stage, handler) => {
  const server = await startFakeServer({ "/": handler });
  await expect(
    createConnection(server.url, { timeoutMs: 50 })[method]({ method: "GET", path: "/" }),
  ).rejects.toMatchObject({
    code: "unreachable",
    status: 0,
  });
});

test.each([
  [200, "not_purser"],
  [302, "not_purser"],
  [502, "unreachable"],
])("an HTML response with status %i throws %s", async (status, code) => {
  const server = await startFakeServer({ "/": (_request, response) => response.writeHead(status).end("<html>") });
  await expect(createConnection(server.url).get("/")).rejects.toMatchObject({ code, status });
});
