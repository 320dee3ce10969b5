import { expect, test } from "vitest";
import { PurserClient } from "../../../src/client";
import { startChat } from "../../bot/chat-fixture";
import { ADMIN_TOKEN } from "../../support/api";
import { createFakeClock } from "../../support/clock";
import { runCli } from "../../support/processes";
import { startPurser } from "../../support/purser";
import { insertCalls, withCost } from "../support";

/** A call of `usd` dollars at `time` on each of `days` in July 2024. */
const createDailyCalls = (agent, days, time, usd) =>
  days.map((day) => ({ at: `2024-07-${day}T${time}Z`, agent, ...withCost(usd) }));

const WEEK = [13, 14, 15, 16, 17, 18, 19];

async function startWithCalls(calls, options = {}) {
  const purser = await startPurser({ clock: createFakeClock("2024-07-20T10:00:00Z"), ...options });
  await insertCalls(purser.worker, calls);
  const client = new PurserClient({ url: purser.worker.url, token: ADMIN_TOKEN });
  return { purser, fetchInsights: (query?) => client.spend.insights(query) };
}

test("a partial day is compared with the same hours, before and after the rollups include the calls", async () => {
  const { purser, fetchInsights } = await startWithCalls([
    ...createDailyCalls("scout", [...WEEK, 20], "08:00", 1),
    ...createDailyCalls("scout", WEEK, "20:00", 5),
  ]);
  const expected = { totalUsd: 1, baselineUsd: 1, findings: [], to: Date.parse("2024-07-20T10:15Z") };
  expect(await fetchInsights()).toMatchObject(expected);
  await purser.restart();
  await purser.worker.rollups.processBacklog();
  expect((await purser.get("/routing-spend/insights")).body).toMatchObject(expected);
});

test("a period of several days is compared with as many average days", async () => {
  const { fetchInsights } = await startWithCalls([
    ...createDailyCalls("scout", [10, 11, 12, ...WEEK, 20], "08:00", 1),
    ...createDailyCalls("scout", [10, 11, 12, ...WEEK], "20:00", 5),
  ]);
  expect(await fetchInsights({ period: "week" })).toMatchObject({ totalUsd: 37, baselineUsd: 37, findings: [] });
});

test("the baseline averages the days since an agent's first call, and at most seven", async () => {
  const { fetchInsights } = await startWithCalls([
    ...createDailyCalls("recent", [18, 19, 20], "08:00", 3),
    ...createDailyCalls("weekly", [11, 18], "08:00", 7),
    ...createDailyCalls("new", [20], "08:00", 2),
  ]);
  expect(await fetchInsights()).toMatchObject({
    totalUsd: 5,
    baselineUsd: 4,
    findings: [
      { agent: "new", kind: "call-volume", extraUsd: 2, message: expect.stringContaining("none in the seven days") },
      { agent: "weekly", kind: "call-volume", extraUsd: -1 },
    ],
  });
});

test("an agent sees only its own insights", async () => {
  const { purser } = await startWithCalls(
    ["scout", "writer"].flatMap((agent) => createDailyCalls(agent, [20], "08:00", 2)),
  );
  const scout = await purser.addAgent("scout");
  expect((await scout.get("/routing-spend/insights")).body).toMatchObject({
    totalUsd: 2,
    findings: [{ agent: "scout" }],
  });
  expect(await scout.get("/routing-spend/insights?agent=writer")).toMatchObject({ status: 403 });
});

test("an invalid query is rejected with its parameter, and a future period is empty", async () => {
  const { fetchInsights } = await startWithCalls(createDailyCalls("scout", WEEK, "08:00", 1));
  await expect(fetchInsights({ period: "all" })).rejects.toThrow(/^period: /);
  await expect(fetchInsights({ to: "2024-07-19" })).rejects.toThrow(/^from: is required/);
  await expect(fetchInsights({ period: "today", from: "2024-07-19" })).rejects.toThrow(/^period: /);
  await expect(fetchInsights({ agent: "scuot" })).rejects.toThrow('no agent is named "scuot"');
  expect(await fetchInsights({ from: "2024-07-21" })).toMatchObject({ totalUsd: 0, baselineUsd: 0, findings: [] });
  expect(await fetchInsights({ from: 1 })).toMatchObject({ totalUsd: 7, baselineUsd: 0 });
});

test("the digest does not flag a new agent, a small amount, or an agent that runs on some days", async () => {
  const { purser } = await startWithCalls([
    ...createDailyCalls("new", [19], "08:00", 20),
    ...createDailyCalls("small", [17, 18, 19, 19, 19], "08:00", 0.1),
    ...createDailyCalls("occasional", [12, 15, 19], "08:00", 10),
  ]);
  await purser.runJob("digest");
  expect(purser.listAlerts("digest")[0].fields.unusual).toBeUndefined();
});

test("purser why takes a period or a date, and an agent", async () => {
  const { purser } = await startWithCalls([
    ...createDailyCalls("scout", [17, 18, 19, 19, 19], "08:00", 2),
    ...createDailyCalls("writer", [17, 18], "08:00", 1),
  ]);
  expect((await runCli(purser, ["why", "Yesterday"])).stdout.trim().split("\n\n")).toEqual([
    "$6.00 was spent yesterday: $3.00 more than the usual $3.00 for those hours, based on the seven days before.",
    "+$4.00: scout made 3 calls, against 1 usually. If that is unexpected, check what starts it, or lower its cap.",
    "−$1.00: writer made 0 calls, against 1 usually.",
  ]);
  const { stdout } = await runCli(purser, ["why", "Scout", "2024-07-19", "--json"]);
  expect(JSON.parse(stdout)).toMatchObject({ totalUsd: 6, baselineUsd: 2 });
});

test("/why explains today, and names an argument that it does not understand", async () => {
  const { purser, telegram } = await startChat();
  await purser.spendUsd(2);
  telegram.sendUserMessage("/why");
  expect((await telegram.waitForMessage("was spent so far today")).text).toContain("+$2.00: admin made 1 call");
  telegram.sendUserMessage("/why yesteday");
  expect((await telegram.waitForMessage("yesteday")).text).toContain("no agent");
  telegram.sendUserMessage("/why today week");
  expect((await telegram.waitForMessage("today week")).text).toContain("Give one period");
});
