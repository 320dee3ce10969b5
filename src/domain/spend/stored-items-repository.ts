import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";

/** `callId` is the call that produced it. `tokenCount` is an upper bound on the input that a reference to it adds. */
export type StoredItemRecord = Tables["storedItems"];

export function prefetchStoredItem({ tables }: Queryable, id: string): void {
  tables.storedItems.prefetch(id);
}

export function findStoredItem({ tables }: Queryable, id: string, now: number): StoredItemRecord | undefined {
  const item = tables.storedItems.find(id);
  return item && item.expiresAt > now ? item : undefined;
}

export function replaceStoredItem(transaction: Transaction, item: StoredItemRecord): void {
  transaction.put("storedItems", item);
}

export function deleteExpiredStoredItems(transaction: Transaction, now: number, limit: number): void {
  transaction.execute("storedItems", {
    sql: "DELETE FROM stored_items WHERE id IN (SELECT id FROM stored_items WHERE expires_at <= ? ORDER BY expires_at LIMIT ?)",
    parameters: [now, limit],
  });
}
