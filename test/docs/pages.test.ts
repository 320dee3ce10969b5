// Follows the README, the start page and each guide as a user would, against the built CLI.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Client } from "undici";
import { expect, test } from "vitest";
import { PIN } from "../support/api";
import { createEmptyPostgresDatabase, usesPostgres } from "../support/database";
import { BOT_TOKEN, OPERATOR_ID, startFakeTelegram } from "../support/fake-telegram";
import { waitUntil } from "../support/helpers";
import { PROJECT_ROOT, runInTerminal } from "../support/processes";
import { listPages } from "./markdown";
import { createPageRunner } from "./page-runner";
import { createSandbox, findAgentToken } from "./sandbox";

/** A page starts up to 25 processes, one after another. */
const PAGE_TIMEOUT_MS = 300_000;

const NEEDS_REGISTRY = "it installs packages from a registry";
const NEEDS_CLIENT = "it needs a third-party client, so `npm run test:clients` runs it";

const testedPages = [];

/** Only the page about PostgreSQL depends on the database, so each page runs in one of the suite's two passes. */
function testPage(file, scenario, canRun = !usesPostgres) {
  testedPages.push(file);
  test.runIf(canRun)(
    `the code blocks of ${file} work as described`,
    async () => {
      const sandbox = await createSandbox();
      const page = createPageRunner(file, sandbox);
      await scenario(page, sandbox);
      page.expectNoBlockLeft();
    },
    PAGE_TIMEOUT_MS,
  );
}

/** Prepares what most guides require: a running worker, and the agent `scout`. */
async function startWithAgent(page, sandbox) {
  const token = await sandbox.initialize();
  page.replace('TOKEN"', `${token}"`);
  await sandbox.startWorker();
  return sandbox.createAdminClient().withToken(token);
}

/** Runs `purser init` with the fake Telegram, and opens the private pairing link. */
async function pairBot(telegram, { result, ended }) {
  telegram.openLink((await waitUntil(() => /https:\S+\?start=\S+/.exec(result.stdout)))[0]);
  expect(await ended).toMatchObject({ code: 0, stdout: expect.stringContaining("A test alert has been delivered") });
}

async function createTelegram(sandbox) {
  const telegram = await startFakeTelegram();
  sandbox.env.PURSER_TELEGRAM_API_ROOT = telegram.url;
  return telegram;
}

/** A refusal or a top-up requires a cap that is nearly spent. */
const lowerCap = (sandbox, fields) => sandbox.createAdminClient().apply({ action: "caps-adjust", ...fields });

const sendChatRequest = (agent) =>
  agent.post("/doors/openai/v1/chat/completions", { model: "gpt-4o", max_tokens: 4000, messages: [] });

testPage("README.md", async (page, sandbox) => {
  const telegram = await createTelegram(sandbox);
  const token = await sandbox.initialize();
  expect(await page.run("purser run")).toContain("This run cost $0.006 of its $2.00 budget.");

  // The alert comes from the worker that the next block starts.
  const sampleAlert = page.takeSample("Cap reached");
  Object.assign(sandbox.env, telegram.env);
  await sandbox.waitUntilStopped();
  page.spawn("npm start", PROJECT_ROOT);
  await sandbox.waitUntilServing();
  await lowerCap(sandbox, { scope: "all", dailyCapUsd: 0.02 });
  await sendChatRequest(sandbox.createAdminClient().withToken(token));
  const { text, buttons } = await telegram.waitForMessage("Cap reached");
  sampleAlert.expectIn(`${text}\n${buttons.map((button) => `[${button.text}]`).join(" ")}`);

  expect(await page.run("npx purser demo")).toMatch(/Cap reached[^]*The worker is running with this setup/);
  page.skip("it would run this test again", "npm test");
});

