// It does not validate settings or load zod, so that `purser freeze` is fast and works with an invalid `.env`.
import fs from "node:fs";
import os from "node:os";
import { INVALID_DATABASE_URL_MESSAGE, isValidDatabaseUrl } from "../config/database-url";
import { readValidEnvEntries } from "../config/env-file";
import { type Home, resolveHome } from "../config/home";
import { buildLocalUrl, DEFAULT_HOST, DEFAULT_PORT } from "../config/listen-address";
import { hasProcessExited, PID_NAMESPACE } from "../db/lease-repository";
import type { DatabaseLocation } from "../db/open-store";
import { readServingProcesses } from "../db/serving-processes";
import { getDatabaseAddress } from "../db/snapshot";
import { hasErrorCode, PurserError } from "../lib/errors";
import { isLoopbackHost, stripBrackets } from "../lib/network-settings";

/** The worker that every command acts on. */
export interface WorkerAddress {
  home: Home;
  /** It has not been validated. See `getDatabaseLocation`. */
  databaseUrl: string | undefined;
  url: string;
  /** Where this home's worker listens, or would if it were running. It equals `url` unless `PURSER_URL` is set. */
  homeUrl: string;
  /** Whether a process on this machine serves from this home's database. */
  isHomeWorkerRunning: boolean;
  adminToken: string | undefined;
}

/** Throws `bad_setting` if `PURSER_DATABASE_URL` is invalid. */
export function getDatabaseLocation({ home, databaseUrl }: WorkerAddress): DatabaseLocation {
  if (databaseUrl === undefined || isValidDatabaseUrl(databaseUrl)) return { home, databaseUrl };
  throw new PurserError("bad_setting", `PURSER_DATABASE_URL ${INVALID_DATABASE_URL_MESSAGE}.`);
}

/** The URLs of the database's workers that run on this machine. */
async function listLocalWorkerUrls({ home, databaseUrl }: DatabaseLocation): Promise<string[]> {
  if (databaseUrl === undefined ? !fs.existsSync(home.databaseFile) : !isValidDatabaseUrl(databaseUrl)) return [];
  try {
    const processes = await readServingProcesses(getDatabaseAddress({ home, databaseUrl }));
    return processes
      .filter((row) => row.pidNamespace === PID_NAMESPACE && !hasProcessExited(row))
      .map(({ url }) => url);
  } catch (error) {
    // A worker can be reachable although the database is damaged, unreachable or on a full disk.
    if (hasErrorCode(error, "bad_database")) return [];
    throw error;
  }
}

/** `PURSER_URL`, else the URL that a local worker has stored (its environment may differ from ours), else host and port. */
export async function resolveWorkerAddress(env: NodeJS.ProcessEnv): Promise<WorkerAddress> {
  const home = resolveHome(env);
  const fileEntries = readValidEnvEntries(home.envFile);
  const getVariable = (name: string): string | undefined => env[name]?.trim() || fileEntries.get(name)?.value;

  const configuredUrl = getVariable("PURSER_URL");
  if (configuredUrl !== undefined && !(/^https?:\/\//i.test(configuredUrl) && URL.canParse(configuredUrl)))
    throw new PurserError("bad_setting", "PURSER_URL must be a URL that begins with http:// or https://.");
  const databaseUrl = getVariable("PURSER_DATABASE_URL");
  const listenUrl = buildLocalUrl(
    getVariable("PURSER_HOST") ?? DEFAULT_HOST,
    Number(getVariable("PURSER_PORT") ?? DEFAULT_PORT),
  );
  const workerUrls = await listLocalWorkerUrls({ home, databaseUrl });
  const homeUrl = workerUrls.includes(listenUrl) ? listenUrl : workerUrls[0] ?? listenUrl;
  return {
    home,
    databaseUrl,
    url: configuredUrl ?? homeUrl,
    homeUrl,
    isHomeWorkerRunning: workerUrls.length > 0,
    adminToken: getVariable("PURSER_TOKEN"),
  };
}

async function isLocalHost(hostname: string): Promise<boolean> {
  if (isLoopbackHost(hostname)) return true;
  const localAddresses = Object.values(os.networkInterfaces()).flatMap((entries = []) =>
    entries.map(({ address }) => address),
  );
  const dns = await import("node:dns/promises");
  // A name that does not resolve is not this machine's.
  const resolved = await dns.lookup(stripBrackets(hostname), { all: true }).catch(() => []);
  return resolved.some(({ address }) => isLoopbackHost(address) || localAddresses.includes(address));
}

/** Whether `url` is where this home's worker listens. Another port on this machine may be a tunnel or another home. */
export async function isHomeWorker({ url, homeUrl, isHomeWorkerRunning }: WorkerAddress): Promise<boolean> {
  // With an invalid PURSER_HOST or PURSER_PORT, no other worker is named.
  if (url === homeUrl && (isHomeWorkerRunning || !URL.canParse(url))) return true;
  const { hostname, port } = new URL(url);
  return URL.canParse(homeUrl) && port === new URL(homeUrl).port && isLocalHost(hostname);
}

/** Throws if `PURSER_URL` names a worker whose files are not in this home. */
export async function assertHomeWorker(commandName: string): Promise<void> {
  const address = await resolveWorkerAddress(process.env);
  if (address.url === address.homeUrl || (await isHomeWorker(address))) return;
  throw new PurserError(
    "invalid_argument",
    `\`purser ${commandName}\` works only on the files in ${address.home.directory}, but PURSER_URL names another ` +
      `worker, ${new URL(address.url).origin}. Run it on that worker's host, or unset PURSER_URL.`,
  );
}
