import type { Settings } from "../../config/settings";
import { BILLING_UNIT_ROWS, MAX_TOKEN_RATE, type PriceField } from "../../contracts/billing-units";
import type { PlanRequestOf } from "../../contracts/plans";
import type { PricePoint } from "../../contracts/price-point";
import type { ObservedPriceSource } from "../../domain/plans/steps/steps";
import { mapContextBands } from "../../domain/pricing/context-bands";
import type { Prices } from "../../domain/pricing/prices";
import type { Doors } from "../../domain/spend/doors";
import type { Clock } from "../../lib/clock";
import { createValidationError } from "../../lib/errors";
import { resolveProvider } from "../../providers/registry";
import type { ObservedPrices } from "./observed-prices";

export interface PricePromoterDependencies {
  clock: Clock;
  doors: Doors;
  prices: Prices;
  settings: Pick<Settings, "priceFeeds">;
}

const FEE_FIELDS = BILLING_UNIT_ROWS.filter(({ side }) => side === "fee").map(({ priceField }) => priceField);
const CACHE_WRITE_FIELDS = BILLING_UNIT_ROWS.filter(({ cache }) => cache === "write").map(
  ({ priceField }) => priceField,
);

/** Returns the values of `approved` that apply wherever `observed` has none. */
function getFallbackFields(approved: PricePoint, observed: PricePoint): Partial<PricePoint> {
  // Token rates do not carry over between a free and a paid model.
  if (approved.free || observed.free) {
    const { maxInputTokens, maxOutputTokens } = approved;
    return {
      ...Object.fromEntries(FEE_FIELDS.map((field) => [field, approved[field]])),
      maxInputTokens,
      maxOutputTokens,
    };
  }
  // A premium rate below the new base rate would act as a discount, so it is scaled with the base rate.
  const scalePremiumRate = (rate: number, baseField: "inPerMtok" | "outPerMtok"): number =>
    rate < observed[baseField] && rate >= approved[baseField] && approved[baseField] > 0
      ? Math.min(MAX_TOKEN_RATE, Number(((rate * observed[baseField]) / approved[baseField]).toPrecision(12)))
      : rate;
  const cacheWriteRates = CACHE_WRITE_FIELDS.map((field) => {
    const rate = approved[field];
    return [field, rate && scalePremiumRate(rate, "inPerMtok")];
  });
  return {
    ...approved,
    ...Object.fromEntries(cacheWriteRates),
    longContext: mapContextBands(approved.longContext, (band) => ({
      ...band,
      inPerMtok: scalePremiumRate(band.inPerMtok, "inPerMtok"),
      outPerMtok: scalePremiumRate(band.outPerMtok, "outPerMtok"),
    })),
  };
}

/** Returns `observed` with the fields of `approved` that it lacks. */
export function mergeWithApproved(approved: PricePoint, observed: PricePoint): PricePoint {
  const fallback = getFallbackFields(approved, observed);
  return {
    ...fallback,
    ...observed,
    tiers: (fallback.tiers ?? observed.tiers) && { ...fallback.tiers, ...observed.tiers },
  };
}

/** Converts observed prices into the price points that a plan renders for approval. */
export class PricePromoter implements ObservedPriceSource {
  constructor(
    private readonly dependencies: PricePromoterDependencies,
    private readonly observedPrices: ObservedPrices,
  ) {}

  /** Returns the observed point of `modelId`, merged with any approved fields that it lacks. */
  find(door: string, modelId: string): PricePoint | undefined {
    const { prices, clock } = this.dependencies;
    const observed = this.observedPrices.find(door, modelId)?.point;
    if (!observed) return undefined;
    const approved = prices.find(door, modelId)?.point;
    const isAlias = observed.modelId.toLowerCase() !== modelId.toLowerCase();
    const point = {
      ...observed,
      modelId: approved?.modelId ?? (isAlias ? modelId : observed.modelId),
      asOf: Math.min(observed.asOf, clock.now()),
    };
    return approved ? mergeWithApproved(approved, point) : point;
  }

  getDocumentedCacheRates(door: string, inPerMtok: number): Partial<Record<PriceField, number>> {
    const { cacheRateMultiples = {} } = resolveProvider(this.dependencies.doors.getByName(door));
    const rates = BILLING_UNIT_ROWS.flatMap(({ unit, priceField, plausibleRange: [min, max] }) => {
      const rate = Number((inPerMtok * (cacheRateMultiples[unit] ?? NaN)).toPrecision(12));
      return rate >= min && rate <= max ? [[priceField, rate]] : [];
    });
    return Object.fromEntries(rates);
  }

  listPointsToPromote({ door, modelIds }: PlanRequestOf<"price-promote">): Map<string, PricePoint[]> {
    const { doors, settings } = this.dependencies;
    const doorNames = door === undefined ? this.listDefaultDoorNames() : [doors.getByName(door).name];
    const doorsLabel = `door${doorNames.length > 1 ? "s" : ""} ${doorNames.join(", ")}`;
    const hint =
      settings.priceFeeds.length > 0
        ? "Run `purser prices refresh`, or set a price with `purser prices set`."
        : "Set priceFeeds in purser.yaml, or run `purser prices import FILE`.";

    for (const [index, modelId] of (modelIds ?? []).entries()) {
      if (doorNames.some((doorName) => this.observedPrices.find(doorName, modelId))) continue;
      throw createValidationError(
        `modelIds.${index}`,
        `no usable price has been observed for "${modelId}" on ${doorsLabel}. ${hint}`,
      );
    }

    const pointsByDoor = new Map<string, PricePoint[]>();
    for (const doorName of doorNames) {
      const uniqueIds = new Map(
        (modelIds ?? this.listModelIds(doorName)).map((modelId) => [modelId.toLowerCase(), modelId]),
      );
      const points = [...uniqueIds.values()].flatMap((modelId) => this.find(doorName, modelId) ?? []);
      if (points.length > 0) pointsByDoor.set(doorName, points);
    }
    if (pointsByDoor.size === 0)
      throw createValidationError("door", `no prices have been observed for ${doorsLabel}. ${hint}`);
    return pointsByDoor;
  }

  /** Includes approved ids, since one may be an alias of an observed model. */
  private listModelIds(door: string): string[] {
    const approvedPoints = this.dependencies.prices.listOlderThan(door, Number.MAX_SAFE_INTEGER);
    const observedPoints = this.observedPrices.listByDoor(door).map(({ point }) => point);
    return [...approvedPoints, ...observedPoints].map(({ modelId }) => modelId);
  }

  /** Returns the live paid doors or, if there are none, every door that is not free. */
  private listDefaultDoorNames(): string[] {
    const { doors } = this.dependencies;
    const paidDoors = doors.listPaid();
    return (paidDoors.length > 0 ? paidDoors : doors.list().filter(({ free }) => !free)).map(({ name }) => name);
  }
}
