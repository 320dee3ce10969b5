import { BILLING_UNIT_ROWS, type BillingUnitRow, type PriceField } from "../../contracts/billing-units";
import type { ContextBand, PricePoint } from "../../contracts/price-point";
import { buildLongContext } from "../../domain/pricing/context-bands";
import type { PriceListFormat } from "./public-feeds";

export type ListedPoint = Omit<PricePoint, "asOf">;

/** Why an entry of a price list yields no price. The values are keys of `skipped` in the HTTP API. */
export const SKIP_REASONS = {
  notAModel: "not a model",
  noProvider: "no litellm_provider",
  noDoor: "no door for its provider",
  notBilledByToken: "not billed by tokens alone",
  noPrice: "no fixed price per token",
  zeroPrice: "listed at $0, but not as a free model",
  unitMistake: "a rate looks like a unit mistake",
  malformed: "malformed",
  duplicate: "listed twice",
  imageVariant: "an image size or quality of another entry",
} as const;

export type SkipReason = (typeof SKIP_REASONS)[keyof typeof SKIP_REASONS];

export interface ListedModel {
  point: ListedPoint;
  /** Another id under which the provider serves the same model. */
  alias?: string;
}

/** `provider` is a provider's `priceListName`. */
export type PriceListEntry = (ListedModel & { provider: string }) | { provider?: string; skipReason: SkipReason };

export type JsonObject = Record<string, unknown>;

type BaseRates = Pick<ListedPoint, "inPerMtok" | "outPerMtok">;
type UnitPrices = Partial<Record<PriceField, number>>;

const MAX_CACHE_WRITE_MULTIPLE = 4;

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Parses a number or numeric string. Any other non-empty value is NaN, which `pricePointSchema` rejects. */
export function parseNumber(value: unknown): number | undefined {
  if (value === undefined || value === null || value === "") return undefined;
  return typeof value === "number" || typeof value === "string" ? Number(value) : NaN;
}

/** Converts dollars per token to dollars per million tokens. Lists use 0 for an unknown rate, so 0 is undefined. */
export function convertToPerMtok(usdPerToken: unknown): number | undefined {
  const rate = parseNumber(usdPerToken);
  // Twelve significant digits remove floating-point noise, as in 0.00000008333333333333334.
  return rate === undefined || rate === 0 ? undefined : Number((rate * 1e6).toPrecision(12));
}

/** Returns the first of `candidates` that is a positive integer. */
export function findTokenLimit(...candidates: unknown[]): number | undefined {
  return candidates.map(parseNumber).find((limit) => limit !== undefined && Number.isInteger(limit) && limit > 0);
}

export function findMaxRate(rates: (number | undefined)[]): number | undefined {
  return rates.reduce((max, rate) => (rate === undefined ? max : Math.max(max ?? rate, rate)), undefined);
}

/**
 * Returns a skip reason if a base rate is missing or negative, or is 0 without a `requestFee` that could replace it.
 * `output` is omitted for an embeddings model.
 */
export function checkBaseRates(
  baseRates: [input: unknown, output?: unknown],
  requestFee: unknown,
): SkipReason | undefined {
  const rates = baseRates.map(parseNumber);
  if (rates.some((rate) => rate === undefined || rate < 0)) return SKIP_REASONS.noPrice;
  if (!parseNumber(requestFee)) return rates.includes(0) ? SKIP_REASONS.zeroPrice : undefined;
  return rates[1] === 0 ? SKIP_REASONS.notBilledByToken : undefined;
}

const listUnitValues = (row: BillingUnitRow, format: PriceListFormat, rateSets: JsonObject[]): unknown[] =>
  rateSets.flatMap((rateSet) => row.feedFields[format].map((field) => rateSet[field]));

/** Returns the highest rate in `rateSets` for each token unit. An absent base rate is 0. */
export function parseTokenRates(format: PriceListFormat, rateSets: JsonObject[]): UnitPrices & BaseRates {
  const rates: UnitPrices = {};
  for (const row of BILLING_UNIT_ROWS.filter(({ side }) => side !== "fee"))
    rates[row.priceField] = findMaxRate(listUnitValues(row, format, rateSets).map(convertToPerMtok));

  // Lists also put storage fees and other models' rates in cache-write fields. The default multiple is more accurate.
  for (const { priceField } of BILLING_UNIT_ROWS.filter(({ cache }) => cache === "write")) {
    const [rate, inputRate] = [rates[priceField] ?? 0, rates.inPerMtok!];
    if (!(rate >= inputRate && rate <= MAX_CACHE_WRITE_MULTIPLE * inputRate)) rates[priceField] = undefined;
  }
  return { ...rates, inPerMtok: rates.inPerMtok ?? 0, outPerMtok: rates.outPerMtok ?? 0 };
}

/** Lists restate some token rates per image, character or second, so those fees are read only for other models. */
const ADDED_FEE_ROWS = BILLING_UNIT_ROWS.filter(({ side, replacesTokens }) => side === "fee" && !replacesTokens);

/** Returns the highest price in `rateSets` for each of `rows`. A fee may be an object of prices by size. */
export function parseFees(format: PriceListFormat, rateSets: JsonObject[], rows = ADDED_FEE_ROWS): UnitPrices {
  const fees: UnitPrices = {};
  for (const row of rows) {
    const values = listUnitValues(row, format, rateSets).flatMap((value) =>
      isJsonObject(value) ? Object.values(value) : [value],
    );
    fees[row.priceField] = findMaxRate(values.map(parseNumber)) || undefined;
  }
  return fees;
}

/** The rates that a list states for calls with more than `aboveTokens` of input. */
export interface ListedBand {
  aboveTokens: number;
  rateSet: JsonObject;
}

/**
 * A hold uses the band of its upper bound on input, so no band gets a lower rate than the band before it. Bands that
 * change no rate are omitted.
 */
export function parseContextBands(
  format: PriceListFormat,
  baseRates: UnitPrices & BaseRates,
  listedBands: ListedBand[],
): ListedPoint["longContext"] {
  const bands: ContextBand[] = [];
  for (const { aboveTokens, rateSet } of [...listedBands].sort((a, b) => a.aboveTokens - b.aboveTokens)) {
    const previous = bands.at(-1) ?? baseRates;
    const listed: UnitPrices = parseTokenRates(format, [rateSet]);
    const inPerMtok = findMaxRate([previous.inPerMtok, listed.inPerMtok])!;
    const outPerMtok = baseRates.outPerMtok === 0 ? 0 : findMaxRate([previous.outPerMtok, listed.outPerMtok])!;
    if (inPerMtok === previous.inPerMtok && outPerMtok === previous.outPerMtok) continue;
    // Without a cached rate of its own, a band scales the base one with its input rate.
    const scaledCachedRate = ((baseRates.cachedInPerMtok ?? baseRates.inPerMtok) * inPerMtok) / baseRates.inPerMtok;
    const isScaled = listed.cachedInPerMtok?.toPrecision(9) === scaledCachedRate.toPrecision(9);
    bands.push({ aboveTokens, inPerMtok, outPerMtok, cachedInPerMtok: isScaled ? undefined : listed.cachedInPerMtok });
  }
  return buildLongContext(bands);
}
