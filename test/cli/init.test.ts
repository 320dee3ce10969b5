import fs from "node:fs";
import path from "node:path";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { PIN } from "../support/api";
import { startFakeProvider } from "../support/fake-provider";
import { BOT_TOKEN, startFakeTelegram } from "../support/fake-telegram";
import { waitUntil } from "../support/helpers";
import { startPriceFeed } from "../support/price-feed";
import { createProcessFixture, runCli, runInTerminal, spawnProcess } from "../support/processes";

const INIT_FLAGS = ["--key", "openai=sk-real-key", "--daily", "$2,50", "--monthly", "40", "--agent", "coder, scout"];
const PRICE_FLAGS = ["--price", "openai m 1 10"];

function createClientFromOutput(output) {
  const readVariable = (name) => new RegExp(`${name}="(.*)"`).exec(output)[1];
  return new OpenAI({ baseURL: readVariable("OPENAI_BASE_URL"), apiKey: readVariable("OPENAI_API_KEY") });
}

const sendChatRequest = (client) =>
  client.chat.completions.create({ model: "m", max_tokens: 1000, messages: [{ role: "user", content: "Hi" }] });
const listPlanCommits = async (fixture) =>
  (await fixture.get("/routing-spend/caps/log")).body.entries.filter(
    ({ action }) => !["pin-set", "pair"].some((excluded) => action.includes(excluded)),
  );

test("init configures an empty home for metered calls and alerts with one plan commit", async () => {
  const [provider, telegram] = [await startFakeProvider(), await startFakeTelegram()];
  const fixture = await createProcessFixture({
    settings: { doors: { openai: { baseUrl: provider.url } } },
    env: { PURSER_TELEGRAM_API_ROOT: telegram.url },
  });

  const args = [
    "bin/purser.js",
    "init",
    ...INIT_FLAGS,
    "--feed",
    `litellm=${await startPriceFeed()}`,
    "--bot-token",
    BOT_TOKEN,
    "--web-search",
  ];
  const init = spawnProcess(process.execPath, args, { env: fixture.env, input: PIN });
  telegram.openLink((await waitUntil(() => /https:\S+startgroup\S+/.exec(init.result.stdout + init.result.stderr)))[0]);
  const { code, stdout } = await init.ended;

  expect([code, stdout]).toEqual([0, expect.stringContaining("A test alert has been delivered")]);
  expect(stdout).toContain("allowance for provider-side tools, per call: none → $0.50");
  expect(stdout).not.toMatch(/sk-real-key|fake-secret/);
  expect(telegram.findMessages("test alert")).toMatchObject([{ topicId: telegram.topics[0].id }]);

  await fixture.start();
  await sendChatRequest(createClientFromOutput(stdout));
  expect(provider.requests[0].headers.authorization).toBe("Bearer sk-real-key");
  await waitUntil(async () => (await fixture.getBudget("agent:coder")).windows.lifetime.committedUsd === 0.006);
  expect((await fixture.getBudget()).windows).toMatchObject({ daily: { capUsd: 2.5 }, monthly: { capUsd: 40 } });
  expect(await listPlanCommits(fixture)).toHaveLength(1);
  expect((await runCli(fixture, ["doctor"])).code).toBe(0);
});

test("init reloads a running worker with the new key, and a second run changes only what differs", async () => {
  const provider = await startFakeProvider();
  const fixture = await createProcessFixture({ settings: { doors: { openai: { baseUrl: provider.url } } } });
  await fixture.start();

  const client = createClientFromOutput((await runCli(fixture, ["init", ...INIT_FLAGS, ...PRICE_FLAGS], PIN)).stdout);
  await sendChatRequest(client);

  expect((await runCli(fixture, ["init", ...INIT_FLAGS])).stdout).toContain(
    "No door, price, cap or agent needs to change",
  );
  const { stdout } = await runCli(
    fixture,
    ["init", "--agent", "Scout", "--agent", "writer", "--daily", "2.5", "--monthly", "50"],
    PIN,
  );
  expect(stdout.split("\nCommitted")[0].split("\n")).toEqual([
    expect.stringContaining("Add agent writer"),
    "Overall caps",
    "  monthly cap: $40.00 → $50.00",
  ]);
  await sendChatRequest(client);
  expect(provider.requests).toHaveLength(2);
});

