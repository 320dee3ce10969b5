import type { CapsLogEntry } from "../../contracts/budgets";
import type { Database } from "../../db/database";
import type { Transaction } from "../../db/transaction";

/** Returns the id of the new entry. */
export function insertCapsLogEntry(transaction: Transaction, entry: Omit<CapsLogEntry, "id">): number {
  const id = transaction.allocateId("capsLog");
  transaction.put("capsLog", { id, ...entry });
  return id;
}

/** Newest first. */
export function listCapsLogEntries(database: Database, beforeId: number, limit: number): Promise<CapsLogEntry[]> {
  return database
    .selectFrom("capsLog")
    .selectAll()
    .where("id", "<", beforeId)
    .orderBy("id", "desc")
    .limit(limit)
    .execute();
}
