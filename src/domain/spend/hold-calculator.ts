import type { Transaction } from "../../db/transaction";
import { maxBigInt, minBigInt } from "../../lib/money";
import { EXACT_UNITS_PER_NANO, toMillionths } from "../pricing/cost";
import { type CostBound, getBoundNanos } from "../pricing/cost-bound";
import {
  type CostEstimate,
  type CostEstimateInput,
  estimateMaxCost,
  estimateModelMaxCost,
  findServerTool,
} from "../pricing/cost-estimate";
import type { Prices } from "../pricing/prices";
import { getRates, type RateCard } from "../pricing/rate-card";
import type { AccountTierTracker } from "./account-tiers";
import type { BudgetWindows } from "./budget-windows";
import { type CappedBudgetUsage, getRemainingNanos } from "./budgets";
import type { Door } from "./doors";
import {
  type AvailableBudget,
  BUDGET_SHARE_DIVISOR,
  chooseOutputLimit,
  getMinClampedLimit,
  shouldEnforceListedLimit,
} from "./output-limit";
import { checkCaps, createRefusal, getUnbookedNanos, isRefusal, type Refusal } from "./refusal";
import type { DeclaredReservation, ProxiedLink, ProxiedReservation } from "./reservation";
import { buildBaseSignature, buildSignature, mergeExcess, type Signatures } from "./signatures";
import type { ResolvedReferences } from "./stored-items";

export interface Hold {
  holdNanos: bigint;
  inputTokens: number;
  maxOutputTokens: number;
  /** Set for a call through the proxy. */
  proxied?: ProxiedHold;
}

export interface ProxiedHold {
  /** Its `outputLimit` is the limit that the provider must enforce. */
  estimate: CostEstimate;
  /** Whether the request must be edited to state that limit. */
  isOutputLimitLowered: boolean;
  signature: string;
  /** The call's signature is unverified, and no other call may be a trial of it until this one settles. */
  isTrial: boolean;
  /** Held in addition to `holdNanos` while the signature is unverified, and never booked. */
  marginNanos: bigint;
  storedTokens: number;
  hasExternalContent: boolean;
  isInputCounted: boolean;
}

/** A paid door that has passed every check but those of the hold. */
export interface PricedDoor {
  door: Door;
  rateCard: RateCard;
  caps: CappedBudgetUsage[];
  /** A refusal that applies if the call has a bound. */
  invalidCapRefusal: Refusal | undefined;
}

export interface HoldCalculatorDependencies {
  windows: BudgetWindows;
  prices: Prices;
  signatures: Signatures;
  accountTierTracker: AccountTierTracker;
}

// Counting fewer tokens than this would free a few cents at most, which does not justify a request to the provider.
const MIN_TOKENS_TO_COUNT = 8000;

function getAvailableBudget(caps: CappedBudgetUsage[]): AvailableBudget {
  const findMinimum = (getNanos: (cap: CappedBudgetUsage) => bigint): bigint =>
    caps.length === 0 ? 0n : caps.map(getNanos).reduce(minBigInt);
  return { remainingNanos: findMinimum(getRemainingNanos), unbookedNanos: findMinimum(getUnbookedNanos) };
}

function checkOutputRate({ door, rateCard: { point } }: PricedDoor, maxOutputTokens: number): Refusal | undefined {
  if (maxOutputTokens === 0 || point.outPerMtok > 0 || point.free) return undefined;
  return createRefusal(
    "implausible-price",
    `The price of "${point.modelId}" on door ${door.name} has no output rate, but this call can produce output.`,
  );
}

/** Whether the call could fit if its input cost nothing. */
function couldCountHelp(estimate: CostEstimate, budget: AvailableBudget, reservation: ProxiedReservation): boolean {
  if (estimate.inputTokens < MIN_TOKENS_TO_COUNT) return false;
  const getOutputNanos = (outputLimit: number): bigint => getBoundNanos({ ...estimate, fixedCost: 0n, outputLimit });
  if (getBoundNanos(estimate) <= budget.unbookedNanos)
    return getOutputNanos(estimate.outputLimit) < budget.remainingNanos;
  const mayClamp = reservation.outputLimitPolicy.clamping !== "off";
  const minLimit = mayClamp ? getMinClampedLimit(reservation.profile.thinkingBudget) : estimate.outputLimit;
  return getOutputNanos(minLimit) < budget.unbookedNanos;
}

function checkReservedBudgets(
  caps: CappedBudgetUsage[],
  holdNanos: bigint,
  { reservedBudgets }: ProxiedReservation,
): Refusal | undefined {
  const blocking = reservedBudgets.find(({ scope, nanos }) =>
    caps.some((cap) => cap.scope === scope && holdNanos + nanos > getUnbookedNanos(cap)),
  );
  if (!blocking) return undefined;
  const message = `An earlier call is waiting for the remaining budget of ${blocking.scope}.`;
  return { ...createRefusal("cap-exceeded", message, true), holdNanos, blockedBy: blocking.scope };
}

/** Calculates the hold of a call at one paid door, and checks it against the caps. */
export class HoldCalculator {
  constructor(private readonly dependencies: HoldCalculatorDependencies) {}

