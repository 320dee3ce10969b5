import fc from "fast-check";
import { expect, test } from "vitest";
import { startPurser } from "../support/purser";
import { fetchSummary, insertCalls, withCost } from "./support";

const at = "2024-07-01T08:00:00Z";
const DAY_MS = 86_400_000;
const CUSTOMERS = ["acme", "Acme", 'a"b\\', "Zoë 🙂", "17", undefined];
const GROUPINGS = ["tag:customer", "tag:app.env", "model", "agent", "flow"];
const ZONE_OFFSETS_MS = { UTC: 0, "Asia/Kathmandu": 20_700_000, "Pacific/Honolulu": -36_000_000 };

const timeArbitrary = fc
  .tuple(
    fc.constantFrom(-40, -20, -1, 0, 10, 30, 31, 45),
    fc.integer({ min: 0, max: 11 }),
    fc.constantFrom(0, 1, 450_000),
  )
  .map(([day, step, offsetMs]) => Date.parse("2024-07-01") + day * DAY_MS + step * 7_200_000 + offsetMs);

const callArbitrary = fc.record({
  at: timeArbitrary,
  model: fc.constantFrom("m", "n"),
  agent: fc.constantFrom("scout", "coder"),
  flow: fc.constantFrom(null, "f1", "f2"),
  tags: fc.record({ "app.env": fc.constantFrom("prod", undefined), customer: fc.constantFrom(...CUSTOMERS) }),
  bookings: fc.array(fc.record({ nanos: fc.integer({ min: 0, max: 40 }) }), { minLength: 1, maxLength: 2 }),
});

const selectionArbitrary = fc.record({
  bounds: fc.oneof(
    fc.constant([0, Date.parse("2030-01-01")]),
    fc.tuple(timeArbitrary, timeArbitrary).map((times) => times.sort((first, second) => first - second)),
  ),
  filters: fc.oneof(
    fc.constant([]),
    fc.uniqueArray(
      fc.constantFrom(
        ...CUSTOMERS.map((value) => ["tag:customer", value ?? ""]),
        ["tag:app.env", "prod"],
        ["model", "n"],
        ["agent", "scout"],
        ["flow", "f1"],
        ["flow", ""],
      ),
      { maxLength: 2, selector: ([grouping]) => grouping },
    ),
  ),
});

const getName = (call, grouping) =>
  (grouping.startsWith("tag:") ? call.tags[grouping.slice(4)] : call[grouping]) ?? null;
const getCostNanos = ({ bookings }) => bookings.at(-1).nanos;

function selectCalls(calls, { bounds: [from, to], filters }) {
  return calls.filter(
    (call) =>
      call.at >= from && call.at < to && filters.every(([name, value]) => (getName(call, name) ?? "") === value),
  );
}

function buildQueryString({ bounds: [from, to], filters }, parameters) {
  return new URLSearchParams([
    ...Object.entries({ from, to, ...parameters }).filter(([, value]) => value !== undefined),
    ...filters.map(([name, value]) => (name.startsWith("tag:") ? ["tag", `${name.slice(4)}=${value}`] : [name, value])),
  ]).toString();
}

/** A ledger with merged segments, segments that are not merged, an abandoned batch, and pending corrections. */
async function startWithMixedLedger() {
  const purser = await startPurser();
  const { worker } = purser;
  const calls = fc.sample(callArbitrary, 600).map((call, index) => ({ ...call, seq: index + 1 }));
  await insertCalls(worker, calls.slice(0, 300));
  await Promise.all([worker.rollups.processBacklog(), worker.tagRollups.processBacklog()]);

  const { writeAsLeaseHolder } = worker.store;
  const aggregateUntil = async (shouldStop) => {
    worker.store.writeAsLeaseHolder = async (operation) => {
      const result = await writeAsLeaseHolder.call(worker.store, operation);
      if (shouldStop()) void worker.tagRollups.stop();
      return result;
    };
    await worker.tagRollups.processBacklog();
    worker.store.writeAsLeaseHolder = writeAsLeaseHolder;
  };
  await insertCalls(worker, calls.slice(300, 500));
  await aggregateUntil(() => worker.store.tables.tagCursor.find(1).bookingId === worker.store.tables.bookings.lastId);
  await insertCalls(worker, calls.slice(500));
  expect(worker.store.tables.tagCursor.find(1).mergedSegmentId).toBeLessThan(worker.store.tables.tagSegments.lastId);
  return { purser, calls, aggregateUntil };
}

