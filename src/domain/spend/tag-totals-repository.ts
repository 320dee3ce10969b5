import { deserializeTags, type Tags } from "../../contracts/tags";
import type { Database } from "../../db/database";
import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import type { Total } from "./totals-repository";

/** While it exists, each value of `tagKey` has a running total in `window`. */
export type TagCounter = Tables["tagCounters"];

export const hasTagCounters = ({ tables }: Queryable): boolean => tables.tagCounters.groupCount > 0;

export function listKeyCounters({ tables }: Queryable, tagKey: string): readonly TagCounter[] {
  return tables.tagCounters.list(tagKey);
}

export const listTagCounters = ({ tables }: Queryable): TagCounter[] => tables.tagCounters.listLoaded();

export function insertTagCounter(transaction: Transaction, fields: Omit<TagCounter, "id">): TagCounter {
  const counter = { id: transaction.allocateId("tagCounters"), ...fields };
  transaction.put("tagCounters", counter);
  return counter;
}

export function updateCounterState(
  transaction: Transaction,
  counter: TagCounter,
  state: "complete" | "deleting",
): void {
  transaction.put("tagCounters", { ...counter, state });
}

export function deleteTagCounter(transaction: Transaction, counter: TagCounter): void {
  transaction.delete("tagCounters", counter);
}

export function prefetchTagTotal({ tables }: Queryable, counterId: number, value: string): void {
  tables.tagTotals.prefetch(counterId, value);
}

/** For a counter that is being created, which has nothing to load. */
export function markTagTotalNew({ tables }: Queryable, counterId: number, value: string): void {
  tables.tagTotals.markEmpty(counterId, value);
}

export function findTagTotal({ tables }: Queryable, counterId: number, value: string): Total | undefined {
  return tables.tagTotals.find(counterId, value);
}

export function upsertTagTotal(transaction: Transaction, row: Tables["tagTotals"]): void {
  transaction.put("tagTotals", row);
}

/** Deletes up to `limit` totals whose window has a serial below `beforeSerial`, and returns their count. */
export function deleteTagTotals(
  transaction: Transaction,
  counterId: number,
  beforeSerial: number,
  limit: number,
): number {
  const rows = transaction.query((database) =>
    database
      .selectFrom("tagTotals")
      .select(["counterId", "value"])
      .where("counterId", "=", counterId)
      .where("serial", "<", beforeSerial)
      .limit(limit)
      .execute(),
  );
  for (const row of rows) transaction.delete("tagTotals", row);
  return rows.length;
}

/** The values that have booked the most, highest first. */
export async function listTopValues(
  database: Database,
  counterId: number,
  serial: number,
  limit: number,
): Promise<string[]> {
  const rows = await database
    .selectFrom("tagTotals")
    .select("value")
    .where("counterId", "=", counterId)
    .where("serial", "=", serial)
    .orderBy("bookedNanos", "desc")
    .limit(limit)
    .execute();
  return rows.map(({ value }) => value);
}

/** The open holds of the paid calls that have tags. */
export function listTaggedHolds(transaction: Transaction): { callId: number; tags: Tags; heldNanos: bigint }[] {
  const rows = transaction.query((database) =>
    database
      .selectFrom("calls")
      .select(["id", "tags", "holdNanos"])
      .where("id", "in", database.selectFrom("openHolds").select("callId"))
      .where("tags", "is not", null)
      .where("keyRef", "is not", null)
      .execute(),
  );
  return rows.map(({ id, tags, holdNanos }) => {
    const { extensionNanos, marginNanos } = transaction.tables.openHolds.find(id)!;
    return { callId: id, tags: deserializeTags(tags)!, heldNanos: holdNanos + extensionNanos + marginNanos };
  });
}

export const getLastBookingId = ({ tables }: Queryable): number => tables.bookings.lastId;
