import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { getReserveId } from "../../dist/src/domain/spend/calls";
import { createDeclaredReservation } from "../../dist/src/domain/spend/reservation";
import { getDatabaseAddress } from "../../dist/src/db/snapshot";
import { verifyDatabase } from "../../dist/src/operations/backup";
import {
  createFixture,
  PROJECT_ROOT,
  runBenchmark,
  spawnBackgroundProcess,
  startInProcessWorker,
  startWorkerProcess,
} from "./fixture";
import {
  formatNumber,
  hasFlag,
  measureInterleaved,
  measureLongestStallMs,
  measureMedianMs,
  measureMs,
  measureRate,
  printResult,
} from "./measure";

const HISTORY_CALL_COUNT = hasFlag("full") ? 5_000_000 : 1_000_000;
const READ_PATHS = [
  "/healthz",
  "/status",
  "/metrics",
  "/routing-spend/caps",
  "/routing-spend/calls",
  "/routing-spend/caps/log",
  "/routing-spend/prices",
  "/routing-spend/summary?grain=day&by=agent",
  "/routing-spend/reconciliation",
  "/flows",
  "/flows/events",
  "/initiatives",
];
const CLI_READ_COMMANDS = ["cap", "calls", "spend", "prices", "agents", "flows", "initiatives", "audit"];

const formatComparison = ({ small, large }) => `${formatNumber(small)} ms, and ${formatNumber(large)} ms with history`;

async function measureStartupMs(fixture) {
  let worker;
  const ms = await measureMs(async () => {
    worker = await startWorkerProcess(fixture);
    await worker.reserve();
  });
  await worker.stop();
  return ms;
}

async function measureFailoverMs(fixture) {
  const holder = await startWorkerProcess(fixture);
  const env = { ...process.env, ...fixture.env, PURSER_PORT: new URL(holder.url).port };
  const standby = spawnBackgroundProcess(process.execPath, ["dist/src/main.js"], { env });
  await once(standby.stdout, "data");
  holder.child.kill("SIGKILL");
  await once(holder.child, "exit");
  const ms = await measureMs(async () => {
    while ((await holder.reserve().catch(() => ({}))).status !== 201) await delay(5);
  });
  standby.kill();
  await once(standby, "exit");
  return ms;
}

async function measureJobStalls(fixture) {
  const worker = await startInProcessWorker(fixture);
  const caller = worker.agents.authenticate(fixture.token);
  const request = { door: "openai", modelId: "m", inputTokens: 100, maxOutputTokens: 100 };
  const reserveAndSettle = async () => {
    const { call } = await worker.admissionController.reserve(createDeclaredReservation(request, caller, new Map()));
    await worker.ledger.settle(getReserveId(call), caller.tokenId, { input: 90, output: 20 });
    await delay(5);
  };
  await worker.buildChatReport("month");
  await reserveAndSettle();

  const jobs = Object.fromEntries(
    worker.scheduler.listRuns().map(({ name }) => [`The job ${name}`, () => worker.scheduler.runNow(name)]),
  );
  for (const [name, run] of Object.entries({
    ...jobs,
    verify: () => verifyDatabase(getDatabaseAddress(worker.settings)),
  })) {
    let [durationMs, isDone] = [0, false];
    const stallMs = await measureLongestStallMs(async () => {
      const load = (async () => {
        while (!isDone) await reserveAndSettle();
        await measureRate(1, 100, reserveAndSettle);
      })();
      durationMs = await measureMs(run);
      isDone = true;
      await load;
    });
    printResult(
      `${name}, under 150 calls a second`,
      `takes ${formatNumber(durationMs)} ms, stalls ${formatNumber(stallMs)} ms`,
      {
        text: "at most 50 ms",
        isMet: stallMs <= 50,
      },
    );
  }
  await worker.stop();
}

runBenchmark(async () => {
  const fixtures = {
    small: await createFixture({ historyCallCount: 100 }),
    large: await createFixture({ historyCallCount: HISTORY_CALL_COUNT }),
  };
  console.log(`"With history" is ${formatNumber(HISTORY_CALL_COUNT)} calls, against 100.`);
  await measureJobStalls(fixtures.large);
  printResult(
    "Disk for a million calls",
    `${formatNumber(fs.statSync(path.join(fixtures.large.home, "purser.db")).size / HISTORY_CALL_COUNT)} MB`,
  );

  const start = await measureInterleaved(7, {
    small: () => measureStartupMs(fixtures.small),
    large: () => measureStartupMs(fixtures.large),
  });
  printResult("Start to first admitted call", formatComparison(start), {
    text: "within 20%",
    isMet: start.large <= 1.2 * start.small,
  });
  const { failoverMs } = await measureInterleaved(5, { failoverMs: () => measureFailoverMs(fixtures.large) });
  printResult("Holder's exit to standby's first admitted call", `${formatNumber(failoverMs)} ms`, {
    text: "at most 3 s",
    isMet: failoverMs <= 3000,
  });

  const workers = { small: await startWorkerProcess(fixtures.small), large: await startWorkerProcess(fixtures.large) };
  const compareSizes = (rounds, measureSize) =>
    measureInterleaved(rounds, { small: () => measureSize("small"), large: () => measureSize("large") });
  for (const url of READ_PATHS)
    printResult(
      `GET ${url}`,
      formatComparison(await compareSizes(3, (size) => measureMedianMs(10, () => workers[size].get(url)))),
    );
  const pairsPerSecond = await measureRate(64, 3000, () => workers.large.spendUsd(0.001));
  printResult("HTTP reserve and settle, 64 callers, Node client", `${formatNumber(pairsPerSecond)} pairs/s`);

  const measureNodeMs = (args, size) => {
    const env = { PATH: process.env.PATH, ...fixtures[size].env };
    return measureMs(() => execFileSync(process.execPath, args, { cwd: PROJECT_ROOT, env }));
  };
  const measureCliMs = (command, size) => measureNodeMs(["bin/purser.js", command], size);
  for (const command of CLI_READ_COMMANDS)
    printResult(`purser ${command}`, formatComparison(await compareSizes(3, (size) => measureCliMs(command, size))));
  const startupMs = await measureInterleaved(15, {
    bare: () => measureNodeMs(["-e", "0"], "large"),
    status: () => measureCliMs("status", "large"),
    freeze: () => measureCliMs("freeze", "large"),
  });
  for (const command of ["status", "freeze"]) {
    const ratio = startupMs[command] / startupMs.bare;
    printResult(
      `purser ${command}, with history`,
      `${formatNumber(startupMs[command])} ms, ${formatNumber(ratio)}× bare node`,
      {
        text: "at most 6×",
        isMet: ratio <= 6,
      },
    );
  }
});
