import { MAX_PLAN_PRICE_POINTS } from "../../contracts/plans";
import { ANY_MODEL, findUnitMistake, pricePointSchema } from "../../contracts/price-point";
import { getErrorMessage, PurserError } from "../../lib/errors";
import { parseLiteLlmEntries } from "./litellm-format";
import { parseOpenRouterEntries } from "./openrouter-format";
import { isJsonObject, type ListedModel, type PriceListEntry, SKIP_REASONS, type SkipReason } from "./price-list-entry";
import type { PriceListFormat } from "./public-feeds";

/** Door names by their provider's `priceListName`. */
export type DoorsByProvider = Map<string, string[]>;

/** A parsed list. Each entry is either usable or counted under one skip reason. */
export interface PriceList {
  format: PriceListFormat;
  entries: number;
  usable: number;
  skipped: Partial<Record<SkipReason, number>>;
  /** Only providers that have a door. */
  byProvider: [provider: string, models: ListedModel[]][];
}

const MAX_ENTRIES = 100_000;
const MAX_ALIAS_LENGTH = 256;

const createListError = (problem: string): PurserError => new PurserError("invalid_argument", problem);

function parseJson(bytes: Uint8Array): unknown {
  const text = new TextDecoder().decode(bytes).trim();
  try {
    return JSON.parse(text);
  } catch (error) {
    if (text === "") throw createListError("the list is empty");
    if (text.startsWith("<")) throw createListError("the list is HTML, not JSON");
    if (text.includes("\0")) throw createListError("the list is not UTF-8 JSON");
    if (!/^[{[]/.test(text)) throw createListError("the list is not JSON: line 1 must start with {");
    const position = /at position (\d+)/.exec(getErrorMessage(error))?.[1];
    const location = position ? ` at line ${text.slice(0, Number(position)).split("\n").length}` : "";
    throw createListError(
      `the list's JSON is truncated or malformed${location} (JSON allows no comment, trailing comma, NaN or Infinity)`,
    );
  }
}

function parseEntries(
  json: unknown,
  expectedFormat?: PriceListFormat,
): { format: PriceListFormat; entries: PriceListEntry[] } {
  if (!isJsonObject(json)) throw createListError("the list is in neither the litellm nor the openrouter format");
  const models = Array.isArray(json.data) ? json.data : undefined;
  const format = models ? "openrouter" : "litellm";
  if (expectedFormat && format !== expectedFormat)
    throw createListError(`the list is not in the ${expectedFormat} format`);
  const entryCount = (models ?? Object.keys(json)).length;
  if (entryCount > MAX_ENTRIES)
    throw createListError(`the list has ${entryCount} entries, and the limit is ${MAX_ENTRIES}`);
  return { format, entries: models ? parseOpenRouterEntries(models) : parseLiteLlmEntries(json) };
}

function validateEntry(entry: PriceListEntry, doorsByProvider: DoorsByProvider): PriceListEntry {
  if (entry.provider !== undefined && !doorsByProvider.has(entry.provider)) return { skipReason: SKIP_REASONS.noDoor };
  if ("skipReason" in entry) return entry;
  // A list must not be able to set a door's ceiling price.
  if (entry.point.modelId === ANY_MODEL) return { skipReason: SKIP_REASONS.notAModel };
  if (!pricePointSchema.safeParse(entry.point).success) return { skipReason: SKIP_REASONS.malformed };
  return findUnitMistake(entry.point) ? { skipReason: SKIP_REASONS.unitMistake } : entry;
}

function validateList({ usable, skipped, byProvider }: PriceList): void {
  // If the whole list has the wrong unit, the rates that still look plausible are wrong too.
  const paidCount = byProvider.flatMap(([, models]) => models).filter(({ point }) => !point.free).length;
  const mistakeCount = skipped[SKIP_REASONS.unitMistake] ?? 0;
  if (mistakeCount > paidCount || (mistakeCount >= 10 && mistakeCount * 10 > paidCount))
    throw createListError(
      `${mistakeCount} of the list's ${mistakeCount + paidCount} prices are implausible, so its unit cannot be dollars per token`,
    );
  if (usable === 0) {
    const skipCounts = Object.entries(skipped).map(([reason, count]) => `; ${reason}: ${count}`);
    throw createListError(`the list has no usable price${skipCounts.join("")}`);
  }
  // Usable prices stay in the worker's memory, and one plan must be able to approve them all.
  if (usable > MAX_PLAN_PRICE_POINTS)
    throw createListError(`the list has ${usable} prices for your doors, and the limit is ${MAX_PLAN_PRICE_POINTS}`);
}

/** Throws `invalid_argument` if the list as a whole is invalid. A single invalid entry is only counted. */
export function parsePriceList(
  bytes: Uint8Array,
  doorsByProvider: DoorsByProvider,
  expectedFormat?: PriceListFormat,
): PriceList {
  const { format, entries } = parseEntries(parseJson(bytes), expectedFormat);
  const skipped: PriceList["skipped"] = {};
  const countSkipped = (reason: SkipReason): void => void (skipped[reason] = (skipped[reason] ?? 0) + 1);
  const modelsByProvider = new Map<string, ListedModel[]>();
  const modelKeys = new Set<string>();
  for (const entry of entries.map((unvalidated) => validateEntry(unvalidated, doorsByProvider))) {
    if ("skipReason" in entry) {
      countSkipped(entry.skipReason);
      continue;
    }
    const { provider, point, alias } = entry;
    const modelKey = `${provider} ${point.modelId.toLowerCase()}`;
    if (modelKeys.has(modelKey)) {
      countSkipped(SKIP_REASONS.duplicate);
      continue;
    }
    modelKeys.add(modelKey);
    if (!modelsByProvider.has(provider)) modelsByProvider.set(provider, []);
    modelsByProvider.get(provider)!.push({ point, alias: alias?.slice(0, MAX_ALIAS_LENGTH) });
  }

  const list = { format, entries: entries.length, usable: modelKeys.size, skipped, byProvider: [...modelsByProvider] };
  validateList(list);
  return list;
}
