import { listPricedMediaFees, MEDIA_FEE_ROWS } from "../../contracts/billing-units";
import {
  checkBaseRates,
  convertToPerMtok,
  findMaxRate,
  findTokenLimit,
  isJsonObject,
  type JsonObject,
  type ListedBand,
  type ListedPoint,
  parseContextBands,
  parseFees,
  parseNumber,
  parseTokenRates,
  type PriceListEntry,
  SKIP_REASONS,
} from "./price-list-entry";

const TOKEN_BILLED_MODES: unknown[] = ["chat", "responses", "completion", "embedding", undefined];
/** For each media mode, the field that a model has if it is billed by tokens. */
const MEDIA_TOKEN_FIELDS = new Map<unknown, string>([
  ["image_generation", "output_cost_per_image_token"],
  ["audio_speech", "output_cost_per_audio_token"],
  ["audio_transcription", "input_cost_per_audio_token"],
]);
/** Such as `azure/hd/1024-x-1792/dall-e-3`. */
const IMAGE_VARIANT_PATTERN = /^(.*?\/)??((?:(?:standard|hd|low|medium|high)\/)?(\d{1,5})-x-(\d{1,5}))\/(.+)$/;
const LONG_CONTEXT_FIELD_PATTERN = /^(.+)_above_(\d+)(k?)_tokens$/;

/** A tier has one multiplier, so the higher of its input and output ratios is used. */
function parseTiers(fields: JsonObject): ListedPoint["tiers"] {
  const rateTiers = ["priority", "flex"].map((tier) => {
    const ratios = ["input_cost_per_token", "output_cost_per_token"].map((field) => {
      const [baseRate, tierRate] = [convertToPerMtok(fields[field]), convertToPerMtok(fields[`${field}_${tier}`])];
      return baseRate && tierRate && Number((tierRate / baseRate).toFixed(6));
    });
    return [tier, findMaxRate(ratios)];
  });
  // These correspond to the request fields `speed` and `inference_geo`.
  const multipliers = isJsonObject(fields.provider_specific_entry) ? fields.provider_specific_entry : {};
  const multiplierTiers = ["fast", "us"].map((tier) => [tier, parseNumber(multipliers[tier])]);
  const tiers = [...rateTiers, ...multiplierTiers].filter(
    ([, multiplier]) => multiplier !== undefined && multiplier !== 1,
  );
  return tiers.length > 0 ? Object.fromEntries(tiers) : undefined;
}

/** Reads fields such as `input_cost_per_token_above_200k_tokens`. */
function listSuffixBands(fields: JsonObject): ListedBand[] {
  const rateSets = new Map<number, JsonObject>();
  for (const [field, value] of Object.entries(fields)) {
    const [, baseField, digits, unit] = LONG_CONTEXT_FIELD_PATTERN.exec(field) ?? [];
    if (!baseField) continue;
    const aboveTokens = Number(digits) * (unit ? 1000 : 1);
    rateSets.set(aboveTokens, { ...rateSets.get(aboveTokens), [baseField]: value });
  }
  return [...rateSets].map(([aboveTokens, rateSet]) => ({ aboveTokens, rateSet }));
}

/** Reads `tiered_pricing`, in which the `range` that contains a call's input selects the rates of the whole call. */
function listRangeBands({ tiered_pricing: rateSets }: JsonObject): ListedBand[] {
  return (Array.isArray(rateSets) ? rateSets.filter(isJsonObject) : [])
    .map((rateSet) => ({
      aboveTokens: (Array.isArray(rateSet.range) ? parseNumber(rateSet.range[0]) : undefined) ?? NaN,
      rateSet,
    }))
    .sort((a, b) => a.aboveTokens - b.aboveTokens);
}

function parsePoint(modelId: string, fields: JsonObject, rangeBands: ListedBand[], isEmbedding: boolean): ListedPoint {
  const rates = { ...parseTokenRates("litellm", [fields]), ...(isEmbedding && { outPerMtok: 0 }) };
  return {
    modelId,
    ...rates,
    longContext: parseContextBands("litellm", rates, [...rangeBands, ...listSuffixBands(fields)]),
    tiers: parseTiers(fields),
    ...parseFees("litellm", [fields]),
    // `max_tokens` is the output limit in some entries and the context length in others, so it bounds input only
    // for a model without output.
    maxInputTokens: findTokenLimit(fields.max_input_tokens, isEmbedding ? fields.max_tokens : undefined),
    maxOutputTokens: isEmbedding
      ? undefined
      : findTokenLimit(fields.max_output_tokens, fields.max_input_tokens, fields.max_tokens),
  };
}

