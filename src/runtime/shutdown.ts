import { once } from "node:events";
import os from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import { getSqliteCode } from "../db/connection";
import type { LeaseState } from "../db/lease-state";
import type { Store } from "../db/store";
import type { WorkerRow, WorkerState } from "../db/worker-repository";
import type { ActivityLog } from "../domain/alerts/activity-log";
import type { FlowEventLog } from "../domain/flows/flow-event-log";
import type { AdmissionController } from "../domain/spend/admission-controller";
import type { SpendRateTracker } from "../domain/spend/spend-rate-tracker";
import type { App } from "../http/app";
import { type Cancel, type Clock, MINUTE_MS, SECOND_MS } from "../lib/clock";
import { getErrorMessage } from "../lib/errors";
import type { Health } from "../lib/health";
import type { Logger } from "../lib/logger";
import { waitAtMost } from "../lib/timeout";
import type { Proxy } from "../proxy/proxy";
import type { HttpConnections } from "./http-connections";
import type { LeaderTaskRunner } from "./leader-task-runner";
import type { LeaseManager } from "./lease-manager";
import type { Listener } from "./listener";
import type { WorkerRegistry } from "./worker-registry";

export interface ShutdownDependencies {
  store: Store;
  clock: Clock;
  log: Logger;
  health: Health;
  lease: LeaseState;
  leaseManager: LeaseManager;
  workerRegistry: WorkerRegistry;
  leaderTasks: LeaderTaskRunner;
  admissionController: AdmissionController;
  spendRateTracker: SpendRateTracker;
  flowEventLog: FlowEventLog;
  activityLog: ActivityLog;
  proxy: Proxy;
  app: App;
  listener: Listener;
  connections: HttpConnections;
}

// Without a successor nothing is admitted while open calls finish, so they get less time.
const DRAIN_TIMEOUT_MS = 60 * SECOND_MS;
const HANDOVER_DRAIN_TIMEOUT_MS = 10 * MINUTE_MS;
// The waits below are for another process or for the network, so they use real time and not `clock`.
const SUCCESSOR_POLL_INTERVAL_MS = 50;
const PORT_POLL_INTERVAL_MS = 2;
const PORT_HANDOVER_TIMEOUT_MS = 5 * SECOND_MS;
const KEEP_ALIVE_LINGER_MS = 2500;
const LAST_RESPONSE_TIMEOUT_MS = 500;

/** Stops a worker. If another worker can take over, it gets the lease and the port first, and no call fails. */
export class Shutdown {
  private readonly drainDeadline = new AbortController();
  private cancelDrainTimer?: Cancel;
  private isDatabaseLost = false;
  private completion?: Promise<void>;

  constructor(private readonly dependencies: ShutdownDependencies) {}

  get hasStarted(): boolean {
    return this.completion !== undefined;
  }

  /** Resolves once the database is closed. A repeated call joins the first. */
  run(): Promise<void> {
    return (this.completion ??= this.drainCalls().then(() => this.closeResources()));
  }

  /** Admits nothing more, and rules out a handover, during which this worker would keep admitting calls. */
  markDatabaseLost(): void {
    this.isDatabaseLost = true;
    this.dependencies.admissionController.close();
  }

  private async drainCalls(): Promise<void> {
    const { store, leaseManager, workerRegistry, admissionController, health, proxy, log } = this.dependencies;
    const { signal } = this.drainDeadline;
    leaseManager.stopAcquiring();
    void workerRegistry.publishState("stopping");
    await store.synchronize();

    let drained: Promise<void> | undefined;
    if (this.listSuccessors().length === 0) {
      log.info(`Stopping. No other worker can take over, so open calls get ${DRAIN_TIMEOUT_MS / SECOND_MS} s.`);
      admissionController.close();
      health.reportFailure("shutdown", "This worker is stopping, and admits no call.");
      this.setDrainTimeout(DRAIN_TIMEOUT_MS);
      drained = proxy.drain(signal);
      if (!(await this.waitForSuccessor(drained))) return drained;
    }
    log.info(`Stopping. Another worker takes over, and open calls get ${HANDOVER_DRAIN_TIMEOUT_MS / MINUTE_MS} min.`);
    this.setDrainTimeout(HANDOVER_DRAIN_TIMEOUT_MS);
    const passedPort = await this.handOver();
    // If the successor has another port, an idle client has nowhere to reconnect to, so lingering would not help it.
    const connectionsClosed = this.drainConnections(passedPort ? KEEP_ALIVE_LINGER_MS : 1);
    if (!signal.aborted) await Promise.race([connectionsClosed, once(signal, "abort")]);
    await (drained ?? proxy.drain(signal));
  }

