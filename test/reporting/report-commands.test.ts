import { text as readText } from "node:stream/consumers";
import { expect, test } from "vitest";
import { PurserClient } from "../../src/client";
import { getPeriodRange } from "../../src/reporting/summaries/time-range";
import { startChat } from "../bot/chat-fixture";
import { createFakeClock } from "../support/clock";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { insertCalls, parseCsv, withCost } from "./support";

const CALLS = [
  { at: "2024-06-16T08:00:00Z", agent: "scout", tags: { customer: "Zoë; Co", session: "s" }, ...withCost(2) },
  { at: "2024-06-16T10:00:00Z", agent: "coder", model: "n", tags: { customer: "007" }, ...withCost(5) },
  { at: "2024-06-30T08:00:00Z", agent: "scout", tags: { customer: "=1+1" }, ...withCost(1) },
  { at: "2024-06-30T11:00:00Z", agent: "scout", ...withCost(0.5) },
];

async function addSpend(purser) {
  for (const name of ["scout", "coder"]) await purser.addAgent(name);
  await insertCalls(purser.worker, CALLS);
  return purser;
}

test("the CLI selects by date and tag, groups twice, and sorts calls by cost", async () => {
  const purser = await addSpend(await startPurser());
  const run = async (...args) => (await runCli(purser, args)).stdout;
  const [table, day, calls, csv, typo] = await Promise.all([
    run("spend", "2024-06", "--by", "tag:customer", "--then-by", "model"),
    run("spend", "2024-06-16", "by", "customer", "--tag", "customer=Zoë; Co"),
    run("calls", "--agent", "Scout", "--sort", "cost", "--limit", "2", "--json"),
    run("spend", "June", "2024", "--by", "Customer", "--excel"),
    runCli(purser, ["calls", "corect"]),
  ]);
  expect(table).toMatch(
    /2024-06-01 to 2024-06-30 .*\$8\.50 in 4 calls[^]*Cache writes[^]*007 +n +\$5\.00[^]*\(no customer\) +m/,
  );
  expect(day).toContain("2024-06-16 (UTC), customer=Zoë; Co: $2.00 in 1 call");
  expect(JSON.parse(calls).calls).toMatchObject([{ costUsd: 2 }, { costUsd: 1 }]);
  expect(csv).toMatch(/^\ufeffperiod,tag:customer,.*\ntotal,'007,.*\ntotal,"Zoë; Co",.*\ntotal,'=1\+1,.*\ntotal,,/);
  expect(typo.stderr).toContain("subcommand list or correct");
});

test("the client repeats tag filters and streams an export", async () => {
  const purser = await addSpend(await startPurser());
  const { spend } = new PurserClient({ url: purser.worker.url, token: purser.token });
  expect(await spend.calls({ tag: ["customer=Zoë; Co", "session=s"] })).toMatchObject([{ costUsd: 2 }]);
  expect((await spend.summary({ by: "agent", tag: "customer=" })).rows).toMatchObject([
    { name: "scout", costUsd: 0.5 },
  ]);
  expect(parseCsv(await readText(await spend.exportCsv({ tag: "customer=007" })))).toMatchObject([
    { tags: '{"customer":"007"}' },
  ]);
});

test("/spend and /calls take dates, tags and two groupings", async () => {
  const { buildChatReport, buildChatCallList } = (await addSpend(await startPurser())).worker;
  const getText = async (argumentText) => (await buildChatReport(argumentText)).text;
  expect(await getText("2024-06-16")).toBe(
    "💰 2024-06-16: $7.00 in 2 calls, 7% of the $100.00 cap.\n• coder: $5.00\n• scout: $2.00",
  );
  expect(await getText("yesterday by Customer")).toContain("• =1+1: $1.00\n• (no customer): $0.50");
  expect(await getText("june by customer then by model")).toContain("• 007 · n: $5.00");
  expect(await getText("from 2024-06-01 to 2024-06-20 customer=“Zoë; Co”")).toContain("$2.00 in 1 call");
  expect(await getText("last month by custmer")).toContain('None of these calls has the tag "custmer".');
  await expect(getText("2024-13")).rejects.toThrow("is not a valid date");
  expect(await buildChatCallList("scout last month cost")).toMatch(
    /most expensive calls\n• \$2\.00: scout, m, .*\n +customer=Zoë/,
  );
  await expect(buildChatCallList("csv")).rejects.toThrow('"csv" does not apply to calls');
});

