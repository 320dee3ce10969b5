import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { BILLING_UNIT_ROWS } from "../../src/contracts/billing-units";
import { PIN } from "../support/api";
import { acquireWriteLock, sqliteTest } from "../support/database";
import { createTempDirectory } from "../support/helpers";
import { createProcessFixture, runCli, spawnProcess } from "../support/processes";
import { startPurser } from "../support/purser";

test("a wrong PIN or an ambiguous amount leaves the cap unchanged", async () => {
  const purser = await startPurser({ dailyCapUsd: 5 });

  const wrongPinResult = await runCli(purser, ["cap", "daily", "$2,50"], "000000\n");
  expect(wrongPinResult).toMatchObject({ code: 4, stdout: expect.stringContaining("daily cap: $5.00 → $2.50") });
  expect((await runCli(purser, ["cap", "--daily", "1,000"], PIN)).code).toBe(2);
  expect((await purser.getBudget()).windows.daily.capUsd).toBe(5);
});

test("cap and topup change the caps, and are recorded in the caps log", async () => {
  const purser = await startPurser({ dailyCapUsd: 5 });

  expect((await runCli(purser, ["cap", "all", "--daily", "2.5", "--monthly", "40"], PIN)).code).toBe(0);
  await runCli(purser, ["topup", "3"], PIN);
  const { budgets } = JSON.parse((await runCli(purser, ["cap", "--json"])).stdout);
  expect(budgets[0].windows).toMatchObject({ daily: { capUsd: 3, topUpUsd: 0.5 }, monthly: { capUsd: 40 } });
  expect((await runCli(purser, ["cap", "--log"])).stdout).toContain("cli top-up");
});

test("status prints an aligned table, without colour when stdout is a pipe", async () => {
  const purser = await startPurser({ dailyCapUsd: 5 });
  await purser.spendUsd(1.25);

  const { stdout } = await runCli(purser, ["status"]);
  const [heading, row] = stdout.split("\n").filter((line) => /^(Scope|all) /.test(line));
  expect(row.indexOf("$1.25 of $5.00") + "$1.25 of $5.00".length).toBe(heading.indexOf("Day") + "Day".length);
  expect(stdout).not.toContain("\x1b");
});

test("calls lists a corrected call at its corrected cost", async () => {
  const purser = await startPurser();
  const reserveId = await purser.spendUsd(1.25);

  await runCli(purser, ["calls", "correct", reserveId, "1", "--reason", "as invoiced"], PIN);
  expect((await runCli(purser, ["calls"])).stdout).toMatch(/corrected .* \$1.00 /);
});

test("freeze stops a running worker's admissions despite a held write lock and invalid settings", async () => {
  const purser = await startPurser();
  await purser.reserve();
  fs.writeFileSync(path.join(purser.home, "purser.yaml"), "{{{");
  setTimeout(await acquireWriteLock(purser.env), 1000);

  expect(await runCli(purser, ["freeze"])).toMatchObject({ code: 0, stdout: expect.stringContaining("Frozen: all") });
  expect((await purser.reserve()).body.reason).toBe("frozen");
});

test("freeze accepts unprefixed scope names while the worker is stopped", async () => {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout");

  await purser.restart(() => runCli(purser, ["freeze", "Scout", "groq"]));

  expect((await scout.reserve()).body.reason).toBe("frozen");
  expect((await runCli(purser, ["unfreeze", "scout", "groq"], PIN)).code).toBe(2);
  expect((await runCli(purser, ["unfreeze", "scout"], PIN)).stdout).toContain("Still frozen: key:groq");
  expect((await scout.reserve()).status).toBe(201);
});

test("freeze reports failure for an unknown scope or a home without a database", async () => {
  const purser = await startPurser();
  for (const result of [
    await runCli(purser, ["freeze", "scuot"]),
    await runCli({ env: { PURSER_HOME: createTempDirectory() } }, ["freeze"]),
  ]) {
    expect(result.code).not.toBe(0);
    expect(result.stderr).toContain("NOTHING WAS FROZEN");
  }
});

test("a read command suggests `purser start` if the worker is stopped", async () => {
  expect(await runCli(await createProcessFixture(), ["status"])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("purser start"),
  });
});

