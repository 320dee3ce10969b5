import { resolveHome } from "../config/home";
import { createCorruptionError, isCorruptionError } from "../db/connection";
import { getErrorMessage, PurserError } from "../lib/errors";
import { runWithSmallYoungGeneration, startHeapTuning } from "./heap-tuning";
import { createLogOutput } from "./log-output";
import { startWatchdog } from "./watchdog";
import type { Worker, WorkerOptions } from "./worker";

const PM2_FORK_MODE_WARNING =
  "pm2 runs this worker in fork mode, in which `pm2 reload` interrupts calls. To fix that, run: " +
  "npx pm2 delete purser && npx pm2 start ecosystem.config.js && npx pm2 save";

/** Node would print every property of `error`, and some libraries' errors carry tokens. */
function formatFatalError(error: unknown): string | undefined {
  if (isCorruptionError(error))
    return formatFatalError(createCorruptionError(resolveHome(process.env).databaseFile, getErrorMessage(error)));
  return error instanceof Error && !(error instanceof PurserError) ? error.stack : `purser: ${getErrorMessage(error)}`;
}

const loadAndStartWorker = (options: WorkerOptions): Promise<Worker> =>
  runWithSmallYoungGeneration(async () => (await import("./worker")).startWorker(options));

/** Runs the worker as this process, until a signal or a fatal error ends it. */
export function runWorker(): void {
  startHeapTuning();
  process.umask(0o077);
  const errorOutput = createLogOutput(process.stderr);
  const printError = (error: unknown): unknown => errorOutput.write(`${formatFatalError(error)}\n`);
  const exitWithError = (error: unknown): never => {
    printError(error);
    process.exit(1);
  };
  process.on("uncaughtException", exitWithError).on("unhandledRejection", exitWithError);

  const stopAndExit = (): void => void started.then((worker) => worker.stop()).then(() => process.exit());
  const started = loadAndStartWorker({
    env: process.env,
    output: createLogOutput(process.stdout),
    onFatal(error) {
      if (!process.exitCode) printError(error);
      process.exitCode = 1;
      stopAndExit();
    },
  });

  process.on("SIGINT", stopAndExit).on("SIGTERM", stopAndExit);
  void started.then(({ log }) => {
    // Not earlier, because migrating a large database blocks the main thread for a long time.
    startWatchdog();
    if (process.env.exec_mode === "fork_mode") log.warn(PM2_FORK_MODE_WARNING);
    process.send?.("ready");
  });
}
