// A process that keeps one agent at the stated limits. Arguments: the worker's URL, the agent's token, and the names of
// the loads to run (default: all). It prints "ready" once they run, and the response counts on SIGTERM.
import { randomUUID } from "node:crypto";
import net from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { Pool } from "undici";

const [url, token, ...selectedNames] = process.argv.slice(2);
const MIB = 2 ** 20;
const pool = new Pool(url, { headersTimeout: 0, bodyTimeout: 0 });
const responseCounts = {};

const toBody = (value) => Buffer.from(JSON.stringify(value));
const createArray = (length, createItem) => Array.from({ length }, (_, index) => createItem(index));

async function sendRequest(path, body?) {
  const headers = { authorization: `Bearer ${token}` };
  return pool.request({ path, method: body ? "POST" : "GET", headers, body });
}

async function fetchJson(path, value): Promise<Record<string, string & number>> {
  return (await sendRequest(path, toBody(value))).body.json() as never;
}

/** Starts `concurrency` loops. Each waits `retryDelayMs` after an error status, as a client that backs off does. */
function repeatRequest(name, concurrency, path, body?, retryDelayMs = 0) {
  createArray(concurrency, async (index) => {
    for (;;) {
      const response = await sendRequest(
        typeof path === "function" ? path(index) : path,
        typeof body === "function" ? body() : body,
      );
      await response.body.dump({ limit: Infinity });
      const key = `${name} ${response.statusCode}`;
      responseCounts[key] = (responseCounts[key] ?? 0) + 1;
      if (response.statusCode >= 400) await delay(retryDelayMs);
    }
  });
}

const buildPriceStep = (points) => ({ action: "price-set", door: "openai", points });
const buildChatBody = (messages, fields = {}) => toBody({ model: "m", max_tokens: 10, messages, ...fields });
const buildFlow = (stateJson) => ({ ownerKey: "o", idempotencyKey: randomUUID(), goal: "g".repeat(1024), stateJson });
const DENSE_STATE = Object.fromEntries(createArray(7000, (index) => [`k${index.toString(36)}`, 0]));
const PLAN_PATH = "/routing-spend/plan";
const CHAT_PATH = "/doors/openai/v1/chat/completions";

const LOADS = {
  invalidPlans(name) {
    const steps = Array(200).fill(buildPriceStep(Array(495).fill({})));
    repeatRequest(name, 40, PLAN_PATH, toBody({ action: "batch", steps }));
  },
  largePlans(name) {
    repeatRequest(name, 10, PLAN_PATH, toBody({ action: "unfreeze", scope: "x".repeat(4 * MIB - 100) }));
  },
  validPlans(name) {
    const points = createArray(50, (index) => ({ modelId: `m${index}`, inPerMtok: 1, outPerMtok: 2 }));
    repeatRequest(name, 10, PLAN_PATH, toBody(buildPriceStep(points)));
  },
  invalidFlows(name) {
    const stateJson = Object.fromEntries(createArray(13_000, (index) => [`${index}`.padStart(70, "k"), 0]));
    repeatRequest(name, 10, "/flows", toBody(buildFlow(stateJson)));
  },
  async largeFlows(name) {
    const flows = [];
    while (flows.length < 50) {
      const flow = await fetchJson("/flows", buildFlow(DENSE_STATE));
      if (!flow.flowId) await delay(flow.retryAfterMs);
      else flows.push(await fetchJson(`/flows/${flow.flowId}/start`, { expectedRevision: 1, currentStep: "work" }));
    }
    repeatRequest(`${name} ping`, 50, (index) => `/flows/${flows[index].flowId}/ping`, toBody({}), 1000);
    repeatRequest(`${name} list`, 10, "/flows?limit=1000");
  },
  longPolls: (name) => repeatRequest(name, 256, "/flows/events?wait=60&flowId=none", undefined, 1000),
  reserves(name) {
    repeatRequest(
      name,
      64,
      "/routing-spend/reserve",
      toBody({ door: "openai", modelId: "m", inputTokens: 1, maxOutputTokens: 1 }),
    );
    repeatRequest(`${name} list`, 4, "/routing-spend/calls?limit=1000");
  },
  largePrompts(name) {
    repeatRequest(name, 8, CHAT_PATH, buildChatBody([{ role: "user", content: "x".repeat(32 * MIB - 200) }]), 1000);
  },
  manyMessages(name) {
    repeatRequest(name, 8, CHAT_PATH, buildChatBody(Array(99_000).fill({ role: "user", content: "x" })), 1000);
  },
  async idleConnections() {
    for (let count = 0; count < 10_000; count++) {
      // The worker closes some of these connections at its limit.
      await new Promise((resolve) =>
        net.connect(Number(new URL(url).port), "127.0.0.1", () => resolve(undefined)).on("error", resolve),
      );
    }
  },
};

async function startLoads() {
  const names = selectedNames.length > 0 ? selectedNames : Object.keys(LOADS);
  // The loads that need preparation start first, so that the others do not delay it.
  const preparedNames = ["largeFlows", "idleConnections"].filter((name) => names.includes(name));
  for (const name of new Set([...preparedNames, ...names])) await LOADS[name](name);
  console.log("ready");
}

process.on("SIGTERM", () => process.stdout.write(JSON.stringify(responseCounts), () => process.exit()));
void startLoads();
