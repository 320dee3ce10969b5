import type { RateCard } from "./rate-card";

export const TIER_KINDS = ["service", "speed", "region"] as const;

export type TierKind = (typeof TIER_KINDS)[number];

/** The tier of each kind, in lower case. The multipliers of different kinds stack. */
export type Tiers = Partial<Record<TierKind, string>>;

/** The premium tiers that a provider account has selected for calls that named none. */
export type AccountTiers = Partial<Record<TierKind, readonly string[]>>;

/** Tiers that cost no more than the standard rate. */
const STANDARD_TIER_PATTERN = /^(auto|default|standard(_only)?|on_demand|flex|batch|global|not_available|unspecified)$/;

/** OpenAI has two names for one service tier. */
const SERVICE_TIER_ALIASES = new Map([
  ["fast", "priority"],
  ["priority", "fast"],
]);

// The highest multipliers that any provider has published.
const MAX_PRIORITY_MULTIPLIER = 2.5;
const MAX_MULTIPLIERS: Record<TierKind, number> = { service: 6, speed: 6, region: 1.1 };

/** Google writes a tier as `priority` or as `SERVICE_TIER_PRIORITY`. The result is safe to show in a message. */
export const normalizeTierName = (name: string): string =>
  name
    .slice(0, 40)
    .toLowerCase()
    .replace(/^service_tier_/, "")
    .replace(/[^\w:-]/g, "_");

export const isStandardTier = (tier: string): boolean => STANDARD_TIER_PATTERN.test(tier);

export const isSelectedByAccount = (requestedTier: string | undefined): boolean =>
  requestedTier === undefined || requestedTier === "auto";

function findApprovedMultiplier({ point: { tiers } }: RateCard, kind: TierKind, tier: string): number | undefined {
  if (!tiers) return undefined;
  if (Object.hasOwn(tiers, tier)) return tiers[tier];
  const alias = kind === "service" ? SERVICE_TIER_ALIASES.get(tier) : undefined;
  return alias !== undefined && Object.hasOwn(tiers, alias) ? tiers[alias] : undefined;
}

function isUnpricedTier(rateCard: RateCard, kind: TierKind, tier: string | undefined): boolean {
  if (tier === undefined || rateCard.point.free || isStandardTier(tier)) return false;
  return findApprovedMultiplier(rateCard, kind, tier) === undefined;
}

/** The approved multiplier of `tier`, or the highest plausible one for a premium tier without a price. */
function getMultiplier(rateCard: RateCard, kind: TierKind, tier: string | undefined): number {
  if (tier === undefined) return 1;
  if (!isUnpricedTier(rateCard, kind, tier)) return findApprovedMultiplier(rateCard, kind, tier) ?? 1;
  return kind === "service" && SERVICE_TIER_ALIASES.has(tier) ? MAX_PRIORITY_MULTIPLIER : MAX_MULTIPLIERS[kind];
}

/** Returns one of `tiers` that may cost more than the standard rate and has no approved multiplier. */
export function findUnpricedTier(rateCard: RateCard, tiers: Tiers): string | undefined {
  const kind = TIER_KINDS.find((candidate) => isUnpricedTier(rateCard, candidate, tiers[candidate]));
  return kind && tiers[kind];
}

/** The highest multiplier that can apply to a call, from the tiers that it requests or leaves to the account. */
export function getMaxTierMultiplier(rateCard: RateCard, requested: Tiers, account: AccountTiers | undefined): number {
  let product = 1;
  for (const kind of TIER_KINDS) {
    const tier = requested[kind];
    const requestedMultiplier =
      tier === "auto" ? findApprovedMultiplier(rateCard, kind, "priority") ?? 1 : getMultiplier(rateCard, kind, tier);
    const accountTiers = (isSelectedByAccount(tier) && account?.[kind]) || [];
    product *= Math.max(1, requestedMultiplier, ...accountTiers.map((name) => getMultiplier(rateCard, kind, name)));
  }
  return product;
}

/** The multiplier of the tiers that served a call. If the response names none, a requested premium tier applies. */
export function getBilledTierMultiplier(rateCard: RateCard, requested: Tiers, served: Tiers): number {
  let product = 1;
  for (const kind of TIER_KINDS) {
    product *=
      served[kind] === undefined
        ? Math.max(1, getMultiplier(rateCard, kind, requested[kind]))
        : getMultiplier(rateCard, kind, served[kind]);
  }
  return product;
}
