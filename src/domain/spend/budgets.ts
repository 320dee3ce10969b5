import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { TypedEvent } from "../../lib/typed-event";
import type { BudgetWindow, BudgetWindows, WindowName } from "./budget-windows";
import {
  type CapRow,
  deleteCap,
  findCap,
  INHERITED_CAP_NANOS,
  listCaps,
  listLongLivedScopes,
  listTagCaps,
  markScopeNew,
  prefetchScope,
  replaceCap,
  saveTopUp,
} from "./budgets-repository";
import {
  getScopes,
  getWildcardScope,
  isTagScope,
  isWildcardScope,
  type Scope,
  type TaggedSpender,
  type TagScope,
} from "./scope";
import type { TagTotals } from "./tag-totals";
import type { Totals } from "./totals";
import { ZERO_TOTAL } from "./totals-repository";

/** The cap, booked spend and open holds of one scope in one window. */
export interface BudgetUsage {
  scope: Scope;
  window: BudgetWindow;
  /** Includes any top-up. Null when there is no cap. */
  capNanos: bigint | null;
  topUpNanos: bigint;
  bookedNanos: bigint;
  heldNanos: bigint;
  /** Set if the cap is that of this `tag:KEY=*`. */
  wildcardScope?: TagScope;
  /** Set for a tag scope that has no running total in `window`. Its amounts are then zero. */
  isUntracked?: boolean;
}

export type CappedBudgetUsage = BudgetUsage & { capNanos: bigint };

export const getCommittedNanos = (usage: BudgetUsage): bigint => usage.bookedNanos + usage.heldNanos;

/** The cap minus booked spend and open holds. Negative if those exceed the cap. */
export const getRemainingNanos = (usage: CappedBudgetUsage): bigint => usage.capNanos - getCommittedNanos(usage);

const getTopUpNanos = (cap: CapRow | undefined, window: BudgetWindow): bigint =>
  cap?.topUpSerial === window.serial ? cap.topUpNanos : 0n;

/** Caps and their usage. Only a plan changes a cap, except for the initial budget of a flow or a child token. */
export class Budgets {
  /** Emitted when a cap of `scope` is set, removed or topped up. */
  readonly onCapChange = new TypedEvent<[transaction: Transaction, scope: Scope]>();

  constructor(
    private readonly store: Store,
    private readonly windows: BudgetWindows,
    private readonly totals: Totals,
    private readonly tagTotals: TagTotals,
  ) {}

  /** Adds the caps and totals of `scope` to the next load, so that reading them costs no round trip of its own. */
  prefetch(scope: Scope): void {
    if (isTagScope(scope)) this.tagTotals.prefetch(scope);
    else prefetchScope(this.store, scope);
  }

  /** For the scope of a flow or a child token that is being created, which has nothing to load. */
  markNew(scope: Scope): void {
    markScopeNew(this.store, scope);
  }

  hasCap(scope: Scope): boolean {
    return listCaps(this.store, scope).length > 0;
  }

  getUsage(scope: Scope, window: BudgetWindow): BudgetUsage {
    this.prefetch(scope);
    return isTagScope(scope)
      ? this.getTagUsage(scope, window)
      : this.buildUsage(scope, window, findCap(this.store, scope, window.name));
  }

  /** The usage of each combination of `scopes` and `windows` that has a cap. */
  listCapped(scopes: readonly Scope[], windows = this.windows.getCurrent()): CappedBudgetUsage[] {
    const usages: CappedBudgetUsage[] = [];
    for (const scope of scopes) {
      const ownCaps = listCaps(this.store, scope);
      const isTag = isTagScope(scope);
      const caps = isTag ? ownCaps.concat(listCaps(this.store, getWildcardScope(scope))) : ownCaps;
      for (const window of windows) {
        const cap = caps.find((candidate) => candidate.window === window.name);
        if (cap)
          usages.push(
            (isTag ? this.getUsage(scope, window) : this.buildUsage(scope, window, cap)) as CappedBudgetUsage,
          );
      }
    }
    return usages;
  }

