import type { RefusalReason } from "../../contracts/calls";
import type { STALE_MODES } from "../../contracts/common";
import { ANY_MODEL, type ConservativeMax, findUnitMistake, type PricePoint } from "../../contracts/price-point";
import { memoizeByRow } from "../../db/derived-values";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, DAY_MS } from "../../lib/clock";
import {
  type ApprovedPrice,
  findCurrentPrice,
  getPricePoint,
  hasCurrentPrice,
  insertCurrentPrice,
  listCurrentPrices,
  listPricesOlderThan,
  type PriceAge,
  updateConfirmationTime,
} from "./prices-repository";
import { createRateCard, type RateCard } from "./rate-card";

export type { ApprovedPrice };

/** How a door treats the age of its prices. */
export interface FreshnessPolicy {
  name: string;
  freshnessSlaDays: number;
  staleMode: (typeof STALE_MODES)[number];
  conservativeMax: ConservativeMax | null;
}

/** Why a model has no usable price. It has the shape of an admission's refusal. */
export interface PriceRefusal {
  kind: "refused";
  reason: RefusalReason;
  message: string;
  retryable: boolean;
}

export function createPriceRefusal(reason: RefusalReason, message: string): PriceRefusal {
  return { kind: "refused", reason, message, retryable: false };
}

/** The last time at which a price confirmed at `confirmedAt` is fresh. */
export const getFreshUntil = (door: FreshnessPolicy, confirmedAt: number): number =>
  confirmedAt + door.freshnessSlaDays * DAY_MS;

const findUnitMistakeOnce = memoizeByRow((point: PricePoint) => findUnitMistake(point)?.problem);

const getRateCardsByMarkup = memoizeByRow((_point: PricePoint) => new Map<string | null, RateCard>());

/** The approved prices. Admission reads no others. */
export class Prices {
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  /** Matches `modelId` in any letter case, and ignores the door's fallback price. */
  find(door: string, modelId: string): ApprovedPrice | undefined {
    return findCurrentPrice(this.store, door, modelId);
  }

  hasAny(door: string): boolean {
    return hasCurrentPrice(this.store, door);
  }

  list(): ApprovedPrice[] {
    return listCurrentPrices(this.store);
  }

  /** The models of `door` whose prices were last confirmed before `time`, oldest first. */
  listOlderThan(door: string, time: number): PriceAge[] {
    return listPricesOlderThan(this.store, door, time);
  }

  /** Returns the rate card at which a call would be admitted now, or the reason that there is none. */
  quote(door: FreshnessPolicy, modelId: string): RateCard | PriceRefusal {
    const price = this.find(door.name, modelId) ?? this.find(door.name, ANY_MODEL);
    if (!price)
      return createPriceRefusal("unknown-price", `No price is approved for model "${modelId}" on door ${door.name}.`);

    const { priceId, confirmedAt } = price;
    const unitMistake = findUnitMistakeOnce(price.point);
    if (unitMistake) {
      const message = `The price of "${modelId}" on door ${door.name}: ${unitMistake}`;
      return createPriceRefusal("implausible-price", message);
    }
    if (this.clock.now() <= getFreshUntil(door, confirmedAt)) return this.getRateCard(priceId, null);
    if (door.staleMode !== "fail-closed") return this.getRateCard(priceId, JSON.stringify(door.conservativeMax));
    return createPriceRefusal(
      "stale-price-fail-closed",
      `The price of "${modelId}" on door ${door.name} is more than ${door.freshnessSlaDays} days old, and must be renewed.`,
    );
  }

  /** Returns the rate card that a call was admitted with, even if another price has been approved since. */
  getRateCard(priceId: number, staleMarkup: string | null): RateCard {
    const point = getPricePoint(this.store, priceId);
    const byMarkup = getRateCardsByMarkup(point);
    let rateCard = byMarkup.get(staleMarkup);
    if (!rateCard) byMarkup.set(staleMarkup, (rateCard = createRateCard(priceId, point, staleMarkup)));
    return rateCard;
  }

  approve(transaction: Transaction, door: string, point: PricePoint, followsFeed = false): void {
    insertCurrentPrice(transaction, door, point, this.clock.now(), followsFeed);
  }

  /** Records that a feed listed the rates of `price` at `confirmedAt`. It changes no rate. */
  confirm(transaction: Transaction, price: ApprovedPrice, confirmedAt: number): void {
    updateConfirmationTime(transaction, price, confirmedAt);
  }
}
