import { execFileSync, execSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { resolveHome } from "../../src/config/home";
import { openDatabase } from "../../src/db/connection";
import type * as WorkerModule from "../../src/runtime/worker";
import { ADMIN_TOKEN, buildGoLivePlan, createApiClient, PIN } from "../support/api";
import { writeSettings } from "../support/settings";

// Each scratch directory and child process adds an `exit` listener.
process.setMaxListeners(0);

export const PROJECT_ROOT = path.resolve(__dirname, "../..");

/** A directory that is deleted when the benchmark ends. */
export function createScratchDirectory() {
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), "purser-bench-"));
  process.on("exit", () => fs.rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Installs a peer outside the project, and returns the directory that contains its node_modules. */
export function installPeer(npmArguments: string) {
  const directory = createScratchDirectory();
  execSync(`npm install --prefix . --ignore-scripts --no-audit --no-fund ${npmArguments}`, {
    cwd: directory,
    stdio: "ignore",
  });
  return directory;
}

/** A child process that is killed when the benchmark ends. */
export function spawnBackgroundProcess(command, args, options = {}) {
  const child = spawn(command, args, { cwd: PROJECT_ROOT, stdio: ["ignore", "pipe", "inherit"], ...options });
  process.prependListener("exit", () => child.kill("SIGKILL"));
  return child;
}

/** Starts a server that prints its port on a line of its own. */
export async function startServer(args, options = {}) {
  const child = spawnBackgroundProcess(process.execPath, args, options);
  return new Promise<string>((resolve, reject) => {
    child.once("exit", () => reject(new Error(`${args.at(-1)} exited before it was listening.`)));
    readline
      .createInterface(child.stdout)
      .on("line", (line) => /^\d+$/.test(line) && resolve(`http://127.0.0.1:${line}`));
  });
}

export const startScriptServer = (name, ...args) =>
  startServer(["--import", "tsx", path.join(__dirname, name), ...args]);

/** Runs a benchmark's main function, then exits, which kills the child processes. */
export function runBenchmark(main: () => Promise<void>) {
  main().then(() => process.exit());
}

/** Fills a new home's ledger with settled calls over the last `days`, on 6 models. Only lifetime caps count them. */
export function seedHistory(home: string, callCount: number, days = 30, tagsSql = "NULL", agentCount = 5) {
  const db = openDatabase(resolveHome({ PURSER_HOME: home }));
  const from = Date.now() - days * 86_400_000;
  const windows = ["hourly", "daily", "weekly", "monthly", "lifetime"].map((name) => ({
    name,
    serial: 1,
    firstCallId: 1,
    startsAt: from,
    resetsAt: name === "lifetime" ? null : from,
  }));
  db.exec(`
    BEGIN;
    INSERT INTO stored_values VALUES ('calendar', '${JSON.stringify({ zone: "UTC", windows })}');
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${callCount})
    INSERT INTO calls (admitted_at, door, model_id, agent, key_ref, hold_nanos, input_tokens, max_output_tokens, tags)
    SELECT ${from} + i * ${days * 86_400_000} / ${callCount}, 'openai', 'model-' || (i % 6), 'agent-' || (i % ${agentCount}), 'openai', 20000000, 2000, 1000, ${tagsSql} FROM n;
    INSERT INTO bookings (call_id, kind, booked_at, cost_nanos, estimated, input_tokens, cached_input_tokens, output_tokens, cache_saving_nanos)
    SELECT id, 'settled', admitted_at, 100000 + id % 977 * 1000, id % 101 = 0, 900, 300, 120, 270000 FROM calls;
    CREATE TEMP TABLE sums AS SELECT agent, sum(cost_nanos) AS nanos FROM calls JOIN bookings ON call_id = calls.id GROUP BY agent;
    INSERT INTO totals SELECT 'agent:' || agent, 'lifetime', 1, nanos, 0 FROM sums;
    INSERT INTO totals SELECT column1, 'lifetime', 1, (SELECT sum(nanos) FROM sums), 0 FROM (VALUES ('all'), ('key:openai'));
    COMMIT;`);
  db.close();
}

/** Runs the CLI of the fixture's build. */
export const runCli = ({ root, env }, args: string[], input = "") =>
  execFileSync(process.execPath, ["bin/purser.js", ...args], {
    cwd: root,
    env: { PATH: process.env.PATH, ...env },
    input,
    maxBuffer: Infinity,
    stdio: "pipe",
  });

/**
 * A home with a PIN, live doors, the agent `bench`, and an effectively unlimited daily cap on its key, itself and `all`.
 * The build in the project directory `root` creates it.
 */
export async function createFixture(options = {}) {
  const {
    root = PROJECT_ROOT,
    historyCallCount = 0,
    historyAgentCount,
    historyTagsSql,
    settings = {},
    env = {},
    ...planOptions
  } = options;
  const home = createScratchDirectory();
  writeSettings(home, settings);
  if (historyCallCount > 0) seedHistory(home, historyCallCount, 30, historyTagsSql, historyAgentCount);
  const fixture = {
    root,
    home,
    token: "",
    env: { PURSER_HOME: home, PURSER_PORT: "0", PURSER_TOKEN: ADMIN_TOKEN, ...env },
  };

  const worker = await startWorkerProcess(fixture);
  runCli(fixture, ["pin", "set"], `${PIN}\n${PIN}\n`);
  const caps = [`key:${planOptions.doors?.[0] ?? "openai"}`, "agent:bench"].map((scope) => ({
    action: "caps-adjust",
    scope,
    dailyCapUsd: 1e8,
  }));
  const steps = [
    ...buildGoLivePlan({ dailyCapUsd: 1e8, ...planOptions }).steps,
    { action: "agent-add", name: "bench" },
    ...caps,
  ];
  fixture.token = (await worker.apply({ action: "batch", steps })).token;
  await worker.stop();
  return fixture;
}

/** Starts the built worker in this process. */
export async function startInProcessWorker(fixture) {
  const { startWorker }: typeof WorkerModule = require("../../dist/src/runtime/worker"); // eslint-disable-line @typescript-eslint/no-var-requires
  return startWorker({ env: fixture.env, output: { write() {} }, onFatal: console.error });
}

/** Starts the built worker as a child process. */
export async function startWorkerProcess(fixture, nodeArguments = []) {
  const child = spawnBackgroundProcess(process.execPath, [...nodeArguments, "dist/src/main.js"], {
    cwd: fixture.root,
    env: { ...process.env, ...fixture.env },
  });
  const url = await new Promise<string>((resolve, reject) => {
    child.once("exit", () => reject(new Error("The worker exited before it was listening.")));
    readline.createInterface(child.stdout).on("line", (line) => {
      const loggedUrl = /Listening on (http[^"]+)/.exec(line)?.[1];
      if (loggedUrl) resolve(loggedUrl);
    });
  });
  return { ...createApiClient(() => url), child, url, stop: () => (child.kill(), once(child, "exit")) };
}
