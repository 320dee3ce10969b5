import { stringify } from "csv-stringify/sync";
import { findTagKey, type Grouping } from "../../contracts/summaries";
import type { SpendTotals } from "./summary-repository";

/** Without it, Excel reads a CSV in the system's legacy code page. */
export const BYTE_ORDER_MARK = "\ufeff";

export const TOTALS_COLUMNS = [
  "cost_usd",
  "estimated_usd",
  "cache_saving_usd",
  "input_tokens",
  "cached_input_tokens",
  "output_tokens",
];

/** The further columns of a row that sums calls. */
export const CACHE_WRITE_COLUMNS = ["cache_write_tokens", "unitemized_calls"];

/** Text that Excel may convert to a number, an amount, a date or a boolean, such as 00123, 1e5 or MAR1. */
const CONVERTIBLE_TEXT_PATTERN =
  /^[\d.,(#\p{Sc}]|^(true|false)$|^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ./-]?\d/iu;

/**
 * Prefixes an apostrophe to a cell that starts with =, +, - or @, which a spreadsheet would evaluate as a formula. A
 * semicolon is quoted, since it separates cells in many locales.
 */
export const formatCsv = (rows: unknown[][]): string => stringify(rows, { escape_formulas: true, quoted_match: ";" });

/** For Excel, prefixes an apostrophe to a tag value that would not stay text. */
export function formatNameCell(name: string, grouping: Grouping, isForExcel = false): string {
  return isForExcel && findTagKey(grouping) !== undefined && CONVERTIBLE_TEXT_PATTERN.test(name) ? `'${name}` : name;
}

export function formatDecimalUsd(nanos: bigint | number): string {
  const digits = String(nanos).padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

export type BookedAmounts = Omit<SpendTotals, "calls" | "cacheWriteTokens" | "unitemizedCalls">;

export const buildTotalsCells = (totals: BookedAmounts): unknown[] => [
  formatDecimalUsd(totals.costNanos),
  formatDecimalUsd(totals.estimatedNanos),
  formatDecimalUsd(totals.cacheSavingNanos),
  totals.inputTokens,
  totals.cachedInputTokens,
  totals.outputTokens,
];

export const buildCacheWriteCells = ({ calls, cacheWriteTokens, unitemizedCalls }: SpendTotals): unknown[] => [
  unitemizedCalls === calls ? null : cacheWriteTokens,
  unitemizedCalls,
];