test("a misspelt command is a usage error with a suggestion", async () => {
  expect(await runCli({ env: {} }, ["freez"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Did you mean freeze"),
  });
});

test("a command exits after reading the PIN from a pipe that stays open", async () => {
  const purser = await startPurser();
  const child = spawn(process.execPath, ["bin/purser.js", "cap", "daily", "7"], { env: purser.env });
  child.stdin.write(`${PIN}\n`);
  expect(await once(child, "exit")).toEqual([0, null]);
});

test("prices set keeps a model's limits, and parses three digits after a separator as decimals", async () => {
  const longContext = { aboveTokens: 1000, inPerMtok: 2, outPerMtok: 15 };
  const purser = await startPurser({
    points: [{ modelId: "m", inPerMtok: 1, outPerMtok: 10, cachedInPerMtok: 0.1, maxOutputTokens: 4000, longContext }],
  });

  await runCli(purser, ["prices", "set", "openai", "m", "3.125", "$12,500"], PIN);

  const [price] = (await purser.get("/routing-spend/prices")).body.prices;
  expect(price).toMatchObject({
    inPerMtok: 3.125,
    outPerMtok: 12.5,
    maxOutputTokens: 4000,
    longContext: { inPerMtok: 3.125, outPerMtok: 15 },
  });
  expect(price.cachedInPerMtok).toBeUndefined();
});

test("a rejected admin token is reported with the settings to check", async () => {
  const purser = await startPurser();
  expect(await runCli({ env: { ...purser.env, PURSER_TOKEN: "another-admin-token" } }, ["status"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("PURSER_HOME"),
  });
});

test("prices set stores each billing unit's flag in that unit's price field", async () => {
  const purser = await startPurser();
  const units = BILLING_UNIT_ROWS.filter(({ cliOption }) => cliOption);
  const rates = units.map(({ plausibleRange: [, max] }, index) => Math.min(max, (index + 3) / 20));
  const flags = units.flatMap(({ cliOption }, index) => [`--${cliOption}`, String(rates[index])]);

  await runCli(purser, ["prices", "set", "openai", "m", "0.1", "10", ...flags], PIN);

  const [price] = (await purser.get("/routing-spend/prices")).body.prices;
  expect(units.map(({ priceField }) => price[priceField])).toEqual(rates);
});

test("prices set takes a fee in place of token rates, and rejects a price per minute", async () => {
  const purser = await startPurser();
  const setPrice = (usd) => runCli(purser, ["prices", "set", "openai", "whisper-1", "--per-second", usd], PIN);

  expect((await setPrice("0.006")).stderr).toContain("It is dollars for one second of transcribed audio");
  expect((await setPrice("0.0001")).stdout).toContain("each audio second $0.0001");
  expect((await runCli(purser, ["prices", "whisper"])).stdout).toContain("$0.0001 per audio second");
  expect((await purser.reserve({ modelId: "whisper-1", maxOutputTokens: 0 })).body.reason).toBe("implausible-price");
});

test("agents add assigns shared SDK variables to the SDK's own provider, and comments out the other door", async () => {
  const purser = await startPurser({ doors: ["openrouter", "openai", "groq"] });

  const { stdout } = await runCli(purser, ["agents", "add", "scout"], PIN);

  expect(stdout.match(/^.*_BASE_URL=.*$/gm).sort()).toEqual([
    `# export OPENAI_BASE_URL="${purser.worker.url}/doors/openrouter/v1"`,
    `export GROQ_BASE_URL="${purser.worker.url}/doors/groq"`,
    `export OPENAI_BASE_URL="${purser.worker.url}/doors/openai/v1"`,
  ]);
});

sqliteTest(
  "freezing all spending loads no npm package except the argument and .env parsers, colours and the SQLite driver",
  async () => {
    const { env } = await startPurser();
    const script = `
    process.argv = ["node", "purser", "freeze"];
    process.on("exit", () => console.error(Object.keys(require.cache).join("\\n")));
    require("./bin/purser.js");`;

    const { code, stderr } = await spawnProcess(process.execPath, ["-e", script], { env }).ended;

    expect(code).toBe(0);
    expect(new Set(stderr.match(/(?<=node_modules\/)[^/]+/g))).toEqual(
      new Set(["commander", "picocolors", "dotenv", "better-sqlite3", "bindings", "file-uri-to-path"]),
    );
  },
);
