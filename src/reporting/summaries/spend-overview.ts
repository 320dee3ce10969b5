import type { SpendOverview } from "../../contracts/alerts/reporting-alerts";
import type { Grouping } from "../../contracts/summaries";
import { toUsd } from "../../lib/money";
import { calculateNetNanos, sumNanos } from "./adjustments";
import { getRowLabel, type Summary } from "./summary";

export interface OverviewOptions {
  by: Grouping;
  thenBy?: Grouping;
  capNanos?: bigint;
  /** Further rows are added to a last row named "(others)". */
  maxRowCount?: number;
}

/** Converts a summary of grain `total` to the figures that `/spend`, the digest and the statement show. */
export function buildSpendOverview(
  { rows, total, adjustments }: Summary,
  { by, thenBy, capNanos, maxRowCount = Infinity }: OverviewOptions,
): SpendOverview {
  const listedRows = rows.map((row) => ({ name: getRowLabel(row, by, thenBy), nanos: row.costNanos }));
  if (listedRows.length > maxRowCount)
    listedRows.push({ name: "(others)", nanos: sumNanos(listedRows.splice(maxRowCount - 1)) });
  return {
    costUsd: toUsd(total.costNanos),
    callCount: total.calls,
    capUsd: capNanos === undefined ? null : toUsd(capNanos),
    estimatedUsd: toUsd(total.estimatedNanos),
    cacheSavingUsd: toUsd(total.cacheSavingNanos),
    rows: listedRows.map(({ name, nanos }) => ({ name, costUsd: toUsd(nanos) })),
    adjustments: adjustments && {
      discountsUsd: toUsd(sumNanos(adjustments.discounts)),
      creditsUsd: toUsd(sumNanos(adjustments.credits)),
      subscriptionsUsd: toUsd(sumNanos(adjustments.subscriptions)),
      netUsd: toUsd(calculateNetNanos(total.costNanos, adjustments)),
    },
  };
}
