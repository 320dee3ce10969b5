import { isDeepStrictEqual } from "node:util";
import { BILLING_UNIT_ROWS, type BillingUnit, type BillingUnitRow } from "../../contracts/billing-units";
import { ANY_MODEL, type ConservativeMax, type ContextBand, type PricePoint } from "../../contracts/price-point";
import { toNanos } from "../../lib/money";
import { listContextBands } from "./context-bands";

/** Nano-dollars per million tokens, or per unit for a fee. */
export type Rates = Record<BillingUnit, bigint>;

/** A price point converted to integer rates, including the markup of a stale price. */
export interface RateCard {
  priceId: number;
  point: PricePoint;
  /** The door's `conservativeMax` as JSON, as it is stored with a call. Null if the price was fresh. */
  staleMarkup: string | null;
  /** Whether the real price may be lower, because the price is stale or is the door's fallback price. */
  estimated: boolean;
  rates: Rates;
  /** Sorted by `aboveTokens`. */
  bands: { aboveTokens: number; rates: Rates }[];
}

const STALE_MULTIPLIER = 1.25;

/** Scales each token rate of `point` by the ratio between `baseRates` and the point's own base rates. */
function buildRates(point: PricePoint, baseRates: ConservativeMax, feeMultiplier: number): Rates {
  const getUsdRate = ({ unit, side, priceField, defaultMultiple = 1 }: BillingUnitRow): number => {
    const listedRate = point[priceField];
    if (side === "fee") return (listedRate ?? 0) * feeMultiplier;
    // A price without an output rate admits no output. Output that is reported regardless must not be free.
    if (unit === "output" && point.outPerMtok === 0 && !point.free) return baseRates.inPerMtok;
    const baseField = side === "input" ? "inPerMtok" : "outPerMtok";
    const [listedBase, base] = [point[baseField], baseRates[baseField]];
    if (priceField === baseField) return base;
    if (listedRate === undefined) return base * defaultMultiple;
    return listedBase > 0 ? listedRate * (base / listedBase) : Math.max(listedRate * feeMultiplier, base);
  };

  const rates = Object.fromEntries(BILLING_UNIT_ROWS.map((row) => [row.unit, toNanos(getUsdRate(row))])) as Rates;
  for (const { unit, priceField, combines } of BILLING_UNIT_ROWS) {
    if (!combines || point[priceField] !== undefined || rates.input === 0n) continue;
    const [first, second] = combines as [BillingUnit, BillingUnit];
    rates[unit] = (rates[first] * rates[second]) / rates.input;
  }
  return rates;
}

function applyStaleMarkup({ inPerMtok, outPerMtok }: ConservativeMax, staleMarkup: string | null): ConservativeMax {
  if (staleMarkup === null) return { inPerMtok, outPerMtok };
  const max = JSON.parse(staleMarkup) as ConservativeMax | null;
  return max
    ? { inPerMtok: Math.max(inPerMtok, max.inPerMtok), outPerMtok: Math.max(outPerMtok, max.outPerMtok) }
    : { inPerMtok: inPerMtok * STALE_MULTIPLIER, outPerMtok: outPerMtok * STALE_MULTIPLIER };
}

/** Returns `point` with the cached rate that `buildRates` scales to the cached rate of `band`. */
function applyBandCacheRate(point: PricePoint, { inPerMtok, cachedInPerMtok }: ContextBand): PricePoint {
  if (cachedInPerMtok === undefined || inPerMtok === 0) return point;
  return { ...point, cachedInPerMtok: (cachedInPerMtok * point.inPerMtok) / inPerMtok };
}

export function createRateCard(priceId: number, point: PricePoint, staleMarkup: string | null): RateCard {
  const feeMultiplier = staleMarkup === null ? 1 : STALE_MULTIPLIER;
  return {
    priceId,
    point,
    staleMarkup,
    estimated: staleMarkup !== null || point.modelId === ANY_MODEL,
    rates: buildRates(point, applyStaleMarkup(point, staleMarkup), feeMultiplier),
    bands: listContextBands(point.longContext).map((band) => ({
      aboveTokens: band.aboveTokens,
      rates: buildRates(applyBandCacheRate(point, band), applyStaleMarkup(band, staleMarkup), feeMultiplier),
    })),
  };
}

/** Above the long-context threshold, the long-context rates apply to the whole call. */
export function getRates(rateCard: RateCard, inputTokens: number): Rates {
  let { rates } = rateCard;
  for (const band of rateCard.bands) if (inputTokens > band.aboveTokens) rates = band.rates;
  return rates;
}

/** Whether every usage costs the same under both points. An absent rate equals one that states its default. */
export function haveSameRates(first: PricePoint, second: PricePoint): boolean {
  // Building two rate cards is slow, and a feed's thousands of points are compared at each refresh.
  if (toNanos(first.inPerMtok) !== toNanos(second.inPerMtok)) return false;
  const [firstRates, secondRates] = [first, second].map((point) => {
    const { rates, bands } = createRateCard(0, point, null);
    return [rates, bands, point.tiers ?? {}];
  });
  return isDeepStrictEqual(firstRates, secondRates);
}
