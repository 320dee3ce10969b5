import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { ADMIN_TOKEN, PIN } from "../support/api";
import { createTempDirectory, findFreePort } from "../support/helpers";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";

/** The variables of a home whose database has no running worker. */
async function createOldHomeEnv() {
  const purser = await startPurser();
  await purser.worker.stop();
  return purser.env;
}

test.each([
  ["PURSER_URL", (url) => ({ PURSER_URL: url })],
  ["PURSER_PORT", (url) => ({ PURSER_PORT: new URL(url).port })],
])("freeze acts on the worker that %s names, not on an old local database", async (_name, buildEnv) => {
  const remote = await startPurser();
  const env = { ...(await createOldHomeEnv()), ...buildEnv(remote.worker.url) };

  expect(await runCli({ env }, ["freeze", "openai", "--reason", "leak"])).toMatchObject({ code: 0 });

  expect((await remote.reserve()).body.reason).toBe("frozen");
  expect((await runCli({ env }, ["status"])).stdout).toMatch(/Frozen: key:openai.*leak/);
});

test("PURSER_URL in .env takes precedence over a worker that runs in the local home", async () => {
  const [local, remote] = [await startPurser(), await startPurser()];
  fs.writeFileSync(path.join(local.home, ".env"), `PURSER_URL=${remote.worker.url}/\nan invalid line\n`);

  expect((await runCli(local, ["freeze"])).code).toBe(0);

  expect([(await local.reserve()).status, (await remote.reserve()).body.reason]).toEqual([201, "frozen"]);
});

test("plans work through PURSER_URL without a local home", async () => {
  const remote = await startPurser();
  const home = path.join(createTempDirectory(), "missing");
  const env = { PURSER_HOME: home, PURSER_URL: remote.worker.url, PURSER_TOKEN: ADMIN_TOKEN };

  for (const args of [["freeze"], ["unfreeze"], ["cap", "daily", "7"], ["agents", "add", "scout"]])
    expect(await runCli({ env }, args, PIN)).toMatchObject({ code: 0 });

  expect(await remote.getBudget()).toMatchObject({ frozen: false, windows: { daily: { capUsd: 7 } } });
  expect(fs.existsSync(home)).toBe(false);
});

test("freeze fails if the worker that PURSER_URL names is unreachable or rejects the token", async () => {
  const [remote, env] = [await startPurser(), await createOldHomeEnv()];
  for (const [variables, expectedCode] of [
    [{ PURSER_URL: `http://127.0.0.1:${await findFreePort()}` }, 3],
    [{ PURSER_URL: remote.worker.url, PURSER_TOKEN: "another-token" }, 1],
    [{ PURSER_URL: "worker:4042" }, 1],
  ]) {
    expect(await runCli({ env: { ...env, ...variables } }, ["freeze"])).toMatchObject({
      code: expectedCode,
      stdout: "",
      stderr: expect.stringContaining("NOTHING WAS FROZEN"),
    });
  }
});

test("commands that need local files refuse if PURSER_URL names another worker, and accept the home's own", async () => {
  const [local, remote] = [await startPurser(), await startPurser()];
  const env = { ...local.env, PURSER_URL: remote.worker.url };
  for (const args of [["init"], ["pin", "set"], ["doctor"], ["backup"], ["restore", "copy.db"], ["verify"]]) {
    expect(await runCli({ env }, args)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`PURSER_URL names another worker, ${remote.worker.url}`),
    });
  }

  const ownUrl = local.worker.url.replace("127.0.0.1", "localhost");
  expect((await runCli({ env: { ...local.env, PURSER_URL: ownUrl } }, ["verify"])).code).toBe(0);
});
