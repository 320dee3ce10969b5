import { TAG_WILDCARD } from "../../contracts/tag-wildcard";
import type { Tags } from "../../contracts/tags";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { BudgetWindow, BudgetWindows } from "./budget-windows";
import { buildTagScope, parseTagScope, type TaggedSpender, type TagScope } from "./scope";
import {
  findTagTotal,
  hasTagCounters,
  listKeyCounters,
  listTopValues,
  prefetchTagTotal,
  type TagCounter,
  upsertTagTotal,
} from "./tag-totals-repository";
import { getTotalInWindow, type Total, ZERO_TOTAL } from "./totals-repository";

const NO_SCOPES: readonly TagScope[] = [];

/**
 * The running totals of tag values. They exist only for the keys and windows that have a counter, which a cap requires,
 * so other tags cost a call no load and no write. They are loaded on demand.
 */
export class TagTotals {
  constructor(
    private readonly store: Store,
    private readonly windows: BudgetWindows,
  ) {}

  /** The counter whose totals include the whole of the window. */
  findCompleteCounter(tagKey: string, windowName: string): TagCounter | undefined {
    return listKeyCounters(this.store, tagKey).find(
      ({ window, state }) => window === windowName && state === "complete",
    );
  }

  /** The tag scopes of a call that have running totals. */
  listCountedScopes({ tags, keyRef }: TaggedSpender): readonly TagScope[] {
    return tags === null || keyRef === null || !hasTagCounters(this.store) ? NO_SCOPES : this.filterCounted(tags);
  }

  prefetch(scope: TagScope): void {
    const { key, value } = parseTagScope(scope);
    if (value !== TAG_WILDCARD)
      for (const { id } of listKeyCounters(this.store, key)) prefetchTagTotal(this.store, id, value);
  }

  /** Undefined for a wildcard, and for a window without a counter. */
  find(scope: TagScope, window: BudgetWindow): Total | undefined {
    const { key, value } = parseTagScope(scope);
    const counter = value === TAG_WILDCARD ? undefined : this.findCompleteCounter(key, window.name);
    return counter && this.getTotal(counter, value, window);
  }

  /** Adds the amounts, which may be negative, to each counted window whose range of call ids contains `callId`. */
  add(transaction: Transaction, scope: TagScope, callId: number, bookedNanos: bigint, heldNanos: bigint): void {
    const { key, value } = parseTagScope(scope);
    for (const counter of listKeyCounters(this.store, key)) {
      if (counter.state !== "deleting" && callId >= this.getWindow(counter).firstCallId)
        this.addToCounter(transaction, counter, value, bookedNanos, heldNanos);
    }
  }

  /** `value` must be normalized. */
  addToCounter(
    transaction: Transaction,
    counter: TagCounter,
    value: string,
    bookedNanos: bigint,
    heldNanos: bigint,
  ): void {
    const window = this.getWindow(counter);
    const total = this.getTotal(counter, value, window);
    upsertTagTotal(transaction, {
      counterId: counter.id,
      value,
      serial: window.serial,
      bookedNanos: total.bookedNanos + bookedNanos,
      heldNanos: total.heldNanos + heldNanos,
    });
  }

  /** The window of `counter` that the latest call was admitted in. */
  getWindow(counter: TagCounter): BudgetWindow {
    return this.windows.stored.find(({ name }) => name === counter.window)!;
  }

  /** The scopes of the `limit` values of `tagKey` that have booked the most in `window`. */
  async listTopScopes(tagKey: string, window: BudgetWindow, limit: number): Promise<TagScope[]> {
    const counter = this.findCompleteCounter(tagKey, window.name);
    const values = counter ? await listTopValues(this.store.database, counter.id, window.serial, limit) : [];
    return values.map((value) => buildTagScope(tagKey, value));
  }

  private filterCounted(tags: Tags): TagScope[] {
    const scopes: TagScope[] = [];
    for (const key in tags)
      if (listKeyCounters(this.store, key).length > 0) scopes.push(buildTagScope(key, tags[key]!));
    return scopes;
  }

  private getTotal(counter: TagCounter, value: string, window: BudgetWindow): Total {
    return getTotalInWindow(findTagTotal(this.store, counter.id, value) ?? ZERO_TOTAL, window);
  }
}
