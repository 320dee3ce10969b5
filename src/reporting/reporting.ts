import { getDatabaseAddress } from "../db/snapshot";
import type { CapAlerts } from "../domain/spend/cap-alerts";
import { TaskProcess } from "../lib/task-process";
import { Charts, type ChartsDependencies } from "./charts/charts";
import { buildChatCallList, type ChatCallListDependencies } from "./chat-call-list";
import { buildChatReport, type ChatReport, type ChatReportDependencies } from "./chat-report";
import { DailyDigest, type DailyDigestDependencies } from "./daily-digest";
import { Insights, type InsightsDependencies } from "./insights/insights";
import { MonthlyStatement, type MonthlyStatementDependencies } from "./monthly-statement";
import { ObservedPrices, type ObservedPricesDependencies } from "./price-feeds/observed-prices";
import { confirmListedPrices, type PriceConfirmationDependencies } from "./price-feeds/price-confirmation";
import { PriceDrift, type PriceDriftDependencies } from "./price-feeds/price-drift";
import { PriceFeeds, type PriceFeedsDependencies } from "./price-feeds/price-feeds";
import { PriceOffers, type PriceOffersDependencies } from "./price-feeds/price-offers";
import { PricePromoter, type PricePromoterDependencies } from "./price-feeds/price-promoter";
import { Reconciliation, type ReconciliationDependencies } from "./reconciliation/reconciliation";
import { createSpendAggregator, Rollups, type RollupsDependencies } from "./summaries/rollups";
import { Summaries, type SummariesDependencies } from "./summaries/summaries";
import { TagAggregator, type TagAggregatorDependencies } from "./summaries/tag-aggregator";

type ComponentDependencies = ChartsDependencies &
  ChatCallListDependencies &
  ChatReportDependencies &
  DailyDigestDependencies &
  InsightsDependencies &
  MonthlyStatementDependencies &
  ObservedPricesDependencies &
  PriceConfirmationDependencies &
  PriceDriftDependencies &
  PriceFeedsDependencies &
  PriceOffersDependencies &
  PricePromoterDependencies &
  ReconciliationDependencies &
  RollupsDependencies &
  SummariesDependencies &
  TagAggregatorDependencies;

export interface ReportingDependencies
  extends Omit<ComponentDependencies, "taskProcess" | "insights" | "summaries" | "charts"> {
  capAlerts: CapAlerts;
}

/** For the composition root only. Other modules depend on the single components that they use. */
export interface ReportingComponents {
  summaries: Summaries;
  rollups: Rollups;
  insights: Insights;
  tagRollups: Rollups;
  charts: Charts;
  dailyDigest: DailyDigest;
  reconciliation: Reconciliation;
  monthlyStatement: MonthlyStatement;
  priceFeeds: PriceFeeds;
  observedPrices: ObservedPrices;
  priceDrift: PriceDrift;
  observedPriceSource: PricePromoter;
  buildChatReport(argumentText: string): Promise<ChatReport>;
  buildChatCallList(argumentText: string): Promise<string>;
  /** The background work that runs while this process holds the lease. */
  reportingTask: { start(): void; stop(): Promise<void> };
  /** Aborts all work in progress. Reports and exports outlive `reportingTask`, since they need no lease. */
  abortReporting(): void;
}

export function createReporting(dependencies: ReportingDependencies): ReportingComponents {
  const taskProcess = new TaskProcess({ ignoresStopSignals: true });
  const rollups = new Rollups(dependencies, createSpendAggregator(dependencies.store));
  const tagAggregator = new TagAggregator({ ...dependencies, taskProcess }, getDatabaseAddress(dependencies.settings));
  const tagRollups = new Rollups(dependencies, tagAggregator);
  const summaries = new Summaries({ ...dependencies, taskProcess });
  const charts = new Charts({ ...dependencies, taskProcess, summaries });
  const insights = new Insights({ ...dependencies, taskProcess });
  const reconciliation = new Reconciliation(dependencies, taskProcess, summaries);

  const observedPrices = new ObservedPrices(dependencies);
  const pricePromoter = new PricePromoter(dependencies, observedPrices);
  const priceDrift = new PriceDrift(dependencies, pricePromoter, summaries);
  const priceOffers: PriceOffers = new PriceOffers(dependencies, observedPrices, pricePromoter, () =>
    priceFeeds.refresh(),
  );
  const priceFeeds = new PriceFeeds(dependencies, taskProcess, observedPrices, async () => {
    await confirmListedPrices(dependencies, observedPrices);
    await priceOffers.raiseAvailableOffers();
    await priceDrift.raiseAlertOnChange();
  });

  dependencies.capAlerts.onUnknownPrice.subscribe((transaction, link) => priceOffers.requestOffer(transaction, link));

  // A handover waits for running jobs, which must not wait for a feed or a provider.
  const abortRemoteRequests = (): void => {
    priceFeeds.abortRefresh();
    reconciliation.stop();
  };

  return {
    summaries,
    rollups,
    insights,
    tagRollups,
    charts,
    dailyDigest: new DailyDigest({ ...dependencies, insights, summaries, charts }),
    reconciliation,
    monthlyStatement: new MonthlyStatement({ ...dependencies, summaries }),
    priceFeeds,
    observedPrices,
    priceDrift,
    observedPriceSource: pricePromoter,
    buildChatReport: (argumentText) => buildChatReport({ ...dependencies, summaries, charts }, argumentText),
    buildChatCallList: (argumentText) => buildChatCallList({ ...dependencies, summaries }, argumentText),
    reportingTask: {
      start() {
        rollups.start();
        tagRollups.start();
        priceOffers.start();
      },
      async stop() {
        priceOffers.stop();
        abortRemoteRequests();
        await Promise.all([rollups.stop(), tagRollups.stop()]);
      },
    },
    abortReporting() {
      abortRemoteRequests();
      taskProcess.stop();
    },
  };
}
