import type { BudgetView } from "../../contracts/budgets";

export const WINDOW_NAMES = ["hourly", "daily", "weekly", "monthly", "lifetime"] as const;
export type WindowName = (typeof WINDOW_NAMES)[number];

export interface CapUsage {
  budget: BudgetView;
  windowName: WindowName;
  capUsd: number;
  committedUsd: number;
  /** The committed share of the cap. It is 1 for a cap of $0. */
  ratio: number;
}

/** The share of a cap from which it is shown as nearly reached. */
export const WARNING_RATIO = 0.8;

export function listCapUsages(budget: BudgetView): CapUsage[] {
  return WINDOW_NAMES.flatMap((windowName) => {
    const { capUsd, committedUsd } = budget.windows[windowName];
    return capUsd === null
      ? []
      : { budget, windowName, capUsd, committedUsd, ratio: capUsd > 0 ? committedUsd / capUsd : 1 };
  });
}

/** The caps that have a total of their own, by descending `ratio`. */
export const rankCapUsages = (budgets: BudgetView[]): CapUsage[] =>
  budgets
    .flatMap(listCapUsages)
    .filter(({ budget, windowName }) => !budget.windows[windowName].untracked)
    .sort((a, b) => b.ratio - a.ratio);

/** The window's committed amount without the open holds. */
export const getBookedUsd = ({ windows, heldUsd }: BudgetView, windowName: WindowName): number =>
  Math.max(0, windows[windowName].committedUsd - heldUsd);

export const isWildcardScope = (scope: string): boolean => /^tag:[^=]+=\*$/.test(scope);

export function splitScope(scope: string): { kind: string; name: string } {
  const [, kind, name] = /^(\w+):(.*)$/s.exec(scope) ?? [];
  return { kind: kind ?? "all", name: name ?? "All spend" };
}
