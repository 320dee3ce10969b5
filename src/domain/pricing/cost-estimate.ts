import { BILLING_UNITS, type BillingUnit } from "../../contracts/billing-units";
import { toNanos } from "../../lib/money";
import { EXACT_UNITS_PER_NANO, getRequestFeeNanos, hasApprovedRate, toMillionths } from "./cost";
import type { CostBound } from "./cost-bound";
import { createPriceRefusal, type PriceRefusal } from "./prices";
import { getRates, type RateCard, type Rates } from "./rate-card";
import type { BillingTraits, RequestCostProfile } from "./request-cost-profile";
import { type AccountTiers, findUnpricedTier, getMaxTierMultiplier } from "./tiers";

/** What earlier calls with the same signature were billed beyond their bound. */
export interface CostExcess {
  inputTokens: number;
  outputTokens: number;
  /** The billed cost as a multiple of the cost at the approved rates. */
  rateMultiplier: number;
  /** A cost that does not depend on tokens. */
  feeNanos: number;
}

export const NO_EXCESS: CostExcess = { inputTokens: 0, outputTokens: 0, rateMultiplier: 1, feeNanos: 0 };

/** A proxied call at one door. */
export interface CostEstimateInput {
  profile: RequestCostProfile;
  traits: BillingTraits;
  modelId: string;
  door: { name: string; toolAllowanceUsd: number | null };
  rateCard: RateCard;
  /** Of those models in `profile.fallbackModelIds` that have a price. */
  fallbackRateCards: readonly RateCard[];
  accountTiers: AccountTiers | undefined;
  /** An upper bound on all input, from the provider's token count. */
  countedTokens: number | undefined;
  /** The tokens of the stored items that the request refers to. */
  storedTokens: number;
  /** `profile.externalContent`, or the description of a stored item whose size is unknown. */
  externalContent: string | undefined;
  learnedExcess: CostExcess;
}

export interface CostEstimate extends CostBound {
  /** The bound on input that follows from the request, without `extraInputTokens`. */
  inputTokens: number;
  extraInputTokens: number;
  /** Output that `outputLimit` does not bound. */
  extraOutputTokens: number;
  /** The most expensive units that the call can be billed in. */
  inputUnit: BillingUnit;
  outputUnit: BillingUnit;
  tierMultiplier: number;
  /** The higher of `tierMultiplier` and the learned rate multiplier. */
  multiplier: number;
  /** The part of the bound that is for provider-side tools. */
  allowanceNanos: bigint;
  /** All of the bound that does not depend on tokens, including `allowanceNanos`. */
  feeNanos: bigint;
}

const IMAGE_MODEL_PATTERN = /-image/i;
export const EXCESS_SAFETY_FACTOR = 2;
// Price lists can give the long-context threshold as the input limit of a model that accepts this many tokens.
const LONG_CONTEXT_WINDOW_TOKENS = 1_000_000;

const createUnboundedRefusal = (cause: string): PriceRefusal =>
  createPriceRefusal("unbounded-reservation", `This call's cost has no upper bound. ${cause}`);

export const describeUnit = (unit: BillingUnit): string =>
  `${BILLING_UNITS[unit].description} (${BILLING_UNITS[unit].priceField})`;

export const describeTier = (tier: string): string => `the tier ${tier} (tiers)`;

/** Describes the first unit or tier that the request asks for and that has no approved rate. */
function findMissingRate({ profile, modelId, rateCard }: CostEstimateInput): string | undefined {
  const { hasAudioInput, hasAudioOutput, hasImageOutput } = profile;
  const requestedUnits: BillingUnit[] = [];
  if (hasAudioInput) requestedUnits.push("audioInput");
  if (hasAudioOutput) requestedUnits.push("audioOutput");
  if (hasImageOutput === "implicit" ? IMAGE_MODEL_PATTERN.test(modelId) : hasImageOutput)
    requestedUnits.push("imageOutput");
  const unit = requestedUnits.find((candidate) => !hasApprovedRate(rateCard, candidate));
  if (unit) return describeUnit(unit);
  const tier = findUnpricedTier(rateCard, profile.tiers);
  return tier && describeTier(tier);
}

