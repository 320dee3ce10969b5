import { Worker } from "node:worker_threads";
import { resolveBuiltModule } from "../lib/built-module";

export interface WatchdogOptions {
  /** Shared memory, which the main thread increments every `intervalMs`. */
  tickCounter: Int32Array;
  intervalMs: number;
  timeoutMs: number;
}

const DEFAULT_TIMEOUT_MS = 15_000;
const TICK_INTERVAL_MS = 250;

/** Kills the process if its event loop is blocked for `timeoutMs`, since it would keep the write lock and the port. */
export function startWatchdog(timeoutMs = DEFAULT_TIMEOUT_MS): void {
  const tickCounter = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  setInterval(() => Atomics.add(tickCounter, 0, 1), TICK_INTERVAL_MS).unref();

  const workerData: WatchdogOptions = { tickCounter, intervalMs: TICK_INTERVAL_MS, timeoutMs };
  new Worker(resolveBuiltModule("src/runtime/watchdog-thread"), { workerData, execArgv: [] }).unref();
}