test("init does not re-enable a disabled door", async () => {
  const fixture = await createProcessFixture();
  await fixture.start();
  await runCli(fixture, ["init", ...INIT_FLAGS, ...PRICE_FLAGS], PIN);
  await runCli(fixture, ["go-live", "openai", "--off"], PIN);

  await runCli(fixture, ["init", "--daily", "3"], PIN);

  expect((await fixture.reserve()).body.reason).toBe("not-live");
});

test.each([
  [["--daily", "1,000"], "--daily"],
  [["--key", "opnai=sk-x"], "--key"],
  [["--agent", "a/b"], 'agent "a/b"'],
  [["--agent-daily", "scuot=2"], "--agent-daily"],
  [["--client", "coder=vim"], "--client"],
  [["--bot-token", "nonsense"], "bot token"],
])("init with %j names the flag, and saves nothing", async (invalidFlags, field) => {
  const fixture = await createProcessFixture();
  const { code, stderr } = await runCli(fixture, ["init", ...INIT_FLAGS, ...invalidFlags], PIN);
  expect([code, stderr]).toEqual([2, expect.stringContaining(`${field}:`)]);
  expect(fs.existsSync(path.join(fixture.home, ".env"))).toBe(false);
});

test("init caps each agent in its one plan, summarizes the prices, and prints each named client's settings", async () => {
  const fixture = await createProcessFixture();
  const modelIds = Array.from({ length: 557 }, (_, index) => `model-${index}`);
  const feed = `litellm=${await startPriceFeed(modelIds)}`;
  const agentFlags = [
    "--agent",
    "Codex",
    "--agent-daily",
    "SCOUT=$1",
    "--client",
    "coder=opencode",
    "--client",
    "scout=openai-sdk",
  ];

  const { stdout } = await runCli(fixture, ["init", ...INIT_FLAGS, ...agentFlags, "--feed", feed], PIN);

  const [planText, ...settings] = stdout.split("# Settings for ");
  expect(planText).toContain("557 models: 557 new");
  expect(planText.split("\n").length).toBeLessThan(24);
  expect(settings.map((text) => text.match(/^# (Door \w+|Codex$|opencode$)/gm))).toEqual([
    ["# opencode"],
    ["# Door openai"],
    ["# Codex"],
  ]);
  await fixture.start();
  expect((await fixture.getBudget("agent:scout")).windows.daily.capUsd).toBe(1);
  expect(await listPlanCommits(fixture)).toHaveLength(1);
});

/** Runs `init` on a pseudo-terminal, and types each input after its prompt. */
const runInteractiveInit = (fixture, flags, inputsByPrompt) =>
  runInTerminal(`exec "${process.execPath}" bin/purser.js init ${flags}`, inputsByPrompt, { env: fixture.env });

test.runIf(process.platform === "linux")(
  "init takes 100 as $100, and resumes with the typed key after Ctrl-C",
  async () => {
    const fixture = await createProcessFixture();
    const flags = "--price 'openai m 1 10'";
    const cancelled = await runInteractiveInit(fixture, flags, [
      ["Which providers", " \r"],
      ["Your openai API key", "sk-typed-key\r"],
      ["in a day, in dollars", "100\r"],
      ["And in a month", "\x03"],
    ]);
    expect(cancelled.stdout).toContain("Cancelled");

    const { code } = await runInteractiveInit(fixture, flags, [
      ["Resume the setup", "\r"],
      ["And in a month", "\r"],
      ["Names for your agents", "codex\r"],
      ["that codex may spend", "7\r"],
      ["web search", "\r"],
      ["Telegram bot token", "\r"],
      ["Choose a PIN", `${PIN}\r`],
      ["same PIN again", `${PIN}\r`],
    ]);

    expect(code).toBe(0);
    expect(fs.readFileSync(path.join(fixture.home, ".env"), "utf8")).toContain("PURSER_KEY_OPENAI=sk-typed-key");
    expect(fs.readdirSync(fixture.home)).not.toContain(".init-draft.json");
    await fixture.start();
    expect((await fixture.getBudget()).windows).toMatchObject({ daily: { capUsd: 100 }, monthly: { capUsd: 2000 } });
    expect((await fixture.getBudget("agent:codex")).windows.daily.capUsd).toBe(7);
  },
  60_000,
);
