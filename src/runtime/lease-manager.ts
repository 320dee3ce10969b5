import { getSqliteCode, isCorruptionError } from "../db/connection";
import {
  acquireLease,
  isLeaseVacant,
  type LeaseRow,
  readLease,
  releaseLease,
  updateLeaseUrl,
} from "../db/lease-repository";
import { type LeaseState, TAKEOVER_TIMEOUT_MS } from "../db/lease-state";
import { isWriteUnavailableError, type Store } from "../db/store";
import type { Transaction } from "../db/transaction";
import { type Cancel, type Clock, SECOND_MS } from "../lib/clock";
import { TypedEvent } from "../lib/typed-event";

export interface LeaseManagerDependencies {
  store: Store;
  clock: Clock;
  lease: LeaseState;
}

const POLL_INTERVAL_MS = 100;
// On PostgreSQL each poll is a query.
const SHARED_POLL_INTERVAL_MS = 200;
/** A longer time between two polls means that the database or this whole host was paused. */
const MAX_POLL_GAP_MS = 5 * SECOND_MS;

/** Acquires, renews and releases the serving lease, which elects one of the processes that share a database. */
export class LeaseManager {
  /** Emitted after each poll, which has brought memory up to date. */
  readonly onPoll = new TypedEvent();

  private lastCheckedAt = -Infinity;
  private lastSeen = { epoch: -1, renewalCount: -1, at: 0 };
  private cancelPoll?: Cancel;
  private polling?: Promise<void>;
  private mayAcquire = true;
  private isStopped = false;

  constructor(
    private readonly dependencies: LeaseManagerDependencies,
    private url: string,
  ) {
    const { store } = dependencies;
    // A poll can wait behind a write that a stalled holder blocks, and the holder's timeout must not start that late.
    if (store.isShared) store.tables.lease.onExternalChange.subscribe(() => void this.observeLease());
  }

  read(): LeaseRow {
    return readLease(this.dependencies.store);
  }

  /** Resolves after the first attempt to acquire the lease. Polling continues until `stop`. */
  start(): Promise<void> {
    return (this.polling = this.poll());
  }

  /** Stores the holder's address, for the CLI and for standbys. */
  async publishUrl(url: string): Promise<void> {
    if (url === this.url) return;
    this.url = url;
    await this.dependencies.store.tryWrite((transaction) => updateLeaseUrl(transaction, url));
  }

  /** From now on, this process renews the lease if it holds it, but never takes it over. */
  stopAcquiring(): void {
    this.mayAcquire = false;
  }

  /** Releases the lease, so that a successor need not wait for `TAKEOVER_TIMEOUT_MS`. */
  async release(nextRole: "follower" | "standby"): Promise<void> {
    const { store, lease } = this.dependencies;
    const epoch = lease.markReleased(nextRole);
    if (epoch !== undefined) await store.writeWithoutLease((transaction) => releaseLease(transaction, epoch));
  }

  /** Stops polling. */
  async stop(): Promise<void> {
    this.isStopped = true;
    this.cancelPoll?.();
    await this.polling;
  }

  private async poll(): Promise<void> {
    const { store, clock, lease } = this.dependencies;
    try {
      await store.synchronize();
      if (lease.role !== "holder") {
        if (this.canTakeOver()) await store.writeWithoutLease((transaction) => this.takeOver(transaction));
      } else if (lease.checkEpoch(store) && lease.isRenewalDue) {
        await store.writeWithoutLease((transaction) => lease.confirm(transaction));
      }
    } catch (error) {
      // After a storage error, a holder that could not renew fences itself, and the next poll retries.
      if (isCorruptionError(error)) store.onFailure.emit(error);
      else if (!isWriteUnavailableError(error) && !getSqliteCode(error)) store.onUnexpectedError.emit(error);
    }
    if (this.isStopped) return;
    this.cancelPoll = clock.setTimer(
      store.isShared ? SHARED_POLL_INTERVAL_MS : POLL_INTERVAL_MS,
      () => void this.start(),
    );
    this.onPoll.emit();
  }

  private canTakeOver(): boolean {
    if (!this.mayAcquire) return false;
    const { store, clock } = this.dependencies;
    const now = clock.monotonicNow();
    // The holder could not renew during an outage either, so its timeout starts again after one.
    if (store.isShared && (store.isFailing || now - this.lastCheckedAt > MAX_POLL_GAP_MS)) this.lastSeen.at = now;
    this.lastCheckedAt = now;
    return isLeaseVacant(this.observeLease()) || now - this.lastSeen.at >= TAKEOVER_TIMEOUT_MS;
  }

  /** Reads the lease, and records when this process first saw its current renewal. */
  private observeLease(): LeaseRow {
    const row = this.read();
    if (row.epoch !== this.lastSeen.epoch || row.renewalCount !== this.lastSeen.renewalCount)
      this.lastSeen = { ...row, at: this.dependencies.clock.monotonicNow() };
    return row;
  }

  private takeOver(transaction: Transaction): void {
    if (!this.canTakeOver()) return;
    const { clock, lease } = this.dependencies;
    const startedAt = clock.monotonicNow();
    const epoch = acquireLease(transaction, this.url);
    transaction.afterCommit(() => lease.markAcquired(epoch, startedAt));
  }
}
