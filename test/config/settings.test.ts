import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { updateEnvFile } from "../../src/config/env-file";
import { loadSettings } from "../../src/operations/settings";
import { createTempDirectory, waitUntil } from "../support/helpers";
import { createProcessFixture, runCli } from "../support/processes";

function loadFromFile(file, content, env = {}) {
  const homeDirectory = createTempDirectory();
  fs.writeFileSync(path.join(homeDirectory, file), content);
  const { home, warnings, ...settings } = loadSettings({ PURSER_HOME: homeDirectory, ...env });
  return settings;
}

const CANONICAL_ENV =
  "PURSER_PORT=5000\nPURSER_KEY_OPENAI=sk-abc\nPURSER_TELEGRAM_TOKEN=12:ab\nPURSER_TELEGRAM_OPERATORS=1,2\n";
const CANONICAL_YAML =
  'timezone: Europe/Berlin\ndoors:\n  local:\n    wire: openai\n    baseUrl: "http://127.0.0.1:11434"\n';

test.each([
  ["a BOM and CRLF", `\ufeff${CANONICAL_ENV.replaceAll("\n", "\r\n")}`],
  ["export, quotes and spaces", CANONICAL_ENV.replace(/^(\w+)=(.*)$/gm, 'export $1 = "$2" ')],
  [
    "comments, blank lines and unrelated variables",
    `# comment\n\nOPENAI_API_KEY=other\n${CANONICAL_ENV.replaceAll("\n", " # note\n\n")}`,
  ],
  ["lower case", CANONICAL_ENV.replace(/^\w+/gm, (name) => name.toLowerCase())],
  [
    "empty values and a list with spaces and a trailing comma",
    `PURSER_HOST=\n${CANONICAL_ENV.replace("1,2", "1, 2,")}`,
  ],
])(".env with %s parses like the canonical file", (_, content) => {
  expect(loadFromFile(".env", content)).toEqual(loadFromFile(".env", CANONICAL_ENV));
});

test.each([
  ["a BOM and CRLF", `\ufeff${CANONICAL_YAML.replaceAll("\n", "\r\n")}`],
  [
    "letter case and a trailing slash",
    CANONICAL_YAML.replace("local", "Local")
      .replace("openai", "OpenAI")
      .replace("Europe/Berlin", "europe/berlin")
      .replace('434"', '434/"'),
  ],
  ["bare carriage returns after a comment", `# comment\n${CANONICAL_YAML}`.replaceAll("\n", "\r")],
  ["non-breaking spaces", CANONICAL_YAML.replaceAll(" ", "\u00a0")],
  ["sections left empty", `---\n${CANONICAL_YAML}chains:\n  # cheap: []\nspend:\nheartbeatUrl: null\n`],
])("purser.yaml with %s parses like the canonical file", (_, content) => {
  expect(loadFromFile("purser.yaml", content)).toEqual(loadFromFile("purser.yaml", CANONICAL_YAML));
});

test.each([
  [".env", "PURSER_PORT=1\nPURSER_TELEGRAM_TOKN=1:a", "line 2: PURSER_TELEGRAM_TOKN is not a known setting"],
  [".env", "\nPURSER_PORT=80a", "line 2: PURSER_PORT must be a port number"],
  [".env", "PURSER_KEY_OPENAI sk-secret", "line 1: expected NAME=value"],
  [".env", "PURSER_KEY_OPENAI=“sk-secret”", "line 1: PURSER_KEY_OPENAI must be pasted as it was issued"],
  [".env", "PURSER_PORT=1\nPURSER_PORT=2", "line 2: PURSER_PORT is set differently on line 1"],
  [".env", "PURSER_TELEGRAM_OPERATORS=@me", "PURSER_TELEGRAM_OPERATORS must be numeric user ids"],
  [".env", Buffer.from(`\ufeff${CANONICAL_ENV}`, "utf16le"), "UTF-8"],
  ["purser.yaml", "spend:\n  reserveTtl: 5", "line 2: spend.reserveTtl: is not a known name"],
  ["purser.yaml", "\ncaps: { daily: 5 }", "line 2: caps: is not a known name"],
  ["purser.yaml", "doors:\n\tlocal: {}", "line 2: Tabs are not allowed"],
  ["purser.yaml", "timezone: UTC\ntimezone: UTC", "line 2: Map keys must be unique"],
  ["purser.yaml", "timezone: Berlin", "line 1: timezone: must be a time zone"],
  ["purser.yaml", "doors:\n  local: { wire: openai }", "doors.local.baseUrl: is required"],
  ["purser.yaml", "doors:\n  openai: { baseUrl: api.openai.com }", "doors.openai.baseUrl: must be a URL"],
  ["purser.yaml", "chains:\n  c: [{ door: opnai, modelId: m }]", 'chains.c.0.door: no door found with name "opnai"'],
  [
    "purser.yaml",
    "chains:\n  c: [{ door: openai, modelId: m }, { door: gemini, modelId: m }]",
    "chains.c.1.door: must share a wire format",
  ],
  ["purser.yaml", "jobs: { digest: daily }", "jobs.digest: must be a cron expression"],
  ["purser.yaml", 'jobs: { digets: "0 9 * * *" }', "jobs.digets"],
  ["purser.yaml", "spend: { runaway: { usdPer10Min: -1 } }", "spend.runaway.usdPer10Min"],
  ["purser.yaml", Buffer.from(`\ufeff${CANONICAL_YAML}`, "utf16le"), "line"],
])("%s containing %j throws an error with its location", (file, content, expectedMessage) => {
  expect(() => loadFromFile(file, content)).toThrow(expectedMessage);
  expect(() => loadFromFile(file, content)).not.toThrow("sk-secret");
});

