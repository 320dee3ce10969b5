import fs from "node:fs";
import { workerData } from "node:worker_threads";
import type { WatchdogOptions } from "./watchdog";

const STDERR_FD = 2;
const MESSAGE_TIMEOUT_MS = 500;

const { tickCounter, intervalMs, timeoutMs } = workerData as WatchdogOptions;

// It counts intervals and not elapsed time, so a system suspend is not mistaken for a blocked event loop.
let missedTickCount = 0;
while (missedTickCount * intervalMs < timeoutMs) {
  const previousTick = Atomics.load(tickCounter, 0);
  Atomics.wait(tickCounter, 0, previousTick, intervalMs);
  missedTickCount = Atomics.load(tickCounter, 0) === previousTick ? missedTickCount + 1 : 0;
}

const killProcess = (): void => void process.kill(process.pid, "SIGKILL");
const message = `The main thread has been blocked for ${timeoutMs / 1000} s. Exiting, so that another process can serve.\n`;
// A thread's console goes through the main thread. A paused terminal or a full pipe can block this write too.
fs.write(STDERR_FD, message, killProcess);
setTimeout(killProcess, MESSAGE_TIMEOUT_MS);
