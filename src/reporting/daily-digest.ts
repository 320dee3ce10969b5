import type { DigestFields } from "../contracts/alerts/reporting-alerts";
import type { FlowOverview } from "../contracts/flows/flow";
import type { DigestItem } from "../contracts/initiatives/initiative";
import type { Store } from "../db/store";
import type { AlertDeduplicator } from "../domain/alerts/alert-deduplicator";
import type { Outbox } from "../domain/alerts/outbox";
import type { BudgetWindows } from "../domain/spend/budget-windows";
import { forecastSpend, type SpendForecastDependencies } from "../domain/spend/spend-forecast";
import { type Clock, DAY_MS } from "../lib/clock";
import { maxBigInt, toUsd } from "../lib/money";
import { formatDate } from "../lib/time-zone";
import type { Charts } from "./charts/charts";
import type { Insights } from "./insights/insights";
import { buildSpendOverview } from "./summaries/spend-overview";
import type { Summaries } from "./summaries/summaries";
import { getPeriodRange, getUnitStart } from "./summaries/time-range";

export interface DailyDigestDependencies extends SpendForecastDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  windows: BudgetWindows;
  summaries: Summaries;
  charts: Charts;
  insights: Insights;
}

/** The flows and initiatives that need the operator's action. */
export interface PendingItems {
  flows: FlowOverview;
  initiatives: DigestItem[];
}

const MAX_LISTED_ITEMS = 5;
const CHART_DAY_COUNT = 14;
const AVERAGE_DAY_COUNT = 7;
// If the clock is set back further, digests resume at once rather than after the date of the last one.
const MAX_CLOCK_ROLLBACK_DAYS = 7;
const MAX_STORED_DATES = 7;
/** Its state is the dates of the last digests, newest first, separated by commas. */
const DEDUPLICATION_KEY = "digest";

const countDays = (from: number, to: number): bigint => BigInt(Math.round((to - from) / DAY_MS));

/** Raises the `digest` alert: yesterday's spend, the month's projection, and the pending items. */
export class DailyDigest {
  constructor(private readonly dependencies: DailyDigestDependencies) {}

  /** Does nothing if today's digest was already raised, or if there is no spend and no pending item. */
  async send({ flows, initiatives }: PendingItems): Promise<void> {
    const { store, clock, outbox, alertDeduplicator, windows, summaries, charts } = this.dependencies;
    const now = clock.now();
    const { timeZone } = windows;
    if (this.isDuplicate(now, timeZone)) return;

    const yesterday = getPeriodRange("yesterday", now, timeZone);
    const query = { ...yesterday, timeZone, grain: "total", by: "agent", top: MAX_LISTED_ITEMS } as const;
    const summary = await summaries.getAdjustedSummary(query);
    if (summary.total.costNanos === 0n && flows.needSomeoneCount + initiatives.length === 0) return;

    const fields: DigestFields = {
      at: now,
      timezone: timeZone,
      unusual: await this.dependencies.insights.findUnusualSpend(yesterday, timeZone),
      yesterday: buildSpendOverview(summary, { by: query.by, capNanos: charts.findCapNanos("daily", query) }),
      month: await this.projectMonth(now, timeZone),
      waitingFlows: flows.needSomeone
        .slice(0, MAX_LISTED_ITEMS)
        .map(({ flowId, controllerId, goal, question }) => ({ flowId, controllerId, goal, question })),
      waitingFlowCount: flows.needSomeoneCount,
      initiatives: initiatives.slice(0, MAX_LISTED_ITEMS),
      initiativeCount: initiatives.length,
    };
    const png = await charts.renderPng({
      ...query,
      from: getUnitStart("day", now, timeZone, -CHART_DAY_COUNT),
      grain: "day",
      title: `Last ${CHART_DAY_COUNT} days`,
    });

    await store.write((transaction) => {
      if (this.isDuplicate(now, timeZone)) return;
      const dates = [formatDate(now, timeZone), ...this.listSentDates()].slice(0, MAX_STORED_DATES);
      alertDeduplicator.claim(transaction, DEDUPLICATION_KEY, dates.join());
      outbox.raise(transaction, { kind: "digest", fields }, { imageBase64: png?.toString("base64") });
    });
  }

  private listSentDates(): string[] {
    return this.dependencies.alertDeduplicator.getState(DEDUPLICATION_KEY)?.split(",") ?? [];
  }

  /** Whether a digest was raised today, or on a date up to `MAX_CLOCK_ROLLBACK_DAYS` after today. */
  private isDuplicate(now: number, timeZone: string): boolean {
    const today = formatDate(now, timeZone);
    const lastDate = formatDate(now + MAX_CLOCK_ROLLBACK_DAYS * DAY_MS, timeZone);
    return this.listSentDates().some((date) => date >= today && date <= lastDate);
  }

  /**
   * Extrapolates the average of the last `AVERAGE_DAY_COUNT` whole days, or of fewer if spending started later, up to
   * the most that the caps allow.
   */
  private async projectMonth(now: number, timeZone: string): Promise<DigestFields["month"]> {
    const { summaries, charts } = this.dependencies;
    const today = getPeriodRange("today", now, timeZone);
    const month = getPeriodRange("month", now, timeZone);
    const lastMonth = getPeriodRange("last-month", now, timeZone);
    const { rows } = await summaries.getSummary({ from: lastMonth.from, to: today.to, timeZone, grain: "day", top: 1 });
    const sumCostNanos = (from: number, to: number): bigint =>
      rows.reduce(
        (sum, { period, costNanos }) => (period.from >= from && period.from < to ? sum + costNanos : sum),
        0n,
      );

    const firstSpendAt = rows.find(({ costNanos }) => costNanos > 0n)?.period.from ?? today.from;
    const averageFrom = Math.max(firstSpendAt, getUnitStart("day", now, timeZone, -AVERAGE_DAY_COUNT));
    const dailyAverageNanos = sumCostNanos(averageFrom, today.from) / maxBigInt(1n, countDays(averageFrom, today.from));
    const projectedNanos =
      sumCostNanos(month.from, today.from) +
      maxBigInt(sumCostNanos(today.from, today.to), dailyAverageNanos) +
      dailyAverageNanos * countDays(today.to, month.to);
    const capNanos = charts.findCapNanos("monthly", { ...month, timeZone, grain: "total" });
    const costNanos = sumCostNanos(month.from, month.to);
    const { addedNanos } = forecastSpend(this.dependencies, [{ nanosPerHour: Number(projectedNanos) }], now);
    const limitsNanos = [projectedNanos, costNanos + BigInt(Math.round(addedNanos)), capNanos ?? projectedNanos];
    return {
      costUsd: toUsd(costNanos),
      dailyAverageUsd: toUsd(dailyAverageNanos),
      projectedUsd: Math.max(toUsd(costNanos), Math.min(...limitsNanos.map(toUsd))),
      capUsd: capNanos === undefined ? null : toUsd(capNanos),
      previousMonthUsd: today.from === month.from ? toUsd(sumCostNanos(lastMonth.from, lastMonth.to)) : null,
    };
  }
}
