import fs from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { PIN } from "../support/api";
import { waitUntil } from "../support/helpers";
import { createProcessFixture, PROJECT_ROOT, runCli } from "../support/processes";
import { COMMAND_LINE_CLIENTS, createWorkspace, FRAMEWORKS, spawnClient } from "./clients";
import { readDocumentedRecipe, readPrintedRecipe } from "./recipes";
import { FINAL_ANSWER, NOTE_TEXT, startScriptedProvider } from "./scripted-provider";
import { startTcpRelay } from "./tcp-relay";

const DOORS = ["openai", "anthropic", "gemini"];
const PROVIDER_KEY = "made-up-provider-key-0123456789";
const MODEL_IDS = [
  ...["claude-opus-5-6", "claude-sonnet-5", "claude-haiku-5-5", "gpt-6.3-astra", "gpt-5.5", "gpt-5.4-nano"],
  ...["gemini-3.8-flash", "gemini-3.5-flash", "gemini-3.5-flash-lite", "gemini-3.1-pro-preview-customtools"],
];
const PRICE = { inPerMtok: 5, outPerMtok: 25, maxInputTokens: 1_000_000, maxOutputTokens: 128_000 };
const DAILY_CAP_USD = 1;
const REFUSAL_TIMEOUT_MS = 10_000;

const REFUSALS = [
  {
    cause: "cap",
    cliArgs: ["cap", "coder", "daily", "0.01"],
    message: /Purser: This call could cost up to \$[\d.]+, but the \$0\.01 daily cap of agent:coder/,
  },
  { cause: "freeze", cliArgs: ["freeze", "coder"], message: /Purser: .*frozen/ },
];

async function requireCliSuccess(purser, args) {
  const { code, stdout, stderr } = await runCli(purser, args, PIN);
  expect(code, stderr).toBe(0);
  return stdout;
}

/** Starts a provider and a worker process, and adds the agent `coder` with default options. */
async function createFixture(client, beforeToolCall?) {
  const { home, notePath } = createWorkspace(NOTE_TEXT);
  const provider = await startScriptedProvider(client.buildToolCall(notePath), beforeToolCall);
  const purser = await createProcessFixture({
    settings: { doors: Object.fromEntries(DOORS.map((door) => [door, { baseUrl: provider.url }])) },
    env: Object.fromEntries(DOORS.map((door) => [`PURSER_KEY_${door.toUpperCase()}`, PROVIDER_KEY])),
  });
  await purser.start();
  await purser.goLive({
    doors: DOORS,
    points: MODEL_IDS.map((modelId) => ({ modelId, ...PRICE })),
    dailyCapUsd: DAILY_CAP_USD,
  });
  const output = await requireCliSuccess(purser, ["agents", "add", "coder"]);
  const printedSettings = output.slice(output.indexOf("# Settings"));
  const token = /only once:\n# (\S+)/.exec(printedSettings)[1];
  const readRecipe = (port) => readDocumentedRecipe(client.name, { url: `http://127.0.0.1:${port}`, token });
  const startClient = (recipe = readRecipe(purser.port)) => spawnClient(client, recipe, home);
  return { home, provider, purser, printedSettings, readRecipe, startClient };
}

async function expectBookedTask({ provider, purser }, clientProcess) {
  const { code, stdout, stderr } = await clientProcess.ended;
  expect(code, stdout + stderr).toBe(0);
  expect(stdout, stderr).toContain(FINAL_ANSWER);
  expect(provider.toolResultRequests.map(({ body }) => String(body))).toEqual([expect.stringContaining(NOTE_TEXT)]);
  for (const { headers } of provider.requests) expect(JSON.stringify(headers)).toContain(PROVIDER_KEY);

  await waitUntil(async () => (await purser.getBudget()).heldUsd === 0);
  const calls = (await purser.listCalls()).sort((first, second) => first.outputTokens - second.outputTokens);
  expect(calls).toMatchObject(
    provider.usages.map((usage) => ({
      ...usage,
      agent: "coder",
      estimated: false,
      costUsd: (usage.inputTokens * PRICE.inPerMtok + usage.outputTokens * PRICE.outPerMtok) / 1e6,
    })),
  );
}

