// Times each feature through the API, the CLI and chat, and measures the longest event-loop stall that it causes.
import { execFile } from "node:child_process";
import path from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import Database from "better-sqlite3";
import { replaceDatabaseName, runPostgresSql, startPostgresServer } from "../support/postgres-server";
import { PROJECT_ROOT, runBenchmark } from "./fixture";
import { formatNumber, getMedian, hasFlag, measureMs, printResult } from "./measure";
import { buildList, buildPricePoints, DATASETS, requireSuccess, startPopulatedWorker } from "./operations-dataset";

const RUN_COUNT = hasFlag("full") ? 5 : 3;
const MAX_STALL_MS = 50;
/** Lets the work that follows a response, such as alert delivery, count towards its stall. */
const SETTLE_DELAY_MS = 30;

const READ_PATHS = [
  "/status",
  "/metrics",
  "/openapi.json",
  "/activity",
  "/agents",
  "/routing-spend/caps",
  "/routing-spend/caps?sort=usage&limit=50",
  "/routing-spend/caps/log?limit=1000",
  "/routing-spend/calls?limit=1000",
  "/routing-spend/tokens",
  "/routing-spend/prices",
  "/routing-spend/prices/observed",
  "/routing-spend/prices/drift",
  "/routing-spend/summary?grain=day&by=agent",
  "/routing-spend/summary?by=tag:customer",
  "/routing-spend/insights",
  "/flows?limit=1000",
  "/flows?limit=1000&ownerKey=large",
  "/flows/events?limit=1000",
  "/initiatives",
  "/initiatives/digest",
];
const CHAT_COMMANDS = [
  "/status",
  "/caps",
  "/prices",
  "/spend month",
  "/calls",
  "/why",
  "/flows",
  "/initiatives",
  "/cap daily 5",
];
const CLI_COMMANDS = [
  "status",
  "cap",
  "agents",
  "prices",
  "calls",
  "spend",
  "why",
  "flows",
  "initiatives",
  "audit",
  "doctor",
];

// Each command uses a new chat, so that the per-chat send rate limit does not affect the timing.
let lastChatId = 10_000;
let inPerMtok = 3;

async function sendChatCommand({ telegram }, command: string) {
  const chatId = ++lastChatId;
  telegram.sendUserMessage(command, { chatId });
  const findReply = () => telegram.messages.findLast((message) => message.chatId === chatId);
  while (!findReply()) await delay(1);
  if (findReply().text.startsWith("⚠️")) throw new Error(`${command}: ${findReply().text}`);
}

/** It is asynchronous because this process serves the fake Telegram. `doctor` exits with 1 for the fixture's findings. */
const runCliCommand = ({ fixture }, command: string) =>
  promisify(execFile)(process.execPath, ["bin/purser.js", command], {
    cwd: PROJECT_ROOT,
    env: { PATH: process.env.PATH, ...fixture.env },
    maxBuffer: Infinity,
  }).catch((error) => (command === "doctor" && error.code === 1 ? undefined : Promise.reject(error)));

/** A commit that is not in the change feed makes the worker reload its resident tables. */
async function forceTableReload({ fixture, worker }) {
  const sql = "UPDATE change_feed SET commit_id = commit_id || '0'";
  if (fixture.env.PURSER_DATABASE_URL) await runPostgresSql(fixture.env.PURSER_DATABASE_URL, sql);
  else new Database(path.join(fixture.home, "purser.db")).exec(sql).close();
  await requireSuccess(worker.get("/routing-spend/live-doors"));
}

const mapToOperations = (prefix: string, inputs: string[], runOperation) =>
  Object.fromEntries(inputs.map((input) => [`${prefix} ${input}`, (context) => runOperation(context, input)]));

const OPERATIONS = {
  ...mapToOperations("GET", READ_PATHS, ({ worker }, url) => requireSuccess(worker.get(url))),
  ...mapToOperations("POST", ["/reload", "/routing-spend/prices/refresh"], ({ worker }, url) =>
    requireSuccess(worker.post(url)),
  ),
  "A plan that changes every price": ({ worker, dataset }) =>
    worker.apply({ action: "price-set", door: "openai", points: buildPricePoints(dataset.priceCount, inPerMtok++) }),
  "A plan that promotes every price of a feed": ({ worker }) =>
    worker.apply({ action: "price-promote", door: "openai" }),
  "A plan that changes one cap": ({ worker }) =>
    worker.apply({ action: "caps-adjust", scope: "all", dailyCapUsd: 1e6 }),
  "Creating 100 child tokens at once": ({ worker }) =>
    Promise.all(
      buildList(100, () => requireSuccess(worker.post("/routing-spend/tokens", { budgetUsd: 1, ttlSeconds: 1 }))),
    ),
  "Reloading the resident tables": forceTableReload,
  ...mapToOperations("Chat", CHAT_COMMANDS, sendChatCommand),
  ...mapToOperations("purser", CLI_COMMANDS, runCliCommand),
};

/** The stall is the longest of all runs, so it includes the first use of a module. */
async function measureOperation(context, runOperation) {
  const durationsMs = [];
  for (let run = 0; run < RUN_COUNT; run++) durationsMs.push(await measureMs(() => runOperation(context)));
  await delay(SETTLE_DELAY_MS);
  return { durationMs: getMedian(durationsMs), stallMs: await context.takeStallMs() };
}

async function measureOperations(createDatabaseUrl: (name: string) => Promise<string>) {
  const contexts = [];
  for (const [name, dataset] of Object.entries(DATASETS)) {
    const context = await startPopulatedWorker(dataset, await createDatabaseUrl(name));
    await context.takeStallMs();
    contexts.push(context);
  }
  console.log(`Small: ${JSON.stringify(DATASETS.small)}\nLarge: ${JSON.stringify(DATASETS.large)}`);
  for (const [title, runOperation] of Object.entries({
    "The tasks that follow a start": () => delay(500),
    ...OPERATIONS,
  })) {
    const [small, large] = [
      await measureOperation(contexts[0], runOperation),
      await measureOperation(contexts[1], runOperation),
    ];
    const stallMs = Math.max(small.stallMs, large.stallMs);
    printResult(
      title,
      `${formatNumber(small.durationMs)} ms small, ${formatNumber(large.durationMs)} ms large; stalls ${formatNumber(stallMs)} ms`,
      { text: `at most ${MAX_STALL_MS} ms`, isMet: stallMs <= MAX_STALL_MS },
    );
  }
  for (const { worker } of contexts) await worker.stop();
}

runBenchmark(async () => {
  if (!hasFlag("postgres")) return measureOperations(async () => "");
  const server = await startPostgresServer({ fsync: "on" });
  await measureOperations(async (name) => {
    await runPostgresSql(server.url, `CREATE DATABASE ${name}`);
    return replaceDatabaseName(server.url, name);
  }).finally(() => server.remove());
});
