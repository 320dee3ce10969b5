import { expect, test } from "vitest";
import { verifyLedger } from "../../../src/operations/verify";
import { MODEL_M } from "../../support/api";
import { startPurser } from "../../support/purser";

test("cachedInputTokens is a subset of inputTokens, billed at the cached rate", async () => {
  const purser = await startPurser();
  const { reserveId } = (await purser.reserve({ inputTokens: 10_000 })).body;

  expect((await purser.settle({ reserveId, inputTokens: 5, cachedInputTokens: 6 })).body.field).toBe(
    "cachedInputTokens",
  );
  const { body } = await purser.settle({ reserveId, inputTokens: 10_000, cachedInputTokens: 8000, outputTokens: 100 });

  expect(body).toEqual({ costUsd: 0.0038 });
  expect(await purser.getBudget()).toMatchObject({ heldUsd: 0, windows: { daily: { committedUsd: 0.0038 } } });
});

test("a booking is rounded up to the nano-dollar once, not once for each line item", async () => {
  const purser = await startPurser({ points: [{ modelId: "m", inPerMtok: 0.0012, outPerMtok: 0.0012 }] });
  const { reserveId } = (await purser.reserve()).body;
  expect((await purser.settle({ reserveId, inputTokens: 1, outputTokens: 1 })).body.costUsd).toBe(3e-9);
});

test("an expired hold is booked in full, and a late settle corrects it once", async () => {
  const purser = await startPurser();
  const { reserveId } = (await purser.reserveUsd(0.4)).body;

  await purser.restart(() => purser.clock.advance({ minutes: 14 }));
  await purser.runJob("reserveExpiry");
  expect((await purser.findCall(reserveId)).state).toBe("open");
  purser.clock.advance({ minutes: 2 });
  await purser.runJob("reserveExpiry");
  await purser.runJob("reserveExpiry");
  expect(await purser.findCall(reserveId)).toMatchObject({ state: "expired", costUsd: 0.4, estimated: true });
  expect(await purser.getBudget()).toMatchObject({ heldUsd: 0, windows: { daily: { committedUsd: 0.4 } } });

  expect((await purser.settle({ reserveId, outputTokens: 25_000 })).body.costUsd).toBe(0.25);
  expect((await purser.settle({ reserveId, outputTokens: 99_000 })).body.costUsd).toBe(0.25);
  expect(await purser.findCall(reserveId)).toMatchObject({ state: "settled", costUsd: 0.25, estimated: false });
  expect((await purser.getBudget()).windows.daily.committedUsd).toBe(0.25);
});

test("a backlog of expired holds larger than one batch is booked in one run", async () => {
  const purser = await startPurser();
  for (let batchIndex = 0; batchIndex < 9; batchIndex++)
    await Promise.all(Array.from({ length: 50 }, () => purser.reserveUsd(0.01)));
  purser.clock.advance({ minutes: 16 });
  await purser.runJob("reserveExpiry");
  expect(await purser.getBudget()).toMatchObject({ heldUsd: 0, windows: { daily: { committedUsd: 4.5 } } });
});

test("a settle uses the prices that applied at admission", async () => {
  const purser = await startPurser();
  const { reserveId } = (await purser.reserve()).body;
  await purser.apply({ action: "price-set", door: "openai", points: [{ ...MODEL_M, outPerMtok: 1 }] });
  await purser.restart();
  expect((await purser.settle({ reserveId, outputTokens: 1000 })).body.costUsd).toBe(0.01);
});

test("a cost above its hold is booked in full, even above the cap, and raises alerts", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  const { reserveId } = (await purser.reserveUsd(0.1)).body;

  await purser.settle({ reserveId, outputTokens: 150_000 });

  expect((await purser.getBudget()).windows.daily.committedUsd).toBe(1.5);
  expect(purser.listAlerts("overrun")[0].text).toContain("held $0.10 and cost $1.50");
  expect(purser.listAlerts("cap-passed")).toMatchObject([{ urgent: true }]);
});

test("a release frees a hold, but a settle before or after it takes precedence", async () => {
  const purser = await startPurser();
  const releaseHold = (reserveId) => purser.post("/routing-spend/release", { reserveId });
  const { reserveId } = (await purser.reserveUsd(0.5)).body;

  expect((await releaseHold(reserveId)).body).toEqual({ costUsd: 0 });
  expect((await releaseHold(reserveId)).body).toEqual({ costUsd: 0 });
  expect((await purser.getBudget()).windows.daily.committedUsd).toBe(0);
  expect((await purser.settle({ reserveId, outputTokens: 1000 })).body.costUsd).toBe(0.01);
  expect((await releaseHold(reserveId)).status).toBe(409);
  expect((await purser.getBudget()).windows.daily.committedUsd).toBe(0.01);
});

test("a correction takes precedence over a late settle", async () => {
  const purser = await startPurser();
  const { reserveId } = (await purser.reserveUsd(0.4)).body;
  const correction = { action: "correct", reserveId, costUsd: 0.15, reason: "as invoiced" };
  expect((await purser.renderPlan(correction)).body.message).toContain("still open");
  purser.clock.advance({ minutes: 16 });
  await purser.runJob("reserveExpiry");

  const { renderedText } = await purser.apply(correction);

  expect(renderedText).toContain("$0.40 (estimated) → $0.15");
  expect((await purser.settle({ reserveId, outputTokens: 1 })).body.costUsd).toBe(0.15);
  expect(await verifyLedger(purser.worker.store.database)).toMatchObject({ ok: true, bookedUsd: 0.15 });
});

test.each(["calls", "bookings", "price_points", "caps_log"])(
  "the database rejects updates and deletes in %s",
  async (table) => {
    const purser = await startPurser();
    await purser.spendUsd(0.1);
    for (const sql of [`DELETE FROM ${table}`, `UPDATE ${table} SET id = id + 100`]) {
      const write = purser.worker.store.write((transaction) => transaction.execute("calls", { sql, parameters: [] }));
      await expect(write).rejects.toThrow("append-only");
    }
  },
);

test("calls are listed newest first, with pagination", async () => {
  const purser = await startPurser();
  const reserveIds = [await purser.spendUsd(0.1), await purser.spendUsd(0.2), await purser.spendUsd(0.3)];
  const listPageIds = async (query) =>
    (await purser.get(`/routing-spend/calls?${query}`)).body.calls.map(({ reserveId }) => reserveId);

  expect(await listPageIds("limit=2")).toEqual([reserveIds[2], reserveIds[1]]);
  expect(await listPageIds(`limit=2&before=${reserveIds[1]}`)).toEqual([reserveIds[0]]);
  expect((await purser.get("/routing-spend/calls?limit=many")).body.field).toBe("limit");
});

test("expired holds are booked oldest first, also after a rollback has reordered them in memory", async () => {
  const purser = await startPurser();
  const { store, ledger } = purser.worker;
  for (const reserveId of ["a", "b", "c"]) await purser.reserve({ reserveId });
  await store.write((transaction) => transaction.runAndRollBack(() => transaction.delete("openHolds", { callId: 1 })));
  purser.clock.advance({ days: 1 });

  expect(await ledger.bookExpiredHolds({ limit: 2 })).toBe(2);

  expect(store.tables.openHolds.listLoaded().map(({ callId }) => callId)).toEqual([3]);
});
