import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";
import type { Scope } from "./scope";

export interface Freeze {
  scope: Scope;
  frozenAt: number;
  actor: string;
  reason: string | null;
  /** The caps log entry of the latest request to freeze `scope`. */
  logId: number;
}

export function findFreeze({ tables }: Queryable, scope: Scope): Freeze | undefined {
  return tables.freezes.find(scope) as Freeze | undefined;
}

export const hasFreezes = ({ tables }: Queryable): boolean => tables.freezes.groupCount > 0;

/** Oldest first. */
export function listFreezes({ tables }: Queryable): Freeze[] {
  const freezes = tables.freezes.listLoaded() as Freeze[];
  return freezes.sort((first, second) => first.frozenAt - second.frozenAt || first.logId - second.logId);
}

/** If the scope is already frozen, only its `logId` changes. */
export function upsertFreeze(transaction: Transaction, freeze: Freeze): void {
  transaction.put("freezes", { ...(findFreeze(transaction, freeze.scope) ?? freeze), logId: freeze.logId });
}

export function deleteFreeze(transaction: Transaction, scope: Scope): void {
  transaction.delete("freezes", { scope });
}
