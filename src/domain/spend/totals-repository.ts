import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";
import { type BudgetWindow, WINDOW_NAMES, type WindowName } from "./budget-windows";
import type { Scope } from "./scope";

export interface Total {
  /** The `serial` of the window that these amounts belong to. */
  readonly serial: number;
  readonly bookedNanos: bigint;
  readonly heldNanos: bigint;
}

/** One total for each window, in the order of `WINDOW_NAMES`. */
export type ScopeTotals = readonly Total[];

export const ZERO_TOTAL: Total = { serial: 0, bookedNanos: 0n, heldNanos: 0n };

/** A total that was stored for an earlier window counts as zero. */
export function getTotalInWindow(total: Total, window: BudgetWindow): Total {
  return total.serial === window.serial ? total : ZERO_TOTAL;
}

export function findTotal({ tables }: Queryable, scope: Scope, windowName: WindowName): Total {
  return tables.totals.list(scope).find(({ window }) => window === windowName) ?? ZERO_TOTAL;
}

export function readTotals(queryable: Queryable, scope: Scope): ScopeTotals {
  return WINDOW_NAMES.map((windowName) => findTotal(queryable, scope, windowName));
}

export function upsertTotals(transaction: Transaction, scope: Scope, totals: ScopeTotals): void {
  totals.forEach(({ serial, bookedNanos, heldNanos }, index) =>
    transaction.put("totals", { scope, window: WINDOW_NAMES[index]!, serial, bookedNanos, heldNanos }),
  );
}
