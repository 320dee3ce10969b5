import { BILLING_UNIT_ROWS } from "../../contracts/billing-units";
import type { ChainLink } from "../../contracts/common";
import type { PricePoint } from "../../contracts/price-point";
import { isWriteUnavailableError, type Store } from "../../db/store";
import { StoredValue } from "../../db/stored-value";
import type { Transaction } from "../../db/transaction";
import type { Outbox } from "../../domain/alerts/outbox";
import type { Prices } from "../../domain/pricing/prices";
import type { BudgetWindows } from "../../domain/spend/budget-windows";
import { type Cancel, type Clock, MINUTE_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import type { Health } from "../../lib/health";
import type { Logger } from "../../lib/logger";
import type { ObservedPrices } from "./observed-prices";
import type { PricePromoter } from "./price-promoter";

export interface PriceOffersDependencies {
  store: Store;
  clock: Clock;
  log: Logger;
  health: Health;
  outbox: Outbox;
  prices: Prices;
  windows: BudgetWindows;
}

/** The refusals of every worker that have no offer yet. */
interface PendingOffers {
  /** Oldest first. */
  models: ChainLink[];
  /** How many requests no completed feed refresh has covered. */
  requestCount: number;
}

const STORED_VALUE_NAME = "pending-price-offers";
const MAX_PENDING_MODELS = 100;
// Callers choose model names, so without a cooldown they could trigger any number of feed downloads.
const REFRESH_COOLDOWN_MS = 10 * MINUTE_MS;
// A snapshot date, or a variant such as `:nitro`.
const VERSION_SUFFIX_PATTERN = /[-@](\d{4}-\d\d-\d\d|\d{8})$|:[a-z]+$/i;
const FINE_TUNE_PATTERN = /^(ft:[^:]+):.*$/i;

const UNITS_WITHOUT_DEFAULT = BILLING_UNIT_ROWS.filter(
  ({ side, defaultMultiple, replacesTokens }) => replacesTokens ?? (side !== "fee" && defaultMultiple === undefined),
);

/** Counts the modality rates and tiers of `point`. A call that needs one that is missing is refused as `unknown-price`. */
function countOptionalRates(point: PricePoint): number {
  const modalityRates = UNITS_WITHOUT_DEFAULT.map(({ priceField }) => point[priceField]);
  return [...modalityRates, ...Object.values(point.tiers ?? {})].filter(Boolean).length;
}

/**
 * Raises a `price-offer` alert for a model that was refused as `unknown-price`, once a list has its price. Any worker
 * requests an offer, and only the lease holder raises it.
 */
export class PriceOffers {
  private readonly pendingOffers: StoredValue<PendingOffers>;
  /** Defined between `start` and `stop`. */
  private unsubscribe?: Cancel;
  /** Defined during the cooldown. */
  private cancelCooldown?: Cancel;

  constructor(
    private readonly dependencies: PriceOffersDependencies,
    private readonly observedPrices: ObservedPrices,
    private readonly pricePromoter: PricePromoter,
    private readonly refreshFeeds: () => Promise<unknown>,
  ) {
    this.pendingOffers = new StoredValue(dependencies.store, STORED_VALUE_NAME);
  }

  requestOffer(transaction: Transaction, { door, modelId }: ChainLink): void {
    const previous = this.getPending();
    const otherModels = previous.models.filter(
      (pending) => pending.door !== door || pending.modelId.toLowerCase() !== modelId.toLowerCase(),
    );
    const models = [...otherModels, { door, modelId }].slice(-MAX_PENDING_MODELS);
    this.pendingOffers.set(transaction, { models, requestCount: previous.requestCount + 1 });
    transaction.afterCommit(this.processRequests);
  }

  start(): void {
    const { storedValues, priceLists } = this.dependencies.store.tables;
    const subscriptions = [
      priceLists.onExternalChange.subscribe(this.processRequests),
      storedValues.onExternalChange.subscribe((changes) => {
        if (changes?.some(({ row }) => (row as { name: string }).name === STORED_VALUE_NAME)) this.processRequests();
      }),
    ];
    this.unsubscribe = () => subscriptions.forEach((unsubscribe) => unsubscribe());
    this.processRequests();
  }

  stop(): void {
    this.unsubscribe?.();
    this.unsubscribe = undefined;
    this.cancelCooldown?.();
    this.cancelCooldown = undefined;
  }

  /** Does nothing on a worker without the lease. */
  async raiseAvailableOffers(): Promise<void> {
    if (!this.unsubscribe || this.getPending().models.length === 0) return;
    await this.dependencies.store.write((transaction) => {
      const pending = this.getPending();
      const models = pending.models.filter((model) => !this.tryRaiseOffer(transaction, model));
      // `requestCount` outlives the last model, because a refresh in progress will subtract from it.
      if (models.length < pending.models.length) this.pendingOffers.set(transaction, { ...pending, models });
    });
  }

  private getPending(): PendingOffers {
    return this.pendingOffers.get() ?? { models: [], requestCount: 0 };
  }

  private readonly processRequests = (): void => {
    if (this.unsubscribe) void this.refreshAndRaiseOffers();
  };

  /** A model's refusal is reported only once a day, so a refresh during the cooldown is deferred, not dropped. */
  private async refreshAndRaiseOffers(): Promise<void> {
    const { store, clock, log, health } = this.dependencies;
    try {
      const { models, requestCount: coveredCount } = this.getPending();
      if (models.length > 0 && coveredCount > 0 && !this.cancelCooldown) {
        this.cancelCooldown = clock.setTimer(REFRESH_COOLDOWN_MS, () => {
          this.cancelCooldown = undefined;
          this.processRequests();
        });
        await this.refreshFeeds();
        await store.write((transaction) => {
          const pending = this.getPending();
          const requestCount = Math.max(0, pending.requestCount - coveredCount);
          this.pendingOffers.set(transaction, { ...pending, requestCount });
        });
      }
      await this.raiseAvailableOffers();
    } catch (error) {
      const summary = "The price lookup for a new model failed";
      if (!(error instanceof PurserError)) health.reportUnexpectedError(error, summary);
      else if (!isWriteUnavailableError(error)) log.warn({ err: error }, summary);
    }
  }

  /** Returns false if the model must stay pending because no list has a price for it. */
  private tryRaiseOffer(transaction: Transaction, { door, modelId }: ChainLink): boolean {
    const { prices, clock, outbox, windows } = this.dependencies;
    const raiseOffer = (point: PricePoint, baseModelId?: string): void => {
      outbox.raise(transaction, {
        kind: "price-offer",
        fields: { door, modelId, point, baseModelId, timezone: windows.timeZone },
      });
    };

    const approved = prices.find(door, modelId)?.point;
    const observed = this.pricePromoter.find(door, modelId);
    if (observed && (!approved || countOptionalRates(observed) > countOptionalRates(approved))) raiseOffer(observed);
    if (observed || approved) return true;

    // A snapshot, variant or fine-tune usually has the price of its base model.
    const basePoint =
      this.observedPrices.find(door, modelId.replace(FINE_TUNE_PATTERN, "$1"))?.point ??
      this.observedPrices.find(door, modelId.replace(VERSION_SUFFIX_PATTERN, ""))?.point;
    if (!basePoint) return false;
    raiseOffer({ ...basePoint, modelId, asOf: Math.min(basePoint.asOf, clock.now()) }, basePoint.modelId);
    return true;
  }
}
