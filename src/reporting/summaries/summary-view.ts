import type { AdjustmentsView, SummaryView, SumsView } from "../../contracts/summaries";
import { toUsd } from "../../lib/money";
import { type Adjustments, calculateNetNanos } from "./adjustments";
import { END_OF_TIME, type ReportQuery } from "./query";
import type { Summary } from "./summary";
import type { SpendTotals } from "./summary-repository";

function buildSumsView(totals: SpendTotals): SumsView {
  return {
    exactUsd: toUsd(totals.costNanos - totals.estimatedNanos),
    estimatedUsd: toUsd(totals.estimatedNanos),
    cacheSavingUsd: toUsd(totals.cacheSavingNanos),
    calls: totals.calls,
    inputTokens: totals.inputTokens,
    cachedInputTokens: totals.cachedInputTokens,
    cacheWriteTokens: totals.cacheWriteTokens,
    outputTokens: totals.outputTokens,
    unitemizedCalls: totals.unitemizedCalls || undefined,
  };
}

function buildAdjustmentsView(grossNanos: bigint, adjustments: Adjustments): AdjustmentsView {
  const { discounts, credits, subscriptions } = adjustments;
  return {
    netUsd: toUsd(calculateNetNanos(grossNanos, adjustments)),
    discounts: discounts.map(({ door, percent, nanos }) => ({ door, percent, amountUsd: toUsd(nanos) })),
    credits: credits.map(({ door, expires, nanos, remainingNanos }) => ({
      door,
      expires: expires ?? null,
      amountUsd: toUsd(nanos),
      leftUsd: toUsd(remainingNanos),
    })),
    subscriptions: subscriptions.map(({ name, nanos }) => ({ name, amountUsd: toUsd(nanos) })),
  };
}

export function buildSummaryView(
  { from, to, timeZone, grain, by, thenBy }: ReportQuery,
  { rows, total, adjustments }: Summary,
): SummaryView {
  return {
    from: from || null,
    to: to === END_OF_TIME ? null : to,
    timezone: timeZone,
    grain,
    by: by ?? null,
    thenBy,
    totalUsd: toUsd(total.costNanos),
    ...buildSumsView(total),
    ...(adjustments && buildAdjustmentsView(total.costNanos, adjustments)),
    rows: rows.map((row) => ({
      period: row.period.label,
      startsAt: row.period.from || null,
      name: row.name || null,
      thenName: thenBy && (row.thenName || null),
      goal: row.goal,
      others: row.isOthers || undefined,
      costUsd: toUsd(row.costNanos),
      ...buildSumsView(row),
    })),
  };
}
