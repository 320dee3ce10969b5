import os from "node:os";
import type { Settings } from "../config/settings";
import { hasProcessExited, PID_NAMESPACE } from "../db/lease-repository";
import type { LeaseState } from "../db/lease-state";
import { isWriteUnavailableError, type Store, type WriteOperation } from "../db/store";
import type { Transaction } from "../db/transaction";
import {
  deleteWorker,
  findLeaseHolder,
  listWorkers,
  upsertWorker,
  type WorkerRow,
  type WorkerState,
} from "../db/worker-repository";
import { type Cancel, type Clock, SECOND_MS } from "../lib/clock";
import { readPackageInfo } from "../lib/package-info";
import { TypedEvent } from "../lib/typed-event";
import { calculateFingerprints } from "../operations/worker-status";
import type { WorkerAlerts } from "./worker-alerts";

export interface WorkerRegistryDependencies {
  store: Store;
  clock: Clock;
  lease: LeaseState;
  workerId: string;
  settings: Settings;
  workerAlerts: WorkerAlerts;
  getClockSkewMs(): number;
}

const HEARTBEAT_INTERVAL_MS = 2 * SECOND_MS;
// A committed heartbeat ends a reported outage of PostgreSQL, so it is retried sooner.
const OUTAGE_HEARTBEAT_INTERVAL_MS = 250;
export const HEARTBEAT_TIMEOUT_MS = 10 * SECOND_MS;

/** Renews this process's row in `workers`, and with it all of its holds. The lease holder removes dead workers' rows. */
export class WorkerRegistry {
  /** A heartbeat of this process removed a dead worker, whose holds have thereby expired. */
  readonly onWorkerRemoved = new TypedEvent();

  private readonly ownRow: Omit<WorkerRow, "details">;
  /** When this process first saw each worker's current `heartbeatCount`, on its own monotonic clock. */
  private lastHeartbeats = new Map<string, { count: number; seenAt: number }>();
  private cancelHeartbeat?: Cancel;
  /** The monotonic time of this worker's last heartbeat, unless a transaction has failed since. */
  private lastOwnHeartbeatAt = -Infinity;
  /** The epoch of the lease for which the leader tasks have started. */
  private leadingEpoch?: number;
  private outageRetry?: NodeJS.Timeout;
  private isStopped = false;

  constructor(private readonly dependencies: WorkerRegistryDependencies) {
    this.ownRow = {
      id: dependencies.workerId,
      pid: process.pid,
      pidNamespace: PID_NAMESPACE,
      hostName: os.hostname(),
      version: readPackageInfo().version,
      state: "idle",
      url: null,
      heartbeatCount: 0,
      heartbeatAt: 0,
    };
    dependencies.store.onFailure.subscribe(() => {
      if (!dependencies.store.isShared || this.isStopped) return;
      this.lastOwnHeartbeatAt = -Infinity;
      this.outageRetry ??= setTimeout(() => {
        this.outageRetry = undefined;
        void this.sendHeartbeat();
      }, OUTAGE_HEARTBEAT_INTERVAL_MS);
    });
  }

  /** Resolves after the first heartbeat. Heartbeats continue until `stop`. */
  start(): Promise<void> {
    this.cancelHeartbeat = this.dependencies.clock.setTimer(HEARTBEAT_INTERVAL_MS, () => void this.start());
    return this.sendHeartbeat();
  }

  /** Stores this worker's state at once. `stopping` is final. */
  async publishState(state: WorkerState, url = this.ownRow.url): Promise<void> {
    const { ownRow } = this;
    if (ownRow.state === "stopping" || (state === ownRow.state && url === ownRow.url)) return;
    Object.assign(ownRow, { state, url });
    await this.sendHeartbeat();
  }

  /** Call it on the lease holder once its leader tasks have started. */
  publishLeading(): Promise<void> {
    this.leadingEpoch = this.dependencies.lease.heldEpoch;
    return this.sendHeartbeat();
  }

