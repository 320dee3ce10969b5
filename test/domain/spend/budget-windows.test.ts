import { expect, test } from "vitest";
import { createFakeClock } from "../../support/clock";
import { startPurser } from "../../support/purser";
import { writeSettings } from "../../support/settings";

const getResetTime = async (purser, window) =>
  new Date((await purser.getBudget()).windows[window].resetsAt).toISOString();
const getCommittedUsdByWindow = async (purser) =>
  Object.values((await purser.getBudget()).windows).map(({ committedUsd }) => committedUsd);

test("the weekly window resets on Monday in the stored time zone, and not with the month", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-10-30T12:00:00Z") });
  await purser.apply({ action: "timezone", timezone: "America/New_York" });
  await purser.apply({ action: "caps-adjust", scope: "all", weeklyCapUsd: 1 });
  await purser.spendUsd(1);

  // Daylight saving time ends on the Sunday.
  purser.clock.set("2024-11-04T04:59:59Z");
  expect((await purser.reserveUsd(0.1)).body.message).toContain("overall weekly cap");
  purser.clock.set("2024-11-04T05:00:00Z");
  expect((await purser.reserveUsd(1)).status).toBe(201);
});

test("the hourly window resets while the worker is stopped, and the daily window keeps its total", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-07-01T10:58:00Z") });
  await purser.apply({ action: "caps-adjust", scope: "all", hourlyCapUsd: 1 });
  await purser.spendUsd(1);

  await purser.restart(() => purser.clock.advance({ minutes: 3 }));

  expect((await purser.reserveUsd(0.1)).status).toBe(201);
  expect(await getCommittedUsdByWindow(purser)).toEqual([0.1, 1.1, 1.1, 1.1, 1.1]);
});

test("a call belongs to the window in which it was admitted", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-07-31T23:59:00Z") });
  const { reserveId } = (await purser.reserveUsd(0.5)).body;
  purser.clock.advance({ minutes: 2 });
  await purser.spendUsd(0.1);

  await purser.settle({ reserveId, outputTokens: 30_000 });

  expect(await getCommittedUsdByWindow(purser)).toEqual([0.1, 0.1, 0.4, 0.1, 0.4]);
});

test("setting the clock back neither reopens an earlier window nor repeats a reset", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-07-01T23:50:00Z"), dailyCapUsd: 1 });
  purser.clock.advance({ minutes: 20 });
  await purser.spendUsd(1);

  await purser.restart(() => purser.clock.set("2024-07-01T23:55:00Z"));
  expect((await purser.reserveUsd(0.01)).body.reason).toBe("cap-exceeded");
  purser.clock.advance({ minutes: 20 });
  expect((await purser.reserveUsd(0.01)).body.reason).toBe("cap-exceeded");
});

test("the repeated hour at the end of daylight saving time is two hourly windows of one 25-hour day", async () => {
  const purser = await startPurser({
    clock: createFakeClock("2024-10-27T00:30:00Z"),
    settings: { timezone: "Europe/Berlin" },
  });
  await purser.spendUsd(1);
  expect(await getResetTime(purser, "hourly")).toBe("2024-10-27T01:00:00.000Z");

  purser.clock.advance({ hours: 1 });

  expect(await getCommittedUsdByWindow(purser)).toEqual([0, 1, 1, 1, 1]);
  expect(await getResetTime(purser, "hourly")).toBe("2024-10-27T02:00:00.000Z");
  expect(await getResetTime(purser, "daily")).toBe("2024-10-27T23:00:00.000Z");
});

test.each([
  ["Asia/Kathmandu", "2024-07-01T09:00:00Z", "2024-07-01T09:15:00.000Z", "2024-07-01T18:15:00.000Z"],
  ["America/Santiago", "2024-09-07T20:00:00Z", "2024-09-07T21:00:00.000Z", "2024-09-08T04:00:00.000Z"],
  ["America/Santiago", "2024-09-08T20:00:00Z", "2024-09-08T21:00:00.000Z", "2024-09-09T03:00:00.000Z"],
])(
  "in %s at %s, the hourly and daily windows reset at the local boundary",
  async (timezone, now, expectedHourlyReset, expectedDailyReset) => {
    const purser = await startPurser({ clock: createFakeClock(now), settings: { timezone } });
    expect([await getResetTime(purser, "hourly"), await getResetTime(purser, "daily")]).toEqual([
      expectedHourlyReset,
      expectedDailyReset,
    ]);
  },
);

test("only a plan changes the time zone, and the totals are kept", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.spendUsd(1);

  await purser.restart(() => writeSettings(purser.home, { timezone: "Asia/Tokyo" }));
  expect(await getResetTime(purser, "daily")).toBe("2024-07-02T00:00:00.000Z");

  await purser.apply({ action: "timezone", timezone: "asia/tokyo" });
  expect(await getResetTime(purser, "daily")).toBe("2024-07-01T15:00:00.000Z");
  expect((await purser.reserveUsd(0.01)).body.message).toContain("resets 2 Jul 00:00 (Asia/Tokyo)");
});

test("after the clock jumps weeks ahead and back, a timezone plan restores the daily reset", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  purser.clock.set("2024-07-20T09:00:00Z");
  await purser.spendUsd(1);
  purser.clock.set("2024-07-01T10:00:00Z");

  await purser.apply({ action: "timezone", timezone: "UTC" });

  expect((await purser.reserveUsd(1)).status).toBe(402);
  purser.clock.advance({ days: 1 });
  expect((await purser.reserveUsd(1)).status).toBe(201);
});

test("starting with the clock far ahead resets no window if no call is admitted", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.spendUsd(1);
  await purser.restart(() => purser.clock.set("2025-08-01T09:00:00Z"));
  await purser.restart(() => purser.clock.set("2024-07-01T09:10:00Z"));
  expect(await getCommittedUsdByWindow(purser)).toEqual([1, 1, 1, 1, 1]);
});

test("a timezone plan shows when it makes a reset earlier", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-08-01T03:00:00Z") });
  const { renderedText } = (await purser.renderPlan({ action: "timezone", timezone: "America/New_York" })).body;
  expect(renderedText).toContain("next monthly reset, in the new zone: 31 Aug 20:00 2024 → 1 Aug 00:00 2024");
});
