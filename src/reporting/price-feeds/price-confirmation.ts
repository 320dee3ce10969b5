import type { PricePoint } from "../../contracts/price-point";
import type { Store } from "../../db/store";
import type { ApprovedPrice, Prices } from "../../domain/pricing/prices";
import { haveSameRates } from "../../domain/pricing/rate-card";
import type { Clock } from "../../lib/clock";
import { iterateWithYield } from "../../lib/iterate-with-yield";
import type { ObservedPrices } from "./observed-prices";
import { mergeWithApproved } from "./price-promoter";

export interface PriceConfirmationDependencies {
  store: Store;
  clock: Clock;
  prices: Prices;
}

/** Returns the last time at which a feed listed the rates of `price`, unless the list with precedence has others. */
function findListingTime({ door, point }: ApprovedPrice, observedPrices: ObservedPrices): number | undefined {
  const hasSameRates = (listed: PricePoint): boolean => haveSameRates(point, mergeWithApproved(point, listed));
  const preferred = observedPrices.find(door, point.modelId)?.point;
  if (!preferred || !hasSameRates(preferred)) return undefined;
  // Importing a file needs no PIN, so an imported list confirms nothing.
  const listingTimes = observedPrices
    .listFeedPrices(door, point.modelId)
    .filter((listed) => listed.point === preferred || hasSameRates(listed.point))
    .map((listed) => listed.point.asOf);
  return listingTimes.length > 0 ? Math.max(...listingTimes) : undefined;
}

/** Advances `confirmedAt` of each price that follows a feed, and that a feed lists at the same rates. */
export async function confirmListedPrices(
  { store, clock, prices }: PriceConfirmationDependencies,
  observedPrices: ObservedPrices,
): Promise<void> {
  const confirmations: [price: ApprovedPrice, confirmedAt: number][] = [];
  for await (const price of iterateWithYield(prices.list())) {
    const listedAt = price.followsFeed ? findListingTime(price, observedPrices) : undefined;
    const now = clock.now();
    // A time after `now` was recorded while the clock was wrong. It confirms nothing, and is replaced.
    if (listedAt !== undefined && listedAt <= now && (listedAt > price.confirmedAt || price.confirmedAt > now))
      confirmations.push([price, listedAt]);
  }
  if (confirmations.length === 0) return;
  await store.write((transaction) => {
    for (const [price, confirmedAt] of confirmations) prices.confirm(transaction, price, confirmedAt);
  });
}