/** `getStartMs` returns undefined until Purser refuses the client's calls. */
async function expectRefusal({ result }, message, getStartMs) {
  const getDurationMs = () => performance.now() - getStartMs();
  await waitUntil(() => result.code !== undefined || getDurationMs() > REFUSAL_TIMEOUT_MS, 90_000);
  const durationMs = getDurationMs();
  console.log(`Exit code ${result.code} after ${(durationMs / 1000).toFixed(1)} s`);
  expect(result.stdout + result.stderr).toMatch(message);
  expect(durationMs).toBeLessThan(REFUSAL_TIMEOUT_MS);
  expect(result.code).toBeGreaterThan(0);
}

describe.each([...COMMAND_LINE_CLIENTS, ...FRAMEWORKS].map((client) => [client.title, client]))(
  "%s",
  (_title, client) => {
    test("a task with a tool call is booked exactly", async () => {
      const fixture = await createFixture(client);
      await expectBookedTask(fixture, fixture.startClient());
      if (client.storedReference)
        expect(String(fixture.provider.toolResultRequests[0].body)).toContain(`"${client.storedReference}"`);
    });

    if (COMMAND_LINE_CLIENTS.includes(client))
      test("the task also succeeds with the entire output of agents add as its shell settings", async () => {
        const fixture = await createFixture(client);
        const recipe = {
          ...readPrintedRecipe(client.name, fixture.printedSettings),
          shellScript: fixture.printedSettings,
        };
        await expectBookedTask(fixture, fixture.startClient(recipe));
      });

    if (COMMAND_LINE_CLIENTS.includes(client))
      test("purser run needs no settings, leaves the client's own unchanged, and prints the cost", async () => {
        const fixture = await createFixture(client);
        const { filePath } = fixture.readRecipe(fixture.purser.port);
        const file = filePath && (client.signedInFile ?? "{}");
        const variables = Object.entries(fixture.purser.env).map(([name, value]) => `${name}=${value}`);
        const run = [
          process.execPath,
          path.join(PROJECT_ROOT, "bin/purser.js"),
          "run",
          "--agent",
          "coder",
          "--budget",
          "2",
          "--",
        ];
        const command = ["env", ...variables, ...run, ...client.command, ...(client.ownOptions ?? [])];

        const clientProcess = spawnClient({ ...client, command }, { shellScript: "", file, filePath }, fixture.home);

        await expectBookedTask(fixture, clientProcess);
        expect(clientProcess.result.stderr).toMatch(/purser: This run cost \$0\.\d*[1-9]\d* of its \$2\.00 budget/);
        if (filePath)
          expect(fs.readFileSync(path.join(fixture.home, filePath), "utf8")).not.toMatch(
            /purser|127\.0\.0\.1|gemini-api-key/i,
          );
      });

    describe.each(REFUSALS)("$cause", ({ cliArgs, message }) => {
      test("before the first call, the client exits with Purser's message within 10 s", async () => {
        const { provider, purser, readRecipe, startClient } = await createFixture(client);
        await requireCliSuccess(purser, cliArgs);
        // The duration starts at the first connection, because a client's startup depends on the machine's load.
        const relay = await startTcpRelay(purser.port);
        await expectRefusal(startClient(readRecipe(relay.port)), message, () => relay.firstConnectionMs);
        expect(provider.usages).toEqual([]);
      });

      test("during a task, the client exits with Purser's message within 10 s", async () => {
        let startMs;
        const { provider, purser, startClient } = await createFixture(client, async () => {
          await requireCliSuccess(purser, cliArgs);
          startMs = performance.now();
        });
        await expectRefusal(startClient(), message, () => startMs);
        expect(provider.toolResultRequests).toEqual([]);
      });
    });
  },
);
