import type { WireFormat } from "../../config/settings-schema";
import { getBoundNanos } from "../../domain/pricing/cost-bound";
import { estimateMaxCost, NO_EXCESS } from "../../domain/pricing/cost-estimate";
import type { Prices } from "../../domain/pricing/prices";
import type { RequestCostProfile } from "../../domain/pricing/request-cost-profile";
import type { Door } from "../../domain/spend/doors";
import { getMinClampedLimit, MIN_LOWERED_OUTPUT_LIMIT } from "../../domain/spend/output-limit";
import { isRefusal } from "../../domain/spend/refusal";
import { JsonNode } from "../../lib/json/json-node";
import { getBillingTraits } from "../../providers/billing-traits";
import { ProfileBuilder } from "../../providers/endpoints/profile-builder";
import { resolveProvider } from "../../providers/registry";

export interface OutputLimitOptions {
  keepOutputLimit: boolean;
  clampOutput: boolean;
}

interface CodingClient {
  name: string;
  /** Infinity if it sends none, so that the model's limit applies. */
  maxOutputTokens: number;
  cacheWrite: RequestCostProfile["cacheWrite"];
  /** Whether its requests include the provider's web search wherever the door admits that. */
  includesWebSearch?: true;
}

// The first requests of Claude Code and Codex have up to this size, most of it instructions and tool definitions.
const REQUEST_BYTES = 55_000;
// About four bytes per token, plus the margin that the proxy adds to a provider's count.
const COUNTED_TOKENS = 14_300;
// What clients send for a model whose limit they do not know.
const DEFAULT_OUTPUT_LIMIT = 32_000;

/** The clients of the providers that define a wire format. Only these providers count tokens. */
const NATIVE_CLIENTS: Record<WireFormat, CodingClient> = {
  anthropic: { name: "Claude Code", maxOutputTokens: 128_000, cacheWrite: "5m" },
  openai: { name: "Codex", maxOutputTokens: Infinity, cacheWrite: "implicit", includesWebSearch: true },
  gemini: { name: "Gemini CLI", maxOutputTokens: Infinity, cacheWrite: "none" },
};
const GENERIC_CLIENT: CodingClient = {
  name: "opencode",
  maxOutputTokens: DEFAULT_OUTPUT_LIMIT,
  cacheWrite: "implicit",
};

const isNativeDoor = (door: Door): boolean => resolveProvider(door).name === door.wire;

export const getCodingClient = (door: Door): CodingClient =>
  isNativeDoor(door) ? NATIVE_CLIENTS[door.wire] : GENERIC_CLIENT;

function getMinOutputLimit({ keepOutputLimit, clampOutput }: OutputLimitOptions): number {
  if (clampOutput) return getMinClampedLimit(0);
  return keepOutputLimit ? Infinity : MIN_LOWERED_OUTPUT_LIMIT;
}

/**
 * Returns the smallest hold with which the proxy admits a coding client's first call to `modelId`. Undefined if the
 * model has no output, or if no budget would admit the call.
 */
export async function estimateClientHoldNanos(
  prices: Prices,
  door: Door,
  modelId: string,
  options: OutputLimitOptions,
): Promise<bigint | undefined> {
  const rateCard = prices.quote(door, modelId);
  if (isRefusal(rateCard) || rateCard.point.outPerMtok === 0) return undefined;
  const { maxOutputTokens, cacheWrite, includesWebSearch } = getCodingClient(door);
  const usesWebSearch = includesWebSearch && door.toolAllowanceUsd !== null;
  const profile: RequestCostProfile = {
    ...new ProfileBuilder(await JsonNode.parseObject(Buffer.from("{}"))).profile,
    textBytes: REQUEST_BYTES,
    outputLimit: Math.min(maxOutputTokens, rateCard.point.maxOutputTokens || DEFAULT_OUTPUT_LIMIT),
    cacheWrite,
    serverTool: usesWebSearch ? "web search" : undefined,
  };
  const estimate = estimateMaxCost({
    profile,
    traits: getBillingTraits(resolveProvider(door), modelId, profile),
    modelId,
    door,
    rateCard,
    fallbackRateCards: [],
    accountTiers: undefined,
    countedTokens: isNativeDoor(door) && !usesWebSearch ? COUNTED_TOKENS : undefined,
    storedTokens: 0,
    externalContent: undefined,
    learnedExcess: NO_EXCESS,
  });
  if (isRefusal(estimate)) return undefined;
  return getBoundNanos({ ...estimate, outputLimit: Math.min(estimate.outputLimit, getMinOutputLimit(options)) });
}
