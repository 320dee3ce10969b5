import { expect, test } from "vitest";
import { createFakeClock } from "../support/clock";
import { startPurser } from "../support/purser";
import { insertCalls, isChartPng, withCost } from "./support";

test("the digest contains yesterday's spend, the month's projection and a chart", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-07-11T08:00:00Z"), dailyCapUsd: 10 });
  await purser.apply({ action: "caps-adjust", scope: "all", monthlyCapUsd: 50 });
  await insertCalls(purser.worker, [
    { at: "2024-07-01T12:00:00Z", ...withCost(6) },
    { at: "2024-07-05T12:00:00Z", ...withCost(10) },
    { at: "2024-07-10T12:00:00Z", agent: "scout", ...withCost(3) },
    { at: "2024-07-10T23:59:59Z", agent: "writer", ...withCost(1, true) },
  ]);
  purser.clock.advance({ hours: 1 });
  await purser.runDueJobs();

  const [digest] = purser.listAlerts("digest");
  expect(digest.text.split("\n")).toEqual([
    "☀️ Yesterday: $4.00 in 2 calls, 40% of the $10.00 cap.",
    "• scout: $3.00",
    "• writer: $1.00",
    "$1.00 of it is estimated.",
    "July: $20.00 so far. At $2.00 a day it is projected to reach the $50.00 cap.",
  ]);
  expect(digest.fields).toMatchObject({
    yesterday: { costUsd: 4, callCount: 2, capUsd: 10, estimatedUsd: 1 },
    month: { costUsd: 20, dailyAverageUsd: 2, projectedUsd: 50, capUsd: 50, previousMonthUsd: null },
  });
  expect(isChartPng(Buffer.from(digest.imageBase64, "base64"))).toBe(true);
});

test("no digest is sent without spend or pending items", async () => {
  const purser = await startPurser();
  await purser.runJob("digest");
  expect(purser.listAlerts("digest")).toEqual([]);
});

test("the digest lists waiting flows and flagged initiatives without logging their text", async () => {
  const purser = await startPurser();
  const flow = { controllerId: "scout", ownerKey: "o", idempotencyKey: "k", goal: "Secret goal" };
  const { flowId, revision } = (await purser.post("/flows", flow)).body;
  await purser.post(`/flows/${flowId}/start`, { expectedRevision: revision, currentStep: "s" });
  const waitJson = { kind: "human-review", question: "Ship <b>it</b>?" };
  await purser.post(`/flows/${flowId}/wait`, { expectedRevision: revision + 1, waitJson });
  const phases = [{ id: "p", name: "P" }];
  await purser.post("/initiatives", { id: "move", title: "Move house", description: "d", phases, needsUser: true });
  await purser.runJob("digest");

  const [{ text }] = purser.listAlerts("digest");
  expect(text).toContain('1 flow waiting for a person (/flows)\n• scout, "Secret goal": "Ship <b>it</b>?"');
  expect(text).toContain('1 initiative to look at (/initiatives)\n• "Move house" (needs-user)');
  expect(purser.logLines.join("")).not.toContain("Secret goal");
});

test("the digest is sent once a day, across restarts, daylight saving changes and clock jumps", async () => {
  const clock = createFakeClock("2024-10-26T12:00:00Z");
  const purser = await startPurser({ clock, settings: { timezone: "Europe/Berlin" } });
  const days = ["2024-10-25", "2024-10-26", "2024-10-27", "2024-10-28", "2030-12-31"];
  await insertCalls(
    purser.worker,
    days.map((day) => ({ at: `${day}T12:00:00Z`, ...withCost(1) })),
  );
  const countDigestsAt = async (time) => {
    clock.set(time);
    await purser.runDueJobs();
    return purser.listAlerts("digest").length;
  };

  expect(await countDigestsAt("2024-10-27T07:59:00Z")).toBe(0);
  expect(await countDigestsAt("2024-10-27T08:00:00Z")).toBe(1);
  await purser.restart();
  for (const time of ["2024-10-27T07:00:00Z", "2024-10-27T08:00:00Z", "2024-10-26T06:00:00Z", "2024-10-26T08:00:00Z"])
    expect(await countDigestsAt(time), time).toBe(1);
  expect(await countDigestsAt("2024-10-28T08:00:00Z")).toBe(2);
  expect(await countDigestsAt("2031-01-01T12:00:00Z")).toBe(3);
  expect(await countDigestsAt("2024-10-28T07:00:00Z")).toBe(3);
  expect(await countDigestsAt("2024-10-28T08:00:00Z")).toBe(3);
  expect(await countDigestsAt("2024-10-29T08:00:00Z")).toBe(4);
});

test("the first digest of a month contains the previous month's total", async () => {
  const reports = { discounts: [{ door: "openai", percent: 10 }] };
  const purser = await startPurser({
    bare: true,
    clock: createFakeClock("2024-07-01T08:00:00Z"),
    settings: { reports },
  });
  await insertCalls(purser.worker, [
    { at: "2024-06-10T12:00:00Z", ...withCost(3) },
    { at: "2024-06-30T12:00:00Z", ...withCost(7) },
  ]);
  await purser.runJob("digest");

  expect(purser.listAlerts("digest")[0].text.split("\n")).toEqual([
    "☀️ Yesterday: $7.00 in 1 call.",
    "• admin: $7.00",
    "Net $6.30 (discounts −$0.70).",
    "June ended at $10.00.",
    "July: $0.00 so far. At $1.00 a day it is projected to reach $31.00.",
  ]);
});
