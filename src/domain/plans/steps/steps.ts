import { BILLING_UNIT_ROWS, type PriceField } from "../../../contracts/billing-units";
import type { PlanRequest, PlanRequestOf } from "../../../contracts/plans";
import { ANY_MODEL } from "../../../contracts/price-point";
import { createValidationError } from "../../../lib/errors";
import { mapContextBands } from "../../pricing/context-bands";
import { addAgent, rotateAgent, updateAgent } from "./agents";
import { adjustCaps, applyTopUp, resolveTopUp, type TopUpStep, unfreezeScope } from "./caps";
import type { StepContext } from "./context";
import { updateDoor } from "./doors";
import { correctCall } from "./ledger";
import { type PriceStep, resolvePrices, setPrices } from "./prices";
import { setTimeZone } from "./time-zone";

/** A fully resolved change, which needs no further input at commit time. It is stored in `plans.json`. */
export type Step =
  | PlanRequestOf<"caps-adjust" | "go-live" | "unfreeze" | "correct" | "agent-add" | "agent-update" | "timezone">
  | PlanRequestOf<"agent-rotate">
  | TopUpStep
  | PriceStep;

type PricePointInput = PlanRequestOf<"price-set">["points"][number];
type PointsByDoor = Map<string, PricePointInput[]>;

/** Supplies prices from feeds to plans. An observed price affects admission only after a plan has approved it. */
export interface ObservedPriceSource {
  /** The observed points that `request` selects. Throws `invalid_argument` if there are none. */
  listPointsToPromote(request: PlanRequestOf<"price-promote">): PointsByDoor;
  /** The model's observed point, if a feed has a usable one. */
  find(door: string, modelId: string): PricePointInput | undefined;
  /** The cache rates that the provider of `door` documents for every model whose input rate is `inPerMtok`. */
  getDocumentedCacheRates(door: string, inPerMtok: number): Partial<Record<PriceField, number>>;
}

const CACHE_PRICE_FIELDS = BILLING_UNIT_ROWS.filter(({ cache }) => cache).map(({ priceField }) => priceField);

/**
 * For each approved price: the observed point if it is newer, or else the approved point with `asOf` set to now. Each
 * door has one request for the models that a list has had, and one for the others.
 */
function buildRenewalRequests(
  request: PlanRequestOf<"price-renew">,
  { doors, prices, now }: StepContext,
  observedPrices: ObservedPriceSource,
): PlanRequestOf<"price-set">[] {
  const selectedDoors = request.door === undefined ? doors.listPaid() : [doors.getByName(request.door)];
  const requests = new Map<string, PlanRequestOf<"price-set">>();
  for (const price of prices.list()) {
    const { door, point, confirmedAt } = price;
    if (!selectedDoors.some(({ name }) => name === door)) continue;
    const observed = observedPrices.find(door, point.modelId);
    const followsFeed = price.followsFeed || observed !== undefined;
    const key = `${door} ${followsFeed}`;
    if (!requests.has(key)) requests.set(key, { action: "price-set", door, points: [], followsFeed });
    requests.get(key)!.points.push(observed && (observed.asOf ?? 0) > confirmedAt ? observed : { ...point, asOf: now });
  }
  if (requests.size === 0) throw createValidationError("door", "there are no approved prices to renew");
  return [...requests.values()];
}

/** Each rate comes from `point`, else from a known price with the same input rate, else from the provider's rule. */
function resolveCacheRates(
  door: string,
  point: PricePointInput,
  knownPoints: PricePointInput[],
  observedPrices: ObservedPriceSource,
): Partial<PricePointInput> {
  const sources: Partial<PricePointInput>[] = [point];
  // A fallback price is a ceiling for unknown models, so it gets no discount that the operator did not enter.
  if (point.modelId !== ANY_MODEL && !point.free) {
    sources.push(...knownPoints.filter(({ inPerMtok }) => inPerMtok === point.inPerMtok));
    sources.push(observedPrices.getDocumentedCacheRates(door, point.inPerMtok));
  }
  const findRate = (field: PriceField): number | undefined =>
    sources.find((source) => source[field] !== undefined)?.[field];
  return Object.fromEntries(CACHE_PRICE_FIELDS.map((field) => [field, findRate(field)]));
}

/** Each point inherits its model's known limits and surcharges, and the cache rates that belong to its input rate. */
function inheritKnownFields(
  { door, points }: PlanRequestOf<"price-set">,
  { prices }: StepContext,
  observedPrices: ObservedPriceSource,
): PricePointInput[] {
  return points.map((point) => {
    const knownPoints = [
      prices.find(door, point.modelId)?.point ?? [],
      observedPrices.find(door, point.modelId) ?? [],
    ].flat();
    const { asOf, free, longContext, ...inherited } = knownPoints[0] ?? point;
    return {
      ...inherited,
      longContext: mapContextBands(longContext, (band) => ({
        aboveTokens: band.aboveTokens,
        inPerMtok: Math.max(band.inPerMtok, point.inPerMtok),
        outPerMtok: Math.max(band.outPerMtok, point.outPerMtok),
        cachedInPerMtok: band.inPerMtok >= point.inPerMtok ? band.cachedInPerMtok : undefined,
      })),
      ...point,
      ...resolveCacheRates(door, point, knownPoints, observedPrices),
    };
  });
}

export function resolveSteps(
  request: Exclude<PlanRequest, { action: "batch" }>,
  context: StepContext,
  observedPrices: ObservedPriceSource,
): Step[] {
  switch (request.action) {
    case "top-up":
      return [resolveTopUp(request, context)];
    case "price-set": {
      const points = request.keepKnown ? inheritKnownFields(request, context, observedPrices) : request.points;
      return [resolvePrices({ ...request, points }, context)];
    }
    case "price-promote":
      return [...observedPrices.listPointsToPromote(request)].map(([door, points]) =>
        resolvePrices({ action: "price-set", door, points, followsFeed: true }, context),
      );
    case "price-renew":
      return buildRenewalRequests(request, context, observedPrices).map((renewal) => resolvePrices(renewal, context));
    case "caps-adjust":
    case "unfreeze":
      return [{ ...request, scope: context.scopes.resolve(request.scope) }];
    default:
      return [request];
  }
}

export function applyStep(step: Step, context: StepContext): void {
  switch (step.action) {
    case "caps-adjust":
      return adjustCaps(step, context);
    case "top-up":
      return applyTopUp(step, context);
    case "unfreeze":
      return unfreezeScope(step, context);
    case "go-live":
      return updateDoor(step, context);
    case "price-set":
      return setPrices(step, context);
    case "correct":
      return correctCall(step, context);
    case "agent-add":
      return addAgent(step, context);
    case "agent-update":
      return updateAgent(step, context);
    case "agent-rotate":
      return rotateAgent(step, context);
    case "timezone":
      return setTimeZone(step, context);
  }
}
