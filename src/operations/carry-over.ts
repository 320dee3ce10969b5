import { isDeepStrictEqual } from "node:util";
import { buildWeeklyWindow } from "../db/migrations/002-weekly-window";
import type { SqliteFile } from "../db/sqlite-file";
import { type BudgetWindow, type Calendar, CALENDAR_KEY } from "../domain/spend/budget-windows";
import { sumLedgerByTagValue } from "../domain/spend/tag-ledger-repository";
import { writeFileValue } from "./backup-repository";
import {
  type BookingRow,
  type CallRow,
  deleteAllTotals,
  deleteOpenHoldRow,
  findOpenHoldRow,
  findRow,
  findTokenHash,
  getIdentity,
  hasReserveId,
  insertRow,
  insertTagTotal,
  insertTotal,
  iterateRows,
  listBookingRows,
  readLastCallId,
} from "./carry-over-repository";
import { aggregateLedger } from "./verify";
import { listCompleteCounters, readCalendar } from "./verify-repository";

/** The id of the last row up to which `table` is the same in both databases. */
function findLastCommonId(restored: SqliteFile, replaced: SqliteFile, table: "calls" | "bookings"): bigint {
  let lastCommonId = 0n;
  for (const row of iterateRows<CallRow | BookingRow>(replaced, table, 0n)) {
    const restoredRow = findRow(restored, table, row.id);
    if (!restoredRow || getIdentity(table, restoredRow) !== getIdentity(table, row)) break;
    lastCommonId = row.id;
  }
  return lastCommonId;
}

/** The id in the restored database of a price point of `replaced`. A copied one does not become a current price. */
function copyPricePoint(restored: SqliteFile, replaced: SqliteFile, priceId: bigint): bigint {
  const pricePoint = findRow(replaced, "price_points", priceId)!;
  if (isDeepStrictEqual(findRow(restored, "price_points", priceId), pricePoint)) return priceId;
  return insertRow(restored, "price_points", pricePoint);
}

/** The id of a token that the backup lacks will be given to another agent, which must not own the call. */
function canKeepTokenId(restored: SqliteFile, replaced: SqliteFile, { token_id, reserve_id }: CallRow): boolean {
  if (token_id === null || findTokenHash(replaced, token_id) !== findTokenHash(restored, token_id)) return false;
  return reserve_id === null || !hasReserveId(restored, reserve_id, token_id);
}

/** Appends the calls that the backup lacks. Returns the restored id of each call of `replaced` after `lastCommonId`. */
function copyCalls(restored: SqliteFile, replaced: SqliteFile, lastCommonId: bigint): Map<bigint, bigint> {
  // An earlier restore may have copied some of them already, under other ids.
  const idsByIdentity = new Map<string, bigint[]>();
  for (const call of iterateRows<CallRow>(restored, "calls", lastCommonId)) {
    const identity = getIdentity("calls", call);
    idsByIdentity.set(identity, [...(idsByIdentity.get(identity) ?? []), call.id]);
  }

  const restoredPriceIds = new Map<bigint | null, bigint | null>([[null, null]]);
  const copyCall = (call: CallRow): bigint => {
    if (!restoredPriceIds.has(call.price_id))
      restoredPriceIds.set(call.price_id, copyPricePoint(restored, replaced, call.price_id!));
    const callId = insertRow(restored, "calls", {
      ...call,
      price_id: restoredPriceIds.get(call.price_id),
      token_id: canKeepTokenId(restored, replaced, call) ? call.token_id : null,
    });
    const openHold = findOpenHoldRow(replaced, call.id);
    if (openHold) insertRow(restored, "open_holds", { ...openHold, call_id: callId });
    return callId;
  };

  const restoredIds = new Map<bigint, bigint>();
  for (const call of iterateRows<CallRow>(replaced, "calls", lastCommonId))
    restoredIds.set(call.id, idsByIdentity.get(getIdentity("calls", call))?.shift() ?? copyCall(call));
  return restoredIds;
}

