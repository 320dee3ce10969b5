import type { DatabaseAddress } from "../../db/snapshot";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, HOUR_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { TaskProcess } from "../../lib/task-process";
import type { BudgetWindow, BudgetWindows, WindowName } from "./budget-windows";
import type { Budgets } from "./budgets";
import { getNextCallId } from "./calls-repository";
import { normalizeTagValue, parseTagScope, type TagScope } from "./scope";
import type * as tagHistoryTasks from "./tag-history-tasks";
import type { TagTotals } from "./tag-totals";
import {
  deleteTagCounter,
  deleteTagTotals,
  getLastBookingId,
  insertTagCounter,
  listKeyCounters,
  listTagCounters,
  listTaggedHolds,
  markTagTotalNew,
  prefetchTagTotal,
  type TagCounter,
  updateCounterState,
} from "./tag-totals-repository";

export interface TagCountersDependencies {
  store: Store;
  clock: Clock;
  databaseAddress: DatabaseAddress;
  windows: BudgetWindows;
  budgets: Budgets;
  tagTotals: TagTotals;
}

export interface CounterKey {
  tagKey: string;
  window: WindowName;
}

/** A counter that has every open hold and every later booking, but none of the bookings up to `lastBookingId`. */
interface StartedCounter {
  counter: TagCounter;
  window: BudgetWindow;
  lastBookingId: number;
  hasHistory: boolean;
}

// Bounds a transaction's duration, and with it the latency of a queued freeze.
const BATCH_SIZE = 250;
/** Until then, a counter without a cap may belong to a commit that is in progress. */
const UNUSED_COUNTER_TTL_MS = HOUR_MS;

const createInterruptedError = (tagKey: string): PurserError =>
  new PurserError("conflict", `Counting the spend of tag "${tagKey}" was interrupted. No cap was changed; try again.`);

/** Creates the running totals that a new cap on a tag needs, and deletes those that no cap needs. */
export class TagCounters {
  constructor(private readonly dependencies: TagCountersDependencies) {}

  /**
   * Resolves once each value of the tag has its exact total in the window. Calls are admitted meanwhile: bookings never
   * change, so the sum of the earlier ones can be computed without the write lock, and added in any order.
   */
  async prepare({ tagKey, window }: CounterKey): Promise<void> {
    const { store, tagTotals } = this.dependencies;
    const started = await store.write((transaction) =>
      tagTotals.findCompleteCounter(tagKey, window) ? undefined : this.startCounter(transaction, { tagKey, window }),
    );
    if (!started) return;
    if (started.hasHistory) await this.addHistory(started);
    await store.write((transaction) => {
      this.assertCounting(started.counter);
      // A concurrent commit may have completed a counter of its own.
      const isRedundant = tagTotals.findCompleteCounter(tagKey, window) !== undefined;
      updateCounterState(transaction, started.counter, isRedundant ? "deleting" : "complete");
    });
  }

  /** Call it in the transaction that sets the cap. */
  assertPrepared({ tagKey, window }: CounterKey): void {
    if (!this.dependencies.tagTotals.findCompleteCounter(tagKey, window)) throw createInterruptedError(tagKey);
  }

  /** Deletes a batch of the totals of past windows and of unused counters. Resolves with whether more remain. */
  async prune(): Promise<boolean> {
    const { store, budgets, tagTotals } = this.dependencies;
    if (listTagCounters(store).length === 0) return false;
    await store.write((transaction) => {
      budgets.deleteEndedTopUps(transaction);
      for (const counter of this.listUnusedCounters()) updateCounterState(transaction, counter, "deleting");
    });

    let hasMore = false;
    for (const { id } of listTagCounters(store)) {
      const deletedCount = await store.write((transaction) => {
        const counter = listTagCounters(transaction).find((candidate) => candidate.id === id);
        if (!counter) return 0;
        const isDeleting = counter.state === "deleting";
        const beforeSerial = isDeleting ? Number.MAX_SAFE_INTEGER : tagTotals.getWindow(counter).serial;
        const count = deleteTagTotals(transaction, id, beforeSerial, BATCH_SIZE);
        // The counter is deleted last, because its id may be allocated again.
        if (isDeleting && count < BATCH_SIZE) deleteTagCounter(transaction, counter);
        return count;
      });
      hasMore ||= deletedCount === BATCH_SIZE;
    }
    return hasMore;
  }

  private listUnusedCounters(): TagCounter[] {
    const { store, clock, budgets } = this.dependencies;
    const cappedKeys = new Set(
      budgets.listTagCaps().map(({ scope, window }) => `${parseTagScope(scope as TagScope).key} ${window}`),
    );
    return listTagCounters(store).filter(
      ({ tagKey, window, state, createdAt }) =>
        clock.now() - createdAt > UNUSED_COUNTER_TTL_MS &&
        (state === "counting" || (state === "complete" && !cappedKeys.has(`${tagKey} ${window}`))),
    );
  }

  private startCounter(transaction: Transaction, key: CounterKey): StartedCounter {
    const { clock, windows, tagTotals } = this.dependencies;
    const holds = listTaggedHolds(transaction);
    const window = windows.advance(transaction).find(({ name }) => name === key.window)!;
    const counter = insertTagCounter(transaction, { ...key, state: "counting", createdAt: clock.now() });
    for (const { callId, tags, heldNanos } of holds) {
      if (callId < window.firstCallId || !Object.hasOwn(tags, key.tagKey)) continue;
      const value = normalizeTagValue(tags[key.tagKey]!);
      markTagTotalNew(transaction, counter.id, value);
      tagTotals.addToCounter(transaction, counter, value, 0n, heldNanos);
    }
    const hasHistory = window.firstCallId < getNextCallId(transaction);
    return { counter, window, lastBookingId: getLastBookingId(transaction), hasHistory };
  }

  private async addHistory({ counter, window, lastBookingId }: StartedCounter): Promise<void> {
    const { store, databaseAddress, tagTotals } = this.dependencies;
    const taskProcess = new TaskProcess({ ignoresStopSignals: false });
    const runTask = taskProcess.createRunner<typeof tagHistoryTasks>("src/domain/spend/tag-history-tasks");
    const release = taskProcess.retain();
    try {
      await runTask("sumHistory", databaseAddress, {
        tagKey: counter.tagKey,
        firstCallId: window.firstCallId,
        lastBookingId,
      });
      for (;;) {
        const sums = await runTask("takeSums", BATCH_SIZE);
        if (sums.length === 0) return;
        await store.write((transaction) => {
          this.assertCounting(counter);
          // After a reset, none of the earlier bookings is in the window.
          if (tagTotals.getWindow(counter).serial !== window.serial) return;
          for (const [value] of sums) prefetchTagTotal(transaction, counter.id, value);
          for (const [value, bookedNanos] of sums) tagTotals.addToCounter(transaction, counter, value, bookedNanos, 0n);
        });
      }
    } finally {
      release();
      taskProcess.stop();
    }
  }

  private assertCounting({ id, tagKey, createdAt }: TagCounter): void {
    const counter = listKeyCounters(this.dependencies.store, tagKey).find((candidate) => candidate.id === id);
    if (counter?.state !== "counting" || counter.createdAt !== createdAt) throw createInterruptedError(tagKey);
  }
}
