import type { Store } from "../db/store";
import type { AdmissionController } from "../domain/spend/admission-controller";
import type { Budgets } from "../domain/spend/budgets";
import type { Call } from "../domain/spend/calls";
import type { Freezes } from "../domain/spend/freezes";
import type { ProxiedReservation } from "../domain/spend/reservation";
import { getScopes, listTagScopes, type Scope } from "../domain/spend/scope";
import { type Cancel, type Clock, SECOND_MS } from "../lib/clock";

const MAX_WAITING_CALLS = 2000;
const MAX_WAITING_CALLS_PER_AGENT = 500;
// A window's reset, a revoked token and a cancelled flow emit no event, so each call also retries at this interval.
const RETRY_INTERVAL_MS = SECOND_MS;
/** After a call has waited this long, later calls overtake it only with budget that it does not need. */
const STARVATION_MS = 30 * SECOND_MS;

/** Another process's change to one of these can change the result for any waiting call. */
const POLICY_TABLES = ["caps", "freezes", "doors", "currentPrices", "agents", "childTokens"] as const;

export interface QueueEntry {
  readonly agent: string;
  /** The scope or signature whose open calls it waits for. Undefined while it waits for a top-up. */
  blockedBy?: string;
  holdNanos: bigint;
  /** The open holds of the calls that overtook it. */
  overtakenNanos: bigint;
  enqueuedAt: number;
  /** Whether something has changed since its last attempt began. */
  isRetryDue: boolean;
  wake?: () => void;
}

export interface AdmissionQueueDependencies {
  store: Store;
  clock: Clock;
  admissionController: AdmissionController;
  freezes: Freezes;
  budgets: Budgets;
}

const NO_RESERVED_BUDGETS: ProxiedReservation["reservedBudgets"] = [];

export const createQueueEntry = (agent: string): QueueEntry => ({
  agent,
  holdNanos: 0n,
  overtakenNanos: 0n,
  enqueuedAt: 0,
  isRetryDue: false,
});

/** The calls that wait for budget, in order of arrival. A call that fits may overtake one that does not. */
export class AdmissionQueue {
  private readonly entries = new Set<QueueEntry>();
  private readonly countsByAgent = new Map<string, number>();
  private readonly clock: Clock;
  private isWakeScheduled = false;

  constructor({ store, clock, admissionController, freezes, budgets }: AdmissionQueueDependencies) {
    this.clock = clock;
    admissionController.onChange.subscribe(this.wakeCandidates);
    freezes.onFreeze.subscribe(this.wakeAll);
    budgets.onCapChange.subscribe(this.wakeAll);
    store.onExternalChange.subscribe((tableNames) => {
      if (!tableNames || POLICY_TABLES.some((name) => tableNames.has(name))) queueMicrotask(this.wakeAll);
    });
  }

  /** The budget that `entry` must leave for earlier calls, so that they fit once the holds ahead of them settle. */
  listReservedBudgets(entry: QueueEntry): ProxiedReservation["reservedBudgets"] {
    if (this.entries.size === 0) return NO_RESERVED_BUDGETS;
    const now = this.clock.monotonicNow();
    return this.listFirstEntriesBefore(entry)
      .filter(({ enqueuedAt }) => now - enqueuedAt >= STARVATION_MS)
      .map(({ blockedBy, holdNanos, overtakenNanos }) => ({
        scope: blockedBy as Scope,
        nanos: holdNanos + overtakenNanos,
      }));
  }

  /** Records that `entry` was admitted ahead of earlier calls. Call the result when its hold has settled. */
  recordOvertake(entry: QueueEntry, call: Call): (() => void) | undefined {
    if (this.entries.size === 0) return undefined;
    const { holdNanos } = call;
    const scopes: string[] = [...getScopes(call), ...listTagScopes(call.tags)];
    const overtakenEntries = this.listFirstEntriesBefore(entry).filter(({ blockedBy }) => scopes.includes(blockedBy!));
    for (const overtaken of overtakenEntries) overtaken.overtakenNanos += holdNanos;
    return () => {
      for (const overtaken of overtakenEntries) overtaken.overtakenNanos -= holdNanos;
      if (overtakenEntries.length > 0) this.wakeCandidates();
    };
  }

  /** Returns false if the queue is full. An entry that is already queued keeps its position. */
  enqueue(entry: QueueEntry, blockedBy: string | undefined, holdNanos: bigint): boolean {
    const isNew = !this.entries.has(entry);
    entry.holdNanos = holdNanos;
    if (!isNew && entry.blockedBy === blockedBy) return true;
    if (isNew) {
      const agentCount = this.countsByAgent.get(entry.agent) ?? 0;
      if (this.entries.size >= MAX_WAITING_CALLS || agentCount >= MAX_WAITING_CALLS_PER_AGENT) return false;
      this.countsByAgent.set(entry.agent, agentCount + 1);
      entry.enqueuedAt = this.clock.monotonicNow();
      this.entries.add(entry);
    } else this.wakeCandidates();
    entry.blockedBy = blockedBy;
    // It missed any change during its attempt, so it retries once.
    entry.isRetryDue = true;
    return true;
  }

  remove(entry: QueueEntry): void {
    if (!this.entries.delete(entry)) return;
    this.countsByAgent.set(entry.agent, this.countsByAgent.get(entry.agent)! - 1);
    this.wakeCandidates();
  }

  /** Resolves when the call should retry, and at the latest at `deadline` on the monotonic clock. */
  async wait(entry: QueueEntry, deadline: number): Promise<void> {
    if (entry.isRetryDue) return;
    let cancelTimer: Cancel;
    await new Promise<void>((resolve) => {
      entry.wake = resolve;
      cancelTimer = this.clock.setTimer(Math.min(RETRY_INTERVAL_MS, deadline - this.clock.monotonicNow()), resolve);
    });
    cancelTimer!();
  }

  wake(entry: QueueEntry): void {
    entry.isRetryDue = true;
    entry.wake?.();
  }

  readonly wakeAll = (): void => {
    for (const entry of this.entries) this.wake(entry);
  };

  /** Of the entries before `entry`, the first that waits for each scope or signature. */
  private listFirstEntriesBefore(entry: QueueEntry): QueueEntry[] {
    const firstEntries = new Map<string, QueueEntry>();
    for (const earlier of this.entries) {
      if (earlier === entry) break;
      if (earlier.blockedBy !== undefined && !firstEntries.has(earlier.blockedBy))
        firstEntries.set(earlier.blockedBy, earlier);
    }
    return [...firstEntries.values()];
  }

  /** Wakes each call that is smaller than all earlier ones with the same blocker. One pass serves a whole commit. */
  private readonly wakeCandidates = (): void => {
    if (this.isWakeScheduled || this.entries.size === 0) return;
    this.isWakeScheduled = true;
    queueMicrotask(() => {
      this.isWakeScheduled = false;
      const smallestHolds = new Map<string, bigint>();
      for (const entry of this.entries) {
        if (entry.blockedBy === undefined) continue;
        const smallestNanos = smallestHolds.get(entry.blockedBy);
        if (smallestNanos !== undefined && entry.holdNanos >= smallestNanos) continue;
        smallestHolds.set(entry.blockedBy, entry.holdNanos);
        this.wake(entry);
      }
    });
  };
}
