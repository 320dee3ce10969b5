// A worker that `purser run` starts if none is running. Runs share it, and it stops after the last one has ended.
import { spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { type Home, readTextFile } from "../../config/home";
import { hasProcessExited, PID_NAMESPACE } from "../../db/lease-repository";
import { resolveBuiltModule } from "../../lib/built-module";
import { PurserError } from "../../lib/errors";

export const TEMPORARY_FLAG = "--temporary";

const START_POLL_INTERVAL_MS = 50;
const IDLE_POLL_INTERVAL_MS = 500;
/** Longer than a worker without a successor takes to stop. */
const STOP_TIMEOUT_MS = 70_000;
const MAX_QUOTED_LOG_LINES = 5;

/**
 * Each directory has an empty file for each process, which is named after its pid. A run and a stopping worker each
 * register before they look for the other, so a run never uses a worker that has decided to stop.
 */
const getRunDirectory = (home: Home): string => path.join(home.directory, "runs");
const getStoppingDirectory = (home: Home): string => path.join(home.directory, "stopping-workers");

/** Lists this process in `directory` until it exits, or calls the returned function. */
function registerProcess(directory: string): () => void {
  const file = path.join(directory, String(process.pid));
  const unregister = (): void => fs.rmSync(file, { force: true });
  fs.mkdirSync(directory, { recursive: true });
  fs.writeFileSync(file, "");
  process.on("exit", unregister);
  return unregister;
}

/** Also deletes the files of processes that were killed. */
function hasRegisteredProcess(directory: string): boolean {
  const names = fs.existsSync(directory) ? fs.readdirSync(directory) : [];
  const endedNames = names.filter(
    (name) => !/^\d+$/.test(name) || hasProcessExited({ pid: Number(name), pidNamespace: PID_NAMESPACE }),
  );
  for (const name of endedNames) fs.rmSync(path.join(directory, name), { force: true });
  return names.length > endedNames.length;
}

/** Keeps a temporary worker of `home` running until this process exits. If one is stopping, it calls `onWait` and waits. */
export async function registerRun(home: Home, onWait: () => void): Promise<void> {
  registerProcess(getRunDirectory(home));
  const isWorkerStopping = (): boolean => hasRegisteredProcess(getStoppingDirectory(home));
  if (!isWorkerStopping()) return;
  onWait();
  const deadline = performance.now() + STOP_TIMEOUT_MS;
  while (isWorkerStopping() && performance.now() < deadline) await delay(START_POLL_INTERVAL_MS);
}

/** Call it in the worker's process. */
export function stopWorkerAfterLastRun(home: Home): void {
  const hasOpenRun = (): boolean => hasRegisteredProcess(getRunDirectory(home));
  const timer = setInterval(() => {
    if (hasOpenRun()) return;
    const cancelStop = registerProcess(getStoppingDirectory(home));
    if (hasOpenRun()) return cancelStop();
    clearInterval(timer);
    process.kill(process.pid, "SIGTERM");
  }, IDLE_POLL_INTERVAL_MS).unref();
}

/** Resolves once `isServing` resolves with true. Rejects if the worker exits. */
export async function startTemporaryWorker(home: Home, isServing: () => Promise<boolean>): Promise<void> {
  const logFile = path.join(home.directory, "run-worker.log");
  const logDescriptor = fs.openSync(logFile, "w");
  // It has its own process group, so that Ctrl-C and Ctrl-Z in the program do not reach it.
  const worker = spawn(process.execPath, [resolveBuiltModule("src/cli/main"), "start", TEMPORARY_FLAG], {
    detached: true,
    stdio: ["ignore", logDescriptor, logDescriptor],
  });
  worker.unref();
  fs.closeSync(logDescriptor);
  while (!(await isServing())) {
    if (worker.exitCode !== null || worker.signalCode !== null) {
      const lastLines = readTextFile(logFile).trim().split("\n").slice(-MAX_QUOTED_LOG_LINES).join("\n");
      throw new PurserError("unavailable", `No worker is running, and one could not be started:\n${lastLines}`);
    }
    await delay(START_POLL_INTERVAL_MS);
  }
}
