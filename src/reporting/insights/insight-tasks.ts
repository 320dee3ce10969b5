// Runs in the task process.
import type { UnusualSpend } from "../../contracts/alerts/reporting-alerts";
import type { FindingView, InsightsView } from "../../contracts/insights";
import type { DatabaseAddress } from "../../db/snapshot";
import { toUsd } from "../../lib/money";
import { compareCodeUnits } from "../../lib/text";
import type { TimeRange } from "../summaries/query";
import { readReportSnapshot } from "../summaries/report-connection";
import { findMaximum, listFindings } from "./causes";
import { listComparisonRanges } from "./comparison-ranges";
import { compareAgents } from "./comparisons";
import { buildFindingMessage } from "./finding-messages";
import type { AgentComparison } from "./model-usage";
import { listUsageRows, loadPriceLookup } from "./usage-repository";

export interface InsightsQuery extends TimeRange {
  timeZone: string;
  agent?: string;
}

const MIN_UNUSUAL_EXTRA_NANOS = 500_000_000n;
/** An agent's first day is usually a partial one, so one day is not enough to compare with. */
const MIN_HISTORY_DAY_COUNT = 2;

function readComparisons(address: DatabaseAddress, query: InsightsQuery): Promise<AgentComparison[]> {
  const ranges = listComparisonRanges(query, query.timeZone);
  return readReportSnapshot(address, async (database) =>
    compareAgents(await listUsageRows(database, ranges, query.agent), ranges, await loadPriceLookup(database)),
  );
}

function listFindingViews(comparisons: AgentComparison[]): FindingView[] {
  return comparisons
    .flatMap((comparison) =>
      listFindings(comparison).map((finding) => ({
        kind: finding.kind,
        agent: comparison.agent,
        extraUsd: toUsd(finding.extraNanos),
        message: buildFindingMessage(comparison, finding),
      })),
    )
    .sort((first, second) => second.extraUsd - first.extraUsd || compareCodeUnits(first.agent, second.agent));
}

export async function readInsights(address: DatabaseAddress, query: InsightsQuery): Promise<InsightsView> {
  const comparisons = await readComparisons(address, query);
  return {
    from: query.from,
    to: query.to,
    timezone: query.timeZone,
    totalUsd: toUsd(comparisons.reduce((sum, { totalNanos }) => sum + totalNanos, 0n)),
    baselineUsd: toUsd(comparisons.reduce((sum, { baselineNanos }) => sum + baselineNanos, 0n)),
    findings: listFindingViews(comparisons),
  };
}

/** The comparison with the peak day keeps an agent that runs on only some days from being flagged on each of them. */
function isUnusualDay({ totalNanos, baselineNanos, peakDayNanos, historyDayCount }: AgentComparison): boolean {
  return (
    historyDayCount >= MIN_HISTORY_DAY_COUNT &&
    totalNanos - baselineNanos >= MIN_UNUSUAL_EXTRA_NANOS &&
    100n * totalNanos >= 140n * baselineNanos &&
    100n * totalNanos >= 120n * peakDayNanos
  );
}

/** Of the agents whose spend on the day `query` was unusual, returns the one with the largest excess. */
export async function readUnusualSpend(
  address: DatabaseAddress,
  query: InsightsQuery,
): Promise<UnusualSpend | undefined> {
  const comparisons = (await readComparisons(address, query)).filter(isUnusualDay);
  if (comparisons.length === 0) return undefined;
  const comparison = findMaximum(comparisons, ({ totalNanos, baselineNanos }) => Number(totalNanos - baselineNanos));
  return {
    totalUsd: toUsd(comparison.totalNanos),
    baselineUsd: toUsd(comparison.baselineNanos),
    mainCause: listFindingViews([comparison])[0]!,
  };
}
