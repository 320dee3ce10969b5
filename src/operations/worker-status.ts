import type { Settings } from "../config/settings";
import type { WorkerProblem, WorkerView } from "../contracts/workers";
import type { Store } from "../db/store";
import { findLeaseHolder, listWorkers, type WorkerRow } from "../db/worker-repository";
import { MINUTE_MS } from "../lib/clock";
import { hashSecret } from "../lib/secrets";
import { getHostTimeZone } from "../lib/time-zone-schema";

const FINGERPRINT_LENGTH = 8;
const MAX_CLOCK_SKEW_MS = MINUTE_MS;

/** The order of the entries of a map or an object has no effect on the result. */
function calculateFingerprint(value: unknown): string {
  const json = JSON.stringify([value], (_, item: unknown) => {
    if (typeof item !== "object" || item === null || Array.isArray(item)) return item;
    const entries = item instanceof Map ? [...(item as Map<string, unknown>)] : Object.entries(item);
    return Object.fromEntries(entries.sort(([first], [second]) => (first < second ? -1 : 1)));
  });
  return Buffer.from(hashSecret(json), "base64").toString("hex").slice(0, FINGERPRINT_LENGTH);
}

/** Returns a fingerprint of each setting that every worker of one database should have in common. */
export function calculateFingerprints(settings: Settings): Record<string, string> {
  const values = {
    doors: settings.doors,
    chains: settings.chains,
    timezone: settings.timezone ?? getHostTimeZone(),
    PURSER_TOKEN: settings.adminToken,
    PURSER_MACHINE_ID: settings.machineId,
    PURSER_TELEGRAM_TOKEN: settings.telegram?.token,
  };
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, calculateFingerprint(value)]));
}

export const formatWorkerName = ({ hostName, pid }: WorkerRow): string => `${hostName} (pid ${pid})`;

/** The lease holder is first. */
export function listWorkerViews(store: Store): WorkerView[] {
  const holderId = findLeaseHolder(store)?.id;
  return listWorkers(store)
    .sort((a, b) => Number(b.id === holderId) - Number(a.id === holderId) || a.hostName.localeCompare(b.hostName))
    .map(({ id, hostName, pid, url, version, state, heartbeatAt, details: { clockSkewMs, fingerprints } }) => {
      const roleWithoutLease = store.isShared || state === "stopping" ? "follower" : "standby";
      const role = id === holderId ? "holder" : roleWithoutLease;
      const stopping = state === "stopping";
      return { id, hostName, pid, url, version, role, stopping, heartbeatAt, clockSkewMs, fingerprints };
    });
}

/** Empty on SQLite, where a standby rereads the settings when it takes over. */
export function listWorkerProblems(store: Store): WorkerProblem[] {
  const workers = store.isShared ? listWorkers(store).filter(({ state }) => state !== "stopping") : [];
  // A worker of another version may not publish the same settings.
  const settingNames = new Set(workers.flatMap(({ details }) => Object.keys(details.fingerprints)));
  const differences = [...settingNames].flatMap((setting): WorkerProblem[] => {
    const values = workers.flatMap((worker) => {
      const fingerprint = worker.details.fingerprints[setting];
      return fingerprint === undefined ? [] : { worker: formatWorkerName(worker), fingerprint };
    });
    const isUniform = values.every(({ fingerprint }) => fingerprint === values[0]!.fingerprint);
    return isUniform ? [] : [{ kind: "setting", setting, values }];
  });
  const skews = workers
    .filter(({ details }) => Math.abs(details.clockSkewMs) > MAX_CLOCK_SKEW_MS)
    .map(
      (worker): WorkerProblem => ({
        kind: "clock",
        worker: formatWorkerName(worker),
        skewMs: worker.details.clockSkewMs,
      }),
    );
  return [...differences, ...skews];
}