  /** Whether the lease holder has started its leader tasks, and has not missed a heartbeat. */
  hasActiveLeader(): boolean {
    const { store, clock } = this.dependencies;
    const holder = findLeaseHolder(store);
    if (!holder?.details.isLeading || hasProcessExited(holder)) return false;
    return clock.now() - holder.heartbeatAt < 1.5 * HEARTBEAT_INTERVAL_MS;
  }

  /** The other live worker of this host that listens on `url`, or did before it began to stop. */
  findPortOwner(url: string): WorkerRow | undefined {
    const owners = this.listOtherWorkers().filter(
      ({ row, isAlive }) => isAlive && row.hostName === this.ownRow.hostName && row.url === url,
    );
    return (owners.find(({ row }) => row.state !== "stopping") ?? owners[0])?.row;
  }

  /** The other workers that are alive and not stopping. */
  listSuccessors(): WorkerRow[] {
    return this.listOtherWorkers().flatMap(({ row, isAlive }) => (isAlive && row.state !== "stopping" ? [row] : []));
  }

  /** Renews this worker's row, and on the lease holder deletes those of dead workers. Never rejects. */
  sendHeartbeat(): Promise<void> {
    const { store, clock, lease, settings, getClockSkewMs } = this.dependencies;
    return this.tryWrite((transaction) => {
      // Other workers could not send heartbeats either during an outage, so their timeouts start again after one.
      if (store.isShared && clock.monotonicNow() - this.lastOwnHeartbeatAt > 2 * HEARTBEAT_INTERVAL_MS)
        this.lastHeartbeats.clear();
      this.lastOwnHeartbeatAt = clock.monotonicNow();
      this.ownRow.heartbeatCount += 1;
      this.ownRow.heartbeatAt = clock.now();
      const details = {
        leaseEpoch: lease.heldEpoch ?? null,
        isLeading: lease.role === "holder" && lease.heldEpoch === this.leadingEpoch,
        clockSkewMs: getClockSkewMs(),
        fingerprints: calculateFingerprints(settings),
      };
      upsertWorker(transaction, { ...this.ownRow, details });
      const deadWorkers = this.listOtherWorkers().flatMap(({ row, isAlive }) => (isAlive ? [] : [row]));
      if (lease.checkEpoch(transaction)) this.superviseWorkers(transaction, deadWorkers);
    });
  }

  /** Deletes this worker's row, which expires any hold that it could not settle. */
  stop(): Promise<void> {
    this.isStopped = true;
    this.cancelHeartbeat?.();
    clearTimeout(this.outageRetry);
    return this.tryWrite((transaction) => deleteWorker(transaction, this.ownRow.id));
  }

  private superviseWorkers(transaction: Transaction, deadWorkers: WorkerRow[]): void {
    const { store, workerAlerts } = this.dependencies;
    for (const { id } of deadWorkers) deleteWorker(transaction, id);
    if (deadWorkers.length > 0) transaction.afterCommit(this.onWorkerRemoved.emit);
    if (!store.isShared) return;
    for (const worker of deadWorkers) workerAlerts.reportVanished(transaction, worker);
    workerAlerts.reportDifferences(transaction);
  }

  private listOtherWorkers(): { row: WorkerRow; isAlive: boolean }[] {
    const { store, clock } = this.dependencies;
    const now = clock.monotonicNow();
    const previousHeartbeats = this.lastHeartbeats;
    this.lastHeartbeats = new Map();
    return listWorkers(store)
      .filter(({ id }) => id !== this.ownRow.id)
      .map((row) => {
        const previous = previousHeartbeats.get(row.id);
        const seenAt = previous?.count === row.heartbeatCount ? previous.seenAt : now;
        this.lastHeartbeats.set(row.id, { count: row.heartbeatCount, seenAt });
        return { row, isAlive: now - seenAt < HEARTBEAT_TIMEOUT_MS && !hasProcessExited(row) };
      });
  }

  /** The store reports a storage failure itself, and the next heartbeat repeats the write. */
  private async tryWrite(operation: WriteOperation<void>): Promise<void> {
    const { store } = this.dependencies;
    await store.writeWithoutLease(operation).catch((error: unknown) => {
      if (!isWriteUnavailableError(error)) store.onUnexpectedError.emit(error);
    });
  }
}