test("the environment overrides .env, and variables without the PURSER_ prefix are ignored", () => {
  const settings = loadFromFile(".env", CANONICAL_ENV, {
    PURSER_PORT: "6000",
    PURSER_KEY_GROQ: "g",
    ANTHROPIC_API_KEY: "x",
    PORT: "1",
  });
  expect([settings.port, [...settings.keys.keys()]]).toEqual([6000, ["PURSER_KEY_OPENAI", "PURSER_KEY_GROQ"]]);
});

test(".inf disables a flow limit", () => {
  expect(
    loadFromFile("purser.yaml", "flows: { rateLimits: { maxActivePerController: .inf } }").flows.rateLimits
      .maxActivePerController,
  ).toBe(Infinity);
});

test("updateEnvFile preserves the other lines", () => {
  const file = path.join(createTempDirectory(), ".env");
  fs.writeFileSync(file, "# comment\r\nexport PURSER_PORT=1\r\nOTHER=2");
  updateEnvFile(file, { PURSER_PORT: "3" });
  expect(fs.readFileSync(file, "utf8")).toBe("# comment\nOTHER=2\nPURSER_PORT=3\n");
});

test("an invalid setting makes the worker exit with a one-line error, before it creates any file", async () => {
  const fixture = await createProcessFixture({ settings: { proxi: {} } });
  const { code, stderr } = await fixture.spawn().ended;
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/^purser: .*purser.yaml line \d+: proxi: is not a known name.\n$/),
  ]);
  expect(fs.readdirSync(fixture.home)).toEqual(["purser.yaml"]);
});

test("reload applies the settings only once they are valid", async () => {
  const fixture = await createProcessFixture();
  await fixture.start();
  const envFile = path.join(fixture.home, ".env");

  fs.writeFileSync(envFile, "PURSER_KEY_SPARE=sk-spare");
  fs.appendFileSync(path.join(fixture.home, "purser.yaml"), "unknownKey: 1\n");
  expect((await runCli(fixture, ["reload"])).stderr).toContain("unknownKey: is not a known name");
  expect((await fixture.freeze("key:spare")).status).toBe(404);

  fs.rmSync(path.join(fixture.home, "purser.yaml"));
  expect((await runCli(fixture, ["reload"])).code).toBe(0);
  await waitUntil(fixture.isServing);
  expect((await fixture.freeze("key:spare")).status).toBe(200);
});

test("a reload to a port that is in use fails, and the worker keeps its previous settings", async () => {
  const [fixture, otherFixture] = [
    await createProcessFixture(),
    await createProcessFixture({ env: { PURSER_TOKEN: "another-token" } }),
  ];
  await otherFixture.start();
  const envFile = path.join(fixture.home, ".env");
  fs.writeFileSync(envFile, `PURSER_PORT=${fixture.port}`);
  delete fixture.env.PURSER_PORT;
  await fixture.start();

  fs.writeFileSync(envFile, `PURSER_PORT=${otherFixture.port}`);

  expect(await runCli(fixture, ["reload"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Cannot listen on 127.0.0.1"),
  });
  expect(await fixture.isServing()).toBe(true);
});

test("a worker that takes over a port reads the current settings", async () => {
  const fixture = await createProcessFixture();
  const holder = await fixture.start();
  const standby = fixture.spawn();
  await waitUntil(() => /Standing by|follower/.test(standby.result.stdout));

  fs.writeFileSync(path.join(fixture.home, ".env"), "PURSER_KEY_SPARE=sk-spare");
  await holder.kill();

  await waitUntil(fixture.isServing);
  expect((await fixture.freeze("key:spare")).status).toBe(200);
});
