import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import type { Settings } from "../config/settings";
import type { LeaseState } from "../db/lease-state";
import type { Store } from "../db/store";
import type { AdmissionController } from "../domain/spend/admission-controller";
import { SECOND_MS } from "../lib/clock";
import type { Logger } from "../lib/logger";
import { waitAtMost } from "../lib/timeout";
import type { LeaderTaskRunner } from "./leader-task-runner";
import type { Listener } from "./listener";
import type { SettingsReloader } from "./settings-reloader";
import type { Shutdown } from "./shutdown";
import type { WorkerRegistry } from "./worker-registry";

export interface RoleTransitionDependencies {
  settings: Pick<Settings, "telegram">;
  store: Store;
  workerRegistry: WorkerRegistry;
  log: Logger;
  lease: LeaseState;
  admissionController: AdmissionController;
  listener: Listener;
  leaderTasks: LeaderTaskRunner;
  settingsReloader: SettingsReloader;
  shutdown: Shutdown;
}

// Starting the leader tasks blocks the event loop, which would delay the bind. A stalled predecessor keeps the port,
// so they start without it after this time.
const PORT_TIMEOUT_MS = SECOND_MS;
// It covers the takeover of a dead holder's lease, and the new holder's first poll of Telegram.
const LEADER_TIMEOUT_MS = 5 * SECOND_MS;
const LEADER_POLL_INTERVAL_MS = 100;

/** Resolves once a lease holder has applied any `/freeze` that was sent while no worker was polling, or on timeout. */
async function waitForLeader({ store, workerRegistry, shutdown }: RoleTransitionDependencies): Promise<void> {
  const deadline = performance.now() + LEADER_TIMEOUT_MS;
  while (!workerRegistry.hasActiveLeader() && !shutdown.hasStarted && performance.now() < deadline) {
    await delay(LEADER_POLL_INTERVAL_MS);
    await store.synchronize();
  }
}

/**
 * Makes the listener and the leader tasks follow the lease. Resolves once they match the initial role, and rejects if
 * that is not `standby` and the port is unavailable.
 */
export function followLeaseRole(dependencies: RoleTransitionDependencies): Promise<void> {
  const { store, log, lease, admissionController, listener, leaderTasks, workerRegistry, shutdown } = dependencies;
  const runSerially = pLimit(1);

  async function updateLeaderTasks(): Promise<void> {
    if (lease.role !== "holder" || shutdown.hasStarted) return leaderTasks.stop();
    await leaderTasks.start();
    if (store.isShared) await workerRegistry.publishLeading();
  }

  async function applyRoleChange(): Promise<void> {
    if (shutdown.hasStarted) return leaderTasks.stop();
    if (lease.role === "holder") {
      log.info("This process has taken over the serving lease.");
      if (!store.isShared) dependencies.settingsReloader.refreshAtTakeover();
    } else
      log.info(
        `Another process has taken the serving lease. ${store.isShared ? "Serving as a follower" : "Standing by"}.`,
      );
    await waitAtMost(PORT_TIMEOUT_MS, listener.update());
    await updateLeaderTasks();
  }

  // A later barrier replaces this one only when this worker takes the lease, and then handles the backlog itself.
  if (lease.role === "follower" && dependencies.settings.telegram)
    admissionController.openAfter(waitForLeader(dependencies));
  listener.onPortTakeover.subscribe(() => dependencies.settingsReloader.refreshAtTakeover());
  lease.onRoleChange.subscribe((role) => {
    const transition = runSerially(applyRoleChange);
    if (role !== "follower") admissionController.openAfter(transition);
  });
  return runSerially(async () => {
    if (lease.role === "holder") log.info("This process holds the serving lease.");
    await updateLeaderTasks();
    await listener.start();
  });
}
