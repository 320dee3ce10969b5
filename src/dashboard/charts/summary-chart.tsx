import type { JSX } from "preact";
import type { RowView, SummaryView } from "../../contracts/summaries";
import { OTHERS_COLOUR } from "../../lib/series-colours";
import { HOUR_MS } from "../../lib/time-units";
import { EmptyState } from "../components/layout";
import { useDashboard } from "../lib/context";
import { addDays, formatAmount, formatLocalDate, formatLocalTime, formatShortDate } from "../lib/format";
import { useSeriesColours } from "../lib/series-colours";
import { BarChart, type ChartSeries } from "./bar-chart";

interface Bar {
  label: string;
  /** The bar's period, in the form that the API's `from` and `to` take. */
  range: { from: string; to: string };
  contains(row: RowView): boolean;
}

/** Lists every period of the summary up to `now`, including those without a row. */
function listBars({ grain, from, to, timezone, rows }: SummaryView, now: number): Bar[] {
  const firstAt = from ?? rows[0]!.startsAt!;
  const lastAt = Math.min((to ?? Infinity) - 1, Math.max(now, rows.at(-1)!.startsAt!));
  const bars: Bar[] = [];
  if (grain === "hour") {
    for (let at = firstAt; at <= lastAt; at += HOUR_MS)
      bars.push({
        label: formatLocalTime(at, timezone).slice(11, 16),
        range: { from: new Date(at).toISOString(), to: new Date(at + HOUR_MS).toISOString() },
        contains: ({ startsAt }) => Math.round((startsAt! - at) / HOUR_MS) === 0,
      });
    return bars;
  }
  const periodLength = grain === "day" ? 10 : 7;
  const lastPeriod = formatLocalDate(lastAt, timezone).slice(0, periodLength);
  for (let next = formatLocalDate(firstAt, timezone).slice(0, periodLength); next <= lastPeriod; ) {
    const period = next;
    bars.push({
      label: formatShortDate(period),
      range: { from: period, to: period },
      contains: (row) => row.period === period,
    });
    next = addDays(period, grain === "day" ? 1 : 31).slice(0, periodLength);
  }
  return bars;
}

export function getRowLabel({ name, others, goal }: RowView, { by }: SummaryView): string {
  return others ? "Others" : goal ?? name ?? `No ${by!.replace("tag:", "")}`;
}

/** Returns a function from a row to its colour in the chart of `summary`. A name that the chart lacks is grey. */
export function useRowColours({ rows, by }: SummaryView): (row: RowView) => string {
  const colours = useSeriesColours(
    [...new Set(rows.filter(({ others }) => !others).map(({ name }) => name ?? ""))],
    by!,
  );
  return ({ name, others }) => (others ? undefined : colours.get(name ?? "")) ?? OTHERS_COLOUR;
}

export const getRowKey = ({ name, others }: RowView): string => JSON.stringify([name, others]);

/** Ordered by descending cost, with the aggregated names last. */
function buildSeries(summary: SummaryView, bars: Bar[], getRowColour: (row: RowView) => string): ChartSeries[] {
  const sumCosts = (rows: RowView[]): number => rows.reduce((sum, { costUsd }) => sum + costUsd, 0);
  return [...new Set(summary.rows.map(getRowKey))]
    .map((key) => summary.rows.filter((row) => getRowKey(row) === key))
    .sort((a, b) => Number(a[0]!.others ?? false) - Number(b[0]!.others ?? false) || sumCosts(b) - sumCosts(a))
    .map((rows) => ({
      label: getRowLabel(rows[0]!, summary),
      colour: getRowColour(rows[0]!),
      valuesUsd: bars.map((bar) => sumCosts(rows.filter(bar.contains))),
    }));
}

interface SummaryChartProps {
  /** Grouped, and with a grain other than `total`. */
  summary: SummaryView;
  dailyCapUsd?: number;
  onSelect(range: Bar["range"]): void;
}

export function SummaryChart({ summary, dailyCapUsd, onSelect }: SummaryChartProps): JSX.Element {
  const { now } = useDashboard().status;
  const getRowColour = useRowColours(summary);
  if (summary.rows.length === 0)
    return (
      <EmptyState icon="spend" title="No spend in this range">
        Calls appear here as soon as they are booked.
      </EmptyState>
    );
  const bars = listBars(summary, now);
  return (
    <BarChart
      description={`Spend per ${summary.grain} by ${summary.by}, ${formatAmount(summary.totalUsd)} in total`}
      labels={bars.map(({ label }) => label)}
      series={buildSeries(summary, bars, getRowColour)}
      cap={dailyCapUsd === undefined ? undefined : { label: "Daily cap", usd: dailyCapUsd }}
      onSelect={(barIndex) => onSelect(bars[barIndex]!.range)}
    />
  );
}