test("summaries by tag equal the ledger, whichever bookings are aggregated", async () => {
  const { purser, calls } = await startWithMixedLedger();
  const { tagRollups, store, calls: storedCalls, ledger } = purser.worker;
  const expectExactSummaries = (numRuns) =>
    fc.assert(
      fc.asyncProperty(
        selectionArbitrary,
        fc.oneof(fc.constant(["tag:customer"]), fc.uniqueArray(fc.constantFrom(...GROUPINGS), { maxLength: 2 })),
        fc.constantFrom("total", "month", "day"),
        fc.constantFrom(...Object.keys(ZONE_OFFSETS_MS)),
        async (selection, [by, thenBy], grain, timezone) => {
          const expectedSums = {};
          for (const call of selectCalls(calls, selection)) {
            const date = new Date(call.at + ZONE_OFFSETS_MS[timezone]).toISOString();
            const period = { total: "total", month: date.slice(0, 7), day: date.slice(0, 10) }[grain];
            const key = JSON.stringify([period, by && getName(call, by), thenBy && getName(call, thenBy)]);
            const [callCount, costNanos] = expectedSums[key] ?? [0, 0];
            expectedSums[key] = [callCount + 1, costNanos + getCostNanos(call)];
          }
          const { rows } = await fetchSummary(purser, buildQueryString(selection, { by, thenBy, grain, timezone }));
          const sums = rows.map((row) => [
            JSON.stringify([row.period, row.name, row.thenName]),
            [row.calls, Math.round(row.costUsd * 1e9)],
          ]);
          expect(sums.sort()).toEqual(Object.entries(expectedSums).sort());
        },
      ),
      { numRuns, endOnFailure: true },
    );

  for (const call of calls.slice(0, 20)) {
    await store.write((transaction) => ledger.correct(transaction, storedCalls.findById(call.seq), 1000n));
    call.bookings.push({ nanos: 1000 });
  }
  await expectExactSummaries(80);
  tagRollups.start();
  await tagRollups.processBacklog();
  expect(store.tables.tagCursor.find(1).bookingId).toBe(store.tables.bookings.lastId);
  await expectExactSummaries(40);
}, 120_000);

test("the rows of an abandoned batch are ignored, and then replaced", async () => {
  const { purser, calls, aggregateUntil } = await startWithMixedLedger();
  const { tagRollups, store } = purser.worker;
  const expectedCount = calls.filter(({ tags }) => tags.customer === "acme").length;
  tagRollups.start();
  await aggregateUntil(() => true);
  const unlistedRows = store.database.selectFrom("tagRollups").where("segmentId", ">", store.tables.tagSegments.lastId);
  expect(await unlistedRows.selectAll().execute()).not.toEqual([]);
  expect((await fetchSummary(purser, "tag=customer=acme")).calls).toBe(expectedCount);

  tagRollups.start();
  await tagRollups.processBacklog();
  expect(store.tables.tagCursor.find(1).bookingId).toBe(store.tables.bookings.lastId);
  expect((await fetchSummary(purser, "tag=customer=acme")).calls).toBe(expectedCount);
});

test("pages of filtered calls are complete and in order, by time and by cost", async () => {
  const { purser, calls } = await startWithMixedLedger();
  await fc.assert(
    fc.asyncProperty(selectionArbitrary, fc.constantFrom("time", "cost"), async (selection, sort) => {
      const expectedSeqs = selectCalls(calls, selection)
        .sort(
          (first, second) => (sort === "cost" && getCostNanos(second) - getCostNanos(first)) || second.seq - first.seq,
        )
        .map(({ seq }) => seq);
      const seqs = [];
      for (const limit of [3, 20]) {
        const query = buildQueryString(selection, { sort, limit, beforeSeq: seqs.at(-1) });
        seqs.push(...(await purser.get(`/routing-spend/calls?${query}`)).body.calls.map(({ seq }) => seq));
      }
      expect(seqs).toEqual(expectedSeqs.slice(0, 23));
    }),
    { numRuns: 40, endOnFailure: true },
  );
}, 120_000);

