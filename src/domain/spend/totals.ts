import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type BudgetWindow, type BudgetWindows, WINDOW_NAMES } from "./budget-windows";
import { prefetchScope } from "./budgets-repository";
import type { Call } from "./calls";
import { getScopes, type Scope } from "./scope";
import type { TagTotals } from "./tag-totals";
import {
  findTotal,
  getTotalInWindow,
  readTotals,
  type ScopeTotals,
  type Total,
  upsertTotals,
} from "./totals-repository";

/** Running totals by scope and window. Changes accumulate in memory, and each scope is written once per commit. */
export class Totals {
  private pendingTotals = new Map<Scope, ScopeTotals>();

  constructor(
    private readonly store: Store,
    private readonly windows: BudgetWindows,
    private readonly tagTotals: TagTotals,
  ) {
    store.onBeforeCommit.subscribe((transaction) => this.writePendingTotals(transaction));
  }

  /** Adds the totals that `add` changes to the next load, if they are not in memory. */
  prefetch(call: Call): void {
    for (const scope of getScopes(call)) prefetchScope(this.store, scope);
    for (const scope of this.tagTotals.listCountedScopes(call)) this.tagTotals.prefetch(scope);
  }

  get(scope: Scope, window: BudgetWindow): Total {
    const pendingTotal = this.pendingTotals.get(scope)?.[WINDOW_NAMES.indexOf(window.name)];
    return getTotalInWindow(pendingTotal ?? findTotal(this.store, scope, window.name), window);
  }

  /** Adds the amounts, which may be negative, to each scope of `call`, in each window that it was admitted in. */
  add(transaction: Transaction, call: Call, bookedNanos: bigint, heldNanos: bigint): void {
    const windows = this.windows.stored;
    const callId = call.id;
    const tagScopes = this.tagTotals.listCountedScopes(call);
    if (tagScopes.length > 0 || call.flowId !== null || call.childTokenId !== null) this.prefetch(call);
    for (const scope of tagScopes) this.tagTotals.add(transaction, scope, callId, bookedNanos, heldNanos);
    for (const scope of getScopes(call)) {
      const previousPending = this.pendingTotals.get(scope);
      const previousTotals = previousPending ?? readTotals(this.store, scope);
      const updatedTotals = windows.map((window, index): Total => {
        if (callId < window.firstCallId) return previousTotals[index]!;
        const total = getTotalInWindow(previousTotals[index]!, window);
        return {
          serial: window.serial,
          bookedNanos: total.bookedNanos + bookedNanos,
          heldNanos: total.heldNanos + heldNanos,
        };
      });
      this.pendingTotals.set(scope, updatedTotals);
      transaction.onRollback(() =>
        previousPending ? this.pendingTotals.set(scope, previousPending) : this.pendingTotals.delete(scope),
      );
    }
  }

  private writePendingTotals(transaction: Transaction): void {
    for (const [scope, totals] of this.pendingTotals) upsertTotals(transaction, scope, totals);
    this.pendingTotals = new Map();
  }
}
