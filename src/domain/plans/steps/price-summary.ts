import { BILLING_UNIT_ROWS } from "../../../contracts/billing-units";
import type { PricePoint } from "../../../contracts/price-point";
import { formatExactUsd } from "../../../lib/money";
import { formatCount } from "../../../lib/text";

/** A change to an approved price. */
export interface PriceChange {
  line: string;
  isLowered: boolean;
}

const MAX_CHANGES_SHOWN = 3;

export const hasLowerRate = (before: PricePoint, after: PricePoint): boolean =>
  BILLING_UNIT_ROWS.some(({ priceField }) => (after[priceField] ?? Infinity) < (before[priceField] ?? 0));

const formatRange = (rates: number[]): string =>
  [...new Set([Math.min(...rates), Math.max(...rates)])].map(formatExactUsd).join(" to ");

/** A few lines for all of one door's `points`. Lowered prices come first, because a wrong one lets spend pass a cap. */
export function summarizePrices(points: PricePoint[], changes: PriceChange[], addedCount: number): string[] {
  const lowered = changes.filter(({ isLowered }) => isLowered);
  const renewedCount = points.length - changes.length - addedCount;
  const counts = [
    addedCount > 0 && `${addedCount} new`,
    changes.length > 0 && `${changes.length} changed (${lowered.length} lowered)`,
    renewedCount > 0 && `${renewedCount} renewed at the same rates`,
  ].filter(Boolean);
  const inputRange = formatRange(points.map(({ inPerMtok }) => inPerMtok));
  const outputRange = formatRange(points.map(({ outPerMtok }) => outPerMtok));
  const shownChanges = [...lowered, ...changes.filter(({ isLowered }) => !isLowered)].slice(0, MAX_CHANGES_SHOWN);
  const hiddenCount = changes.length - shownChanges.length;
  return [
    `  ${formatCount(points.length, "model")}: ${counts.join(", ")}; in ${inputRange}, out ${outputRange}`,
    ...shownChanges.map(({ line }) => line),
    ...(hiddenCount > 0 ? [`  …and ${formatCount(hiddenCount, "more change")}`] : []),
  ];
}
