import fs from "node:fs";
import path from "node:path";
import { readEnvFile } from "../../src/config/env-file";
import { createApiClient, PIN } from "../support/api";
import { startFakeProvider } from "../support/fake-provider";
import { createTempDirectory, findFreePort, registerCleanup, waitUntil } from "../support/helpers";
import { startPriceFeed } from "../support/price-feed";
import { isWorkerServing, PROJECT_ROOT, spawnProcess } from "../support/processes";
import { writeSettings } from "../support/settings";

const MODEL_IDS = ["gpt-4o", "gpt-4o-mini", "azure/gpt-4o", "anthropic/claude-test"];

/** The built CLI, with the PIN on standard input unless that is a terminal. */
const PURSER_SCRIPT = `[ -t 0 ] || exec < "$HOME/pin.txt"
exec "${process.execPath}" "${PROJECT_ROOT}/bin/purser.js" "$@"`;

/** Replaces Claude Code, which `npm run test:clients` runs. It makes one call with the same variables. */
const CLAUDE_SCRIPT = `exec curl -sS --fail "$ANTHROPIC_BASE_URL/v1/messages" -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN" \\
  -H "Content-Type: application/json" -d '{"model": "claude-test", "max_tokens": 1000, "messages": []}'`;

/** Creates a directory in which `purser`, `npx purser`, `npx pm2` and the guides' imports work without a registry. */
function createProjectDirectory() {
  const directory = createTempDirectory();
  const binDirectory = path.join(directory, "node_modules/.bin");
  fs.mkdirSync(binDirectory, { recursive: true });
  for (const [name, script] of Object.entries({ purser: PURSER_SCRIPT, claude: CLAUDE_SCRIPT }))
    fs.writeFileSync(path.join(binDirectory, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  for (const file of ["node_modules/openai", "node_modules/.bin/pm2", "ecosystem.config.js"])
    fs.symlinkSync(path.join(PROJECT_ROOT, file), path.join(directory, file));
  fs.symlinkSync(PROJECT_ROOT, path.join(directory, "node_modules/purser"));
  return { directory, binDirectory };
}

/** A user's machine: a temporary `HOME` and project, with every door and price feed on loopback. */
export async function createSandbox(extraEnv = {}) {
  const [provider, feedUrl, port] = [await startFakeProvider(), await startPriceFeed(MODEL_IDS), await findFreePort()];
  const { directory, binDirectory } = createProjectDirectory();
  const userHome = createTempDirectory();
  const home = path.join(userHome, ".purser");
  fs.writeFileSync(path.join(userHome, "pin.txt"), `${PIN}\n`);
  fs.mkdirSync(home, { mode: 0o700 });
  writeSettings(home, {
    doors: { openai: { baseUrl: provider.url }, anthropic: { baseUrl: provider.url } },
    priceFeeds: [{ format: "litellm", url: feedUrl }],
  });

  const env = {
    HOME: userHome,
    PATH: [binDirectory, path.dirname(process.execPath), process.env.PATH].join(path.delimiter),
    PURSER_PORT: String(port),
    PM2_HOME: path.join(userHome, ".pm2"),
    PM2_DISCRETE_MODE: "true",
    npm_config_offline: "true",
    npm_config_update_notifier: "false",
    ...extraEnv,
  };
  const api = createApiClient(() => `http://127.0.0.1:${port}`, null);
  const sandbox = {
    provider,
    directory,
    userHome,
    home,
    port,
    env,
    /** Starts `script` in bash, which exits at the first command that fails. */
    spawn(script, cwd = directory) {
      const shell = spawnProcess("bash", ["-ec", script], { env, cwd });
      // Unlike SIGKILL, npm forwards SIGTERM to its script.
      registerCleanup(() => shell.kill("SIGTERM"));
      return shell;
    },
    /** Resolves with the output of `script`, and throws if it fails. */
    async run(script) {
      const { code, stdout, stderr } = await sandbox.spawn(script).ended;
      if (code !== 0) throw new Error(`Exit code ${code} from:\n${script}\n\n${stdout}${stderr}`);
      return stdout + stderr;
    },
    /** Does what the start page does, without a terminal. Resolves with the token of the agent `scout`. */
    initialize: async () =>
      findAgentToken(
        await sandbox.run("purser init --key openai=sk-openai --key anthropic=sk-anthropic --daily 50 --agent scout"),
      ),
    waitUntilServing: () => waitUntil(() => isWorkerServing(api)),
    /** The temporary worker of `purser run` stops shortly after the run. */
    waitUntilStopped: () => waitUntil(async () => !(await isWorkerServing(api))),
    async startWorker() {
      sandbox.spawn("purser start");
      await sandbox.waitUntilServing();
    },
    createAdminClient: () => api.withToken(readEnvFile(path.join(home, ".env")).get("PURSER_TOKEN").value),
    /** Another sandbox, with a copy of this one's `.env` and `purser.yaml`. */
    async createOtherMachine(otherEnv = {}) {
      const other = await createSandbox(otherEnv);
      for (const file of [".env", "purser.yaml"]) fs.copyFileSync(path.join(home, file), path.join(other.home, file));
      return other;
    },
    stopPm2AfterTest: () => registerCleanup(() => sandbox.run("pm2 kill")),
  };
  return sandbox;
}

export const findAgentToken = (output) => /OPENAI_API_KEY="(.*)"/.exec(output)[1];
