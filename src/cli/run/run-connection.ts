import fs from "node:fs";
import type { Connection } from "../../client/connection";
import { isOutageError } from "../../client/errors";
import { PurserError } from "../../lib/errors";
import { TOKEN_VARIABLE } from "../client-recipes";
import { isWorkerAbsentError } from "../errors";
import { resolveWorkerAddress } from "../worker-address";
import { connectToAddress } from "../worker-connection";
import { registerRun, startTemporaryWorker } from "./temporary-worker";

const REQUEST_TIMEOUT_MS = 15_000;

/** An agent's token takes precedence over the admin's, so that a nested run stays under the outer run's budget. */
async function createConnection(): Promise<Connection> {
  const address = await resolveWorkerAddress(process.env);
  const adminToken = process.env[TOKEN_VARIABLE]?.trim() || address.adminToken;
  return connectToAddress({ ...address, adminToken }, REQUEST_TIMEOUT_MS);
}

async function isWorkerServing(): Promise<boolean> {
  try {
    return (await (await createConnection()).get<{ role: string }>("/healthz")).role !== "standby";
  } catch (error) {
    if (isWorkerAbsentError(error) || isOutageError(error)) return false;
    throw error;
  }
}

/** Starts a temporary worker if this home has none running, and `PURSER_URL` names no other. */
export async function connectForRun(printNote: (text: string) => void): Promise<Connection> {
  const { home, url, homeUrl, databaseUrl, adminToken } = await resolveWorkerAddress(process.env);
  if (url === homeUrl && (fs.existsSync(home.databaseMarker) || (databaseUrl && fs.existsSync(home.directory)))) {
    await registerRun(home, () => printNote("Waiting for the previous run's worker to stop."));
    if (!(await isWorkerServing())) {
      printNote("No worker is running, so one is started for this run.");
      await startTemporaryWorker(home, isWorkerServing);
    }
  } else if (adminToken === undefined && !process.env[TOKEN_VARIABLE]) {
    const fix = `Run \`purser init\`, or set PURSER_URL and ${TOKEN_VARIABLE}`;
    throw new PurserError("bad_setting", `There is no token in ${home.envFile} or in the environment. ${fix}.`);
  }
  return createConnection();
}