function getContextTokens({ profile, rateCard }: CostEstimateInput): number {
  const { maxInputTokens = Infinity, longContext } = rateCard.point;
  const isUnderstated = longContext !== undefined && longContext.aboveTokens >= maxInputTokens;
  const minTokens = Math.max(profile.requestedContextTokens, isUnderstated ? LONG_CONTEXT_WINDOW_TOKENS : 0);
  return Math.max(maxInputTokens, minTokens) * profile.inputCount;
}

/** The price's input limit can be too low, so it bounds only the input that the request does not show. */
function getMaxInputTokens(input: CostEstimateInput): number {
  const { profile, storedTokens, externalContent, countedTokens } = input;
  if (countedTokens !== undefined) return countedTokens;
  const shownTokens = profile.textBytes + storedTokens;
  const hiddenTokens = externalContent === undefined ? profile.mediaTokens + profile.preambleTokens : Infinity;
  return Math.max(shownTokens, Math.min(shownTokens + hiddenTokens, getContextTokens(input)));
}

/** A limit of 0 marks an embeddings model, and bounds nothing that can produce output. */
const getModelOutputLimit = ({ point }: RateCard): number => point.maxOutputTokens || Infinity;

function findMostExpensiveUnit(rates: Rates, units: (BillingUnit | false)[]): BillingUnit {
  return units.reduce<BillingUnit>(
    (mostExpensive, unit) => (unit && rates[unit] > rates[mostExpensive] ? unit : mostExpensive),
    units[0] as BillingUnit,
  );
}

function findInputUnit(
  { profile, rateCard, countedTokens, externalContent }: CostEstimateInput,
  rates: Rates,
): BillingUnit {
  const { cacheWrite } = profile;
  // Cache writes cost more than input even if the price has no rate for them, and a count leaves no margin for that.
  const mayWriteImplicitly = rateCard.point.cacheWritePerMtok !== undefined || countedTokens !== undefined;
  return findMostExpensiveUnit(rates, [
    "input",
    "cachedInput",
    (cacheWrite === "implicit" ? mayWriteImplicitly : cacheWrite !== "none") && "cacheWrite",
    cacheWrite === "1h" && "cacheWrite1h",
    (profile.hasAudioInput || externalContent !== undefined) && "audioInput",
  ]);
}

function findOutputUnit({ profile }: CostEstimateInput, rates: Rates): BillingUnit {
  return findMostExpensiveUnit(rates, [
    "output",
    profile.hasAudioOutput && "audioOutput",
    profile.hasImageOutput !== false && "imageOutput",
  ]);
}

export const findServerTool = ({
  profile,
  traits,
}: Pick<CostEstimateInput, "profile" | "traits">): string | undefined => profile.serverTool ?? traits.serverTool;

