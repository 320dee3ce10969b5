import { expect, test, vi } from "vitest";
import { parseCapArguments, parseTopUpArguments } from "../../../src/domain/plans/argument-parsers";
import { verifyLedger } from "../../../src/operations/verify";
import { startChat } from "../../bot/chat-fixture";
import { createBackupFile } from "../../operations/backup-fixture";
import { postgresTest } from "../../support/database";
import { runCli } from "../../support/processes";
import { startPurser } from "../../support/purser";

const forCustomer = (customer) => ({ tags: { customer } });
const setDailyCap = (purser, customer, dailyCapUsd) =>
  purser.apply({ action: "caps-adjust", scope: `tag:customer=${customer}`, dailyCapUsd });
const getDailyWindow = async (purser, customer) =>
  (await purser.get(`/routing-spend/caps?scope=tag:customer=${customer}`)).body.budgets[0].windows.daily;
const listProblems = async ({ worker }) => (await verifyLedger(worker.store.database)).problems;
const listTagTotals = ({ worker }) => worker.store.database.selectFrom("tagTotals").selectAll().execute();

test("a wildcard caps each value in any letter case, and an exact cap overrides it", async () => {
  const purser = await startPurser();
  await setDailyCap(purser, "*", 1);
  await setDailyCap(purser, "Large", 3);
  await purser.spendUsd(1, forCustomer("acme"));

  expect((await purser.reserveUsd(0.1, forCustomer("ACME"))).body).toMatchObject({
    reason: "cap-exceeded",
    message: expect.stringContaining("$1.00 daily cap of tag:customer=acme has $0.00 left"),
  });
  expect((await purser.reserveUsd(1, forCustomer("other"))).status).toBe(201);
  expect((await purser.reserveUsd(3, forCustomer("large"))).status).toBe(201);
  expect((await purser.reserveUsd(5)).status).toBe(201);
  purser.clock.advance({ days: 1 });
  expect((await purser.reserveUsd(1, forCustomer("acme"))).status).toBe(201);
  expect([await listProblems(purser), purser.listAlerts("runaway")]).toEqual([[], []]);
});

test("a cap that is set in mid-window counts earlier bookings, open holds and concurrent calls exactly", async () => {
  const purser = await startPurser();
  await purser.spendUsd(7, forCustomer("émile"));
  purser.clock.advance({ days: 1 });
  await purser.spendUsd(0.5, forCustomer("Émile"));
  const correctedId = await purser.spendUsd(2, forCustomer("émile"));
  await purser.reserveUsd(0.25, forCustomer("ÉMILE"));
  const { reserveId } = (await purser.reserveUsd(1, forCustomer("émile"))).body;
  expect(await listTagTotals(purser)).toEqual([]);

  // These commit after the counter has started, and before the earlier bookings are summed.
  const { tagCounters } = purser.worker;
  const addHistory = tagCounters.addHistory.bind(tagCounters);
  vi.spyOn(tagCounters, "addHistory").mockImplementation(async (counter) => {
    await purser.settle({ reserveId, outputTokens: 10_000 });
    await purser.apply({ action: "correct", reserveId: correctedId, costUsd: 1, reason: "invoice" });
    await purser.spendUsd(0.05, forCustomer("émile"));
    await addHistory(counter);
  });
  await setDailyCap(purser, "*", 2);

  expect(await getDailyWindow(purser, "%C3%A9mile")).toMatchObject({ capUsd: 2, committedUsd: 1.9 });
  expect(await listProblems(purser)).toEqual([]);
});

test("a top-up raises one value of a wildcard until its window resets", async () => {
  const purser = await startPurser();
  await setDailyCap(purser, "*", 1);
  for (const customer of ["acme", "other"]) await purser.spendUsd(1, forCustomer(customer));
  await purser.reserveUsd(0.1, forCustomer("acme"));

  await purser.apply({ action: "top-up", amountUsd: 2 });

  expect(await getDailyWindow(purser, "acme")).toMatchObject({ capUsd: 3, topUpUsd: 2 });
  expect(await getDailyWindow(purser, "other")).toMatchObject({ capUsd: 1 });
  expect((await purser.renderPlan({ action: "top-up", amountUsd: 2, scope: "tag:customer=*" })).status).toBe(422);
  purser.clock.advance({ days: 1 });
  await setDailyCap(purser, "*", 0.5);
  expect(await getDailyWindow(purser, "acme")).toMatchObject({ capUsd: 0.5, topUpUsd: 0 });
});

