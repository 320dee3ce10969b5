import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { MODEL_M } from "../support/api";
import { usesPostgres } from "../support/database";
import { startFakeTelegram } from "../support/fake-telegram";
import { runPostgresSql } from "../support/postgres-server";
import { createProcessFixture, runCli } from "../support/processes";
import { writeSettings } from "../support/settings";

/** Returns the exit code, and each problem's text and fix under the key "<level> <check>". */
async function runDoctor(fixture) {
  const { code, stdout } = await runCli(fixture, ["doctor", "--json"]);
  const problems = JSON.parse(stdout).findings.filter(({ level }) => level !== "ok");
  for (const { fix } of problems) expect(fix).toBeTruthy();
  return {
    code,
    ...Object.fromEntries(problems.map(({ level, check, text, fix }) => [`${level} ${check}`, `${text} ${fix}`])),
  };
}

const matchSubstring = (text) => expect.stringContaining(text);

test("doctor reports each misconfiguration of a running worker, with a fix", async () => {
  const telegram = await startFakeTelegram({ canManageTopics: false });
  const fixture = await createProcessFixture({ env: telegram.env });
  await fixture.start();
  await fixture.goLive({ dailyCapUsd: 0.1, points: [{ ...MODEL_M, asOf: "2020-01-01" }] });
  writeSettings(fixture.home, { timezone: "Asia/Tokyo" });
  fs.chmodSync(path.join(fixture.home, "purser.yaml"), 0o644);

  expect(await runDoctor(fixture)).toMatchObject({
    code: 1,
    "failure files": matchSubstring("chmod 600"),
    "failure keys": matchSubstring("PURSER_KEY_OPENAI"),
    "failure telegram": expect.stringMatching(/topics/i),
    "warning time": matchSubstring("purser timezone Asia/Tokyo"),
    "warning prices": matchSubstring("purser prices renew"),
    "warning caps": matchSubstring("$0.10 overall daily cap is below the $0.1"),
  });
});

test("doctor reports a stopped worker, invalid settings and a missing database", async () => {
  const fixture = await createProcessFixture();
  await (await fixture.start()).kill();
  expect(await runDoctor(fixture)).toMatchObject({
    "failure lease": matchSubstring("purser start"),
    "failure pin": matchSubstring("pin set"),
    "failure doors": matchSubstring("go-live"),
  });

  fs.writeFileSync(path.join(fixture.home, ".env"), "PURSER_PROT=1", { mode: 0o600 });
  if (usesPostgres)
    await runPostgresSql(fixture.env.PURSER_DATABASE_URL, "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
  else fs.rmSync(path.join(fixture.home, "purser.db"));
  expect(await runDoctor(fixture)).toEqual({
    code: 1,
    "failure settings": matchSubstring("line 1: PURSER_PROT"),
    "failure database": matchSubstring("purser restore"),
  });
});

test("doctor judges a cap by the lowered output limit, unless an agent keeps its own", async () => {
  const fixture = await createProcessFixture();
  await fixture.start();
  const opus = { modelId: "opus", inPerMtok: 5, outPerMtok: 25, maxOutputTokens: 128_000 };
  await fixture.goLive({ doors: ["anthropic"], dailyCapUsd: 1, points: [opus] });
  expect(await runDoctor(fixture)).not.toHaveProperty("warning caps");

  await fixture.apply({ action: "agent-add", name: "coder", keepOutputLimit: true });
  expect(await runDoctor(fixture)).toMatchObject({
    "warning caps": expect.stringMatching(/below the \$3.2\d+ that a call from Claude Code to opus.*keepOutputLimit/),
  });
});
