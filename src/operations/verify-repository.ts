import { sql } from "kysely";
import type { Database } from "../db/database";
import { type BudgetWindow, type Calendar, CALENDAR_KEY } from "../domain/spend/budget-windows";
import type { Spender } from "../domain/spend/scope";
import type { TagCounter } from "../domain/spend/tag-totals-repository";

export interface LedgerAmounts {
  bookedNanos: bigint;
  heldNanos: bigint;
}

/** PostgreSQL has no equivalent that a client can run. */
export async function listIntegrityErrors(database: Database): Promise<string[]> {
  if (database.dialect !== "sqlite") return [];
  const { rows } = await sql<{ quickCheck: string }>`PRAGMA quick_check`.execute(database);
  return rows.map(({ quickCheck }) => quickCheck).filter((line) => line !== "ok");
}

export async function readCalendar(database: Database): Promise<Calendar | undefined> {
  const [row] = await database.selectFrom("storedValues").select("json").where("name", "=", CALENDAR_KEY).execute();
  return row && (JSON.parse(row.json) as Calendar);
}

export async function countCalls(database: Database): Promise<number> {
  const [row] = await database
    .selectFrom("calls")
    .select(sql<number>`count(*)`.as("callCount"))
    .execute();
  return row!.callCount;
}

/** Counts the calls that have both an open hold and a booking, or neither. */
export async function countInconsistentCalls(database: Database): Promise<number> {
  // PostgreSQL turns EXISTS into a join only when it is a top-level condition, so the two cases are counted separately.
  const isOpen = sql`EXISTS (SELECT 1 FROM open_holds WHERE call_id = calls.id)`;
  const isBooked = sql`EXISTS (SELECT 1 FROM bookings WHERE call_id = calls.id)`;
  const { rows } = await sql<{ callCount: number }>`SELECT
    (SELECT count(*) FROM calls WHERE id IN (SELECT call_id FROM open_holds) AND ${isBooked}) +
    (SELECT count(*) FROM calls WHERE NOT ${isBooked} AND NOT ${isOpen}) AS call_count`.execute(database);
  return rows[0]!.callCount;
}

/** Sums the calls from `firstCallId` on, for each combination of agent, key, flow and child token. */
export function listAmountsBySpender(database: Database, firstCallId: number): Promise<(Spender & LedgerAmounts)[]> {
  const heldNanos = sql`hold_nanos + coalesce(extension_nanos + margin_nanos, 0)`;
  return database
    .selectFrom("calls")
    .leftJoin("bookings", "bookings.callId", "calls.id")
    .leftJoin("openHolds", "openHolds.callId", "calls.id")
    .select([
      "agent",
      "keyRef",
      "flowId",
      "childTokenId",
      sql<bigint>`coalesce(sum(cost_nanos), 0)`.as("bookedNanos"),
      sql<bigint>`sum(CASE WHEN bookings.id IS NULL THEN ${heldNanos} ELSE 0 END)`.as("heldNanos"),
    ])
    .where("calls.id", ">=", firstCallId)
    .groupBy(["agent", "keyRef", "flowId", "childTokenId"])
    .execute();
}

export async function readTotalsByScope(database: Database, window: BudgetWindow): Promise<Map<string, LedgerAmounts>> {
  const rows = await database
    .selectFrom("totals")
    .select(["scope", "bookedNanos", "heldNanos"])
    .where("window", "=", window.name)
    .where("serial", "=", window.serial)
    .execute();
  return new Map(rows.map((row) => [row.scope, row]));
}

/** A counter in another state has totals that no cap reads. */
export function listCompleteCounters(database: Database): Promise<TagCounter[]> {
  return database.selectFrom("tagCounters").selectAll().where("state", "=", "complete").execute();
}

export async function readTagTotalsByValue(
  database: Database,
  counter: TagCounter,
  window: BudgetWindow,
): Promise<Map<string, LedgerAmounts>> {
  const rows = await database
    .selectFrom("tagTotals")
    .select(["value", "bookedNanos", "heldNanos"])
    .where("counterId", "=", counter.id)
    .where("serial", "=", window.serial)
    .execute();
  return new Map(rows.map((row) => [row.value, row]));
}
