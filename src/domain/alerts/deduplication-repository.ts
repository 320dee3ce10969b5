import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";

/** Records that the alert with some key was raised for `state`. */
export interface AlertClaim {
  state: string;
  claimedAt: number;
}

export const buildGroupKey = (group: string, subject: string): string => `${group}\n${subject}`;

const listGroupRows = ({ tables }: Queryable, group: string): Tables["latches"][] =>
  tables.latches.listLoaded().filter(({ key }) => key.startsWith(buildGroupKey(group, "")));

export function findClaim({ tables }: Queryable, key: string): AlertClaim | undefined {
  const row = tables.latches.find(key);
  return row && { state: row.state, claimedAt: row.firedAt };
}

export function saveClaim(transaction: Transaction, key: string, { state, claimedAt }: AlertClaim): void {
  transaction.put("latches", { key, state, firedAt: claimedAt });
}

export function deleteClaim(transaction: Transaction, key: string): void {
  transaction.delete("latches", { key });
}

/** Returns the number of claims that remain in `group`. */
export function deleteExpiredGroupClaims(transaction: Transaction, group: string, cutoffAt: number): number {
  const rows = listGroupRows(transaction, group);
  const expiredRows = rows.filter(({ firedAt }) => firedAt <= cutoffAt);
  for (const { key } of expiredRows) deleteClaim(transaction, key);
  return rows.length - expiredRows.length;
}

export function listGroupKeys(queryable: Queryable, group: string): string[] {
  return listGroupRows(queryable, group).map(({ key }) => key);
}
