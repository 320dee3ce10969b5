import { once } from "node:events";
import path from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { ADMIN_TOKEN, createApiClient, MODEL_M } from "../support/api";
import { startTelegramServer } from "../support/fake-telegram-server";
import {
  createFixture,
  runBenchmark,
  spawnBackgroundProcess,
  startInProcessWorker,
  startWorkerProcess,
} from "./fixture";
import {
  formatNumber,
  getMedian,
  getPercentile,
  hasFlag,
  measureLongestStallMs,
  measureMedianMs,
  printResult,
} from "./measure";
import { buildConversation, runWrk } from "./proxy-load";

const LOAD_SECONDS = hasFlag("full") ? 30 : 8;
const SMALL_DATASET = { historyCallCount: 1000, modelCount: 3, agents: 3, flows: 10, initiatives: 3 };
const LARGE_DATASET = {
  historyCallCount: hasFlag("full") ? 5_000_000 : 1_000_000,
  modelCount: 2000,
  agents: 100,
  flows: 20_000,
  initiatives: 200,
};
const COMMANDS = [
  "/status",
  "/caps",
  "/cap daily 5",
  "/prices",
  "/spend month",
  "/flows",
  "/initiatives",
  "/freeze idle",
];

// Each command uses a new chat, so that the per-chat send rate limit does not affect the timing.
let lastChatId = 10_000;

async function waitUntil(condition) {
  while (!(await condition())) await delay(1);
}

/** The worker is a child process. The frozen scope is an idle agent, so that the load is still admitted. */
async function measureFreezeUnderLoad() {
  const telegram = await startTelegramServer();
  const provider = spawnBackgroundProcess(process.execPath, [
    "--import",
    "tsx",
    path.join(__dirname, "proxy-provider.ts"),
  ]);
  const baseUrl = `http://127.0.0.1:${Number(await once(provider.stdout, "data"))}`;
  const fixture = await createFixture({
    settings: { doors: { openai: { baseUrl } } },
    env: { ...telegram.env, PURSER_KEY_OPENAI: `sk-bench-${"0".repeat(40)}` },
  });
  const purser = await startWorkerProcess(fixture);
  await purser.apply({ action: "agent-add", name: "idle" });

  let isUnderLoad = true;
  const messages = buildConversation(1024).map(({ text }) => ({ role: "user", content: text }));
  const load = runWrk({
    url: `${purser.url}/doors/openai/v1/chat/completions`,
    headers: { "content-type": "application/json", authorization: `Bearer ${fixture.token}` },
    body: JSON.stringify({ model: "m", max_tokens: 4000, messages }),
    concurrency: 64,
    seconds: LOAD_SECONDS,
  }).finally(() => (isUnderLoad = false));
  await delay(1000);

  const deliveredAt = [];
  while (isUnderLoad && deliveredAt.length < 1000) {
    deliveredAt.push(Date.now());
    telegram.sendUserMessage("/freeze idle", { chatId: ++lastChatId });
    await delay(LOAD_SECONDS * 2);
    await waitUntil(telegram.isIdle);
  }
  const { perSecond } = await load;

  // The freeze applies when the update is read. The caps log's timestamp comes from the write after that.
  const { entries } = (await purser.get(`/routing-spend/caps/log?limit=${deliveredAt.length}`)).body;
  const latenciesMs = entries
    .reverse()
    .map(({ at, action }, index) => (action === "freeze" ? at - deliveredAt[index] : Infinity));
  const p99 = getPercentile(latenciesMs, 0.99);
  printResult(
    `/freeze, update to applied freeze, at ${formatNumber(perSecond)} proxied calls/s`,
    `p50 ${formatNumber(getMedian(latenciesMs))} ms, p99 ${formatNumber(p99)} ms, of ${latenciesMs.length}`,
    { text: "p99 at most 100 ms", isMet: p99 <= 100 },
  );
  await purser.stop();
}

async function createInBatches(count, createItem) {
  for (let from = 0; from < count; from += 100)
    await Promise.all(Array.from({ length: Math.min(100, count - from) }, (_, index) => createItem(from + index)));
}

async function startPopulatedWorker({ historyCallCount, modelCount, agents, flows, initiatives }) {
  const telegram = await startTelegramServer();
  const fixture = await createFixture({
    historyCallCount,
    env: telegram.env,
    points: Array.from({ length: modelCount }, (_, index) => ({ ...MODEL_M, modelId: `model-${index}` })),
    settings: { flows: { rateLimits: { createPerSecPerController: 1e6, maxActivePerController: 1e6 } } },
  });
  const worker = await startInProcessWorker(fixture);
  const api = createApiClient(() => worker.url);
  const names = ["idle", ...Array.from({ length: agents - 1 }, (_, index) => `worker-${index}`)];
  const steps = names.flatMap((name) => [
    { action: "agent-add", name },
    { action: "caps-adjust", scope: name, dailyCapUsd: 5 },
  ]);
  await api.apply({ action: "batch", steps });

  const admin = worker.agents.authenticate(ADMIN_TOKEN);
  await createInBatches(flows, (index) =>
    worker.flowRegistry.create(admin, {
      controllerId: "bench",
      ownerKey: "bench",
      idempotencyKey: `key-${index}`,
      goal: "Bench",
    }),
  );
  await createInBatches(initiatives, (index) =>
    worker.initiatives.create({
      id: `effort-${index}`,
      title: "Effort",
      description: "",
      phases: [{ id: "one", name: "One" }],
    }),
  );

  async function sendCommand(command) {
    const chatId = ++lastChatId;
    telegram.sendUserMessage(command, { chatId });
    const findReply = () => telegram.messages.findLast((message) => message.chatId === chatId);
    await waitUntil(findReply);
    if (findReply().text.startsWith("⚠️")) throw new Error(`${command}: ${findReply().text}`);
  }
  // The first report waits until the seeded history is aggregated into the rollups.
  await sendCommand("/spend month");
  return { worker, sendCommand };
}

async function measureCommands() {
  const [small, large] = [await startPopulatedWorker(SMALL_DATASET), await startPopulatedWorker(LARGE_DATASET)];
  let stallMs = 0;
  for (const command of COMMANDS) {
    const smallMs = await measureMedianMs(9, () => small.sendCommand(command));
    const largeMs = await measureMedianMs(9, () => large.sendCommand(command));
    stallMs = Math.max(stallMs, await measureLongestStallMs(() => large.sendCommand(command)));
    printResult(
      `${command}, update to reply`,
      `${formatNumber(smallMs)} ms on a small home, ${formatNumber(largeMs)} ms on a large one`,
    );
  }
  printResult(
    `Longest stall in a command, ${formatNumber(LARGE_DATASET.historyCallCount)} calls of history`,
    `${formatNumber(stallMs)} ms`,
    {
      text: "at most 50 ms",
      isMet: stallMs <= 50,
    },
  );
}

runBenchmark(async () => {
  await measureFreezeUnderLoad();
  await measureCommands();
});