/** Appends each booking that continues its call's history in the backup, such as the settlement of an open hold. */
function copyBookings(restored: SqliteFile, replaced: SqliteFile, restoredIds: Map<bigint, bigint>): void {
  const listCosts = (bookings: BookingRow[]): bigint[] => bookings.map(({ cost_nanos }) => cost_nanos);
  const lastCommonId = findLastCommonId(restored, replaced, "bookings");
  for (const booking of iterateRows<BookingRow>(replaced, "bookings", lastCommonId)) {
    const callId = restoredIds.get(booking.call_id) ?? booking.call_id;
    const earlierBookings = listBookingRows(replaced, booking.call_id).filter(({ id }) => id < booking.id);
    if (!isDeepStrictEqual(listCosts(earlierBookings), listCosts(listBookingRows(restored, callId)))) continue;
    deleteOpenHoldRow(restored, callId);
    insertRow(restored, "bookings", { ...booking, call_id: callId });
  }
}

/** Takes each window of `replaced` that started after the backup's, so that a copied call counts in its own window. */
async function mergeCalendars(
  restored: SqliteFile,
  replacedCalendar: Calendar,
  restoredIds: Map<bigint, bigint>,
): Promise<Calendar> {
  const restoredCalendar = await readCalendar(restored.database);
  const windows = replacedCalendar.windows.map((window, index): BudgetWindow => {
    const restoredWindow = restoredCalendar?.windows[index];
    if (restoredWindow && (window.name === "lifetime" || window.startsAt <= restoredWindow.startsAt))
      return restoredWindow;
    const restoredId = restoredIds.get(BigInt(window.firstCallId));
    const firstCallId = Number(restoredId ?? Math.min(window.firstCallId, readLastCallId(restored) + 1));
    return { ...window, serial: (restoredWindow?.serial ?? 0) + 1, firstCallId };
  });
  return { zone: (restoredCalendar ?? replacedCalendar).zone, windows };
}

async function rebuildTotals(restored: SqliteFile, windows: readonly BudgetWindow[]): Promise<void> {
  deleteAllTotals(restored);
  for (const window of windows)
    for (const [scope, amounts] of await aggregateLedger(restored.database, window.firstCallId))
      insertTotal(restored, scope, window, amounts);
  for (const { id, tagKey, window: windowName } of await listCompleteCounters(restored.database)) {
    const window = windows.find(({ name }) => name === windowName)!;
    const amountsByValue = await sumLedgerByTagValue(restored.database, { tagKey, firstCallId: window.firstCallId });
    for (const [value, amounts] of amountsByValue) insertTagTotal(restored, id, value, window, amounts);
  }
}

/** `replaced` may have format 1, which has no weekly window. */
async function readReplacedCalendar(replaced: SqliteFile): Promise<Calendar | undefined> {
  const calendar = await readCalendar(replaced.database);
  if (!calendar || calendar.windows.some(({ name }) => name === "weekly")) return calendar;
  const { zone, windows } = calendar;
  const weeklyWindow = buildWeeklyWindow(replaced.db, zone, windows[1]!) as BudgetWindow;
  return { zone, windows: [...windows.slice(0, 2), weeklyWindow, ...windows.slice(2)] };
}

/** Appends to the restored ledger what only the ledger of `replaced` has, so that the caps still count that spend. */
export async function carryOverSpend(restored: SqliteFile, replaced: SqliteFile): Promise<void> {
  const replacedCalendar = await readReplacedCalendar(replaced);
  if (!replacedCalendar || readLastCallId(replaced) === 0) return;
  const restoredIds = copyCalls(restored, replaced, findLastCommonId(restored, replaced, "calls"));
  copyBookings(restored, replaced, restoredIds);
  const calendar = await mergeCalendars(restored, replacedCalendar, restoredIds);
  writeFileValue(restored, CALENDAR_KEY, calendar);
  await rebuildTotals(restored, calendar.windows);
}
