import { expect, test } from "vitest";
import { startPurser } from "../support/purser";
import { insertCalls, isChartPng, withCost } from "./support";

async function startWithSpend() {
  const purser = await startPurser({ dailyCapUsd: 10 });
  await purser.addAgent("Scout");
  await insertCalls(purser.worker, [
    { at: "2024-07-01T08:00:00Z", agent: "Scout", model: '</text><b>&"x', ...withCost(2) },
    { at: "2024-06-30T08:00:00Z", model: "=1+1", ...withCost(1) },
  ]);
  return purser.worker;
}

test("/spend has no chart if nothing was spent", async () => {
  const { worker } = await startPurser({ dailyCapUsd: 10 });
  expect(await worker.buildChatReport("")).toEqual({ text: "💰 Today: nothing spent.", png: undefined });
});

test("/spend treats markup in a model name as text", async () => {
  const { buildChatReport } = await startWithSpend();
  const report = await buildChatReport(" by Models,  WEEK ");
  expect(report.text).toBe('💰 Last 7 days: $3.00 in 2 calls.\n• </text><b>&"x: $2.00\n• =1+1: $1.00');
  expect(isChartPng(report.png)).toBe(true);
});

test("/spend accepts a period and an agent, and defaults to today by agent", async () => {
  const { buildChatReport } = await startWithSpend();
  expect((await buildChatReport("")).text).toBe("💰 Today: $2.00 in 1 call, 20% of the $10.00 cap.\n• Scout: $2.00");
  expect((await buildChatReport("last month")).text).toContain("Last month: $1.00");
  expect((await buildChatReport("scout week")).text).toContain("Scout, last 7 days: $2.00");
});

test("/spend rejects an unknown or conflicting argument", async () => {
  const { buildChatReport } = (await startPurser()).worker;
  await expect(buildChatReport("fortnight")).rejects.toThrow(/"fortnight" is not a period.*For example/);
  await expect(buildChatReport("today week")).rejects.toThrow(/"week" conflicts with an earlier argument/);
});
