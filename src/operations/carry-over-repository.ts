import type { SqliteFile } from "../db/sqlite-file";
import type { BudgetWindow } from "../domain/spend/budget-windows";
import type { LedgerAmounts } from "./verify-repository";

// Rows are copied with whichever columns they have, because the replaced database may have an earlier format.
export type Row = Record<string, unknown>;

export interface CallRow extends Row {
  id: bigint;
  price_id: bigint | null;
  token_id: bigint | null;
  reserve_id: string | null;
}

export interface BookingRow extends Row {
  id: bigint;
  call_id: bigint;
  cost_nanos: bigint;
}

/** The columns that identify a row in any copy of a ledger, where its id may differ. */
const IDENTITY_COLUMNS = {
  calls: ["admitted_at", "door", "model_id", "agent", "hold_nanos"],
  bookings: ["call_id", "kind", "booked_at", "cost_nanos"],
};

type LedgerTable = keyof typeof IDENTITY_COLUMNS;

export const getIdentity = (table: LedgerTable, row: Row): string =>
  IDENTITY_COLUMNS[table].map((column) => row[column]).join("\n");

/** The rows of `table` after `afterId`, in id order. */
export function iterateRows<Result extends Row>(
  file: SqliteFile,
  table: LedgerTable,
  afterId: bigint,
): IterableIterator<Result> {
  return file.prepare<Result>(`SELECT * FROM ${table} WHERE id > ? ORDER BY id`).iterate(afterId);
}

export function findRow(file: SqliteFile, table: LedgerTable | "price_points", id: bigint): Row | undefined {
  return file.prepare<Row>(`SELECT * FROM ${table} WHERE id = ?`).get(id);
}

export function findOpenHoldRow(file: SqliteFile, callId: bigint): Row | undefined {
  return file.prepare<Row>("SELECT * FROM open_holds WHERE call_id = ?").get(callId);
}

export function listBookingRows(file: SqliteFile, callId: bigint): BookingRow[] {
  return file.prepare<BookingRow>("SELECT * FROM bookings WHERE call_id = ? ORDER BY id").all(callId);
}

export function findTokenHash(file: SqliteFile, tokenId: bigint): string | undefined {
  return file.readValue("SELECT token_hash FROM agents WHERE token_id = ?", tokenId);
}

/** Inserts `row` without its `id`, and returns the new id. */
export function insertRow(
  file: SqliteFile,
  table: LedgerTable | "price_points" | "open_holds",
  { id, ...row }: Row,
): bigint {
  const columns = Object.keys(row).map((column) => `"${column}"`);
  const sql = `INSERT INTO ${table} (${columns.join()}) VALUES (${columns.map(() => "?").join()})`;
  return BigInt(file.prepare(sql).run(Object.values(row)).lastInsertRowid);
}

export function deleteAllTotals(file: SqliteFile): void {
  file.db.exec("DELETE FROM totals; DELETE FROM tag_totals");
}

export function insertTagTotal(
  file: SqliteFile,
  counterId: number,
  value: string,
  window: BudgetWindow,
  amounts: LedgerAmounts,
): void {
  file
    .prepare("INSERT INTO tag_totals (counter_id, value, serial, booked_nanos, held_nanos) VALUES (?, ?, ?, ?, ?)")
    .run(counterId, value, window.serial, amounts.bookedNanos, amounts.heldNanos);
}

export function insertTotal(file: SqliteFile, scope: string, window: BudgetWindow, amounts: LedgerAmounts): void {
  file
    .prepare("INSERT INTO totals (scope, window, serial, booked_nanos, held_nanos) VALUES (?, ?, ?, ?, ?)")
    .run(scope, window.name, window.serial, amounts.bookedNanos, amounts.heldNanos);
}

export function deleteOpenHoldRow(file: SqliteFile, callId: bigint): void {
  file.prepare("DELETE FROM open_holds WHERE call_id = ?").run(callId);
}

export function hasReserveId(file: SqliteFile, reserveId: string, tokenId: bigint): boolean {
  return file.readValue("SELECT id FROM calls WHERE reserve_id = ? AND token_id = ?", reserveId, tokenId) !== undefined;
}

/** Returns 0 if there are no calls. */
export function readLastCallId(file: SqliteFile): number {
  return Number(file.readValue("SELECT coalesce(max(id), 0) FROM calls"));
}
