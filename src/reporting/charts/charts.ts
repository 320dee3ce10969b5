import { DateTime } from "luxon";
import { ADMIN } from "../../contracts/common";
import { getGroupingName, type Grouping } from "../../contracts/summaries";
import type { Agents } from "../../domain/auth/agents";
import type { WindowName } from "../../domain/spend/budget-windows";
import type { Budgets } from "../../domain/spend/budgets";
import type { Doors } from "../../domain/spend/doors";
import { listOverallScopes } from "../../domain/spend/spend-forecast";
import type { Clock } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import type { Health } from "../../lib/health";
import type { Logger } from "../../lib/logger";
import { formatNanos, toUsd } from "../../lib/money";
import { assignColours, MAX_SERIES_COUNT } from "../../lib/series-colours";
import type { TaskProcess, TaskRunner } from "../../lib/task-process";
import { createPeriodFinder, type Period, WINDOW_BY_GRAIN } from "../summaries/periods";
import { isCaseSensitive, type ReportQuery } from "../summaries/query";
import type { Summaries } from "../summaries/summaries";
import { getRowLabel, type SummaryRow } from "../summaries/summary";
import type * as chartPng from "./chart-png";
import { type Chart, type ChartSeries } from "./chart-svg";

export interface ChartsDependencies {
  clock: Clock;
  log: Logger;
  health: Health;
  agents: Agents;
  budgets: Budgets;
  doors: Doors;
  summaries: Summaries;
  taskProcess: TaskProcess;
}

export interface ChartQuery extends ReportQuery {
  grain: "hour" | "day" | "month";
  by: Grouping;
  title: string;
  /** Set if the range is exactly one budget window. */
  window?: WindowName;
}

function listBarPeriods({ from, to, grain, timeZone }: ChartQuery): Period[] {
  const findPeriod = createPeriodFinder(grain, timeZone);
  const periods: Period[] = [];
  for (let at = from; at < to; at = periods.at(-1)!.to) periods.push(findPeriod(at));
  return periods;
}

const sumCostNanos = (rows: SummaryRow[]): bigint => rows.reduce((sum, { costNanos }) => sum + costNanos, 0n);

/** Returns one series for each name with spend, ordered by descending cost, with the `isOthers` series last. */
function buildSeries(
  rows: SummaryRow[],
  by: Grouping,
  barPeriods: Period[],
  isCumulative: boolean,
  knownNames: string[],
): ChartSeries[] {
  const getSeriesKey = ({ name, isOthers }: SummaryRow): string | null =>
    isOthers ? null : isCaseSensitive(by) ? name : name.toLowerCase();
  const isInBar = ({ period }: SummaryRow, barPeriod: Period): boolean =>
    isCumulative ? period.from < barPeriod.to : period.label === barPeriod.label;
  const keys = [...new Set(rows.map(getSeriesKey))];
  const colours = assignColours(
    keys.filter((key) => key !== null),
    knownNames,
  );
  return keys
    .map((key) => {
      const seriesRows = rows.filter((row) => getSeriesKey(row) === key);
      return {
        name: getRowLabel(seriesRows[0]!, by),
        isOthers: key === null,
        colour: key === null ? undefined : colours.get(key),
        totalNanos: sumCostNanos(seriesRows),
        valuesUsd: barPeriods.map((period) => toUsd(sumCostNanos(seriesRows.filter((row) => isInBar(row, period))))),
      };
    })
    .filter(({ totalNanos }) => totalNanos > 0n)
    .sort((a, b) => Number(a.isOthers) - Number(b.isOthers) || Number(b.totalNanos - a.totalNanos))
    .map(({ totalNanos, ...series }) => ({ ...series, totalText: formatNanos(totalNanos) }));
}

/** Renders spend over time, with the cap that applies to it. */
export class Charts {
  private readonly runTask: TaskRunner<typeof chartPng>;

  constructor(private readonly dependencies: ChartsDependencies) {
    this.runTask = dependencies.taskProcess.createRunner("src/reporting/charts/chart-png");
  }

  /** The overall cap, or that of `filter.agent`; none with a tag filter. Only the current window has its top-up. */
  findCapNanos(windowName: WindowName, { from, to, filter }: ReportQuery): bigint | undefined {
    const { budgets, doors } = this.dependencies;
    if (filter?.tag) return undefined;
    return budgets
      .listCapped(filter?.agent ? [`agent:${filter.agent}`] : listOverallScopes(doors))
      .filter(({ window }) => window.name === windowName)
      .map(({ capNanos, topUpNanos, window }) =>
        window.startsAt === from && window.resetsAt === to ? capNanos : capNanos - topUpNanos,
      )
      .sort((a, b) => Number(a - b))[0];
  }

  /** Resolves with undefined if nothing was spent or rendering failed, so that a report's text is still sent. */
  async renderPng(query: ChartQuery): Promise<Buffer | undefined> {
    const chart = await this.buildChart(query);
    try {
      return chart && Buffer.from(await this.runTask("renderChartPng", chart));
    } catch (error) {
      // A `PurserError` means that the task process was stopped or killed.
      if (error instanceof PurserError) this.dependencies.log.warn({ err: error }, "Rendering a chart failed");
      else this.dependencies.health.reportUnexpectedError(error, "Rendering a chart failed");
      return undefined;
    }
  }

  /** Resolves with undefined if nothing was spent. */
  async buildChart(query: ChartQuery): Promise<Chart | undefined> {
    const { summaries, clock, agents } = this.dependencies;
    const { grain, by, timeZone } = query;
    const { rows, total } = await summaries.getSummary({ ...query, top: MAX_SERIES_COUNT });
    if (total.costNanos === 0n) return undefined;

    // A cap on the whole range is comparable only with cumulative spend. Of a past day, the hours matter more.
    const isCumulative =
      (grain !== "hour" || query.to > clock.now()) &&
      query.window !== undefined &&
      this.findCapNanos(WINDOW_BY_GRAIN[grain], query) === undefined &&
      this.findCapNanos(query.window, query) !== undefined;
    const windowName = isCumulative ? query.window! : WINDOW_BY_GRAIN[grain];
    const capNanos = this.findCapNanos(windowName, query);
    const barPeriods = listBarPeriods(query);
    const startedPeriods = barPeriods.filter(({ from }) => from <= Math.max(clock.now(), rows.at(-1)!.period.from));

    const labelFormat = { hour: "HH", day: barPeriods.length <= 7 ? "ccc" : "d", month: "LLL" }[grain];
    return {
      title: `${query.title}: ${formatNanos(total.costNanos)}`,
      subtitle: `${isCumulative ? "Running total" : `Per ${grain}`}, by ${getGroupingName(by)} · ${timeZone}`,
      labels: barPeriods.map(({ from }) =>
        DateTime.fromMillis(from, { zone: timeZone, locale: "en-US" }).toFormat(labelFormat),
      ),
      series: buildSeries(
        rows,
        by,
        startedPeriods,
        isCumulative,
        by === "agent" ? [...agents.listNamesByAge(), ADMIN] : [],
      ),
      cap:
        capNanos === undefined
          ? undefined
          : { label: `${windowName} cap ${formatNanos(capNanos)}`, usd: toUsd(capNanos) },
    };
  }
}
