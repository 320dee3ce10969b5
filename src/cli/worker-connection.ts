import type { Agent } from "node:http";
import { Connection, type ConnectionOptions } from "../client/connection";
import { readValidEnvEntries } from "../config/env-file";
import { loadEnvironment } from "../config/environment";
import type { Home } from "../config/home";
import { loadNetworkSettings } from "../config/network-variables";
import { setNetworkSettings } from "../lib/network-settings";
import type * as OutboundConnector from "../lib/outbound-connector";
import { resolveWorkerAddress, type WorkerAddress } from "./worker-address";

// Exceeds the longest long poll.
const REQUEST_TIMEOUT_MS = 120_000;

/** A connection without retries, so that a command fails immediately if the worker is not running. */
export function createAdminConnection(
  url: string,
  adminToken: string | undefined,
  options: Pick<ConnectionOptions, "agent" | "timeoutMs"> = {},
): Connection {
  return new Connection({
    url,
    // A home has no token until its first worker starts. The request then fails as `unreachable` or `unauthorized`.
    token: adminToken ?? "unset",
    retryForMs: 0,
    timeoutMs: REQUEST_TIMEOUT_MS,
    // Without retries, reusing a socket that a restarting worker has closed would fail the command.
    headers: { connection: "close" },
    ...options,
  });
}

function createRemoteAgent(url: string, home: Home): Agent {
  setNetworkSettings(loadNetworkSettings(process.env, home, readValidEnvEntries(home.envFile)));
  // Loaded on demand, because undici would slow down every command on the worker's own host.
  // eslint-disable-next-line @typescript-eslint/no-var-requires
  return (require("../lib/outbound-connector") as typeof OutboundConnector).createOutboundAgent(url);
}

/** A worker that `PURSER_URL` names is reached like any other server: through the proxy, with the extra certificates. */
export function connectToAddress(
  { home, url, homeUrl, adminToken }: WorkerAddress,
  timeoutMs = REQUEST_TIMEOUT_MS,
): Connection {
  const agent = url === homeUrl ? undefined : createRemoteAgent(url, home);
  return createAdminConnection(url, adminToken, { agent, timeoutMs });
}

/** Connects to the worker that every command acts on. Throws `bad_setting` if a variable is invalid. */
export async function connectToWorker(): Promise<Connection> {
  loadEnvironment(process.env);
  return connectToAddress(await resolveWorkerAddress(process.env));
}
