import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { startProxy } from "../proxy/proxy-fixture";
import { ADMIN_TOKEN, PIN } from "../support/api";
import { startFakeProvider } from "../support/fake-provider";
import { createTempDirectory, waitUntil } from "../support/helpers";
import { createProcessFixture, PROJECT_ROOT, runCli, spawnProcess } from "../support/processes";
import { startPurser } from "../support/purser";

const CLI = [process.execPath, path.join(PROJECT_ROOT, "bin/purser.js")];
const MESSAGE = `{ model: "m", max_tokens: 1000, messages: [{ role: "user", content: "Hi" }] }`;
/** Each costs $0.006, and is configured only by the environment. */
const OPENAI_CALL = `await new (require("openai"))().chat.completions.create(${MESSAGE});`;
const ANTHROPIC_CALL = `await new (require("@anthropic-ai/sdk"))().messages.create(${MESSAGE});`;
const PRINT_PROCESS =
  "console.log(JSON.stringify({ env: process.env, args: process.argv.slice(2), umask: process.umask() }));";
const WAIT_FOR_SIGNAL = "setInterval(() => {}, 1000); console.log(process.env.PURSER_AGENT_TOKEN);";

const buildProgram = (source) => [process.execPath, "-e", `(async () => { ${source} })()`];
const startRun = (target, args, options = {}) =>
  spawnProcess(CLI[0], [CLI[1], "run", ...args], { ...options, env: { ...target.env, ...options.env } });
const getTokenStatus = async (purser, token) =>
  (await purser.withToken(token.trim()).get("/routing-spend/caps")).status;

/** An executable that has a client's name. By default it prints its arguments and environment. */
function createClientStub(name, source = PRINT_PROCESS) {
  const file = path.join(createTempDirectory(), name);
  fs.writeFileSync(file, `#!${process.execPath}\n${source}`, { mode: 0o755 });
  return file;
}

test("SDK calls are booked to the agent with the run's tags, and the token is revoked at exit", async () => {
  const { purser } = await startProxy();
  const program = buildProgram(
    `${OPENAI_CALL} ${ANTHROPIC_CALL} console.log(process.env.OPENAI_API_KEY); process.exit(7);`,
  );

  const flags = ["--agent", "Scout", "--budget", "$2,50", "--tag", "project=apollo"];
  const { code, stdout, stderr } = await startRun(purser, [...flags, "--", ...program]).ended;

  expect([code, stderr]).toEqual([7, expect.stringContaining("purser: This run cost $0.012 of its $2.50 budget.\n")]);
  expect(await purser.listCalls()).toMatchObject(
    ["anthropic", "openai"].map((door) => ({ door, agent: "scout", tags: { project: "apollo" } })),
  );
  expect(await getTokenStatus(purser, stdout)).toBe(401);
});

test("a nested run has only the outer token, and stops at the outer budget", async () => {
  const { purser } = await startProxy();
  const innerRun = [
    ...CLI,
    "run",
    "--budget",
    "50",
    "--tag",
    "step=inner",
    "--",
    ...buildProgram(`for (;;) ${OPENAI_CALL}`),
  ];

  const { code, stderr } = await startRun(purser, ["--budget", "0.02", "--", ...innerRun], {
    env: { HOME: createTempDirectory() },
  }).ended;

  expect(code).toBe(1);
  expect(stderr).toMatch(
    /Purser: This call could cost up to[^]*\$0.012 of its \$50.00 budget[^]*\$0.012 of its \$0.02 budget/,
  );
  expect(await purser.listCalls()).toMatchObject([{ tags: { step: "inner" } }, { tags: { step: "inner" } }]);
});