test("calls without the tag keep their own row beyond top, and the rows add up to the total", async () => {
  const purser = await startPurser({ bare: true });
  await insertCalls(purser.worker, [
    { at, model: "m", tags: { customer: "acme" }, ...withCost(3) },
    { at, model: "n", tags: { customer: "acme" }, ...withCost(4) },
    { at, model: "m", tags: { customer: "b" }, ...withCost(5) },
    { at, model: "m", tags: { customer: "c" }, ...withCost(2) },
    { at, model: "m", ...withCost(1) },
  ]);
  const summary = await fetchSummary(purser, "by=tag:Customer&thenBy=model&top=1");
  expect(summary).toMatchObject({ by: "tag:customer", thenBy: "model", totalUsd: 15 });
  expect(summary.rows.map(({ name, thenName, others, costUsd }) => [name, thenName, others, costUsd])).toEqual([
    ["acme", "n", undefined, 4],
    ["acme", "m", undefined, 3],
    [null, "m", undefined, 1],
    [null, "m", true, 7],
  ]);
  expect((await fetchSummary(purser, "by=tag:customer&top=1")).rows.map(({ costUsd }) => costUsd)).toEqual([7, 1, 7]);
});

test("an agent sees only its own calls, tags and goals", async () => {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout");
  const createFlow = async (api, goal) =>
    (await api.post("/flows", { ownerKey: "owner", idempotencyKey: goal, goal })).body.flowId;
  const [ownFlow, otherFlow] = [await createFlow(scout, "Find leads"), await createFlow(purser, "Private")];
  await insertCalls(purser.worker, [
    { at, agent: "scout", flow: ownFlow, tags: { customer: "acme" }, ...withCost(2) },
    { at, agent: "scout", flow: otherFlow, tags: { customer: "acme" }, ...withCost(1) },
    { at, agent: "coder", tags: { customer: "secret" }, ...withCost(9) },
  ]);
  const listGoals = async (api) => (await fetchSummary(api, "by=flow&agent=scout")).rows.map(({ goal }) => goal);

  expect(await listGoals(purser)).toEqual(["Find leads", "Private"]);
  expect(await listGoals(scout)).toEqual(["Find leads", undefined]);
  expect((await fetchSummary(scout, "by=tag:customer")).rows).toMatchObject([{ name: "acme", costUsd: 3 }]);
  expect((await scout.get("/routing-spend/calls?tag=customer=secret")).body.calls).toEqual([]);
  expect((await scout.get("/routing-spend/calls?sort=cost&agent=coder")).body.calls).toMatchObject([
    { seq: 1 },
    { seq: 2 },
  ]);
  expect((await scout.get("/routing-spend/calls?sort=cost&beforeSeq=3")).body.message).toContain("no call found");
});

test("a filtered list includes an open call at its hold", async () => {
  const purser = await startPurser();
  await purser.spendUsd(0.01);
  const request = { door: "openai", modelId: "m", inputTokens: 0, maxOutputTokens: 5000, tags: { customer: "acme" } };
  await purser.post("/routing-spend/reserve", request);
  for (const query of ["sort=cost&limit=1", "tag=customer=acme"]) {
    const { calls } = (await purser.get(`/routing-spend/calls?${query}`)).body;
    expect(calls).toMatchObject([{ state: "open", costUsd: 0.05, tags: { customer: "acme" }, cacheWriteTokens: 0 }]);
  }
});

test("an invalid grouping or tag filter gets an error that names it", async () => {
  const purser = await startPurser({ bare: true });
  for (const [query, message] of [
    ["by=customer", /^by: must be one of .*tag:KEY/],
    ["by=tag:", /^by: tag "" must have a key/],
    ["thenBy=model", /^thenBy: "model" is a second grouping/],
    ["tag=customer", /^tag: tag "customer" must have the form KEY=VALUE/],
  ])
    expect((await purser.get(`/routing-spend/summary?${query}`)).body.message).toMatch(message);
});
