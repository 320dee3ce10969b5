import os from "node:os";
import { SECOND_MS } from "./time-units";

export { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "./time-units";

export type Cancel = () => void;

export interface Clock {
  /** Unix milliseconds. It can jump forwards or backwards. */
  now(): number;
  /** Milliseconds from an arbitrary origin. Wall-clock changes do not affect it. */
  monotonicNow(): number;
  /** Calls `callback` once, after `delayMs` of monotonic time. */
  setTimer(delayMs: number, callback: () => void): Cancel;
}

export interface SystemClock extends Clock {
  /** Milliseconds since boot. Unlike `monotonicNow`, it includes the time that the machine was suspended. */
  getUptimeMs(): number;
}

export const systemClock: SystemClock = {
  now: Date.now,
  monotonicNow: () => performance.now(),
  getUptimeMs: () => os.uptime() * SECOND_MS,
  setTimer(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
};

/** Resolves after `delayMs`, or as soon as `signal` aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const endSleep = (): void => {
      cancel();
      signal?.removeEventListener("abort", endSleep);
      resolve();
    };
    const cancel = clock.setTimer(delayMs, endSleep);
    signal?.addEventListener("abort", endSleep);
  });
}
