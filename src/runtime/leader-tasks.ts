import type { Scheduler } from "../../jobs/scheduler";
import type { FlowSweeper } from "../domain/flows/flow-sweeper";
import type { Initiatives } from "../domain/initiatives/initiatives";
import type { BudgetWindows } from "../domain/spend/budget-windows";
import type { Freezes } from "../domain/spend/freezes";
import { type AlertingDependencies, createAlertingTask } from "./alerting";
import type { LeaderTask } from "./leader-task-runner";
import type { WorkerRegistry } from "./worker-registry";

export type LeaderTaskDependencies = AlertingDependencies & {
  windows: BudgetWindows;
  freezes: Freezes;
  flowSweeper: FlowSweeper;
  initiatives: Initiatives;
  reportingTask: LeaderTask;
  scheduler: Scheduler;
  workerRegistry: WorkerRegistry;
};

/** Admission waits until all of these have started. */
export function createLeaderTasks(dependencies: LeaderTaskDependencies): LeaderTask[] {
  const { settings, store, windows, flowSweeper, initiatives, scheduler, workerRegistry } = dependencies;
  const bookExpiredHolds = (): Promise<void> => scheduler.runNow("reserveExpiry");
  workerRegistry.onWorkerRemoved.subscribe(() => void bookExpiredHolds());

  return [
    { start: () => store.tryWrite((transaction) => windows.persistTimeZone(transaction)) },
    // On PostgreSQL every worker does this when it starts.
    { start: () => (store.isShared ? undefined : dependencies.freezes.resumePending()) },
    createAlertingTask(dependencies),
    {
      start() {
        flowSweeper.startGracePeriod();
        return initiatives.importFile();
      },
    },
    dependencies.reportingTask,
    {
      // These settings add and remove jobs. The scheduler notices a changed schedule by itself.
      getStartSettings: () => [settings.heartbeatUrl, settings.priceFeeds],
      async start() {
        scheduler.start();
        // The heartbeat removes a dead predecessor, so that no call waits for holds that cannot settle.
        await workerRegistry.sendHeartbeat();
        await bookExpiredHolds();
      },
      stop: () => scheduler.stop(),
    },
  ];
}
