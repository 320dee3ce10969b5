import { BILLING_UNITS, type BillingUnit, type BillingUnitDefinition } from "../../contracts/billing-units";

/** The line items of a call: a quantity for each billing unit. Units do not overlap, so `input` excludes cached input. */
export type Usage = Partial<Record<BillingUnit, number>>;

type Side = BillingUnitDefinition["side"];

export const listUnits = (usage: Usage): BillingUnit[] => Object.keys(usage) as BillingUnit[];

export function sumQuantities(usage: Usage, matches: (unit: BillingUnitDefinition) => boolean): number {
  let sum = 0;
  for (const unit of listUnits(usage)) if (matches(BILLING_UNITS[unit])) sum += usage[unit]!;
  return sum;
}

export const countInputTokens = (usage: Usage): number => sumQuantities(usage, ({ side }) => side === "input");

export const countOutputTokens = (usage: Usage): number => sumQuantities(usage, ({ side }) => side === "output");

/** Returns the line items of `usage` that belong to `side`. */
export function selectSide(usage: Usage, side: Side): Usage {
  const selected: Usage = {};
  for (const unit of listUnits(usage)) if (BILLING_UNITS[unit].side === side) selected[unit] = usage[unit];
  return selected;
}

export function addUsage(first: Usage, second: Usage): Usage {
  const sum = { ...first };
  for (const unit of listUnits(second)) sum[unit] = (sum[unit] ?? 0) + second[unit]!;
  return sum;
}

/**
 * Splits totals into line items, for providers whose totals include their details. Details are subtracted in the order
 * of `details`, and limited to what remains, since some providers report details that exceed the total.
 */
export function splitTotals(inputTokens: number, outputTokens: number, details: Usage): Usage {
  const usage: Usage & { input: number; output: number } = { input: inputTokens, output: outputTokens };
  for (const unit of listUnits(details)) {
    const baseUnit = BILLING_UNITS[unit].side === "input" ? "input" : "output";
    const quantity = Math.min(details[unit]!, usage[baseUnit]);
    if (quantity <= 0) continue;
    usage[unit] = quantity;
    usage[baseUnit] -= quantity;
  }
  return usage;
}

/** The usage of a call with only plain input, cached input and output. `inputTokens` includes the cached tokens. */
export function createTokenUsage(inputTokens: number, outputTokens: number, cachedInputTokens = 0): Usage {
  return splitTotals(inputTokens, outputTokens, { cachedInput: cachedInputTokens });
}
