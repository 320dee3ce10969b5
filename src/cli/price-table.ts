import { BILLING_UNIT_ROWS, type BillingUnitRow } from "../contracts/billing-units";
import type { PricePoint } from "../contracts/price-point";
import { formatMediaFees, getMainOutputRate } from "../contracts/price-summary";
import type { DriftView, PriceListCounts } from "../contracts/prices";
import { formatExactUsd, formatUsd } from "../lib/money";
import { formatCount, sanitizeLine } from "../lib/text";
import { capitalise, colour } from "./output";
import { formatTable } from "./table";

export type PriceRow = PricePoint & { door: string; confirmedAt?: number; stale?: boolean; source?: string };

/** The units whose rates are positional arguments of `purser prices set`. `--json` shows the others. */
const RATE_COLUMNS = BILLING_UNIT_ROWS.filter(({ cliOption }) => cliOption === undefined);

/** A rate of 0 in a paid price means that the model has no such unit, as with the output of an embedding model. */
function formatRate(price: PriceRow, { unit, priceField }: BillingUnitRow): string {
  const usd = unit === "output" ? getMainOutputRate(price) : price[priceField];
  return usd === undefined || (usd === 0 && !price.free) ? "" : formatExactUsd(usd);
}

const formatTokenLimit = (count: number | undefined): string => count?.toLocaleString("en-US") ?? "";
export const formatUtcDate = (at: number): string => new Date(at).toISOString().slice(0, 10);

export function formatPriceTable(prices: PriceRow[]): string {
  const rows = prices.map((price) => [
    price.door,
    sanitizeLine(price.modelId),
    ...RATE_COLUMNS.map((unit) => formatRate(price, unit)),
    formatTokenLimit(price.maxInputTokens),
    formatTokenLimit(price.maxOutputTokens),
    formatUtcDate(price.confirmedAt ?? price.asOf),
    [formatMediaFees(price), price.free && "free", price.stale && colour.yellow("stale"), price.source]
      .filter(Boolean)
      .join(", "),
  ]);
  const rateHeadings = RATE_COLUMNS.map(({ label }) => `>${capitalise(label)}`);
  const headings = ["Door", "Model", ...rateHeadings, ">Max in", ">Max out", "As of", ""];
  return `${formatTable(headings, rows)}\n${colour.dim("Dollars per million tokens. --json shows every field.")}`;
}

export function formatDriftTable(drift: DriftView[]): string {
  return formatTable(
    ["Door", "Model", ">Last 30 days", "Approved → observed"],
    drift.map(({ door, modelId, calls, spentUsd, changes }) => [
      door,
      sanitizeLine(modelId),
      calls > 0 ? formatUsd(spentUsd) : "",
      changes.join(", "),
    ]),
  );
}

export function formatListCounts(name: string, { entries, usable, doors, skipped }: PriceListCounts): string {
  const doorCounts = Object.entries(doors).map(([door, count]) => `${door} ${count}`);
  return [
    `${colour.bold(name)}: ${formatCount(usable, "price")} from ${entries} entries (${doorCounts.join(", ")})`,
    ...Object.entries(skipped)
      .sort(([, a], [, b]) => b - a)
      .map(([reason, count]) => `  ${count} skipped: ${reason}`),
  ].join("\n");
}
