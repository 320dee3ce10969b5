import type { Settings } from "../src/config/settings";
import type { Clock } from "../src/lib/clock";
import type { PriceFeeds } from "../src/reporting/price-feeds/price-feeds";
import type { Job } from "./job";

export interface PriceRefreshJobDependencies {
  clock: Clock;
  priceFeeds: PriceFeeds;
  settings: Pick<Settings, "priceFeeds">;
}

export function createPriceRefreshJob({ clock, priceFeeds, settings }: PriceRefreshJobDependencies): Job | undefined {
  if (settings.priceFeeds.length === 0) return undefined;
  return {
    name: "priceRefresh",
    // Shortly before the digest, so that a price drift alert does not arrive at night.
    defaultSchedule: "30 8 * * *",
    async run() {
      const { failures } = await priceFeeds.refresh();
      if (failures.length > 0)
        throw new Error(failures.map(({ url, error }) => `The feed ${url} was not read: ${error}.`).join(" "));
    },
    // A newly configured feed is fetched immediately. `runsAtStart` would fetch every feed at each restart.
    registerTriggers(requestRun) {
      if (priceFeeds.hasUnfetchedFeed) requestRun(clock.now());
    },
  };
}
