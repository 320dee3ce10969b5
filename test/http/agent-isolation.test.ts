import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { expect, test, vi } from "vitest";
import { planRequestSchema } from "../../src/contracts/plans";
import { limitConnections } from "../../src/http/connection-limit";
import { FairScheduler } from "../../src/lib/fair-scheduler";
import { MODEL_M } from "../support/api";
import { registerCleanup, waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";

const buildPriceStep = (points) => ({ action: "price-set", door: "openai", points });
const INVALID_PLAN = { action: "batch", steps: Array(200).fill(buildPriceStep(Array(495).fill({}))) };
const NEW_FLOW = { ownerKey: "o", idempotencyKey: "k", goal: "g" };

async function openSocket(port) {
  const socket = net.connect(Number(port), "127.0.0.1");
  registerCleanup(() => socket.destroy());
  await once(socket, "connect");
  return socket;
}

test("40 concurrent invalid plans each get 422", async () => {
  const agent = await (await startPurser()).addAgent("noisy");
  const responses = await Promise.all(Array.from({ length: 40 }, () => agent.renderPlan(INVALID_PLAN)));
  expect(responses.map(({ status, body }) => [status, body.field])).toEqual(Array(40).fill([422, "steps"]));
});

test("the validation of a list stops at its first invalid item", () => {
  expect(planRequestSchema.safeParse(INVALID_PLAN).error.issues.map(({ path }) => path.join("."))).toEqual([
    "steps.0.points.0.modelId",
  ]);
});

test("a listed flow equals the record that its creation returned", async () => {
  const agent = await (await startPurser()).addAgent("noisy");
  const flow = (await agent.post("/flows", { ...NEW_FLOW, budgetUsd: 2, stateJson: { a: "}" } })).body;
  expect((await agent.get("/flows")).body).toEqual({ flows: [flow], next: null });
});

test("an agent's plan has lower limits than the admin's", async () => {
  const purser = await startPurser();
  const agent = await purser.addAgent("noisy");
  const manyPrices = buildPriceStep(Array.from({ length: 51 }, (_, index) => ({ ...MODEL_M, modelId: `m${index}` })));
  const manySteps = { action: "batch", steps: Array(21).fill(buildPriceStep([MODEL_M])) };

  expect((await agent.renderPlan(manyPrices)).body.message).toContain("at most 50 prices");
  expect((await agent.renderPlan(manySteps)).body.message).toContain("at most 20 steps");
  for (const plan of [manyPrices, manySteps]) expect((await purser.renderPlan(plan)).status).toBe(200);
});

test("the JSON limits admit the densest valid state, and ignore the content of strings", async () => {
  const agent = await (await startPurser()).addAgent("noisy");
  const createFlow = (stateJson) =>
    agent.post("/flows", { ...NEW_FLOW, idempotencyKey: crypto.randomUUID(), stateJson });

  expect((await createFlow({ a: Array(32_764).fill(0) })).status).toBe(201);
  expect((await createFlow({ a: '"\\' + "[,:".repeat(20_000) })).status).toBe(201);
  expect((await createFlow({ a: Array(33_000).fill(0) })).body.message).toBe(
    "stateJson: contains more than 33000 values",
  );
});

test("an agent's stalled uploads delay only its own large bodies, until their connections close", async () => {
  const purser = await startPurser();
  const [noisy, quiet] = [await purser.addAgent("noisy"), await purser.addAgent("quiet")];
  const largeFlow = { ...NEW_FLOW, stateJson: { text: "x".repeat(60_000) } };
  const sockets = await Promise.all([0, 1].map(() => openSocket(new URL(purser.worker.url).port)));
  const head = `POST /routing-spend/plan HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${noisy.token}\r\nExpect: 100-continue\r\nContent-Length: ${4 * 2 ** 20}\r\n\r\n`;
  await Promise.all(sockets.map((socket) => (socket.write(head), once(socket, "data"))));
  // The worker sends 100 Continue before it authorizes a request. It answers this one after it has authorized both.
  await noisy.get("/flows");

  const delayedResponse = noisy.post("/flows", largeFlow);
  expect((await quiet.post("/flows", largeFlow)).status).toBe(201);
  expect((await noisy.freeze()).status).toBe(200);
  expect((await noisy.get("/flows")).body.flows).toEqual([]);

  for (const socket of sockets) socket.destroy();
  expect((await delayedResponse).status).toBe(201);
});

test("a response is charged to its caller in proportion to its size", async () => {
  const agent = await (await startPurser()).addAgent("noisy");
  await agent.post("/flows", { ...NEW_FLOW, stateJson: { text: "x".repeat(60_000) } });
  const charge = vi.spyOn(FairScheduler.prototype, "charge");
  registerCleanup(() => charge.mockRestore());

  await agent.get("/flows");

  expect(await waitUntil(() => charge.mock.calls[0])).toEqual(["noisy", expect.closeTo(3, 0)]);
});

test("pipelined requests release their share when their connection closes", async () => {
  const purser = await startPurser();
  const agent = await purser.addAgent("noisy");
  const socket = await openSocket(new URL(purser.worker.url).port);
  const buildRequest = (path) => `GET ${path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${agent.token}\r\n\r\n`;
  socket.write(buildRequest("/flows/events?wait=60") + buildRequest("/flows").repeat(200));
  await waitUntil(() => purser.worker.flowEventLog.pollCount === 1);
  const response = agent.get("/flows");

  socket.destroy();

  expect((await response).status).toBe(200);
});

test("at the connection limit, a new connection replaces an idle one and never an active one", async () => {
  const server = http.createServer();
  limitConnections(server, 2);
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => server.close());
  const { port } = server.address() as net.AddressInfo;
  const activeSocket = await openSocket(port);
  activeSocket.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
  await once(server, "request");
  const idleSocketClosed = once(await openSocket(port), "close");

  const newSocket = await openSocket(port);
  await idleSocketClosed;

  expect([activeSocket.destroyed, newSocket.destroyed]).toEqual([false, false]);
});
