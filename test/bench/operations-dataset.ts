// A worker process with data in every feature, and a probe of its event loop.
import { once } from "node:events";
import http from "node:http";
import path from "node:path";
import readline from "node:readline";
import { MODEL_M } from "../support/api";
import { startTelegramServer } from "../support/fake-telegram-server";
import { FLOW_RATE_LIMITS } from "./api-load";
import { createFixture, startWorkerProcess } from "./fixture";
import { hasFlag } from "./measure";

export const DATASETS = {
  small: { callCount: 1000, priceCount: 10, agentCount: 3, flowCount: 10, tokenCount: 3, initiativeCount: 3 },
  large: {
    callCount: hasFlag("full") ? 5_000_000 : 200_000,
    priceCount: 5000,
    agentCount: 1000,
    flowCount: hasFlag("full") ? 20_000 : 2000,
    tokenCount: 400,
    initiativeCount: 200,
  },
};

const STEPS_PER_PLAN = 200;
/** About 60 KB of small values, which take longer to parse than one string does. */
const LARGE_STATE = { items: Array.from({ length: 1800 }, (_, index) => ({ index, name: `item-${index}` })) };

export const buildList = (length: number, buildItem) => Array.from({ length }, (_, index) => buildItem(index));

export const buildPricePoints = (priceCount: number, inPerMtok = 1) =>
  buildList(priceCount, (index) => ({ ...MODEL_M, modelId: `model-${index}`, inPerMtok: inPerMtok + index / 1e4 }));

export async function requireSuccess(pendingResponse) {
  const { status, body } = await pendingResponse;
  if (status >= 300) throw new Error(`${status} ${JSON.stringify(body)}`);
  return body;
}

async function createInBatches(count: number, createItem) {
  for (let from = 0; from < count; from += 50)
    await Promise.all(buildList(Math.min(50, count - from), (index) => requireSuccess(createItem(from + index))));
}

/** Serves a LiteLLM list whose rates differ from the approved ones, and returns its URL. */
async function startPriceFeed(priceCount: number) {
  const entries = buildPricePoints(priceCount, 2).map(({ modelId, inPerMtok, outPerMtok }) => [
    modelId,
    {
      litellm_provider: "openai",
      mode: "chat",
      input_cost_per_token: inPerMtok / 1e6,
      output_cost_per_token: outPerMtok / 1e6,
    },
  ]);
  const server = http.createServer((_request, response) => response.end(JSON.stringify(Object.fromEntries(entries))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}/prices.json`;
}

async function populateWorker(worker, { priceCount, agentCount, flowCount, tokenCount, initiativeCount }) {
  await worker.apply({ action: "price-set", door: "openai", points: buildPricePoints(priceCount) });
  const steps = buildList(agentCount, (index) => [
    { action: "agent-add", name: `agent-${index}` },
    { action: "caps-adjust", scope: `agent:agent-${index}`, dailyCapUsd: 5, monthlyCapUsd: 50 },
    { action: "caps-adjust", scope: `tag:customer=c${index}`, dailyCapUsd: 5 },
  ]).flat();
  const tokens = [];
  while (steps.length > 0) {
    const result = await worker.apply({ action: "batch", steps: steps.splice(0, STEPS_PER_PLAN) });
    tokens.push(...Object.values(result.tokens ?? {}));
  }
  await createInBatches(agentCount, async (index) => {
    await worker.withToken(tokens[index]).spendUsd(0.01, { tags: { customer: `c${index}` } });
    return { status: 200 };
  });
  const createFlows = (count: number, ownerKey: string, stateJson) =>
    createInBatches(count, (index) =>
      worker.post("/flows", { ownerKey, idempotencyKey: `${index}`, goal: "Bench", stateJson }),
    );
  await createFlows(Math.min(flowCount, 200), "large", LARGE_STATE);
  await createFlows(flowCount, "small", {});
  await createInBatches(tokenCount, () => worker.post("/routing-spend/tokens", { budgetUsd: 1 }));
  await createInBatches(initiativeCount, (index) =>
    worker.post("/initiatives", {
      id: `effort-${index}`,
      title: "Effort",
      description: "",
      phases: [{ id: "one", name: "One" }],
    }),
  );
  // This waits until the seeded history is aggregated into the rollups.
  await requireSuccess(worker.get("/routing-spend/summary"));
}

/** The worker is restarted after it has been populated, so that the first use of each module is still to come. */
export async function startPopulatedWorker(dataset, databaseUrl = "") {
  const telegram = await startTelegramServer();
  const fixture = await createFixture({
    // The postgres suite covers a long history on PostgreSQL.
    historyCallCount: databaseUrl ? 0 : dataset.callCount,
    env: { ...telegram.env, PURSER_DATABASE_URL: databaseUrl },
    settings: {
      flows: { rateLimits: FLOW_RATE_LIMITS },
      priceFeeds: [{ format: "litellm", url: await startPriceFeed(dataset.priceCount) }],
    },
  });
  const firstWorker = await startWorkerProcess(fixture);
  await populateWorker(firstWorker, dataset);
  await firstWorker.stop();

  const worker = await startWorkerProcess(fixture, ["--require", path.join(__dirname, "stall-probe.js")]);
  const lines = readline.createInterface(worker.child.stdout);
  /** The longest stall since the previous call. */
  const takeStallMs = () =>
    new Promise<number>((resolve) => {
      lines.on("line", function readStall(line) {
        if (!line.startsWith("STALL ")) return;
        lines.off("line", readStall);
        resolve(Number(line.slice("STALL ".length)));
      });
      worker.child.kill("SIGUSR2");
    });
  return { dataset, fixture, worker, telegram, takeStallMs };
}
