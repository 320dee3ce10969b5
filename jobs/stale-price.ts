import type { Plans } from "../src/domain/plans/plans";
import type { StalePriceMonitor } from "../src/domain/spend/stale-price-monitor";
import type { Clock } from "../src/lib/clock";
import type { PriceFeeds } from "../src/reporting/price-feeds/price-feeds";
import type { Job } from "./job";

export interface StalePriceJobDependencies {
  clock: Clock;
  plans: Plans;
  priceFeeds: PriceFeeds;
  stalePriceMonitor: StalePriceMonitor;
}

export function createStalePriceJob({ clock, plans, priceFeeds, stalePriceMonitor }: StalePriceJobDependencies): Job {
  return {
    name: "stalePrice",
    defaultSchedule: "0 * * * *",
    runsAtStart: true,
    async run() {
      // After downtime, a refresh in progress may be about to confirm the prices that look stale.
      await priceFeeds.waitForRefresh();
      await stalePriceMonitor.check();
    },
    // A plan can renew a price, which resets its alert, or enable a door with a stale price, which raises one.
    registerTriggers: (requestRun) => plans.onCommit.subscribe(() => requestRun(clock.now())),
  };
}