test("the program gets its input, options and umask, and no secret under any name", async () => {
  const { purser } = await startProxy();
  fs.writeFileSync(
    path.join(purser.home, ".env"),
    "PURSER_KEY_XAI=secret-in-file\nPURSER_TELEGRAM_TOKEN=123:secret-of-bot\n",
  );
  const secretEnv = {
    ...{
      MISTRAL_API_KEY: "secret-1",
      GOOGLE_API_KEY: "secret-2",
      OPENAI_API_KEY: "secret-3",
      OPENAI_ADMIN_KEY: "secret-4",
    },
    ...{ COPY: "secret-in-file", BOT: "123:secret-of-bot", HEADER: `Bearer ${ADMIN_TOKEN}` },
    ...{ KEY_COPY: purser.env.PURSER_KEY_OPENAI, DATABASE: purser.env.PURSER_DATABASE_URL ?? ADMIN_TOKEN },
  };
  const env = {
    ...secretEnv,
    TAVILY_API_KEY: "unrelated",
    HTTPS_PROXY: "http://127.0.0.1:1",
    NO_PROXY: "",
    no_proxy: "",
  };

  const { stdout } = await startRun(purser, [createClientStub("tool"), "--version", "--budget"], { env }).ended;

  const program = JSON.parse(stdout);
  expect(stdout).not.toMatch(new RegExp(`secret-|sk-real-key|postgres://|${ADMIN_TOKEN}`));
  expect(program).toMatchObject({
    args: ["--version", "--budget"],
    umask: process.umask(),
    env: { TAVILY_API_KEY: "unrelated", NO_PROXY: "127.0.0.1", PURSER_URL: purser.worker.url },
  });
  expect((await startRun(purser, ["cat"], { input: "typed text" }).ended).stdout).toBe("typed text");
});

test("each client gets the settings of its recipe without a file", async () => {
  const { purser, getUrl } = await startProxy();
  const home = createTempDirectory();
  const runClient = async (name, ...args) =>
    JSON.parse((await startRun(purser, ["--", createClientStub(name), ...args], { env: { HOME: home } }).ended).stdout);

  const { env } = await runClient("claude");
  expect(env).toMatchObject({
    ANTHROPIC_BASE_URL: getUrl("/doors/anthropic"),
    ANTHROPIC_AUTH_TOKEN: env.PURSER_AGENT_TOKEN,
  });
  expect([env.ANTHROPIC_API_KEY, env.GEMINI_CLI_AUTH_OVERRIDE]).toEqual([undefined, "gemini-api-key"]);
  expect(JSON.parse(env.OPENCODE_CONFIG_CONTENT).provider.anthropic.options.baseURL).toBe(
    getUrl("/doors/anthropic/v1"),
  );
  const { args } = await runClient("npx", "-y", "@openai/codex@latest", "exec", "Fix it");
  expect(args.join(" ")).toMatch(/^-y @openai\/codex@latest -c model_provider="purser" .* exec Fix it$/);
  expect(fs.readdirSync(home)).toEqual([]);
});

test("a client spends as the agent that is named after it, and any other program as admin", async () => {
  const { purser } = await startProxy({ agent: { name: "Claude-Code" } });
  const source = `(async () => { ${ANTHROPIC_CALL} })()`;
  for (const name of ["tool", "claude"])
    await startRun(purser, [createClientStub(name, source)], {
      env: { NODE_PATH: path.join(PROJECT_ROOT, "node_modules") },
    }).ended;
  expect(await purser.listCalls()).toMatchObject([{ agent: "Claude-Code" }, { agent: "admin" }]);
});

test("it warns of settings, key files and wrappers that bypass Purser", async () => {
  const { purser } = await startProxy();
  const cwd = createTempDirectory();
  fs.mkdirSync(path.join(cwd, ".claude"));
  fs.writeFileSync(path.join(cwd, ".claude/settings.json"), '{ "env": { "CLAUDE_CODE_USE_BEDROCK": "1" } }');
  fs.writeFileSync(path.join(cwd, ".env"), "OPENAI_API_KEY=sk-own\nGROQ_API_KEY=\n");

  const { stderr } = await startRun(purser, [createClientStub("claude")], { cwd }).ended;
  expect(stderr).toMatch(
    /settings.json sets CLAUDE_CODE_USE_BEDROCK.*\n.*\.env has OPENAI_API_KEY\. .*\n.*\$0.00\. .*bypassed Purser/,
  );
  expect((await startRun(purser, ["sh", "-c", "echo codex exec"]).ended).stderr).toContain("Codex would bypass Purser");
});

test("signals reach the program, and the token of a killed run expires", async () => {
  const { purser } = await startProxy();
  const startWaitingRun = async (source = "") => {
    const run = startRun(purser, ["--ttl", "10m", ...buildProgram(source + WAIT_FOR_SIGNAL)]);
    return { ...run, token: await waitUntil(() => run.result.stdout) };
  };

  const handlingRun = await startWaitingRun('process.on("SIGINT", () => process.exit(5));');
  expect((await handlingRun.kill("SIGINT")).code).toBe(5);
  const terminatedRun = await startWaitingRun();
  expect((await terminatedRun.kill("SIGTERM")).code).toBe(143);
  expect(await getTokenStatus(purser, terminatedRun.token)).toBe(401);

  const killedRun = await startWaitingRun(
    "const { ppid } = process; setInterval(() => process.ppid === ppid || process.exit(), 20);",
  );
  await killedRun.kill("SIGKILL");
  expect(await getTokenStatus(purser, killedRun.token)).toBe(200);
  purser.clock.advance({ minutes: 10 });
  expect(await getTokenStatus(purser, killedRun.token)).toBe(401);
});

