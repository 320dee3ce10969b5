import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { MODEL_M } from "../support/api";
import { sqliteTest } from "../support/database";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { createBackupFile, createFormat1File, executeSql, readAllRows } from "./backup-fixture";

/** Restores `file`, unfreezes, and checks that the totals equal the ledger. Resolves with the command's output. */
async function restoreAndUnfreeze(purser, file, beforeRestore = () => {}) {
  let result;
  await purser.restart(async () => {
    await beforeRestore();
    result = await runCli(purser, ["restore", file]);
  });
  expect(result).toMatchObject({ code: 0, stderr: "" });
  await purser.apply({ action: "unfreeze", scope: "all" });
  expect((await runCli(purser, ["verify"])).code).toBe(0);
  return result.stdout;
}

/** Hourly, daily, weekly, monthly and lifetime. */
const listCommittedUsd = async (purser, scope?) =>
  Object.values((await purser.getBudget(scope)).windows).map(({ committedUsd }) => committedUsd);

test("a cap that was spent after the backup cannot be spent again, however often the backup is restored", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  const file = await createBackupFile(purser);
  await purser.spendUsd(0.6);
  await purser.spendUsd(0.4);
  const expectedCalls = await purser.listCalls();

  await restoreAndUnfreeze(purser, file);
  await restoreAndUnfreeze(purser, file);

  expect((await purser.reserveUsd(0.01)).body.reason).toBe("cap-exceeded");
  expect(await purser.listCalls()).toEqual(expectedCalls);
});

test("each carried-over call counts in the windows that it was admitted in", async () => {
  const purser = await startPurser();
  await purser.spendUsd(1);
  const file = await createBackupFile(purser);
  for (const duration of [{ days: 31 }, { days: 1 }, { hours: 1 }]) {
    purser.clock.advance(duration);
    await purser.spendUsd(1);
  }

  await restoreAndUnfreeze(purser, file);

  expect(await listCommittedUsd(purser)).toEqual([1, 2, 3, 3, 4]);
  expect(await listCommittedUsd(purser, "key:openai")).toEqual([1, 2, 3, 3, 4]);
});

test("a hold that was open in the backup gets its settlement, and a later one can still be settled", async () => {
  const purser = await startPurser();
  const earlierHold = (await purser.reserveUsd(0.5)).body;
  const file = await createBackupFile(purser);
  await purser.settle({ reserveId: earlierHold.reserveId, outputTokens: 10_000 });
  await purser.apply({ action: "price-set", door: "openai", points: [{ ...MODEL_M, outPerMtok: 20 }] });
  const laterHold = (await purser.reserve({ maxOutputTokens: 20_000 })).body;

  await restoreAndUnfreeze(purser, file);

  expect(await listCommittedUsd(purser)).toEqual([0.5, 0.5, 0.5, 0.5, 0.5]);
  expect((await purser.settle({ reserveId: laterHold.reserveId, outputTokens: 5000 })).body.costUsd).toBe(0.1);
});

test("an agent added after the restore cannot release the hold of an agent that the backup lacks", async () => {
  const purser = await startPurser();
  const file = await createBackupFile(purser);
  const { reserveId } = (await (await purser.addAgent("scout")).reserveUsd(0.5)).body;

  await restoreAndUnfreeze(purser, file);

  const coder = await purser.addAgent("coder");
  expect((await coder.settle({ reserveId })).status).toBe(404);
  expect(await listCommittedUsd(purser)).toEqual([0.5, 0.5, 0.5, 0.5, 0.5]);
});

test("two ledgers that have diverged are merged, and each call counts once", async () => {
  const [purser, otherPurser] = [await startPurser(), await startPurser()];
  await purser.spendUsd(0.1, { reserveId: "shared-id" });
  await otherPurser.spendUsd(0.2, { reserveId: "shared-id" });
  const [ownFile, otherFile] = [await createBackupFile(purser), await createBackupFile(otherPurser)];

  await restoreAndUnfreeze(purser, otherFile);
  await restoreAndUnfreeze(purser, ownFile);

  expect(await listCommittedUsd(purser)).toEqual([0.3, 0.3, 0.3, 0.3, 0.3]);
});

sqliteTest("spend is carried over from a database of format 1", async () => {
  const purser = await startPurser();
  const file = await createBackupFile(purser);
  const databaseFile = path.join(purser.home, "purser.db");
  let expectedCallCount;

  await restoreAndUnfreeze(purser, file, () => {
    fs.rmSync(databaseFile);
    createFormat1File({ file: databaseFile, sql: "DELETE FROM freezes" });
    expectedCallCount = readAllRows(databaseFile).calls.length;
  });

  expect(expectedCallCount).toBeGreaterThan(0);
  expect(await purser.listCalls()).toHaveLength(expectedCallCount);
});

test("a replaced ledger that is inconsistent is not copied, and the alert says that its spend is not counted", async () => {
  const purser = await startPurser();
  const file = await createBackupFile(purser);
  await purser.reserveUsd(0.5);

  const output = await restoreAndUnfreeze(purser, file, () => executeSql(purser, "DELETE FROM open_holds"));

  expect(output).toContain("$0.50 more spend, which could not be copied");
  expect(await purser.listCalls()).toEqual([]);
});