function buildEstimate(input: CostEstimateInput, inputTokens: number, outputLimit: number): CostEstimate {
  const { profile, traits, door, rateCard, learnedExcess } = input;
  const extraInputTokens = EXCESS_SAFETY_FACTOR * learnedExcess.inputTokens;
  const extraOutputTokens = EXCESS_SAFETY_FACTOR * learnedExcess.outputTokens;
  const totalInputTokens = inputTokens + extraInputTokens;
  const rates = getRates(rateCard, totalInputTokens);
  const [inputUnit, outputUnit] = [findInputUnit(input, rates), findOutputUnit(input, rates)];
  let [inputRate, outputRate] = [rates[inputUnit], rates[outputUnit]];
  // Each fallback model may be billed for a whole attempt.
  for (const fallbackRateCard of input.fallbackRateCards) {
    const fallbackRates = getRates(fallbackRateCard, totalInputTokens);
    inputRate += fallbackRates[findInputUnit(input, fallbackRates)];
    outputRate += fallbackRates[findOutputUnit(input, fallbackRates)];
  }

  const tierMultiplier = getMaxTierMultiplier(rateCard, profile.tiers, input.accountTiers);
  const multiplier = Math.max(tierMultiplier, learnedExcess.rateMultiplier);
  const millionths = toMillionths(multiplier);
  const allowanceNanos = findServerTool(input) === undefined ? 0n : toNanos(door.toolAllowanceUsd!);
  const feeNanos =
    allowanceNanos + getRequestFeeNanos(rateCard, traits) + BigInt(EXCESS_SAFETY_FACTOR * learnedExcess.feeNanos);
  const fixedCost =
    (BigInt(totalInputTokens) * inputRate + BigInt(extraOutputTokens) * outputRate) * millionths +
    feeNanos * EXACT_UNITS_PER_NANO;
  const costPerLimitToken = BigInt(profile.choiceCount) * outputRate * millionths;
  const { isOutputLimitComplete } = traits;
  return {
    fixedCost: isOutputLimitComplete ? fixedCost : fixedCost + costPerLimitToken * BigInt(outputLimit),
    costPerLimitToken: isOutputLimitComplete ? costPerLimitToken : 0n,
    outputLimit,
    inputTokens,
    extraInputTokens,
    extraOutputTokens,
    inputUnit,
    outputUnit,
    tierMultiplier,
    multiplier,
    allowanceNanos,
    feeNanos,
  };
}

/** Returns the most that a call can cost, or the reason that it has no upper bound. */
export function estimateMaxCost(input: CostEstimateInput): CostEstimate | PriceRefusal {
  const { profile, traits, modelId, door, rateCard } = input;
  const missingRate = findMissingRate(input);
  if (missingRate)
    return createPriceRefusal("unknown-price", `The price of "${modelId}" on door ${door.name} lacks ${missingRate}.`);

  const serverTool = findServerTool(input);
  if (serverTool !== undefined && door.toolAllowanceUsd === null) {
    return createUnboundedRefusal(
      `It uses ${serverTool}, which the provider runs and bills. The operator can give the door a toolAllowanceUsd: purser go-live ${door.name} --tool-allowance 0.50`,
    );
  }

  const inputTokens = getMaxInputTokens(input);
  if (inputTokens === Infinity) {
    return createUnboundedRefusal(
      `It includes ${input.externalContent}, and the price of "${modelId}" gives no maxInputTokens (prices set --max-input).`,
    );
  }

  const modelLimit = getModelOutputLimit(rateCard);
  const outputLimit = traits.isOutputLimitComplete
    ? profile.outputLimit ?? modelLimit
    : Math.max(profile.outputLimit ?? 0, modelLimit);
  if (profile.choiceCount > 0 && outputLimit === Infinity) {
    const cause = traits.isOutputLimitComplete ? "It sets no output limit" : "No output limit bounds its reasoning";
    return createUnboundedRefusal(
      `${cause}, and the price of "${modelId}" gives no maxOutputTokens (prices set --max-output).`,
    );
  }
  return buildEstimate(input, inputTokens, profile.choiceCount === 0 ? 0 : outputLimit);
}

/** The cost of a call that fills the model's input and output limits at its highest tier, if the price has both limits. */
export function estimateModelMaxCost(input: CostEstimateInput, estimate: CostEstimate): CostBound | undefined {
  const inputTokens = Math.max(estimate.inputTokens, getContextTokens(input));
  const outputLimit =
    input.profile.choiceCount === 0 ? 0 : Math.max(estimate.outputLimit, getModelOutputLimit(input.rateCard));
  if (inputTokens === Infinity || outputLimit === Infinity) return undefined;
  const rateMultiplier = Math.max(estimate.multiplier, ...Object.values(input.rateCard.point.tiers ?? {}));
  return buildEstimate(
    { ...input, learnedExcess: { ...input.learnedExcess, rateMultiplier } },
    inputTokens,
    outputLimit,
  );
}