  /** The usage of each cap that applies to a call. */
  listCallCaps(spender: TaggedSpender, windows?: readonly BudgetWindow[]): CappedBudgetUsage[] {
    const scopes = getScopes(spender);
    const tagScopes = this.tagTotals.listCountedScopes(spender);
    if (tagScopes.length > 0 || spender.childTokenId !== null) {
      scopes.push(...tagScopes);
      for (const scope of scopes) this.prefetch(scope);
    }
    return this.listCapped(scopes, windows);
  }

  /** Includes the top-ups of values that have their wildcard's cap. */
  listTagCaps(): CapRow[] {
    return listTagCaps(this.store);
  }

  /** Every scope that has a cap or has ever spent, except those of tags, flows and child tokens. */
  listScopesInUse(): Scope[] {
    return listLongLivedScopes(this.store);
  }

  /** A `capNanos` of null removes the cap. Any top-up is removed in both cases. */
  setCap(transaction: Transaction, scope: Scope, windowName: WindowName, capNanos: bigint | null): void {
    if (capNanos === null) deleteCap(transaction, scope, windowName);
    else replaceCap(transaction, scope, windowName, capNanos);
    if (isWildcardScope(scope))
      this.deleteValueTopUps(
        transaction,
        (cap) => cap.window === windowName && getWildcardScope(cap.scope as TagScope) === scope,
      );
    this.onCapChange.emit(transaction, scope);
  }

  /** Raises the cap to `capNanos` until `window` resets. */
  topUp(transaction: Transaction, scope: Scope, window: BudgetWindow, capNanos: bigint): void {
    const usage = this.getUsage(scope, window);
    saveTopUp(transaction, scope, window, capNanos - (usage.capNanos! - usage.topUpNanos));
    this.onCapChange.emit(transaction, scope);
  }

  /** Deletes the rows that only held the top-up of a tag value in a past window. */
  deleteEndedTopUps(transaction: Transaction): void {
    const windows = this.windows.stored;
    this.deleteValueTopUps(transaction, (cap) =>
      windows.some(({ name, serial }) => name === cap.window && serial > cap.topUpSerial),
    );
  }

  private deleteValueTopUps(transaction: Transaction, isSelected: (cap: CapRow) => boolean): void {
    for (const cap of listTagCaps(transaction))
      if (cap.capNanos === INHERITED_CAP_NANOS && isSelected(cap))
        deleteCap(transaction, cap.scope as Scope, cap.window);
  }

  private buildUsage(scope: Scope, window: BudgetWindow, cap: CapRow | undefined): BudgetUsage {
    const topUpNanos = getTopUpNanos(cap, window);
    const { bookedNanos, heldNanos } = this.totals.get(scope, window);
    return { scope, window, capNanos: cap ? cap.capNanos + topUpNanos : null, topUpNanos, bookedNanos, heldNanos };
  }

  /** A value's own cap in `window` overrides its wildcard's. */
  private getTagUsage(scope: TagScope, window: BudgetWindow): BudgetUsage {
    const ownCap = findCap(this.store, scope, window.name);
    const isInherited = ownCap === undefined || ownCap.capNanos === INHERITED_CAP_NANOS;
    const wildcardScope = isInherited ? getWildcardScope(scope) : undefined;
    const cap = wildcardScope ? findCap(this.store, wildcardScope, window.name) : ownCap;
    const topUpNanos = getTopUpNanos(ownCap, window);
    const total = this.tagTotals.find(scope, window);
    const { bookedNanos, heldNanos } = total ?? ZERO_TOTAL;
    const capNanos = cap ? cap.capNanos + topUpNanos : null;
    return { scope, window, capNanos, topUpNanos, bookedNanos, heldNanos, wildcardScope, isUntracked: !total };
  }
}
