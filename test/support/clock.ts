import { Duration } from "luxon";

/** A real tick would run due jobs at a random moment after a fake clock has moved. Tests call `runDueJobs` instead. */
export const subscribeToNoTicks = () => () => {};

/**
 * `advance` moves every clock, and fires due timers. `set` to a later time simulates a suspend, which moves the wall
 * clock and the uptime. `jump` moves only the wall clock.
 */
export function createFakeClock(start = "2024-07-01T09:00:00Z") {
  let wallMs = Date.parse(start);
  let elapsedMs = 0;
  let suspendedMs = 0;
  const timers = new Set<{ dueAt: number; callback: () => void }>();

  return {
    now: () => wallMs,
    monotonicNow: () => elapsedMs,
    getUptimeMs: () => elapsedMs + suspendedMs,
    setTimer(delayMs: number, callback: () => void) {
      const timer = { dueAt: elapsedMs + delayMs, callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    advance(duration) {
      const durationMs = Duration.fromDurationLike(duration).toMillis();
      wallMs += durationMs;
      elapsedMs += durationMs;
      for (const timer of [...timers].filter(({ dueAt }) => dueAt <= elapsedMs).sort((a, b) => a.dueAt - b.dueAt)) {
        if (timers.delete(timer)) timer.callback();
      }
    },
    set(time: string | number) {
      const timeMs = typeof time === "string" ? Date.parse(time) : time;
      suspendedMs += Math.max(0, timeMs - wallMs);
      wallMs = timeMs;
    },
    jump(duration) {
      wallMs += Duration.fromDurationLike(duration).toMillis();
    },
  };
}
