import { scryptSync } from "node:crypto";
import { expect, test } from "vitest";
import { CLI_PROOF_HEADER, createCliProof } from "../../../src/config/cli-proof";
import { readStoredValue, writeStoredValue } from "../../../src/db/stored-value";
import { PIN } from "../../support/api";
import { runCli } from "../../support/processes";
import { startPurser } from "../../support/purser";

async function commitWithPin(purser, pin) {
  const plan = (await purser.renderPlan({ action: "caps-adjust", scope: "all", dailyCapUsd: 7 })).body;
  return purser.commit(plan, pin);
}

async function enterFiveWrongPins(purser) {
  for (let attempt = 0; attempt < 5; attempt++) expect((await commitWithPin(purser, "000000")).status).toBe(403);
}

test("five wrong PINs start a 15-minute lockout that survives a restart and doubles when repeated", async () => {
  const purser = await startPurser();
  await enterFiveWrongPins(purser);

  await purser.restart(() => purser.clock.advance({ minutes: 14 }));
  expect(await commitWithPin(purser, PIN)).toMatchObject({ status: 429, headers: { "retry-after": "60" } });
  expect(purser.listAlerts("pin-locked")).toMatchObject([
    { fields: { actor: "http", failureCount: 5, lockoutMs: 900_000 } },
  ]);

  purser.clock.advance({ minutes: 1 });
  await enterFiveWrongPins(purser);
  purser.clock.advance({ minutes: 29 });
  expect((await commitWithPin(purser, PIN)).status).toBe(429);
  purser.clock.advance({ minutes: 1 });
  expect((await commitWithPin(purser, PIN)).status).toBe(200);
});

test("concurrent wrong PINs lock their source after five attempts, and no other source", async () => {
  const purser = await startPurser();
  const plan = (await purser.renderPlan({ action: "caps-adjust", scope: "all", dailyCapUsd: 7 })).body;

  const responses = await Promise.all(
    Array.from({ length: 30 }, (_, index) => purser.commit(plan, String(100000 + index))),
  );

  expect(responses.filter(({ status }) => status === 403)).toHaveLength(5);
  expect(responses.filter(({ status }) => status === 429)).toHaveLength(25);
  await expect(purser.worker.plans.commit({ ...plan, pin: PIN }, "telegram:42")).resolves.toMatchObject({
    planId: plan.planId,
  });
});

test("a commit fails with pin_not_set if no PIN is set", async () => {
  const purser = await startPurser({ bare: true });
  expect((await commitWithPin(purser, "")).body).toMatchObject({
    error: "pin_not_set",
    message: expect.stringContaining("purser pin set"),
  });
});

test("a PIN change requires the old PIN, and takes effect in a running worker", async () => {
  const purser = await startPurser();

  expect((await runCli(purser, ["pin", "set"], "111111\n222222\n")).code).toBe(4);
  expect((await runCli(purser, ["pin", "set"], `${PIN}\n123\n`)).stderr).toContain("6 to 12 digits");
  expect((await runCli(purser, ["pin", "set"], `\ufeff${PIN}\r\n222222\r\n`)).code).toBe(0);

  expect((await commitWithPin(purser, PIN)).status).toBe(403);
  expect((await commitWithPin(purser, "222222")).status).toBe(200);
});

test("replacing a forgotten PIN freezes the scope all", async () => {
  const purser = await startPurser();

  expect((await runCli(purser, ["pin", "set", "--forgot"], "333333")).code).toBe(0);

  expect((await purser.reserve()).body.reason).toBe("frozen");
  expect((await purser.get("/routing-spend/caps/log")).body.entries[0].action).toBe("pin-reset");
  expect((await commitWithPin(purser, "333333")).status).toBe(200);
});

test("no header makes wrong PINs over HTTP lock the CLI or appear as the CLI's", async () => {
  const purser = await startPurser();
  const commitFromCli = () => runCli(purser, ["cap", "all", "daily", "9"], `${PIN}\n`);
  expect((await commitFromCli()).code).toBe(0);
  const { planId, nonce } = (await purser.renderPlan({ action: "caps-adjust", scope: "all", dailyCapUsd: 7 })).body;
  const headers = {
    "x-purser-source": "cli",
    [CLI_PROOF_HEADER]: createCliProof(purser.worker.settings.home, "other"),
  };

  for (let attempt = 0; attempt < 5; attempt++)
    await purser.call("POST", "/routing-spend/commit", { planId, nonce, pin: "000000" }, headers);

  expect((await commitWithPin(purser, PIN)).body.error).toBe("pin_locked");
  expect((await commitFromCli()).code).toBe(0);
  expect((await purser.get("/routing-spend/caps/log?limit=2")).body.entries).toMatchObject([
    { actor: "cli", action: "caps-adjust" },
    { actor: "http", action: "pin-locked" },
  ]);
});

test("a hash of format 1 accepts its PIN, and only the correct PIN replaces it with a costlier one", async () => {
  const purser = await startPurser();
  const formatOneHash = { salt: "salt", hash: scryptSync(PIN, "salt", 32).toString("base64") };
  const { store } = purser.worker;
  await store.write((transaction) => writeStoredValue(transaction, "pin", formatOneHash));

  expect((await commitWithPin(purser, "000000")).status).toBe(403);
  expect(readStoredValue(store, "pin")).toEqual(formatOneHash);

  expect((await commitWithPin(purser, PIN)).status).toBe(200);
  expect(readStoredValue(store, "pin")).toMatchObject({ cost: 2 ** 15 });
  expect((await commitWithPin(purser, PIN)).status).toBe(200);

  await store.write((transaction) => writeStoredValue(transaction, "pin", formatOneHash));
  await purser.worker.pin.set("222222", PIN, "cli");
  expect((await commitWithPin(purser, "222222")).status).toBe(200);
});