function parseEntry(key: string, fields: unknown): PriceListEntry {
  if (key === "sample_spec" || !isJsonObject(fields)) return { skipReason: SKIP_REASONS.notAModel };
  if (typeof fields.litellm_provider !== "string")
    return { skipReason: "input_cost_per_token" in fields ? SKIP_REASONS.noProvider : SKIP_REASONS.notAModel };
  const provider = fields.litellm_provider
    .trim()
    .toLowerCase()
    .replace(/^text-completion-|-embedding-models$|_text$/, "");
  if (fields.isImageVariant) return { provider, skipReason: SKIP_REASONS.imageVariant };
  const modelId = key.startsWith(`${provider}/`) ? key.slice(provider.length + 1) : key;
  const mediaTokenField = MEDIA_TOKEN_FIELDS.get(fields.mode);
  if (mediaTokenField && fields[mediaTokenField] === undefined) {
    const fees = parseFees("litellm", [fields], MEDIA_FEE_ROWS);
    if (listPricedMediaFees(fees).length === 0) return { provider, skipReason: SKIP_REASONS.notBilledByToken };
    return { provider, point: { modelId, inPerMtok: 0, outPerMtok: 0, ...fees } };
  }
  if (!mediaTokenField && !TOKEN_BILLED_MODES.includes(fields.mode))
    return { provider, skipReason: SKIP_REASONS.notBilledByToken };

  const isEmbedding = fields.mode === "embedding";
  const [lowestBand, ...rangeBands] = listRangeBands(fields);
  const baseFields = { ...fields, ...lowestBand?.rateSet };
  const { input_cost_per_token: inputRate, output_cost_per_token: outputRate } = baseFields;
  const hasNoTextOutput = isEmbedding || (mediaTokenField !== undefined && !outputRate);
  const skipReason = checkBaseRates(
    hasNoTextOutput ? [inputRate] : [inputRate, outputRate],
    fields.input_cost_per_request,
  );
  if (skipReason) return { provider, skipReason };
  return { provider, point: parsePoint(modelId, baseFields, rangeBands, isEmbedding) };
}

/**
 * The list has an entry for each size and quality of an image model. Returns its entries with each such price copied to
 * a field of the model's own entry. If the model has none, its first variant becomes that entry.
 */
function mergeImageVariants(list: JsonObject): Map<string, unknown> {
  const entries = new Map(Object.entries(list));
  for (const [key, fields] of Object.entries(list)) {
    const [, prefix = "", variant, width, height, modelId] = IMAGE_VARIANT_PATTERN.exec(key) ?? [];
    if (!variant || !isJsonObject(fields) || fields.mode !== "image_generation") continue;
    const { litellm_provider, mode, input_cost_per_image, output_cost_per_image, input_cost_per_pixel } = fields;
    const pixelCount = Number(width) * Number(height);
    const usd =
      parseNumber(output_cost_per_image ?? input_cost_per_image) ??
      Number(((parseNumber(input_cost_per_pixel) ?? 0) * pixelCount).toFixed(9));
    const modelFields = entries.get(prefix + modelId!);
    if (modelFields === undefined) entries.delete(key);
    else entries.set(key, { litellm_provider, isImageVariant: true });
    entries.set(prefix + modelId!, {
      ...(isJsonObject(modelFields) ? modelFields : { litellm_provider, mode }),
      [variant]: usd,
    });
  }
  return entries;
}

/** Parses a list in the `litellm` format: an object keyed by model, with rates in dollars per token. */
export function parseLiteLlmEntries(list: JsonObject): PriceListEntry[] {
  // Some models appear as both `gemini/x` and `x`. The prefixed key is the provider's own API, so it takes precedence.
  const entries = [...mergeImageVariants(list)];
  return [...entries.filter(([key]) => key.includes("/")), ...entries.filter(([key]) => !key.includes("/"))].map(
    ([key, fields]) => parseEntry(key, fields),
  );
}