test("many values raise a limited number of alerts, and the list of budgets stays short", async () => {
  const purser = await startPurser();
  await setDailyCap(purser, "*", 0.1);
  for (let index = 1; index <= 25; index++) await purser.spendUsd(0.05 + index / 1000, forCustomer(`c${index}`));

  expect(purser.listAlerts("cap-50")).toHaveLength(10);
  const { budgets } = (await purser.get("/status")).body;
  expect(budgets.flatMap(({ scope }) => scope.split("tag:customer=").slice(1))).toEqual([
    "*",
    "c21",
    "c22",
    "c23",
    "c24",
    "c25",
  ]);
  const scout = await purser.addAgent("scout");
  expect(JSON.stringify((await scout.get("/routing-spend/caps")).body)).not.toContain("tag:");
});

test("the sweep deletes the totals of a removed cap, and a later cap counts the spend again", async () => {
  const purser = await startPurser();
  await setDailyCap(purser, "acme", 5);
  await purser.spendUsd(1, forCustomer("acme"));
  await setDailyCap(purser, "acme", null);
  purser.clock.advance({ hours: 2 });
  await purser.runJob("maintenanceSweep");
  await purser.spendUsd(1, forCustomer("acme"));
  expect(await listTagTotals(purser)).toEqual([]);

  await setDailyCap(purser, "acme", 5);
  expect((await getDailyWindow(purser, "acme")).committedUsd).toBe(2);
});

test("a restore carries over the spend of tags and child tokens, and keeps a child token revoked", async () => {
  const purser = await startPurser();
  await setDailyCap(purser, "*", 1);
  const createToken = async () => (await purser.post("/routing-spend/tokens", { budgetUsd: 1 })).body;
  const [kept, revoked] = [await createToken(), await createToken()];
  const file = await createBackupFile(purser);
  await purser.withToken(kept.token).spendUsd(0.75, forCustomer("acme"));
  await purser.call("DELETE", `/routing-spend/tokens/${revoked.tokenId}`);

  await purser.restart(async () => expect(await runCli(purser, ["restore", file])).toMatchObject({ code: 0 }));

  expect((await getDailyWindow(purser, "acme")).committedUsd).toBe(0.75);
  expect((await purser.get("/routing-spend/tokens")).body.tokens).toMatchObject([
    { tokenId: kept.tokenId, costUsd: 0.75 },
  ]);
  expect(await listProblems(purser)).toEqual([]);
});

test("verification reports a tag total that differs from the ledger", async () => {
  const purser = await startPurser();
  await setDailyCap(purser, "*", 5);
  await purser.spendUsd(1, forCustomer("acme"));
  const [row] = await listTagTotals(purser);
  await purser.worker.store.write((transaction) => transaction.put("tagTotals", { ...row, bookedNanos: 0n }));

  expect(await listProblems(purser)).toEqual([expect.stringContaining("daily total of tag:customer=acme is $0.00")]);
});

test("a value is quoted in an alert, and its Freeze button freezes only that value", async () => {
  const { purser, telegram } = await startChat();
  await setDailyCap(purser, "*", 0);
  await purser.reserve(forCustomer('x" all'));

  const alert = await telegram.waitForMessage("Cap reached");
  expect(alert.text).toContain(`tag:customer="x' all"`);
  telegram.pressButton(alert, "Freeze");
  await telegram.waitForMessage("Frozen:");
  expect(purser.worker.freezes.list().map(({ scope }) => scope)).toEqual(['tag:customer=x" all']);
});

test.each([
  ["tag:customer=* weekly 50", { scope: "tag:customer=*", weeklyCapUsd: 50 }],
  ["5 a week for tag:url=a/b=c", { scope: "tag:url=a/b=c", weeklyCapUsd: 5 }],
  ["tag:customer=“Acme Corp”, daily=2", { scope: "tag:customer=Acme Corp", dailyCapUsd: 2 }],
  ['"tag:customer=Acme 100" daily 2', { scope: "tag:customer=Acme 100", dailyCapUsd: 2 }],
])("the cap arguments %s name a tag", (text, expected) => {
  expect(parseCapArguments(text)).toEqual({ action: "caps-adjust", ...expected });
});

test("the top-up arguments can name a tag", () => {
  expect(parseTopUpArguments("tag:customer=12 5")).toMatchObject({ scope: "tag:customer=12", amountUsd: 5 });
});

postgresTest("two workers share the cap of a tag", async () => {
  const purser = await startPurser();
  const peer = await purser.startPeer();
  await peer.spendUsd(0.2, forCustomer("acme"));
  await setDailyCap(purser, "*", 1);

  const responses = await Promise.all(
    Array.from({ length: 20 }, (_, index) => (index % 2 ? purser : peer).reserveUsd(0.1, forCustomer("acme"))),
  );

  expect(responses.filter(({ status }) => status === 201)).toHaveLength(8);
  expect(await listProblems(purser)).toEqual([]);
});
