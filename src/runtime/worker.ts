import { subscribeToCronTicks, type TickSource } from "../../jobs/ticks";
import { buildLocalUrl } from "../config/listen-address";
import { listSecrets } from "../config/settings";
import { isLeaseVacant } from "../db/lease-repository";
import { LeaseState } from "../db/lease-state";
import { openStore } from "../db/open-store";
import type { RenderedAlert } from "../domain/alerts/alert";
import { loadOrCreateAdminToken } from "../domain/auth/admin-token";
import { createHttpServer } from "../http/server";
import { type SystemClock, systemClock } from "../lib/clock";
import type { PurserError } from "../lib/errors";
import { JumpGuardedClock } from "../lib/jump-guarded-clock";
import { createLogger, type LogOutput } from "../lib/logger";
import { listNextSteps } from "../operations/next-steps";
import { loadSettings } from "../operations/settings";
import { Proxy } from "../proxy/proxy";
import { watchClock } from "./clock-monitor";
import { DatabaseClock } from "./database-clock";
import { HttpConnections } from "./http-connections";
import { LeaderTaskRunner } from "./leader-task-runner";
import { createLeaderTasks } from "./leader-tasks";
import { LeaseManager } from "./lease-manager";
import { Listener } from "./listener";
import { watchOutages } from "./outage-monitor";
import { followLeaseRole } from "./role-transitions";
import { applyProcessSettings, SettingsReloader } from "./settings-reloader";
import { Shutdown } from "./shutdown";
import { watchStorage } from "./storage-monitor";
import { loadOptionalCredentials, TlsAcceptor } from "./tls-acceptor";
import { WorkerAlerts } from "./worker-alerts";
import { createWorkerComponents, type WorkerComponents } from "./worker-components";
import { WorkerRegistry } from "./worker-registry";

export interface WorkerOptions {
  env: NodeJS.ProcessEnv;
  /** Replaces both the system's clock and the database server's. */
  clock?: SystemClock;
  /** Replaces node-cron, which ticks in real time whatever `clock` is. */
  subscribeToTicks?: TickSource;
  output: LogOutput;
  /** The worker cannot continue, such as when its database is corrupt. The caller should stop it. */
  onFatal(error: PurserError): void;
  onAlert?(alert: RenderedAlert): void;
}

export interface Worker extends WorkerComponents {
  /** Undefined while it does not listen, such as for a standby with the holder's address. */
  readonly url: string | undefined;
  /** Hands over to a successor if there is one, and resolves once the open calls have settled. */
  stop(): Promise<void>;
}

/** Resolves once the worker serves, or waits as a standby. */
export async function startWorker(options: WorkerOptions): Promise<Worker> {
  const { env, output, onFatal, onAlert, subscribeToTicks = subscribeToCronTicks } = options;
  const settings = loadSettings(env);
  const tlsAcceptor = new TlsAcceptor();
  tlsAcceptor.setCredentials(loadOptionalCredentials(settings));
  const lease = new LeaseState(options.clock ?? systemClock, settings.databaseUrl ? "follower" : "standby");
  const store = await openStore(settings, { lease });
  const databaseClock = store.isShared && !options.clock ? new DatabaseClock(store, systemClock) : undefined;
  await databaseClock?.start();
  const clock = new JumpGuardedClock(options.clock ?? databaseClock ?? systemClock);
  // The write lock serves as a cross-process mutex, so that concurrent first starts get the same token.
  settings.adminToken ??= await store.writeWithoutLease(() => loadOrCreateAdminToken(settings.home));
  const logSecrets = listSecrets(settings);
  const log = createLogger(output, logSecrets, settings.logLevel);
  applyProcessSettings(settings, log);
  const components = createWorkerComponents({ settings, store, clock, log, lease }, subscribeToTicks);
  const { health } = components;
  store.onUnexpectedError.subscribe((error) => health.reportUnexpectedError(error, "A database write failed"));
  if (onAlert) components.outbox.onRaised.subscribe(onAlert);

  const leaseManager = new LeaseManager(components, buildLocalUrl(settings.host, settings.port));
  const workerRegistry = new WorkerRegistry({
    ...components,
    workerAlerts: new WorkerAlerts(components),
    getClockSkewMs: () => databaseClock?.skewMs ?? 0,
  });
  const listener = new Listener({ settings, store, lease, leaseManager, workerRegistry, log, health });
  leaseManager.onPoll.subscribe(() => listener.checkPortOwner());
  const leaderTasks = new LeaderTaskRunner(createLeaderTasks({ ...components, workerRegistry }), health);
  const lifecycle = { ...components, leaseManager, workerRegistry, listener, leaderTasks };
  const settingsReloader = new SettingsReloader({ ...lifecycle, env, logSecrets, tlsAcceptor });
  const proxy = new Proxy(components);
  const app = await createHttpServer({ ...components, settingsReloader }, proxy.handleRequest);
  const connections = new HttpConnections(app.server, tlsAcceptor);
  listener.onConnection.subscribe(connections.add);
  const shutdown = new Shutdown({ ...lifecycle, proxy, app, connections });

  const stopWatchingStorage = (store.isShared ? watchOutages : watchStorage)(components, (error) => {
    shutdown.markDatabaseLost();
    onFatal(error);
  });
  const stopWatchingClock = watchClock(clock, components);
  const stop = (): Promise<void> =>
    shutdown
      .run()
      .finally(components.abortReporting)
      .finally(stopWatchingStorage)
      .finally(stopWatchingClock)
      .finally(() => databaseClock?.stop());

  try {
    // A follower admits calls too, and only this home has its pending freezes.
    if (store.isShared) components.freezes.resumePending();
    await leaseManager.start();
    await workerRegistry.start();
    await followLeaseRole({ ...lifecycle, settingsReloader, shutdown });
  } catch (error) {
    await stop();
    throw error;
  }
  if (lease.role === "holder") for (const step of listNextSteps(components)) log.info(`Next: ${step}`);
  else if (lease.role === "follower")
    log.info(listener.url ? "Serving as a follower." : "Another worker has this port. Standing by to take over.");
  else if (isLeaseVacant(leaseManager.read()))
    log.warn("The serving lease cannot be written. Standing by until it can.");
  else log.info(`Process ${leaseManager.read().pid} holds the serving lease. Standing by to take over.`);

  return {
    ...components,
    get url() {
      return listener.url;
    },
    stop,
  };
}
