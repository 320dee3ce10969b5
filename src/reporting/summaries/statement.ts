import type { StatementFields } from "../../contracts/alerts/reporting-alerts";
import type { Grouping } from "../../contracts/summaries";
import type { Database } from "../../db/database";
import type { AdjustmentOptions } from "./adjustments";
import {
  buildCacheWriteCells,
  buildTotalsCells,
  BYTE_ORDER_MARK,
  CACHE_WRITE_COLUMNS,
  formatCsv,
  formatNameCell,
  TOTALS_COLUMNS,
} from "./csv-format";
import type { ReportQuery } from "./query";
import { buildSpendOverview } from "./spend-overview";
import { buildSummary, getRowLabel } from "./summary";
import { listTagKeys } from "./tag-summary-repository";

export interface Statement extends Pick<StatementFields, "spend" | "breakdowns"> {
  csv: string;
}

// These bound the CSV, which is stored with its alert.
const MAX_CSV_NAMES = 1000;
const MAX_CSV_TAG_KEYS = 8;
const MAX_LISTED_ROWS = 6;
const MAX_LISTED_TAG_KEYS = 3;

/** Builds the spend by agent, by model and by each tag. In the CSV, the rows of each grouping add up to the total. */
export async function buildStatement(
  database: Database,
  query: ReportQuery,
  adjustmentOptions?: AdjustmentOptions,
): Promise<Statement> {
  // A session is a single conversation, which nobody is billed by.
  const tagKeys = (await listTagKeys(database, query, MAX_CSV_TAG_KEYS + 1)).filter((key) => key !== "session");
  const groupings: Grouping[] = [
    "agent",
    "model",
    ...tagKeys.slice(0, MAX_CSV_TAG_KEYS).map((key) => `tag:${key}` as const),
  ];
  const csvRows: unknown[][] = [["grouping", "name", "calls", ...TOTALS_COLUMNS, ...CACHE_WRITE_COLUMNS]];
  const overviews = [];
  for (const by of groupings) {
    const options = by === "agent" ? adjustmentOptions : undefined;
    const summary = await buildSummary(database, { ...query, by, top: MAX_CSV_NAMES }, options);
    if (by !== "agent" && summary.rows.every(({ name }) => name === "")) continue;
    overviews.push({ by, overview: buildSpendOverview(summary, { by, maxRowCount: MAX_LISTED_ROWS }) });
    for (const row of summary.rows) {
      const name = row.name ? formatNameCell(row.name, by, true) : getRowLabel(row, by);
      csvRows.push([by, name, row.calls, ...buildTotalsCells(row), ...buildCacheWriteCells(row)]);
    }
  }
  return {
    spend: overviews[0]!.overview,
    breakdowns: overviews.slice(1, 2 + MAX_LISTED_TAG_KEYS).map(({ by, overview }) => ({ by, rows: overview.rows })),
    csv: BYTE_ORDER_MARK + formatCsv(csvRows),
  };
}
