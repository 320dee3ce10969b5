import type { BudgetView, WindowView } from "../../contracts/budgets";
import type { PriceView } from "../../contracts/prices";
import { maxBigInt, toUsd } from "../../lib/money";
import { getFreshUntil, type Prices } from "../pricing/prices";
import type { BudgetWindows } from "./budget-windows";
import { type Budgets, type BudgetUsage, type CappedBudgetUsage, getCommittedNanos } from "./budgets";
import type { Doors } from "./doors";
import type { Freezes } from "./freezes";
import { getWildcardScope, isResidentScope, isTagScope, type Scope } from "./scope";

export interface BudgetViewDependencies {
  budgets: Budgets;
  freezes: Freezes;
  windows: BudgetWindows;
}

export interface PriceViewDependencies {
  prices: Prices;
  doors: Doors;
}

function buildWindowView(usage: BudgetUsage): WindowView {
  return {
    capUsd: usage.capNanos === null ? null : toUsd(usage.capNanos),
    topUpUsd: toUsd(usage.topUpNanos),
    committedUsd: toUsd(getCommittedNanos(usage)),
    resetsAt: usage.window.resetsAt,
    ...(usage.isUntracked && { untracked: true }),
  };
}

export function buildBudgetViews(
  { budgets, freezes, windows }: BudgetViewDependencies,
  scopes: readonly Scope[],
): BudgetView[] {
  const currentWindows = windows.getCurrent();
  for (const scope of scopes) budgets.prefetch(scope);
  return scopes.map((scope) => {
    const usages = currentWindows.map((window) => budgets.getUsage(scope, window));
    return {
      scope,
      frozen: freezes.isFrozen(scope) || (isTagScope(scope) && freezes.isFrozen(getWildcardScope(scope))),
      heldUsd: toUsd(usages.map(({ heldNanos }) => heldNanos).reduce(maxBigInt)),
      windows: Object.fromEntries(
        usages.map((usage) => [usage.window.name, buildWindowView(usage)]),
      ) as BudgetView["windows"],
    };
  });
}

/**
 * Returns `all`, then the frozen scopes, then the others by the largest committed share of a cap. It omits those of the
 * others whose share is below `minShare`.
 */
export function rankScopesByUsage(
  { budgets, freezes, windows }: BudgetViewDependencies,
  scopes: readonly Scope[],
  minShare = 0,
): Scope[] {
  const currentWindows = windows.getCurrent();
  const getShare = (usage: CappedBudgetUsage): number =>
    usage.capNanos === 0n ? 1 : Number(getCommittedNanos(usage)) / Number(usage.capNanos);
  const getRank = (scope: Scope): number => {
    if (scope === "all") return Infinity;
    if (freezes.isFrozen(scope)) return Number.MAX_VALUE;
    return Math.max(0, ...budgets.listCapped([scope], currentWindows).map(getShare));
  };
  for (const scope of scopes) if (!isResidentScope(scope)) budgets.prefetch(scope);
  return scopes
    .map((scope) => ({ scope, rank: getRank(scope) }))
    .filter(({ rank }) => rank >= minShare)
    .sort((first, second) => second.rank - first.rank)
    .map(({ scope }) => scope);
}

export function buildPriceViews({ prices, doors }: PriceViewDependencies, now: number): PriceView[] {
  return prices.list().map(({ door: name, approvedAt, confirmedAt, followsFeed, point }) => {
    const door = doors.find(name);
    return {
      door: name,
      ...point,
      approvedAt,
      confirmedAt,
      followsFeed,
      stale: door !== undefined && now > getFreshUntil(door, confirmedAt),
    };
  });
}
