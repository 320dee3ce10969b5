import { ANY_MODEL, type PricePoint } from "../../contracts/price-point";
import type { DriftView } from "../../contracts/prices";
import type { Store } from "../../db/store";
import type { AlertDeduplicator } from "../../domain/alerts/alert-deduplicator";
import { buildGroupKey } from "../../domain/alerts/deduplication-repository";
import type { Outbox } from "../../domain/alerts/outbox";
import { describePriceChanges } from "../../domain/plans/steps/prices";
import type { Prices } from "../../domain/pricing/prices";
import { haveSameRates } from "../../domain/pricing/rate-card";
import type { Doors } from "../../domain/spend/doors";
import { type Clock, DAY_MS } from "../../lib/clock";
import { iterateWithYield } from "../../lib/iterate-with-yield";
import { toUsd } from "../../lib/money";
import { hashSecret } from "../../lib/secrets";
import { END_OF_TIME } from "../summaries/query";
import type { Summaries } from "../summaries/summaries";
import type { SummaryRow } from "../summaries/summary";
import type { PricePromoter } from "./price-promoter";

export interface PriceDriftDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  doors: Doors;
  prices: Prices;
}

interface Drift extends Pick<DriftView, "door" | "modelId" | "changes"> {
  deduplicationKey: string;
  /** Identifies the observed price, so that each new price alerts once. */
  priceHash: string;
}

type DriftWithUsage = Drift & DriftView;

const DEDUPLICATION_GROUP = "price-drift";
const USAGE_WINDOW_MS = 30 * DAY_MS;
const MAX_USED_MODELS = 500;
// Bounds the time for which storing and delivering one alert blocks the event loop.
const MAX_MODELS_PER_ALERT = 1000;

/** A token limit counts only if it has increased, since holds then no longer cover the worst case. */
function hasDrifted(approved: PricePoint, observed: PricePoint): boolean {
  const hasIncreased = (limit: "maxInputTokens" | "maxOutputTokens"): boolean =>
    (observed[limit] ?? 0) > (approved[limit] ?? Infinity);
  return hasIncreased("maxInputTokens") || hasIncreased("maxOutputTokens") || !haveSameRates(approved, observed);
}

function createDrift(door: string, approved: PricePoint, observed: PricePoint): Drift {
  const { asOf, ...undatedPoint } = observed;
  return {
    door,
    modelId: observed.modelId,
    changes: describePriceChanges(approved, observed),
    deduplicationKey: buildGroupKey(DEDUPLICATION_GROUP, `${door} ${observed.modelId.toLowerCase()}`),
    priceHash: hashSecret(JSON.stringify(undatedPoint)).slice(0, 12),
  };
}

const toDriftView = ({ deduplicationKey, priceHash, ...view }: DriftWithUsage): DriftView => view;

/** Detects differences between the approved and observed prices of live doors. */
export class PriceDrift {
  constructor(
    private readonly dependencies: PriceDriftDependencies,
    private readonly pricePromoter: PricePromoter,
    private readonly summaries: Summaries,
  ) {}

  /** Sorted by recent spend, highest first. */
  async listDriftedModels(): Promise<DriftView[]> {
    return (await this.addUsage(await this.findDrifts())).map(toDriftView);
  }

  /** Raises one alert for each `MAX_MODELS_PER_ALERT` observed prices that no earlier alert has reported. */
  async raiseAlertOnChange(): Promise<void> {
    const { store, outbox, alertDeduplicator } = this.dependencies;
    const drifts = await this.findDrifts();
    const unreportedDrifts = await this.addUsage(
      drifts.filter(({ deduplicationKey, priceHash }) => !alertDeduplicator.isClaimed(deduplicationKey, priceHash)),
    );

    const driftKeys = drifts.map(({ deduplicationKey }) => deduplicationKey);
    await store.write((transaction) => alertDeduplicator.resetGroup(transaction, DEDUPLICATION_GROUP, driftKeys));
    for (let start = 0; start < unreportedDrifts.length; start += MAX_MODELS_PER_ALERT) {
      await store.write((transaction) => {
        // A concurrent import or refresh may have claimed some while `addUsage` was pending.
        const models = unreportedDrifts
          .slice(start, start + MAX_MODELS_PER_ALERT)
          .filter(({ deduplicationKey, priceHash }) =>
            alertDeduplicator.claim(transaction, deduplicationKey, priceHash),
          )
          .map(toDriftView);
        if (models.length > 0) outbox.raise(transaction, { kind: "price-drift", fields: { models } });
      });
    }
  }

  private async findDrifts(): Promise<Drift[]> {
    const { prices, doors } = this.dependencies;
    const paidDoorNames = new Set(doors.listPaid().map(({ name }) => name));
    const drifts: Drift[] = [];
    for await (const { door, point: approved } of iterateWithYield(prices.list())) {
      if (!paidDoorNames.has(door)) continue;
      if (approved.modelId === ANY_MODEL) drifts.push(...(await this.findDriftsAboveCeiling(door, approved)));
      const observed = this.pricePromoter.find(door, approved.modelId);
      if (observed && hasDrifted(approved, observed)) drifts.push(createDrift(door, approved, observed));
    }
    return drifts;
  }

  /** Finds recently used models that are booked at `ceiling` but have a higher observed price. */
  private async findDriftsAboveCeiling(door: string, ceiling: PricePoint): Promise<Drift[]> {
    return (await this.readUsageByModel(door)).flatMap(({ name }) => {
      const observed = this.dependencies.prices.find(door, name) ? undefined : this.pricePromoter.find(door, name);
      const exceedsCeiling =
        observed && (observed.inPerMtok > ceiling.inPerMtok || observed.outPerMtok > ceiling.outPerMtok);
      return exceedsCeiling ? createDrift(door, ceiling, observed) : [];
    });
  }

  private async readUsageByModel(door: string): Promise<SummaryRow[]> {
    const range = {
      from: Math.max(0, this.dependencies.clock.now() - USAGE_WINDOW_MS),
      to: END_OF_TIME,
      timeZone: "UTC",
    };
    return (
      await this.summaries.getSummary({ ...range, grain: "total", by: "model", filter: { door }, top: MAX_USED_MODELS })
    ).rows;
  }

  /** Adds each model's recent call count and spend, and sorts by them, highest first. */
  private async addUsage(drifts: Drift[]): Promise<DriftWithUsage[]> {
    const driftsWithUsage: DriftWithUsage[] = [];
    for (const door of new Set(drifts.map((drift) => drift.door))) {
      const usageByModel = new Map((await this.readUsageByModel(door)).map((row) => [row.name.toLowerCase(), row]));
      for (const drift of drifts) {
        if (drift.door !== door) continue;
        const { calls = 0, costNanos = 0n } = usageByModel.get(drift.modelId.toLowerCase()) ?? {};
        driftsWithUsage.push({ ...drift, calls, spentUsd: toUsd(costNanos) });
      }
    }
    return driftsWithUsage.sort((a, b) => b.spentUsd - a.spentUsd || b.calls - a.calls);
  }
}
