import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { createTempDirectory } from "../support/helpers";
import { spawnProcess } from "../support/processes";
import type { Recipe } from "./recipes";

const { CLIENTS_DIRECTORY } = process.env;
if (!CLIENTS_DIRECTORY || Object.keys(os.networkInterfaces()).join() !== "lo")
  throw new Error("The clients may run only in a loopback-only network namespace. Use `npm run test:clients`.");

const TASK = "What does note.txt say?";
const PROGRAM_PATH = "project/agent.mjs";

const resolvePackageFile = (file) => path.join(CLIENTS_DIRECTORY, "node_modules", file);
const mergeJson = (settings) => (file) => JSON.stringify({ ...JSON.parse(file), ...settings });
const buildFunctionCall = (name, toolArguments) => ({ name, arguments: JSON.stringify(toolArguments) });

const CODEX_OFFLINE_SETTINGS = `
check_for_update_on_startup = false
[analytics]
enabled = false
[feedback]
enabled = false
[otel]
exporter = "none"
metrics_exporter = "none"
[features]
plugins = false
apps = false
`;

const defineOpencode = (model) => ({
  title: `opencode on ${model}`,
  name: "opencode",
  command: [resolvePackageFile(`opencode-linux-${process.arch}/bin/opencode`), "run", TASK],
  env: {
    OPENCODE_DISABLE_MODELS_FETCH: "1",
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
    OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
    npm_config_offline: "true",
  },
  extendFile: mergeJson({ autoupdate: false, share: "disabled", model }),
  buildToolCall: (notePath) => buildFunctionCall("read", { filePath: notePath }),
});

const defineFramework = (name, storedReference) => ({
  title: name,
  name,
  command: [process.execPath, path.basename(PROGRAM_PATH)],
  buildToolCall: () => buildFunctionCall("readNote", {}),
  storedReference,
});

/**
 * `env` and `extendFile` turn off updates and telemetry. Every setting that concerns Purser comes from a recipe.
 * `signedInFile` and `ownOptions` are a user's own settings, with which `purser run` must work.
 */
export const COMMAND_LINE_CLIENTS = [
  {
    title: "Claude Code",
    name: "Claude Code",
    command: [resolvePackageFile(`@anthropic-ai/claude-code-linux-${process.arch}/claude`), "-p", TASK],
    env: {
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_AUTOUPDATER: "1",
      DISABLE_TELEMETRY: "1",
      DISABLE_ERROR_REPORTING: "1",
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
    },
    buildToolCall: (notePath) => buildFunctionCall("Read", { file_path: notePath }),
  },
  {
    title: "Codex",
    name: "Codex",
    command: [resolvePackageFile(".bin/codex"), "exec", "--skip-git-repo-check", TASK],
    signedInFile: 'model_provider = "openai"',
    ownOptions: ["-c", "hide_agent_reasoning=true"],
    extendFile: (file) => file + CODEX_OFFLINE_SETTINGS,
    buildToolCall: () => ({
      type: "custom_tool_call",
      namespace: "functions",
      name: "exec",
      input: 'text(await tools.exec_command({ cmd: "cat note.txt", login: false }))',
    }),
  },
  {
    title: "Gemini CLI",
    name: "Gemini CLI",
    command: [resolvePackageFile(".bin/gemini"), "-p", TASK],
    signedInFile: '{ "security": { "auth": { "selectedType": "oauth-personal" } } }',
    env: { GEMINI_CLI_TRUST_WORKSPACE: "true" },
    extendFile: mergeJson({
      privacy: { usageStatisticsEnabled: false },
      telemetry: { enabled: false },
      general: { enableAutoUpdate: false },
    }),
    buildToolCall: (notePath) => buildFunctionCall("read_file", { file_path: notePath }),
  },
  ...["anthropic/claude-sonnet-5", "openai/gpt-5.5", "google/gemini-3.5-flash"].map(defineOpencode),
];

export const FRAMEWORKS = [
  defineFramework("AI SDK", "item_reference"),
  defineFramework("LangChain", "previous_response_id"),
];

/** Creates a `HOME` that contains only a working directory with note.txt. */
export function createWorkspace(noteText) {
  const home = createTempDirectory();
  const notePath = path.join(home, "project/note.txt");
  fs.mkdirSync(path.dirname(notePath));
  fs.writeFileSync(notePath, noteText);
  return { home, notePath };
}

/** Applies `recipe` to `home`, and starts `client` with no inherited environment variable. */
export function spawnClient(client, { shellScript, file, filePath = PROGRAM_PATH }: Recipe, home) {
  if (file !== undefined) {
    fs.mkdirSync(path.dirname(path.join(home, filePath)), { recursive: true });
    fs.writeFileSync(path.join(home, filePath), client.extendFile?.(file) ?? file);
    if (filePath === PROGRAM_PATH) fs.symlinkSync(resolvePackageFile(""), path.join(home, "node_modules"));
  }
  const env = {
    HOME: home,
    TMPDIR: createTempDirectory(),
    PATH: `${path.dirname(process.execPath)}:/usr/bin:/bin`,
    ...client.env,
  };
  const assignments = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const shellCommand = ["sh", "-c", `${shellScript}\nexec "$@"`, "sh", ...client.command];
  return spawnProcess("env", ["-i", ...assignments, ...shellCommand], { cwd: path.join(home, "project") });
}
