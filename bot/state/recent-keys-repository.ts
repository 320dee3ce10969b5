import type { Queryable } from "../../src/db/queryable";
import type { Transaction } from "../../src/db/transaction";

/** Far more updates than Telegram can redeliver, and more buttons than an operator scrolls back through. */
export const MAX_RECENT_KEYS = 10_000;

/** Evicting scans the table, so it is done once for this many inserts. */
const EVICTION_INTERVAL = 100;

type RecentKeysTable = "chatSeen" | "chatButtons";

export function findRecentValue({ tables }: Queryable, table: RecentKeysTable, key: string): string | undefined {
  const row = tables[table].find(key);
  return row && row.id > tables[table].lastId - MAX_RECENT_KEYS ? row.value : undefined;
}

/** Keeps the newest `MAX_RECENT_KEYS` rows. Eviction is by count, not by age, so a clock jump evicts nothing. */
export function insertRecentKey(transaction: Transaction, table: RecentKeysTable, key: string, value = ""): void {
  const id = transaction.allocateId(table);
  transaction.put(table, { id, key, value });
  if (id % EVICTION_INTERVAL !== 0) return;
  for (const row of transaction.tables[table].listLoaded())
    if (row.id <= id - MAX_RECENT_KEYS) transaction.delete(table, row);
}