test("/spend last month csv replies with a document", async () => {
  const { telegram, purser } = await startChat();
  await addSpend(purser);
  expect((await telegram.sendCommand("/spend last month csv")).text).toContain("Last month: $8.50");
  const { document } = await telegram.waitUntil(() => telegram.messages.find((message) => message.document));
  expect(parseCsv(String(document)).map(({ cost_usd }) => Number(cost_usd))).toEqual([2, 5, 1, 0.5]);
});

test("the statement is sent once, with a CSV by agent, model and tag", async () => {
  const { telegram, purser } = await startChat();
  await addSpend(purser);
  await purser.runJob("statement");
  await purser.runJob("statement");

  expect(purser.listAlerts("statement")).toHaveLength(1);
  const { text } = await telegram.waitForMessage("Statement for June 2024: $8.50 in 4 calls.");
  expect(text).toMatch(/By agent\n• coder: \$5\.00[^]*By model[^]*By customer\n• 007: \$5\.00/);
  const { document } = await telegram.waitUntil(() => telegram.messages.find((message) => message.document));
  const totals = {};
  for (const { grouping, cost_usd } of parseCsv(String(document)))
    totals[grouping] = (totals[grouping] ?? 0) + Number(cost_usd);
  expect(totals).toEqual({ agent: 8.5, model: 8.5, "tag:customer": 8.5 });
});

test("the statements that were due while the worker was down are sent afterwards", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-05-20T10:00:00Z") });
  await purser.runJob("statement");
  await insertCalls(purser.worker, [{ at: "2024-05-20T08:00:00Z", ...withCost(1) }, ...CALLS]);
  purser.clock.advance({ days: 45 });
  await purser.runJob("statement");
  expect(purser.listAlerts("statement").map(({ fields }) => [fields.month, fields.spend.costUsd])).toEqual([
    ["2024-05", 1],
    ["2024-06", 8.5],
  ]);
});

test("a past day's chart shows hours, and an agent keeps its colour when its rank changes", async () => {
  const { worker, clock } = await addSpend(await startPurser());
  const buildChart = (period, layout) =>
    worker.charts.buildChart({
      ...getPeriodRange(period, clock.now(), "UTC"),
      timeZone: "UTC",
      by: "agent",
      title: "",
      ...layout,
    });
  const yesterday = await buildChart("yesterday", { grain: "hour", window: "daily" });
  const lastMonth = await buildChart("last-month", { grain: "day" });
  expect(yesterday.series[0].valuesUsd.slice(7, 13)).toEqual([0, 1, 0, 0, 0.5, 0]);
  expect(lastMonth.series.map(({ name }) => name)).toEqual(["coder", "scout"]);
  expect(lastMonth.series[1].colour).toBe(yesterday.series[0].colour);
  expect(lastMonth.series[0].colour).not.toBe(yesterday.series[0].colour);
});

test("a forecast never exceeds what the daily cap, an agent's cap or a freeze allows", async () => {
  const purser = await startPurser({ dailyCapUsd: 100 });
  const scout = await purser.addAgent("scout");
  await purser.apply({ action: "caps-adjust", scope: "all", monthlyCapUsd: 1352 });
  await scout.spendUsd(32);
  const getBurn = async () => (await purser.get("/status")).body.burn;
  expect(new Date((await getBurn()).monthRunsOutAt).toISOString()).toMatch(/^2024-07-14T01:3/);

  await purser.apply({ action: "caps-adjust", scope: "agent:scout", dailyCapUsd: 40 });
  expect(await getBurn()).toMatchObject({ usdPerHour: 32, dayRunsOutAt: null, monthRunsOutAt: null });
  await purser.apply({ action: "caps-adjust", scope: "agent:scout", dailyCapUsd: null });
  await purser.freeze("scout");
  expect(await getBurn()).toMatchObject({ dayRunsOutAt: null, monthRunsOutAt: null });
});
