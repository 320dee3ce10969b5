import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { ADMIN_TOKEN, buildGoLivePlan, createApiClient, PIN } from "./api";
import { buildPeerEnv, getDatabaseEnv } from "./database";
import { createTempDirectory, findFreePort, registerCleanup, waitUntil } from "./helpers";
import { writeSettings } from "./settings";

export const PROJECT_ROOT = path.resolve(__dirname, "../..");

/** Spawns a child process that is killed when the test ends. It inherits no `PURSER_*` variable. `input: null` keeps its stdin open. */
export function spawnProcess(command, args, { env = {}, input = "", cwd = PROJECT_ROOT } = {}) {
  const inheritedEnv = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("PURSER_")));
  const child = spawn(command, args, { cwd, env: { ...inheritedEnv, ...env } });
  const result = { stdout: "", stderr: "", code: undefined, signal: undefined };
  child.stdout.setEncoding("utf8").on("data", (text) => (result.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (result.stderr += text));
  child.stdin.on("error", (error: NodeJS.ErrnoException) => {
    // A child may exit without reading its input.
    if (error.code !== "EPIPE") throw error;
  });
  if (input !== null) child.stdin.end(input);
  const ended = once(child, "close").then(([code, signal]) => Object.assign(result, { code, signal }));
  const kill = (signal: NodeJS.Signals = "SIGKILL") => (child.kill(signal), ended);
  registerCleanup(kill);
  return { child, result, ended, kill };
}

/** Runs the built CLI with `target.env`, and resolves with its output and exit code. */
export function runCli(target, args, input = "") {
  return spawnProcess(process.execPath, ["bin/purser.js", ...args], { env: target.env, input }).ended;
}

/** Runs a shell command on a pseudo-terminal, and types each input after its prompt. Requires Linux's `script`. */
export async function runInTerminal(command, inputsByPrompt, options = {}) {
  const args = ["-qec", `stty cols 200 rows 50; ${command}`, "/dev/null"];
  const { child, result, ended } = spawnProcess("script", args, { ...options, input: null });
  for (const [prompt, input] of inputsByPrompt) {
    await waitUntil(() => result.stdout.includes(prompt));
    child.stdin.write(input);
  }
  return ended;
}

export const isWorkerServing = (api) =>
  api.get("/healthz").then(
    ({ body }) => body.role === "holder" || body.role === "follower",
    () => false,
  );

/** A temporary home and a free port, for running the built worker as a child process. */
export async function createProcessFixture({ settings = {}, env = {} } = {}) {
  const home = createTempDirectory();
  writeSettings(home, settings);
  const port = await findFreePort();
  const fixture = {
    ...createApiClient(() => `http://127.0.0.1:${port}`),
    home,
    port,
    env: {
      PURSER_HOME: home,
      PURSER_PORT: String(port),
      PURSER_TOKEN: ADMIN_TOKEN,
      PURSER_MACHINE_ID: "test-machine",
      ...(await getDatabaseEnv(home, env)),
      ...env,
    },
    spawn: (extraEnv = {}) =>
      spawnProcess(process.execPath, ["dist/src/main.js"], { env: { ...fixture.env, ...extraEnv } }),
    isServing: () => isWorkerServing(fixture),
    /** Starts a worker, and waits until a worker serves on the port. */
    async start() {
      const worker = fixture.spawn();
      await waitUntil(async () => worker.result.code !== undefined || fixture.isServing());
      if (worker.result.code !== undefined)
        throw new Error(`The worker exited during startup: ${worker.result.stderr}`);
      return worker;
    },
    /** A fixture for another worker on the same PostgreSQL database, with its own home and port. */
    createPeer: (options: { env?: object; settings?: object } = {}) =>
      createProcessFixture({ settings, ...options, env: buildPeerEnv(fixture.env, options.env) }),
    /** Sets the PIN and commits `buildGoLivePlan(plan)`. Requires a running worker. */
    async goLive(plan = {}) {
      await runCli(fixture, ["pin", "set"], PIN);
      await fixture.apply(buildGoLivePlan(plan));
    },
  };
  return fixture;
}
