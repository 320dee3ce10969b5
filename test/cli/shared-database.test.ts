import { expect } from "vitest";
import { PIN } from "../support/api";
import { createEmptyPostgresDatabase, postgresTest } from "../support/database";
import { startFakeProvider } from "../support/fake-provider";
import { createTempDirectory, findFreePort } from "../support/helpers";
import { POSTGRES_PASSWORD, runPostgresSql } from "../support/postgres-server";
import { createProcessFixture, runCli } from "../support/processes";
import { startPurser } from "../support/purser";

const INIT_ARGS = ["init", "--key", "openai=sk-real-key", "--daily", "5", "--price", "openai m 1 10"];

async function getDoctorFindings(target, check) {
  const { findings } = JSON.parse((await runCli(target, ["doctor", "--json"])).stdout);
  return findings.filter((finding) => finding.check === check);
}

postgresTest("init creates the tables, and a second home's init adds only its key", async () => {
  const env = { PURSER_DATABASE_URL: await createEmptyPostgresDatabase(), PURSER_MACHINE_ID: "" };
  const settings = { doors: { openai: { baseUrl: (await startFakeProvider()).url } } };
  const first = await createProcessFixture({ env, settings });
  const second = await first.createPeer();

  expect(await runCli(first, INIT_ARGS, PIN)).toMatchObject({ code: 0 });
  await first.start();
  expect(await runCli(second, ["init", "--key", "openai=sk-real-key"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("No door, price, cap or agent needs to change"),
  });
  await second.start();

  expect([(await first.reserveUsd(3)).status, (await second.reserveUsd(3)).body.reason]).toEqual([201, "cap-exceeded"]);
  const { stdout } = await runCli(second, ["doctor"]);
  expect(stdout).not.toContain("FAIL");
  expect(stdout).toContain(`serves at http://127.0.0.1:${second.port}.`);
});

postgresTest("pin set and freeze reach every worker from a machine whose own worker is stopped", async () => {
  const fixture = await createProcessFixture();
  const worker = await fixture.start();
  await fixture.goLive();
  const stoppedPeer = await fixture.createPeer();
  // A worker rewrites its row with each heartbeat, so a trigger makes it appear to run on another machine.
  await runPostgresSql(
    fixture.env.PURSER_DATABASE_URL,
    `CREATE FUNCTION move_worker() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.pid_space = 'other'; RETURN NEW; END $$;
     CREATE TRIGGER move_worker BEFORE UPDATE ON workers FOR EACH ROW EXECUTE FUNCTION move_worker();
     UPDATE workers SET pid = ${worker.child.pid}`,
  );

  expect((await runCli(stoppedPeer, ["pin", "set"], `${PIN}\n975310\n`)).code).toBe(0);
  expect((await runCli(stoppedPeer, ["freeze"])).stdout).toContain("applies to every worker");

  expect((await fixture.reserve()).body.reason).toBe("frozen");
  expect((await runCli(fixture, ["unfreeze"], "975310")).code).toBe(0);
  expect(await getDoctorFindings(stoppedPeer, "lease")).toMatchObject([
    { level: "failure", text: "No worker is running on this machine." },
  ]);
});

postgresTest("a command finds a follower on this machine once the lease holder has stopped", async () => {
  const first = await startPurser();
  const second = await first.startPeer();
  await first.worker.stop();

  expect((await runCli(second, ["cap", "daily", "7"], PIN)).code).toBe(0);
  expect((await second.getBudget()).windows.daily.capUsd).toBe(7);
});

postgresTest("freeze uses HTTP if only the worker can reach the database", async () => {
  const fixture = await createProcessFixture();
  await fixture.start();
  await fixture.goLive();
  const unreachableUrl = Object.assign(new URL(fixture.env.PURSER_DATABASE_URL), { port: await findFreePort() }).href;

  expect((await runCli({ env: { ...fixture.env, PURSER_DATABASE_URL: unreachableUrl } }, ["freeze"])).code).toBe(0);
  expect((await fixture.reserve()).body.reason).toBe("frozen");
});

postgresTest.each([
  ["is empty", createEmptyPostgresDatabase, "it is empty"],
  [
    "is unreachable",
    async () => `postgres://purser:${POSTGRES_PASSWORD}@127.0.0.1:${await findFreePort()}/purser`,
    "ECONNREFUSED",
  ],
  ["has an invalid URL", () => `postgres://purser:${POSTGRES_PASSWORD}@127.0.0.1:port/purser`, "must look like"],
])("freeze and doctor fail if the database %s", async (_, createUrl, expectedText) => {
  const env = { PURSER_HOME: createTempDirectory(), PURSER_PORT: "0", PURSER_DATABASE_URL: await createUrl() };

  const { code, stderr } = await runCli({ env }, ["freeze"]);
  const [finding] = await getDoctorFindings({ env }, "database");

  expect([code, stderr, finding.level]).toEqual([1, expect.stringContaining("NOTHING WAS FROZEN"), "failure"]);
  for (const text of [stderr, finding.text]) {
    expect(text).toContain(expectedText);
    expect(text).not.toContain(POSTGRES_PASSWORD);
  }
});