testPage(
  "docs/start.md",
  async (page, sandbox) => {
    page.skip(NEEDS_REGISTRY, "npm ci");
    const inputsByPrompt = [
      ["Which providers", " \r"],
      ["Your openai API key", "sk-typed\r"],
      ["in a day, in dollars", "\r"],
      ["And in a month", "\r"],
      ["Names for your agents", "scout\r"],
      ["What does scout run", "\r"],
      ["that scout may spend", "\r"],
      ["web search", "\r"],
      ["Telegram bot token", "\r"],
      ["Choose a PIN", `${PIN}\r`],
      ["same PIN again", `${PIN}\r`],
    ];
    const init = await runInTerminal(page.takeText("purser init"), inputsByPrompt, { env: sandbox.env });
    expect(init.code, init.stdout).toBe(0);

    page.saveFile("hello.sh");
    const output = await page.run("--budget 0.05");
    expect(output).toContain("Hello there");
    page.takeSample("This run cost").expectIn(output);
    expect(await page.run("--budget 0.001")).toMatch(/could cost up to .*\$0\.001 left[^]*were refused/);
    expect(sandbox.provider.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer sk-typed"]);

    await sandbox.waitUntilStopped();
    page.spawn("purser start");
    await sandbox.waitUntilServing();
    expect(await page.run("purser doctor")).toContain("$0.006");
  },
  !usesPostgres && process.platform === "linux",
);

testPage("docs/guides/coding-agent.md", async (page, sandbox) => {
  await startWithAgent(page, sandbox);
  expect(await page.run("--budget 2 -- claude")).toContain("This run cost $0.006 of its $2.00 budget.");
  await page.run("purser agents add claude");
  await lowerCap(sandbox, { scope: "agent:claude", dailyCapUsd: 0.006 });
  await page.run("purser topup");
  const { daily } = (await sandbox.createAdminClient().getBudget("agent:claude")).windows;
  expect(daily).toMatchObject({ committedUsd: 0.006, capUsd: 5.006 });
  expect(await page.run("--tool-allowance")).toContain("$0.50");
  page.skip(NEEDS_CLIENT, "ANTHROPIC_AUTH_TOKEN", "PURSER_AGENT_TOKEN", "model_providers");
  page.skip(NEEDS_CLIENT, "GEMINI_API_KEY", "selectedType", "PURSER_AGENT_TOKEN", "enabled_providers");
});

testPage("docs/guides/programs.md", async (page, sandbox) => {
  const { provider } = sandbox;
  await startWithAgent(page, sandbox);
  page.replace('TOKEN"', `${findAgentToken(await page.run("purser agents add"))}"`);
  page.saveFile("ask.mjs");
  expect(await page.run("node ask.mjs")).toMatch(/Hello there[^]*gpt-4o-mini/);
  page.skip(NEEDS_CLIENT, "@ai-sdk/openai", "@langchain/openai");

  page.replace("https://acme.openai.azure.com", provider.url);
  page.saveFile("~/.purser/purser.yaml");
  page.saveFile("~/.purser/.env");
  await page.run("purser go-live azure");
  page.saveFile("azure.mjs");
  expect(await sandbox.run("node azure.mjs")).toBe("Hello there\n");
  expect(provider.requests.at(-1)).toMatchObject({
    path: "/openai/deployments/chat-prod/chat/completions",
    headers: { "api-key": "your-azure-key" },
  });

  page.replace("http://127.0.0.1:11434", provider.url);
  page.saveFile("~/.purser/purser.yaml");
  await page.run("--free");
  expect(await page.run("/chains/cheap")).toContain('"model":"llama3"');
});

testPage("docs/guides/chargeback.md", async (page, sandbox) => {
  await startWithAgent(page, sandbox);
  expect(await page.run("x-purser-tags")).toContain("Hello there");
  await page.run("--tag team=research");
  page.saveFile("child-token.mjs");
  expect(await sandbox.run("node child-token.mjs")).toBe("The task cost $0.\n");
  expect(await page.run("tag:customer=*")).toMatch(/\$0\.006.*\$500/);
  await lowerCap(sandbox, { scope: "tag:customer=*", monthlyCapUsd: 1 });
  expect(await page.run("purser topup")).toMatch(/globex.*\$1\.00 → \$5\.00/);
  expect(await page.run("--then-by model")).toMatch(/acme.*gpt-4o.*\$0\.006/);
  expect(await page.run("purser why")).toContain("scout");

  // The only call is in the current month.
  page.replace("last-month", "month");
  await page.run("--csv");
  for (const [file, column] of Object.entries({ "customers.csv": "estimated_usd", "acme.csv": "cost_basis" })) {
    const lines = fs.readFileSync(path.join(sandbox.directory, file), "utf8").trim().split("\n");
    expect(lines).toEqual([expect.stringContaining(column), expect.stringMatching(/(?=.*acme).*0\.006000000/)]);
  }
});

testPage("docs/guides/durable-job.md", async (page, sandbox) => {
  const agent = await startWithAgent(page, sandbox);
  page.skip(NEEDS_REGISTRY, "npm install");
  page.saveFile("post.mjs");
  const firstRun = page.spawn("node post.mjs");
  const { flowId } = await waitUntil(async () => (await agent.get("/flows")).body.flows.find((flow) => flow.waitJson));
  await firstRun.kill("SIGINT");
  expect(await page.run("purser flows")).toMatch(new RegExp(`${flowId}.*waiting`));

  page.replace("FLOW_ID", flowId);
  expect(await page.run("purser flows approve")).toContain("Hello there");
  expect(await page.spawn("node post.mjs").ended).toMatchObject({ code: 1, stderr: expect.stringContaining("ENOENT") });
  const output = await page.run("purser flows retry");
  page.takeSample("published").expectIn(output);
  expect(fs.readFileSync(path.join(sandbox.directory, "posts/july.md"), "utf8")).toBe("Hello there");
  expect(sandbox.provider.requests).toHaveLength(1);
});

testPage("docs/guides/telegram.md", async (page, sandbox) => {
  const telegram = await createTelegram(sandbox);
  const agent = await startWithAgent(page, sandbox);
  page.replace("BOT_TOKEN", BOT_TOKEN);
  await pairBot(telegram, page.spawn("--bot-token"));

  async function sendCommand(command, expectedReply) {
    const { message } = telegram.sendUserMessage(command, { chatId: OPERATOR_ID });
    return telegram.waitForMessage(expectedReply, { afterId: message.message_id });
  }
  const [status, freeze, unfreeze, topUp, ...otherCommands] = page.takeText("/status").split("\n");
  expect(otherCommands).toEqual([]);
  await sendCommand(status, "$50.00");
  await sendCommand(freeze, "stuck in a loop");
  expect((await sendChatRequest(agent)).headers["x-purser-refusal"]).toBe("frozen");
  telegram.enterPin(await sendCommand(unfreeze, "enter your PIN"), PIN, { from: OPERATOR_ID });
  await waitUntil(async () => (await sendChatRequest(agent)).status === 200);
  await lowerCap(sandbox, { scope: "all", dailyCapUsd: 1 });
  await sendCommand(topUp, /Top up[^]*enter your PIN/);
  await sendCommand(page.takeText("/mute"), /mute/i);

  page.saveFile("~/.purser/.env");
  await sandbox.run("purser reload");
  expect((await sandbox.createAdminClient().get("/telegram")).body.operators).toEqual([4242, 5151]);
  expect(await page.run("purser doctor")).toContain("purser_test_bot");
});

testPage("docs/guides/dashboard.md", async (page, sandbox) => {
  const demo = page.spawn("purser demo --dashboard");
  const [demoUrl] = await waitUntil(() => /http:\S+\/dashboard\S+/.exec(demo.result.stdout), PAGE_TIMEOUT_MS);
  expect((await fetch(demoUrl)).status).toBe(200);
  await demo.kill("SIGINT");

  await startWithAgent(page, sandbox);
  expect(await page.run("--viewer")).toMatch(/\/dashboard\/#[^]*\/dashboard\/#/);
  expect(await page.run("--sign-out-all")).toContain("ended: 2");
  page.skip("it needs an SSH server on another machine", "ssh -L");

  await sandbox.run(
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout privkey.pem -out fullchain.pem",
  );
  page.replace("/etc/letsencrypt/live/purser.example.com", sandbox.directory);
  page.replace("purser.example.com", "localhost");
  page.replace("0.0.0.0", "127.0.0.1");
  page.saveFile("~/.purser/.env");
  page.saveFile("~/.purser/purser.yaml");
  const link = new URL(/https:\S+/.exec(await page.run("purser reload"))[0]);
  const ca = fs.readFileSync(path.join(sandbox.directory, "fullchain.pem"));
  const client = new Client(link.origin, { connect: { ca, autoSelectFamily: true } });
  expect((await client.request({ method: "GET", path: link.pathname })).statusCode).toBe(200);
  await client.destroy();
});

testPage("docs/guides/operations.md", async (page, sandbox) => {
  const previousToken = await sandbox.initialize();
  sandbox.stopPm2AfterTest();
  await page.run("pm2 start");
  await sandbox.waitUntilServing();
  expect(await page.run("/healthz")).toContain('"status":"ok"');
  await page.run("purser reload");
  const token = findAgentToken(await page.run("--overlap"));
  await page.run("pm2 reload");
  page.skip(NEEDS_REGISTRY, "git pull");
  await page.run("purser verify");
  expect((await sendChatRequest(sandbox.createAdminClient().withToken(previousToken))).status).toBe(200);
  await page.run("purser restore");
  expect((await sandbox.createAdminClient().getBudget()).windows.lifetime.committedUsd).toBe(0.006);
  await page.run("--retire");

  const newMachine = await sandbox.createOtherMachine({ PURSER_MACHINE_ID: "new-machine" });
  fs.copyFileSync(path.join(sandbox.userHome, "moving.db"), path.join(newMachine.userHome, "moving.db"));
  newMachine.stopPm2AfterTest();
  await newMachine.run(page.takeText("purser go-live"));
  expect((await sendChatRequest(newMachine.createAdminClient().withToken(token))).status).toBe(200);
});

testPage(
  "docs/guides/several-workers.md",
  async (page, sandbox) => {
    const token = await sandbox.initialize();
    sandbox.stopPm2AfterTest();
    await sandbox.run("pm2 start ecosystem.config.js");
    page.skip("it needs root, and a system PostgreSQL server", "createuser");
    await page.run("--retire");
    page.replace("postgres://purser:PASSWORD@db.internal/purser", await createEmptyPostgresDatabase());
    page.replace("0.0.0.0", "127.0.0.1");
    page.saveFile("~/.purser/.env");
    await page.run("purser restore");

    for (const machine of [await sandbox.createOtherMachine(), await sandbox.createOtherMachine()]) {
      await machine.startWorker();
      expect((await sendChatRequest(machine.createAdminClient().withToken(token))).status).toBe(200);
    }
    const output = await page.run("purser status");
    for (const name of ["alpha", "beta", "gamma"]) page.replace(name, os.hostname());
    page.takeSample("holder").expectIn(output);
    page.skip("it needs nginx and three hosts", "upstream purser");
  },
  usesPostgres,
);

test("every guide has a scenario", () => {
  expect(testedPages).toEqual(expect.arrayContaining(listPages("docs/guides")));
});
