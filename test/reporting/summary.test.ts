import fc from "fast-check";
import { expect, test } from "vitest";
import { createFakeClock } from "../support/clock";
import { waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";
import { withCost, fetchSummary, insertCalls, readRollupCursor } from "./support";

const DAY_MS = 86_400_000;
const listCosts = ({ rows }) => rows.map(({ period, name, costUsd }) => [period, name, costUsd]);
const toNanos = (usd) => Math.round(usd * 1e9);

// A daylight saving transition of each zone. Kathmandu has none, and is included for its offset of +05:45.
const TRANSITION_TIMES = {
  "Europe/Berlin": "2024-10-27T01:00:00Z",
  "America/St_Johns": "2024-03-10T05:30:00Z",
  "Australia/Lord_Howe": "2024-04-06T15:00:00Z",
  "America/Havana": "2024-11-03T05:00:00Z",
  "America/Santiago": "2024-09-08T04:00:00Z",
  "Asia/Kathmandu": "2024-06-30T18:15:00Z",
};

/** Returns a function from a time to its period labels. It uses Intl, to be independent of the code under test. */
function createPeriodLabeller(timeZone) {
  const format = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" });
  const offset = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  return (at) => {
    const local = format.format(at).replace(" ", "T");
    const hour = `${local.slice(0, 13)}:00${offset.format(at).slice(-6)}`;
    return { hour, day: local.slice(0, 10), month: local.slice(0, 7), total: "total" };
  };
}

test.each(Object.entries(TRANSITION_TIMES))(
  "every grouping equals the ledger to the nano-dollar, in %s, with both aggregated and pending bookings",
  async (zone, transitionTime) => {
    const purser = await startPurser({ bare: true });
    const createTimeArbitrary = (spreadMs) =>
      fc.integer({ min: -spreadMs, max: spreadMs }).map((ms) => Date.parse(transitionTime) + ms);
    const quarterHourBoundary = fc.integer({ min: -12, max: 12 }).map((n) => Date.parse(transitionTime) + n * 900_000);
    const time = fc.oneof(
      createTimeArbitrary(2 * 3_600_000),
      createTimeArbitrary(2 * DAY_MS),
      createTimeArbitrary(40 * DAY_MS),
      quarterHourBoundary,
    );
    const booking = fc.record({ nanos: fc.integer({ min: 0, max: 2_000_000_000 }), estimated: fc.boolean() });
    const callArbitrary = fc.record({
      at: time,
      door: fc.constantFrom("openai", "local"),
      model: fc.constantFrom("m", "=x", "n"),
      agent: fc.constantFrom("scout", "writer"),
      key: fc.constantFrom("openai", null),
      flow: fc.constantFrom(null, "f1", "f2"),
      bookings: fc.array(booking, { minLength: 1, maxLength: 3 }),
    });
    const calls = fc.sample(callArbitrary, { seed: 6, numRuns: 300 });
    await insertCalls(purser.worker, calls.slice(0, 100));
    await purser.worker.rollups.processBacklog();
    await insertCalls(purser.worker, calls.slice(100, 200));
    await purser.worker.rollups.processBacklog();
    await insertCalls(purser.worker, calls.slice(200));
    const labels = calls.map(({ at }) => at).map(createPeriodLabeller(zone));

    const queryArbitrary = fc.record({
      grain: fc.constantFrom("hour", "day", "month", "total"),
      by: fc.constantFrom("door", "model", "key", "agent", "flow"),
      range: fc.tuple(time, time).map((bounds) => bounds.sort((a, b) => a - b)),
      agent: fc.constantFrom(undefined, undefined, "scout"),
    });
    const assertMatchesLedger = async ({ grain, by, range: [from, to], agent }) => {
      const expected = {};
      calls.forEach((call, index) => {
        if (call.at < from || call.at >= to || (agent && call.agent !== agent)) return;
        const sums = (expected[`${labels[index][grain]} ${call[by]}`] ??= [0, 0, 0, 0]);
        const latestBooking = call.bookings.at(-1);
        [1, latestBooking.nanos, latestBooking.estimated ? latestBooking.nanos : 0, 7].forEach(
          (amount, column) => (sums[column] += amount),
        );
      });
      const query = `grain=${grain}&by=${by}&from=${from}&to=${to}&timezone=${zone}${agent ? `&agent=${agent}` : ""}`;
      const { rows, totalUsd } = await fetchSummary(purser, query);
      const actual = rows.map((row) => [
        `${row.period} ${row.name}`,
        [row.calls, toNanos(row.costUsd), toNanos(row.estimatedUsd), row.inputTokens],
      ]);
      expect(actual.sort()).toEqual(Object.entries(expected).sort());
      expect(toNanos(totalUsd)).toBe(Object.values(expected).reduce((sum, [, cost]) => sum + cost, 0));
    };
    await assertMatchesLedger({ grain: "hour", by: "flow", range: [0, 4e12] });
    await assertMatchesLedger({ grain: "day", by: "key", range: [0, 4e12] });
    await fc.assert(fc.asyncProperty(queryArbitrary, assertMatchesLedger), { seed: 7, numRuns: 15 });
  },
);

test("a call counts at its admission time and latest cost, once it is booked", async () => {
  const clock = createFakeClock("2024-07-01T23:55:00Z");
  const purser = await startPurser({ clock });
  const { reserveId } = (await purser.reserveUsd(0.4)).body;
  expect(await fetchSummary(purser)).toMatchObject({ totalUsd: 0, rows: [] });

  clock.advance({ minutes: 16 });
  await purser.runJob("reserveExpiry");
  await purser.worker.rollups.processBacklog();
  expect(await fetchSummary(purser)).toMatchObject({ totalUsd: 0.4, estimatedUsd: 0.4, exactUsd: 0, calls: 1 });

  await purser.settle({ reserveId, inputTokens: 10_000, cachedInputTokens: 8000, outputTokens: 100 });
  const settled = { totalUsd: 0.0038, estimatedUsd: 0, exactUsd: 0.0038, cacheSavingUsd: 0.0072, calls: 1 };
  expect(await fetchSummary(purser, "grain=day")).toMatchObject({ ...settled, rows: [{ period: "2024-07-01" }] });
  await purser.restart();
  await purser.worker.rollups.processBacklog();
  expect(await fetchSummary(purser, "period=yesterday")).toMatchObject(settled);
  expect((await fetchSummary(purser, "period=today")).totalUsd).toBe(0);
});

test("the rollups advance automatically after each batch of bookings", async () => {
  const purser = await startPurser();
  const { admissionController, ledger, agents } = purser.worker;
  const { tokenId } = agents.authenticate(purser.token);
  const links = [{ door: "openai", modelId: "m" }];
  const reserveAndSettle = async (_, index) => {
    await admissionController.reserve({
      kind: "declared",
      agent: "admin",
      tokenId,
      links,
      isChain: false,
      reserveId: `r${index}`,
      inputTokens: 0,
      maxOutputTokens: 1,
    });
    await ledger.settle(`r${index}`, tokenId, { output: 1 });
  };
  await Promise.all(Array.from({ length: 1200 }, reserveAndSettle));
  await waitUntil(async () => (await readRollupCursor(purser.worker)) >= 1000);
  expect(await fetchSummary(purser)).toMatchObject({ calls: 1200, totalUsd: 0.012 });
});

test("dates are parsed in the operator's time zone, and a date in `to` is inclusive", async () => {
  const purser = await startPurser({ bare: true, settings: { timezone: "Europe/Berlin" } });
  await insertCalls(purser.worker, [
    { at: "2024-06-30T21:59:59.999Z", ...withCost(1) },
    { at: "2024-06-30T22:00:00Z", ...withCost(2) },
    { at: "2024-07-31T21:59:59Z", ...withCost(4) },
    { at: "2024-07-31T22:00:00Z", ...withCost(8) },
  ]);
  const fetchTotalUsd = async (query) => (await fetchSummary(purser, query)).totalUsd;
  for (const julyQuery of [
    "from=2024-07-01&to=2024-07-31",
    "from=2024-07&to=2024-07",
    "from=2024/7/1&to=20240731",
    "from=2024-07-01 00:00&to=2024-08-01T00:00:00+02:00",
    `from=${Date.parse("2024-06-30T22:00Z")}&to=2024-07-31t22:00z`,
    `from=${Date.parse("2024-06-30T22:00Z") - 0.5}&to=${Date.parse("2024-07-31T21:59:59Z") + 0.25}`,
    "period=Month",
    "period=month&from=&to=",
  ])
    expect(await fetchTotalUsd(julyQuery), julyQuery).toBe(6);
  expect(await fetchTotalUsd("from=2024-07-01&to=2024-07-31&timezone=UTC")).toBe(12);
});

test("an invalid range or grouping is rejected with the parameter's name", async () => {
  const purser = await startPurser({ bare: true });
  for (const [query, message] of [
    ["from=01/02/2024", /^from: "01\/02\/2024" is not a time/],
    ["to=2024-02-30", /^to: .* is not a valid date/],
    ["from=1719792000", /Unix seconds/],
    ["from=1719792000.25", /Unix seconds/],
    ["from=2024-07-03&to=2024-07-01", /^to: "2024-07-01" is before from/],
    ["period=today&from=2024-07-01", /^period: /],
    ["by=colour", /^by: /],
  ]) {
    const reply = await purser.get(`/routing-spend/summary?${query}`);
    expect(reply).toMatchObject({ status: 422, body: { message: expect.stringMatching(message) } });
  }
});

test("names beyond `top` are aggregated in one row", async () => {
  const purser = await startPurser({ bare: true });
  const at = "2024-07-01T08:00:00Z";
  const flows = Array.from({ length: 1200 }, (_, index) => ({ at, flow: `f${index}`, ...withCost(0.001) }));
  await insertCalls(purser.worker, [...flows, { at, flow: "big", ...withCost(2) }, { at, ...withCost(1) }]);
  await purser.worker.rollups.processBacklog();

  expect((await fetchSummary(purser, "by=flow&top=2")).rows).toMatchObject([
    { name: "big", costUsd: 2 },
    { name: null, costUsd: 1 },
    { name: null, others: true, costUsd: 1.2, calls: 1200 },
  ]);
  expect((await fetchSummary(purser, "by=flow")).rows).toHaveLength(1001);
  expect(listCosts(await fetchSummary(purser, "by=model&flow=big"))).toEqual([["total", "m", 2]]);
});

test("an agent sees only its own spend", async () => {
  const settings = { reports: { subscriptions: [{ name: "Max", usdPerMonth: 100 }] } };
  const purser = await startPurser({ settings });
  const scout = await purser.addAgent("scout");
  await scout.spendUsd(0.25);
  await purser.spendUsd(1);

  const scoutSummary = await fetchSummary(scout, "by=agent");
  expect(listCosts(scoutSummary)).toEqual([["total", "scout", 0.25]]);
  expect(scoutSummary.subscriptions).toBeUndefined();
  expect((await scout.get("/routing-spend/export.csv")).body).not.toContain("admin");
  for (const path of ["summary?agent=admin", "reconciliation", "prices/observed", "prices/drift"])
    expect((await scout.get(`/routing-spend/${path}`)).status, path).toBe(403);
  for (const path of ["prices/refresh", "prices/import", "reconciliation"])
    expect((await scout.post(`/routing-spend/${path}`)).status, path).toBe(403);
});

test("net spend applies discounts, credits and subscriptions, and uses each credit only once", async () => {
  const reports = {
    discounts: [{ door: "openai", percent: 10 }],
    credits: [
      { door: "openai", amountUsd: 20 },
      { door: "openai", amountUsd: 50, expires: "2024-06-30" },
    ],
    subscriptions: [{ name: "Max", usdPerMonth: 31 }],
  };
  const purser = await startPurser({
    bare: true,
    clock: createFakeClock("2024-07-10T12:00:00Z"),
    settings: { reports },
  });
  await insertCalls(purser.worker, [
    { at: "2024-06-30T23:00:00Z", ...withCost(10) },
    { at: "2024-07-01T00:00:00Z", ...withCost(10) },
    { at: "2024-07-05T00:00:00Z", ...withCost(20) },
    { at: "2024-07-05T00:00:00Z", door: "groq", ...withCost(5) },
  ]);

  expect(await fetchSummary(purser, "period=last-month")).toMatchObject({
    totalUsd: 10,
    credits: [
      { expires: "2024-06-30", amountUsd: 9, leftUsd: 41 },
      { amountUsd: 0, leftUsd: 20 },
    ],
    netUsd: 31,
  });
  expect(await fetchSummary(purser, "from=2024-07-02")).toMatchObject({
    totalUsd: 25,
    discounts: [{ amountUsd: 2 }],
    credits: [
      { amountUsd: 0, leftUsd: 0 },
      { amountUsd: 11, leftUsd: 0 },
    ],
    subscriptions: [{ name: "Max", amountUsd: 9 }],
    netUsd: 21,
  });
  expect(await fetchSummary(purser)).toMatchObject({ totalUsd: 45, netUsd: 45 - 4 - 29 + 41 });
});

test("a report and an export in progress finish after the lease holder's tasks have stopped", async () => {
  const purser = await startPurser({ bare: true });
  const { summaries, reportingTask } = purser.worker;
  await insertCalls(purser.worker, [{ at: "2024-07-01T08:00:00Z", ...withCost(2) }]);
  const pages = summaries.streamCsv({});
  await pages.next();
  const summaryJson = summaries.getJson({ top: 1 });

  await reportingTask.stop();
  expect(JSON.parse(String(await summaryJson)).totalUsd).toBe(2);
  expect(String((await pages.next()).value)).toContain(",2.000000000,");
  expect((await pages.next()).done).toBe(true);
});

test("sums beyond 2^53 nano-dollars are exact, in rollups and in pending bookings", async () => {
  const purser = await startPurser({ bare: true });
  const call = { at: "2024-07-01T08:00:00Z", bookings: [{ nanos: 2n ** 53n + 1n }] };
  await insertCalls(purser.worker, [call, call]);
  await purser.worker.rollups.processBacklog();
  await insertCalls(purser.worker, [call]);
  const query = { from: 0, to: 4e12, timeZone: "UTC", grain: "day", top: 1 };
  expect((await purser.worker.summaries.getSummary(query)).total.costNanos).toBe(3n * (2n ** 53n + 1n));
});
