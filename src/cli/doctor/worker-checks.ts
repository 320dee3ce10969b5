import { type Connection } from "../../client/connection";
import type { Settings } from "../../config/settings";
import type { Status } from "../../contracts/status";
import type { TelegramStatus } from "../../contracts/telegram";
import { hasProcessExited, isLeaseVacant, PID_NAMESPACE, readLease } from "../../db/lease-repository";
import type { Store } from "../../db/store";
import { listWorkers } from "../../db/worker-repository";
import { describeError } from "../errors";
import { resolveWorkerAddress } from "../worker-address";
import { createAdminConnection } from "../worker-connection";
import { checkDoors } from "./door-checks";
import { createFailure, createPass, createWarning, type Finding, listProblemsOrPass } from "./finding";

export interface WorkerCheckDependencies {
  store: Store;
  settings: Pick<Settings, "telegram" | "adminToken">;
}

async function checkTelegram(connection: Connection): Promise<Finding[]> {
  const state = await connection.get<TelegramStatus>("/telegram");
  if (!state.configured)
    return [
      createFailure("telegram", "The worker was started before the bot's token was saved.", "Run `purser reload`."),
    ];
  return listProblemsOrPass(
    state.problems.map(({ problem, fix }) => createFailure("telegram", problem, fix)),
    "telegram",
    `@${state.botUsername} is paired, and can deliver alerts.`,
  );
}

/** The lease holder or, on a shared database, this machine's worker: another's URL may be valid only on its own host. */
async function findWorker(store: Store): Promise<{ pid: number | null; url: string | null } | undefined> {
  const holder = readLease(store);
  if (!store.isShared) return isLeaseVacant(holder) ? undefined : holder;
  const { homeUrl } = await resolveWorkerAddress(process.env);
  return listWorkers(store).find(
    (worker) => worker.url === homeUrl && worker.pidNamespace === PID_NAMESPACE && !hasProcessExited(worker),
  );
}

/** Checks that a worker runs, then the health and the Telegram status that it reports. */
export async function checkWorker({ store, settings }: WorkerCheckDependencies): Promise<Finding[]> {
  const noBotWarning = settings.telegram
    ? undefined
    : createWarning("telegram", "There is no bot, so alerts are only logged.", "Run `purser init`.");
  const worker = await findWorker(store);
  if (!worker) {
    const problem = store.isShared ? "No worker is running on this machine." : "No worker is running.";
    return [
      createFailure("lease", problem, "Run `purser start`, or start it under pm2."),
      noBotWarning ?? createWarning("telegram", "The bot was not checked.", "Start the worker, and run this again."),
    ];
  }

  const connection = createAdminConnection(worker.url!, settings.adminToken);
  let status: Status;
  try {
    status = await connection.get<Status>("/status");
  } catch (error) {
    return [
      createFailure(
        "lease",
        `Process ${worker.pid} should serve at ${worker.url}, but: ${describeError(error)}`,
        "See its log, and restart it.",
      ),
    ];
  }
  const problems = [
    ...status.problems.map((problem) => createFailure("worker", problem, "See the worker's log.")),
    ...status.jobs.map(
      ({ name, lastError }) =>
        lastError !== null &&
        createWarning(
          "worker",
          `The job ${name} last failed: ${lastError}`,
          "Fix the cause. The job is retried automatically.",
        ),
    ),
  ];
  return [
    createPass("lease", `Process ${worker.pid} serves at ${worker.url}.`),
    ...listProblemsOrPass(problems, "worker", "It is healthy, and its jobs run."),
    ...(await checkDoors(connection, status)),
    ...(noBotWarning ? [noBotWarning] : await checkTelegram(connection)),
  ];
}
