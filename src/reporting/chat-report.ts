import { PERIOD_TITLES } from "../contracts/period-titles";
import { exportRequestSchema, findTagKey, type ReportRequest } from "../contracts/summaries";
import type { AlertDocument } from "../domain/alerts/alert";
import { formatSpendDetails, formatSpendTotal } from "../domain/alerts/templates/reporting-templates";
import type { Agents } from "../domain/auth/agents";
import { getWindowSpan } from "../domain/spend/budget-windows";
import { type Clock, DAY_MS, HOUR_MS } from "../lib/clock";
import { createValidationError, PurserError } from "../lib/errors";
import { formatInline } from "../lib/text";
import type { ChartQuery, Charts } from "./charts/charts";
import { parseReportWords, type ReportWords, SPEND_WORD_FIELDS, splitReportWords } from "./report-words";
import { buildSpendOverview } from "./summaries/spend-overview";
import type { ReportQuery } from "./summaries/query";
import type { Summaries } from "./summaries/summaries";

export interface ChatReportDependencies {
  clock: Clock;
  agents: Agents;
  summaries: Summaries;
  charts: Charts;
}

export interface ChatReport {
  /** Plain text, short enough for the caption of a photo. */
  text: string;
  /** Undefined if nothing was spent. */
  png?: Buffer;
  document?: AlertDocument;
}

const USAGE =
  "Name a period (today, yesterday, week, month, last month, year, 2024-07, 2024-07-31), a grouping (agent, model, door, key, flow, or `by` and a tag's key), an agent, a tag (customer=acme) or csv. For example: /spend week model";
const MAX_LISTED_NAMES = 8;
const MAX_LISTED_ROWS = 16;
const MAX_CHART_DURATION_MS = 3 * 366 * DAY_MS;
// A larger upload could exceed the timeout of a request to Telegram.
const MAX_CSV_MEGABYTES = 5;

/** Validates `words` as the API would. */
export function toReportRequest({ csv: _csv, sort: _sort, ...words }: ReportWords): ReportRequest {
  const result = exportRequestSchema.safeParse(words);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  throw createValidationError(String(path[0]), message);
}

const formatDates = ({ from, to }: ReportWords): string => (from === to ? `${from}` : `${from} to ${to}`);

/** Such as "Scout, customer=acme, last month". `words` must have a period or dates. */
export function formatSelectionTitle(words: ReportWords): string {
  const { period, agent, tag = [] } = words;
  const periodTitle = period ? PERIOD_TITLES[period] : formatDates(words);
  const filters = [...(agent ? [agent] : []), ...tag].map((filter) => formatInline(filter, 30));
  return filters.length > 0 ? [...filters, periodTitle.toLowerCase()].join(", ") : periodTitle;
}

/** Selects the width of the bars, and the budget window that the range equals, if any. */
function getChartLayout({ from, to, timeZone }: ReportQuery): Pick<ChartQuery, "grain" | "window"> {
  const window = (["daily", "monthly"] as const).find((name) => {
    const { startsAt, resetsAt } = getWindowSpan(name, from, timeZone);
    return startsAt === from && resetsAt === to;
  });
  return { grain: to - from <= DAY_MS + 2 * HOUR_MS ? "hour" : to - from <= 63 * DAY_MS ? "day" : "month", window };
}

async function exportDocument(summaries: Summaries, words: ReportWords): Promise<AlertDocument> {
  const pages: Uint8Array[] = [];
  let byteCount = 0;
  for await (const page of summaries.streamCsv({ ...toReportRequest(words), excel: true })) {
    pages.push(page);
    if ((byteCount += page.length) > MAX_CSV_MEGABYTES * 1e6)
      throw new PurserError(
        "invalid_argument",
        `That CSV is larger than ${MAX_CSV_MEGABYTES} MB. Name a shorter period or a grouping, or run \`purser spend --csv\`.`,
      );
  }
  const periodName = words.period ?? formatDates(words).replace(/\W/g, "-");
  return { fileName: `purser-spend-${periodName}.csv`, content: Buffer.concat(pages).toString() };
}

/** Builds the reply to `/spend`. Rejects with `invalid_argument` and the usage if `argumentText` is invalid. */
export async function buildChatReport(
  { clock, agents, summaries, charts }: ChatReportDependencies,
  argumentText: string,
): Promise<ChatReport> {
  const words = parseReportWords(splitReportWords(argumentText), {
    command: "spend",
    usage: USAGE,
    extraFields: SPEND_WORD_FIELDS,
    now: clock.now(),
    findAgentName: (word) => agents.findCanonicalName(word),
  });
  if (!words.from) words.period ??= words.grain === "month" ? "month" : "today";
  const { by = words.agent ? "model" : "agent", thenBy, ...selection } = summaries.buildQuery(toReportRequest(words));
  const title = formatSelectionTitle(words);
  const query = { ...selection, ...getChartLayout(selection), by, title };

  const top = thenBy ? MAX_LISTED_NAMES / 2 : MAX_LISTED_NAMES;
  const summary = await summaries.getAdjustedSummary({ ...query, thenBy, grain: "total", top });
  const capNanos = query.window && charts.findCapNanos(query.window, query);
  const overview = buildSpendOverview(summary, { by, thenBy, capNanos, maxRowCount: MAX_LISTED_ROWS });
  const totalText = overview.callCount > 0 ? formatSpendTotal(overview) : "nothing spent";
  const lines = [`💰 ${title}: ${totalText}.`, ...formatSpendDetails(overview)];
  if (findTagKey(by) && overview.callCount > 0 && summary.rows.every(({ name }) => name === ""))
    lines.push(`None of these calls has the tag "${findTagKey(by)}".`);

  const text = lines.join("\n");
  if (words.csv) return { text, document: overview.callCount > 0 ? await exportDocument(summaries, words) : undefined };
  return { text, png: query.to - query.from <= MAX_CHART_DURATION_MS ? await charts.renderPng(query) : undefined };
}
