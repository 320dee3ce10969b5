import { getGroupingName, type Grouping } from "../../contracts/summaries";
import type { Database } from "../../db/database";
import { createValidationError } from "../../lib/errors";
import { truncate } from "../../lib/text";
import { type AdjustmentOptions, type Adjustments, calculateAdjustments } from "./adjustments";
import { readFlowGoals } from "./flow-goal-repository";
import { listPeriods, type Period } from "./periods";
import type { ReportQuery } from "./query";
import { listTopSpendGroups, type SpendTotals } from "./summary-repository";

const MAX_ROW_COUNT = 50_000;

export interface SummaryQuery extends ReportQuery {
  /** The number of most expensive names that get their own rows. The rest are aggregated in one row per period. */
  top: number;
}

export interface SummaryRow extends SpendTotals {
  period: Period;
  name: string;
  thenName: string;
  /** The goal of the flow that `name` or `thenName` identifies. */
  goal?: string;
  /** Whether this row aggregates the names beyond `top`. */
  isOthers: boolean;
}

export interface Summary {
  /** Ordered by period, then by descending cost. */
  rows: SummaryRow[];
  total: SpendTotals;
  adjustments?: Adjustments;
}

/** `thenBy` adds the row's second name. */
export function getRowLabel({ name, thenName, goal, isOthers }: SummaryRow, by: Grouping, thenBy?: Grouping): string {
  const getLabel = (grouping: Grouping, text: string): string =>
    (grouping === "flow" && goal) || text || `(no ${getGroupingName(grouping)})`;
  const label = isOthers ? "(others)" : getLabel(by, name);
  // Each part is shortened, so that the second is still visible in a line of chat.
  return thenBy ? [label, getLabel(thenBy, thenName)].map((part) => truncate(part, 28)).join(" · ") : label;
}

function sumRows(rows: SpendTotals[]): SpendTotals {
  const sumNanos = (field: keyof SpendTotals & `${string}Nanos`): bigint =>
    rows.reduce((sum, row) => sum + row[field], 0n);
  const sumCounts = (field: Exclude<keyof SpendTotals, `${string}Nanos`>): number =>
    rows.reduce((sum, row) => sum + row[field], 0);
  return {
    calls: sumCounts("calls"),
    costNanos: sumNanos("costNanos"),
    estimatedNanos: sumNanos("estimatedNanos"),
    inputTokens: sumCounts("inputTokens"),
    cachedInputTokens: sumCounts("cachedInputTokens"),
    outputTokens: sumCounts("outputTokens"),
    cacheSavingNanos: sumNanos("cacheSavingNanos"),
    cacheWriteTokens: sumCounts("cacheWriteTokens"),
    unitemizedCalls: sumCounts("unitemizedCalls"),
  };
}

/** `database` must be a snapshot. The result has `adjustments` only if `adjustmentOptions` is set. */
export async function buildSummary(
  database: Database,
  query: SummaryQuery,
  adjustmentOptions?: AdjustmentOptions,
): Promise<Summary> {
  const periods = await listPeriods(database, query);
  const groups = await listTopSpendGroups(
    database,
    { ...query, ranges: periods },
    { top: query.top, limit: MAX_ROW_COUNT + 1 },
  );
  if (groups.length > MAX_ROW_COUNT) {
    throw createValidationError(
      "grain",
      `"${query.grain}" gives more than ${MAX_ROW_COUNT} rows. Use a coarser grain, a shorter range, or CSV.`,
    );
  }

  const goalsByFlowId = await readFlowGoals(database, query, groups);
  const rows = groups.map(({ rangeIndex, name, ...totals }) => ({
    ...totals,
    period: periods[rangeIndex]!,
    name: name ?? "",
    goal: goalsByFlowId.get((query.by === "flow" ? name : totals.thenName) ?? ""),
    isOthers: name === null,
  }));
  return {
    rows,
    total: sumRows(rows),
    adjustments: adjustmentOptions && (await calculateAdjustments(database, query, adjustmentOptions)),
  };
}