  calculateDeclaredHold(pricedDoor: PricedDoor, { inputTokens, maxOutputTokens }: DeclaredReservation): Hold | Refusal {
    if (maxOutputTokens === undefined)
      return createRefusal(
        "unbounded-reservation",
        "maxOutputTokens is missing, so this call's cost has no upper bound.",
      );
    const { input, cachedInput, output, request } = getRates(pricedDoor.rateCard, inputTokens);
    const bound = {
      fixedCost: BigInt(inputTokens) * maxBigInt(input, cachedInput) * toMillionths(1) + request * EXACT_UNITS_PER_NANO,
      costPerLimitToken: output * toMillionths(1),
      outputLimit: maxOutputTokens,
    };
    const refusal = this.checkBound(pricedDoor, bound, maxOutputTokens);
    return refusal ?? { holdNanos: getBoundNanos(bound), inputTokens, maxOutputTokens };
  }

  calculateProxiedHold(
    transaction: Transaction,
    pricedDoor: PricedDoor,
    reservation: ProxiedReservation,
    link: ProxiedLink,
    references: ResolvedReferences,
  ): Hold | Refusal {
    const { signatures } = this.dependencies;
    const { profile, isTentative } = reservation;
    const usesServerTools = findServerTool({ profile, traits: link.traits }) !== undefined;
    const signature = buildSignature(link, profile, usesServerTools);
    const input = this.buildEstimateInput(pricedDoor, reservation, link, references, signature);
    const hasExternalContent = input.externalContent !== undefined;
    // A count does not include what a provider-side tool adds.
    const canCount = isTentative && profile.isInputCountable && !usesServerTools && link.countedTokens === undefined;

    const fullEstimate = estimateMaxCost(input);
    if (isRefusal(fullEstimate)) {
      const needsTokenCount = canCount && hasExternalContent && fullEstimate.reason === "unbounded-reservation";
      return { ...fullEstimate, needsTokenCount };
    }
    const budget = getAvailableBudget(pricedDoor.caps);
    const outputLimit = chooseOutputLimit(fullEstimate, budget, reservation);
    const estimate = { ...fullEstimate, outputLimit };
    const holdNanos = getBoundNanos(estimate);
    const maxOutputTokens = outputLimit * profile.choiceCount + estimate.extraOutputTokens;

    const refusal = this.checkBound(pricedDoor, estimate, maxOutputTokens);
    if (refusal?.reason === "cap-exceeded") {
      const isContextHeld = hasExternalContent && input.countedTokens === undefined;
      const cause = isContextHeld ? ` It includes ${input.externalContent}, which could fill the context window.` : "";
      const needsTokenCount = canCount && couldCountHelp(estimate, budget, reservation);
      return { ...refusal, message: refusal.message + cause, needsTokenCount };
    }
    if (refusal) return refusal;
    if (canCount && hasExternalContent && holdNanos > budget.remainingNanos / BUDGET_SHARE_DIVISOR) {
      const message = "A hold of the whole context window would take much of the remaining budget.";
      return { ...createRefusal("cap-exceeded", message, true), needsTokenCount: true, stopsChain: true };
    }
    const reservedRefusal = checkReservedBudgets(pricedDoor.caps, holdNanos, reservation);
    if (reservedRefusal) return reservedRefusal;

    const isVerified = signatures.isVerified(signature);
    const openTrial = isVerified
      ? undefined
      : signatures.findOpenTrial(transaction, signature, reservation.agent, link);
    let marginNanos = 0n;
    if (openTrial !== undefined) {
      const modelMax = estimateModelMaxCost(input, estimate);
      if (!modelMax || getBoundNanos(modelMax) > budget.remainingNanos) {
        const message = `The first call of this kind to "${link.modelId}" is still open. Others wait until its cost is known.`;
        return { ...createRefusal("cap-exceeded", message, true), blockedBy: openTrial, stopsChain: isTentative };
      }
      marginNanos = getBoundNanos(modelMax) - holdNanos;
    }
    return {
      holdNanos,
      inputTokens: estimate.inputTokens + estimate.extraInputTokens,
      maxOutputTokens,
      proxied: {
        estimate,
        isOutputLimitLowered:
          outputLimit < fullEstimate.outputLimit ||
          shouldEnforceListedLimit(estimate, pricedDoor.rateCard.point, budget, reservation),
        signature,
        isTrial: !isVerified && openTrial === undefined,
        marginNanos,
        storedTokens: references.tokenCount,
        hasExternalContent,
        isInputCounted: input.countedTokens !== undefined,
      },
    };
  }

  private checkBound(pricedDoor: PricedDoor, bound: CostBound, maxOutputTokens: number): Refusal | undefined {
    return (
      checkOutputRate(pricedDoor, maxOutputTokens) ??
      pricedDoor.invalidCapRefusal ??
      checkCaps(pricedDoor.caps, bound, this.dependencies.windows.timeZone)
    );
  }

  private buildEstimateInput(
    { door, rateCard }: PricedDoor,
    { profile }: ProxiedReservation,
    link: ProxiedLink,
    references: ResolvedReferences,
    signature: string,
  ): CostEstimateInput {
    const { prices, signatures, accountTierTracker } = this.dependencies;
    return {
      profile,
      traits: link.traits,
      modelId: link.modelId,
      door,
      rateCard,
      fallbackRateCards: profile.fallbackModelIds
        .filter((modelId) => modelId !== link.modelId)
        .map((modelId) => prices.quote(door, modelId))
        .filter((quote): quote is RateCard => !isRefusal(quote)),
      accountTiers: accountTierTracker.getTiers(door.name),
      countedTokens: link.countedTokens ?? undefined,
      storedTokens: references.tokenCount,
      externalContent: profile.externalContent ?? references.unknownContent,
      // What a provider does to plain calls, it also does to calls with further features.
      learnedExcess: mergeExcess(signatures.getExcess(signature), signatures.getExcess(buildBaseSignature(link))),
    };
  }
}
