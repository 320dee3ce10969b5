import { type Connection } from "../../client/connection";
import { reloadWorker } from "../commands/reload";
import { isWorkerAbsentError } from "../errors";
import type { StartEmbeddedWorker } from "../injected";
import { withProgress } from "../output";
import { connectToWorker, createAdminConnection } from "../worker-connection";

/** Runs `operation` against the running worker, or against a temporary embedded worker if none is running. */
export async function withWorker<T>(
  startEmbeddedWorker: StartEmbeddedWorker,
  settingsChanged: boolean,
  operation: (connection: Connection, isRunning: boolean) => Promise<T>,
): Promise<T> {
  const isRunning = await (await connectToWorker()).get("/status").then(
    () => true,
    (error: unknown) => (isWorkerAbsentError(error) ? false : Promise.reject(error)),
  );
  if (isRunning) {
    if (settingsChanged) await withProgress("Applying the new settings to the worker", reloadWorker());
    return operation(await connectToWorker(), true);
  }

  const worker = await startEmbeddedWorker({ ...process.env, PURSER_HOST: "127.0.0.1", PURSER_PORT: "0" });
  try {
    return await operation(createAdminConnection(worker.url!, worker.settings.adminToken), false);
  } finally {
    await worker.stop();
  }
}
