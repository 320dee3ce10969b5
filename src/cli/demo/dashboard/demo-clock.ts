import { type SystemClock, systemClock } from "../../../lib/clock";

export interface DemoClock extends SystemClock {
  /** Moves to a later time in the past, and stays there. */
  advanceTo(time: number): void;
  /** Follows the system clock from now on. */
  resume(): void;
}

/** Lets a worker live through past weeks. Uptime moves with the time, so that the worker accepts each step. */
export function createDemoClock(startsAt: number): DemoClock {
  let pastTime: number | undefined = startsAt;
  const now = (): number => pastTime ?? systemClock.now();
  return {
    ...systemClock,
    now,
    getUptimeMs: now,
    advanceTo: (time) => void (pastTime = Math.max(now(), Math.round(time))),
    resume: () => void (pastTime = undefined),
  };
}
