import cron from "node-cron";
import type { Cancel } from "../src/lib/clock";

/** Calls `onTick` whenever the scheduler should look for due jobs. */
export type TickSource = (onTick: () => void) => Cancel;

const EVERY_SECOND = "* * * * * *";

export const subscribeToCronTicks: TickSource = (onTick) => {
  // node-cron retains a task until another has the same `name`. Without one, each subscription would leak one.
  const task = cron.schedule(EVERY_SECOND, onTick, { name: "purser" });
  return () => task.stop();
};
