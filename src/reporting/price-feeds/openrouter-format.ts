import { PROVIDER_DESCRIPTORS } from "../../providers/registry";
import {
  checkBaseRates,
  findTokenLimit,
  isJsonObject,
  type JsonObject,
  type ListedPoint,
  parseContextBands,
  parseFees,
  parseNumber,
  parseTokenRates,
  type PriceListEntry,
  SKIP_REASONS,
} from "./price-list-entry";

const FORMAT = "openrouter";

// Entries of this format name no provider. They belong to the provider whose own feed has the format.
const publisher = PROVIDER_DESCRIPTORS.find(({ priceFeed }) => priceFeed?.format === FORMAT)!;
const provider = publisher.priceListName ?? publisher.name;

// Models with other outputs, such as speech or video, use the same fields for prices per second or per character.
const TOKEN_BILLED_OUTPUTS: unknown[] = ["text", "image", "embeddings"];

function parseRates(pricing: JsonObject, isEmbedding: boolean): Omit<ListedPoint, "modelId"> {
  const overrides = Array.isArray(pricing.overrides) ? pricing.overrides.filter(isJsonObject) : [];
  // An override without `min_prompt_tokens` applies at certain hours, and a hold must cover the most expensive hour.
  const baseRateSets = [pricing, ...overrides.filter((override) => !override.min_prompt_tokens)];
  const rates = { ...parseTokenRates(FORMAT, baseRateSets), ...(isEmbedding && { outPerMtok: 0 }) };
  const bands = overrides
    .filter((override) => override.min_prompt_tokens)
    .map((rateSet) => ({ aboveTokens: parseNumber(rateSet.min_prompt_tokens)!, rateSet }));
  return {
    ...rates,
    longContext: parseContextBands(FORMAT, rates, bands),
    ...parseFees(FORMAT, [pricing, ...overrides]),
  };
}

function parseEntry(model: unknown): PriceListEntry {
  if (!isJsonObject(model) || typeof model.id !== "string") return { skipReason: SKIP_REASONS.notAModel };
  const pricing = isJsonObject(model.pricing) ? model.pricing : {};
  const listedOutputs = isJsonObject(model.architecture) ? model.architecture.output_modalities : undefined;
  const outputs: unknown[] = Array.isArray(listedOutputs) && listedOutputs.length > 0 ? listedOutputs : ["text"];
  if (!outputs.some((output) => TOKEN_BILLED_OUTPUTS.includes(output)))
    return { provider, skipReason: SKIP_REASONS.notBilledByToken };

  const isEmbedding = outputs.every((output) => output === "embeddings");
  const baseRates: [unknown, unknown?] = isEmbedding ? [pricing.prompt] : [pricing.prompt, pricing.completion];
  const isFree =
    publisher.priceFeed?.freeModelPattern?.test(model.id) && baseRates.every((rate) => parseNumber(rate) === 0);
  const skipReason = isFree ? undefined : checkBaseRates(baseRates, pricing.request);
  if (skipReason) return { provider, skipReason };

  const topProvider = isJsonObject(model.top_provider) ? model.top_provider : {};
  const point = {
    modelId: model.id,
    ...(isFree
      ? { inPerMtok: 0, outPerMtok: 0, free: true, ...parseFees(FORMAT, [pricing]) }
      : parseRates(pricing, isEmbedding)),
    maxInputTokens: findTokenLimit(model.context_length, topProvider.context_length),
    maxOutputTokens: isEmbedding
      ? undefined
      : findTokenLimit(topProvider.max_completion_tokens, model.context_length, topProvider.context_length),
  };
  // `canonical_slug` is the model's dated id. A variant such as `:free` has the slug of its base model.
  const hasOwnSlug = typeof model.canonical_slug === "string" && !isFree && !model.id.includes(":");
  return { provider, point, alias: hasOwnSlug ? (model.canonical_slug as string) : undefined };
}

/** Parses the `data` array of a list in the `openrouter` format, whose rates are strings in dollars per token. */
export function parseOpenRouterEntries(models: unknown[]): PriceListEntry[] {
  return models.map(parseEntry);
}
