import pLimit from "p-limit";
import { loadEnvironment } from "../config/environment";
import { listSecrets, type Settings } from "../config/settings";
import type { TlsCredentials } from "../config/tls-files";
import type { LeaseState } from "../db/lease-state";
import type { Store } from "../db/store";
import { loadOrCreateAdminToken } from "../domain/auth/admin-token";
import type { FlowStore } from "../domain/flows/flow-store";
import type { Initiatives } from "../domain/initiatives/initiatives";
import { assignInPlace } from "../lib/assign-in-place";
import { hasErrorCode, PurserError } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { setNetworkSettings } from "../lib/network-settings";
import { hashSecret } from "../lib/secrets";
import { loadSettings } from "../operations/settings";
import type { LeaderTaskRunner } from "./leader-task-runner";
import type { Listener } from "./listener";
import { loadOptionalCredentials, type TlsAcceptor } from "./tls-acceptor";
import type { WorkerRegistry } from "./worker-registry";

export interface SettingsReloaderDependencies {
  env: NodeJS.ProcessEnv;
  /** The object that every component holds. */
  settings: Settings;
  /** The list that `log` redacts. */
  logSecrets: string[];
  log: Logger;
  store: Store;
  lease: LeaseState;
  flowStore: FlowStore;
  initiatives: Initiatives;
  listener: Listener;
  tlsAcceptor: TlsAcceptor;
  leaderTasks: LeaderTaskRunner;
  workerRegistry: WorkerRegistry;
}

/** Applies the settings that belong to the whole process, and logs those that have no effect. */
export function applyProcessSettings({ network, tls, warnings }: Settings, log: Logger): void {
  setNetworkSettings(network);
  if (tls) log.info(`Serving HTTPS with ${tls.certFile}. Plain HTTP is accepted only from this machine.`);
  for (const warning of warnings) log.warn(warning);
}

/** Applies the saved settings to the running worker. Components see them by reading `settings` at each use. */
export class SettingsReloader {
  private readonly runSerially = pLimit(1);

  constructor(private readonly dependencies: SettingsReloaderDependencies) {}

  /** Resolves once the settings are in effect. If they are invalid, rejects with `bad_setting` and changes nothing. */
  reload(): Promise<void> {
    const { store, lease, listener, leaderTasks, workerRegistry, initiatives, log } = this.dependencies;
    return this.runSerially(async () => {
      if (!store.isShared && lease.role !== "holder")
        throw new PurserError("unavailable", "This worker has handed over to its successor. Try again.");
      const savedSettings = this.readSavedSettings();
      const tlsCredentials = loadOptionalCredentials(savedSettings);
      await listener.moveTo(savedSettings);
      this.applySettings(savedSettings, tlsCredentials);
      await Promise.all([
        leaderTasks.restartOutdated(),
        lease.role === "holder" && initiatives.importFile(),
        workerRegistry.sendHeartbeat(),
      ]);
      log.info("The settings were reloaded.");
    });
  }

  /** A standby may have waited since before a key or token was replaced. It keeps its settings if these are invalid. */
  refreshAtTakeover(): void {
    try {
      const savedSettings = this.readSavedSettings();
      this.applySettings(savedSettings, loadOptionalCredentials(savedSettings));
    } catch (error) {
      if (!hasErrorCode(error, "bad_setting")) throw error;
      this.dependencies.log.error(`The saved settings were not applied. ${error.message}`);
    }
  }

  /** Whether `token` is the `PURSER_TOKEN` that a reload would apply. The CLI knows no other once it is replaced. */
  isSavedAdminToken(token: string): boolean {
    try {
      const { adminToken } = loadEnvironment(this.dependencies.env);
      return adminToken !== undefined && hashSecret(adminToken) === hashSecret(token);
    } catch (error) {
      if (hasErrorCode(error, "bad_setting")) return false;
      throw error;
    }
  }

  private readSavedSettings(): Settings {
    const savedSettings = loadSettings(this.dependencies.env);
    if (savedSettings.databaseUrl !== this.dependencies.settings.databaseUrl)
      throw new PurserError("bad_setting", "PURSER_DATABASE_URL has changed, which requires a restart of the worker.");
    savedSettings.adminToken ??= loadOrCreateAdminToken(savedSettings.home);
    return savedSettings;
  }

  private applySettings(savedSettings: Settings, tlsCredentials: TlsCredentials | undefined): void {
    const { settings, logSecrets, log, store, flowStore, tlsAcceptor } = this.dependencies;
    tlsAcceptor.setCredentials(tlsCredentials);
    assignInPlace(settings, savedSettings);
    // Replaced secrets stay redacted, because open calls still use them.
    logSecrets.push(...listSecrets(settings).filter((secret) => !logSecrets.includes(secret)));
    log.level = settings.logLevel;
    applyProcessSettings(savedSettings, log);
    flowStore.resizeCache(settings.flows.cache.maxEntries);
    // Cached doors and callers combine rows with settings, and a waiting call may get a different result.
    store.onExternalChange.emit(undefined);
  }
}