test("bad input starts nothing, and leaves no token", async () => {
  const purser = await startPurser();
  const cases = [
    [["--budget", "lots", "true"], 2, "--budget"],
    [["--tag", "no-value", "true"], 2, "no-value"],
    [["--agent", "nobody", "true"], 1, 'no agent found with name "nobody"'],
    [["--", "no-such-program"], 127, "no-such-program: command not found"],
    [[createClientStub("claude")], 1, "No live door can serve Claude Code"],
  ];
  for (const [args, code, message] of cases)
    expect(await startRun(purser, args).ended).toMatchObject({
      code,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  expect((await purser.get("/routing-spend/tokens")).body.tokens).toEqual([]);
});

async function initializeWithoutWorker() {
  const provider = await startFakeProvider();
  const fixture = await createProcessFixture({ settings: { doors: { openai: { baseUrl: provider.url } } } });
  await runCli(fixture, ["init", "--key", "openai=sk-real-key", "--daily", "5", "--price", "openai m 1 10"], PIN);
  return { provider, fixture };
}

test("right after init, runs share a temporary worker that stops after the last one", async () => {
  const { fixture } = await initializeWithoutWorker();

  const firstRun = startRun(fixture, buildProgram(WAIT_FOR_SIGNAL));
  await waitUntil(() => firstRun.result.stdout);
  const callAtSignal = `process.on("SIGTERM", async () => { ${OPENAI_CALL} process.exit(); });`;
  const secondRun = startRun(fixture, ["--budget", "2", ...buildProgram(callAtSignal + WAIT_FOR_SIGNAL)]);
  await waitUntil(() => secondRun.result.stdout);

  expect((await firstRun.kill("SIGTERM")).stderr).toContain("one is started for this run");
  expect(await secondRun.kill("SIGTERM")).toMatchObject({ code: 0, stderr: expect.stringContaining("cost $0.006") });
  await waitUntil(async () => !(await fixture.isServing()));
});

test("a run that starts while the temporary worker is stopping waits, and then starts another", async () => {
  const { provider, fixture } = await initializeWithoutWorker();
  const { answer } = provider;
  let finishFirstCall;
  provider.answer = (...parameters) =>
    new Promise((resolve) => (finishFirstCall = () => resolve(answer(...parameters))));
  const firstRun = startRun(fixture, buildProgram(OPENAI_CALL));
  await waitUntil(() => finishFirstCall);
  provider.answer = answer;
  await firstRun.kill("SIGTERM");
  await waitUntil(async () => (await fixture.get("/healthz")).body.status === "degraded");

  const secondRun = startRun(fixture, buildProgram(OPENAI_CALL));
  await waitUntil(() => secondRun.result.stderr);
  finishFirstCall();

  expect(await secondRun.ended).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/Waiting for the previous[^]*one is started[^]*cost \$0\.006/),
  });
  await waitUntil(async () => !(await fixture.isServing()));
});

test("agents env prints one client's settings, for the agent's token or a new child token", async () => {
  const { purser, token } = await startProxy();
  const runWithSettings = async (args, env = {}) => {
    const { stdout } = await runCli(purser, ["agents", "env", "scout", "--client", "OpenAI", ...args]);
    return spawnProcess("sh", ["-c", `${stdout}\nexec "$@"`, "sh", ...buildProgram(OPENAI_CALL)], { env }).ended;
  };

  await runWithSettings([], { PURSER_AGENT_TOKEN: token });
  await runWithSettings(["--budget", "1"]);
  expect((await runWithSettings([])).stderr).toContain("PURSER_AGENT_TOKEN");

  expect(await purser.listCalls()).toMatchObject([
    { agent: "scout", tokenId: expect.any(String) },
    { agent: "scout", tokenId: null },
  ]);
  const { stdout } = await runCli(purser, ["agents", "env", "scout", "--client", "Claude Code"]);
  expect(stdout.match(/^export \w+/gm)).toEqual(["export ANTHROPIC_BASE_URL", "export ANTHROPIC_AUTH_TOKEN"]);
  expect((await runCli(purser, ["agents", "env", "scout", "--client", "vim"])).stderr).toContain(
    "expected one of claude",
  );
});
