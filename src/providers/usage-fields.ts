// A door's URL or name does not prove which server answers, so every door reads every known spelling of usage.
import { asAmount, type JsonObject } from "../lib/json/json-value";
import type { StatedCost, UsageFields } from "./descriptor";
import { PROVIDER_DESCRIPTORS } from "./registry";

const MAX_STATED_USD = 1_000_000;

/** The spellings of OpenAI-compatible vendors that have no descriptor. */
const GENERIC_USAGE_FIELDS: UsageFields[] = [
  // Together and Moonshot
  { cachedInputTokens: ["cached_tokens"] },
  // Some versions of Mistral's API
  { cachedInputTokens: ["prompt_token_details", "cached_tokens"] },
  // DeepInfra
  {
    readStatedCost({ estimated_cost }) {
      const usd = asAmount(estimated_cost);
      return usd === undefined ? undefined : { usd };
    },
  },
];

const ALL_USAGE_FIELDS = [
  ...PROVIDER_DESCRIPTORS.flatMap(({ usageFields }) => usageFields ?? []),
  ...GENERIC_USAGE_FIELDS,
];

export const USAGE_CONTAINERS = ALL_USAGE_FIELDS.flatMap(({ container }) => container ?? []);

export const CACHED_INPUT_PATHS = ALL_USAGE_FIELDS.flatMap(({ cachedInputTokens }) =>
  cachedInputTokens ? [cachedInputTokens] : [],
);

export function readStatedCost(usage: JsonObject): StatedCost | undefined {
  for (const fields of ALL_USAGE_FIELDS) {
    const cost = fields.readStatedCost?.(usage);
    if (cost && cost.usd <= MAX_STATED_USD) return cost;
  }
  return undefined;
}
