import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";

export interface PinAttempts {
  /** Consecutive wrong PINs since the last correct one. */
  failureCount: number;
  lockedUntil: number;
}

export function getPinAttempts({ tables }: Queryable, source: string): PinAttempts {
  const row = tables.pinTries.find(source);
  return { failureCount: row?.wrongInARow ?? 0, lockedUntil: row?.lockedUntil ?? 0 };
}

export function savePinAttempts(transaction: Transaction, source: string, attempts: PinAttempts): void {
  transaction.put("pinTries", { source, wrongInARow: attempts.failureCount, lockedUntil: attempts.lockedUntil });
}

export function deleteAllPinAttempts(transaction: Transaction): void {
  for (const row of transaction.tables.pinTries.listLoaded()) transaction.delete("pinTries", row);
}
