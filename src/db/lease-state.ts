import type { Clock } from "../lib/clock";
import { TypedEvent } from "../lib/typed-event";
import { readLeaseEpoch, renewLease } from "./lease-repository";
import type { Queryable } from "./queryable";
import type { Transaction } from "./transaction";

/** A `follower` serves requests without the lease, and runs no leader task. A `standby` serves none. */
export type LeaseRole = "holder" | "follower" | "standby";

const RENEWAL_INTERVAL_MS = 500;
// Shorter than `TAKEOVER_TIMEOUT_MS`: a holder stops acting before a standby may replace it, so two never overlap.
const FENCE_TIMEOUT_MS = 1500;
export const TAKEOVER_TIMEOUT_MS = 2000;

/** Whether this process holds the serving lease. The epoch is a fencing token, which each transaction checks. */
export class LeaseState {
  readonly onRoleChange = new TypedEvent<[role: LeaseRole]>();

  private epoch?: number;
  private confirmedAt = -Infinity;

  constructor(
    private readonly clock: Pick<Clock, "monotonicNow">,
    private roleWithoutLease: "follower" | "standby" = "standby",
  ) {}

  get role(): LeaseRole {
    return this.epoch === undefined ? this.roleWithoutLease : "holder";
  }

  /** Undefined unless the role is `holder`. */
  get heldEpoch(): number | undefined {
    return this.epoch;
  }

  /** Whether no other process can have taken over yet. Check it before a side effect outside a transaction. */
  get isConfirmed(): boolean {
    return this.epoch !== undefined && this.clock.monotonicNow() - this.confirmedAt < FENCE_TIMEOUT_MS;
  }

  get isRenewalDue(): boolean {
    return this.clock.monotonicNow() - this.confirmedAt >= RENEWAL_INTERVAL_MS;
  }

  /** `confirmedAt` is the monotonic time at which the acquiring transaction ran. */
  markAcquired(epoch: number, confirmedAt: number): void {
    this.epoch = epoch;
    this.confirmedAt = confirmedAt;
    this.onRoleChange.emit("holder");
  }

  /** Returns the epoch that this process held, if any. */
  markReleased(nextRole: "follower" | "standby"): number | undefined {
    const { epoch } = this;
    if (epoch !== undefined) this.roleWithoutLease = nextRole;
    this.epoch = undefined;
    return epoch;
  }

  /** Returns whether the stored epoch is still this process's. If it is not, the role becomes `roleWithoutLease`. */
  checkEpoch(database: Queryable): boolean {
    if (this.epoch === undefined) return false;
    if (readLeaseEpoch(database) === this.epoch) return true;
    this.epoch = undefined;
    queueMicrotask(() => this.onRoleChange.emit(this.roleWithoutLease));
    return false;
  }

  /**
   * Returns whether this process may write. A holder checks its epoch, and renews the lease if that is due. The write
   * lock keeps the result true until the commit.
   */
  confirm(transaction: Transaction): boolean {
    if (this.role === "follower") return true;
    if (!this.checkEpoch(transaction)) return false;
    if (this.isRenewalDue) {
      const startedAt = this.clock.monotonicNow();
      renewLease(transaction);
      transaction.afterCommit(() => (this.confirmedAt = startedAt));
    }
    return true;
  }
}