  /** Resolves with true if a successor starts before `drained` resolves. */
  private async waitForSuccessor(drained: Promise<void>): Promise<boolean> {
    let isDrained = false;
    let wake: (() => void) | undefined;
    void drained.then(() => ((isDrained = true), wake?.()));
    while (!isDrained && this.listSuccessors().length === 0) {
      await waitAtMost(SUCCESSOR_POLL_INTERVAL_MS, new Promise<void>((resolve) => (wake = resolve)));
      await this.dependencies.store.synchronize();
    }
    return !isDrained;
  }

  /** Resolves with whether a successor was waiting for this worker's port. */
  private async handOver(): Promise<boolean> {
    const { store, lease, listener } = this.dependencies;
    // A successor that already listens has its own port, unless pm2 shares this one with it.
    const portSuccessorIds = this.listSuccessors()
      .filter(({ hostName, url }) =>
        store.isShared ? hostName === os.hostname() && (url === null || url === listener.url) : url === null,
      )
      .map(({ id }) => id);
    const passesPort =
      portSuccessorIds.length > 0 && (store.isShared ? listener.url !== undefined : lease.role === "holder");
    await this.releaseLease("follower");
    // Under pm2 both workers share the daemon's socket, so the successor listens before this one closes. Otherwise
    // the successor retries its bind in a tight loop.
    if (passesPort) await this.waitForSuccessorState(portSuccessorIds, ["binding", "listening"]);
    await listener.close();
    if (passesPort) await this.waitForSuccessorState(portSuccessorIds, ["listening"]);
    return passesPort;
  }

  /** Resolves once every client has finished its requests here, and has reconnected or gone idle. */
  private async drainConnections(idleTimeoutMs: number): Promise<void> {
    const { connections, flowEventLog, store } = this.dependencies;
    const closed = connections.drain(idleTimeoutMs);
    // A long poll returns early and is repeated. The successor's commits end those that start later.
    flowEventLog.closePolls();
    store.onExternalChange.subscribe(() => flowEventLog.closePolls());
    await closed;
  }

  private async waitForSuccessorState(successorIds: string[], states: WorkerState[]): Promise<void> {
    const { store, leaseManager } = this.dependencies;
    const deadline = performance.now() + PORT_HANDOVER_TIMEOUT_MS;
    while (performance.now() < deadline) {
      await store.synchronize();
      const successors = this.listSuccessors();
      if (successors.length === 0) return;
      const holder = leaseManager.read();
      // On SQLite the port follows the lease. On PostgreSQL a worker of another host may take the lease.
      const takesPort = ({ id, pid, pidNamespace }: WorkerRow): boolean =>
        store.isShared ? successorIds.includes(id) : pid === holder.pid && pidNamespace === holder.pidNamespace;
      if (successors.some((successor) => takesPort(successor) && states.includes(successor.state))) return;
      await delay(PORT_POLL_INTERVAL_MS);
    }
  }

  /** Empty while storage fails, because no other worker could write the lease. */
  private listSuccessors(): WorkerRow[] {
    const { store, workerRegistry } = this.dependencies;
    try {
      return this.isDatabaseLost || store.isFailing ? [] : workerRegistry.listSuccessors();
    } catch (error) {
      if (getSqliteCode(error)) return [];
      throw error;
    }
  }

  private async releaseLease(nextRole: "follower" | "standby"): Promise<void> {
    const { leaderTasks, lease, leaseManager, store, spendRateTracker, log } = this.dependencies;
    await leaderTasks.stop();
    if (lease.role !== "holder") return;
    await store.tryWriteAsLeaseHolder((transaction) => spendRateTracker.save(transaction));
    await leaseManager
      .release(nextRole)
      .catch((error: unknown) => log.warn(`The lease was not released, and will expire: ${getErrorMessage(error)}`));
  }

  private async closeResources(): Promise<void> {
    const { leaderTasks, listener, app, connections, leaseManager, workerRegistry, store, log } = this.dependencies;
    this.cancelDrainTimer?.();
    await leaderTasks.stop();
    await listener.close();
    // Runs the hooks that end long polls.
    await app.close();
    await waitAtMost(LAST_RESPONSE_TIMEOUT_MS, connections.drain(1));
    connections.destroyAll();
    await this.dependencies.activityLog.flush();
    await leaseManager.stop();
    await this.releaseLease(store.isShared ? "follower" : "standby");
    await workerRegistry.stop();
    await store.close();
    if (store.pendingRetryCount > 0)
      log.error(`${store.pendingRetryCount} freezes or settlements could not be written before the stop.`);
  }

  private setDrainTimeout(timeoutMs: number): void {
    this.cancelDrainTimer?.();
    this.cancelDrainTimer = this.dependencies.clock.setTimer(timeoutMs, () => this.drainDeadline.abort());
  }
}
