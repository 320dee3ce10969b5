import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import type { BudgetWindow, WindowName } from "./budget-windows";
import { isResidentScope, isTagScope, type Scope } from "./scope";

/** `capNanos` excludes the top-up, which applies only in the window whose `serial` is `topUpSerial`. */
export type CapRow = Tables["caps"];

/** The `capNanos` of a row that only holds the top-up of a tag value, whose cap is its wildcard's. */
export const INHERITED_CAP_NANOS = -1n;

export const listTagCaps = ({ tables }: Queryable): CapRow[] =>
  tables.caps.listLoaded().filter(({ scope }) => isTagScope(scope));

export function findCap(queryable: Queryable, scope: Scope, windowName: string): CapRow | undefined {
  return listCaps(queryable, scope).find(({ window }) => window === windowName);
}

export const listCaps = ({ tables }: Queryable, scope: Scope): readonly CapRow[] => tables.caps.list(scope);

/** Adds the caps and totals of `scope` to the next load, if they are not in memory. */
export function prefetchScope({ tables }: Queryable, scope: Scope): void {
  tables.caps.prefetch(scope);
  tables.totals.prefetch(scope);
}

/** Records that a newly generated scope has no caps or totals. */
export function markScopeNew({ tables }: Queryable, scope: Scope): void {
  tables.caps.markEmpty(scope);
  tables.totals.markEmpty(scope);
}

/** The scopes that have a cap or a total, in order. */
export function listLongLivedScopes({ tables }: Queryable): Scope[] {
  const scopes = [...tables.caps.listKeys(), ...tables.totals.listKeys()] as Scope[];
  return [...new Set(scopes.filter((scope) => isResidentScope(scope)))].sort();
}

/** Also removes any top-up. */
export function replaceCap(transaction: Transaction, scope: Scope, windowName: WindowName, capNanos: bigint): void {
  transaction.put("caps", { scope, window: windowName, capNanos, topUpNanos: 0n, topUpSerial: 0 });
}

export function deleteCap(transaction: Transaction, scope: Scope, windowName: string): void {
  transaction.delete("caps", { scope, window: windowName });
}

/** A scope without a cap of its own must have a wildcard that has one. */
export function saveTopUp(transaction: Transaction, scope: Scope, window: BudgetWindow, topUpNanos: bigint): void {
  const capNanos = findCap(transaction, scope, window.name)?.capNanos ?? INHERITED_CAP_NANOS;
  transaction.put("caps", { scope, window: window.name, capNanos, topUpNanos, topUpSerial: window.serial });
}
