import type { JSX } from "preact";
import type { RowView, SummaryView } from "../../../contracts/summaries";
import { MAX_SERIES_COUNT } from "../../../lib/series-colours";
import { getRowKey, getRowLabel, SummaryChart, useRowColours } from "../../charts/summary-chart";
import { SearchField } from "../../components/fields";
import { Card, Stat } from "../../components/layout";
import { Swatch } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { PagedTable } from "../../components/table";
import { spendClient } from "../../lib/api";
import { formatAmount, formatCompactCount, formatCount, formatPercent } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildUpdatedHref, updateRoute } from "../../lib/route";
import { getDrillDownChanges, getGroupingLabel, type SpendView } from "./spend-view";

function TotalStats({ summary }: { summary: SummaryView }): JSX.Element {
  const { totalUsd, netUsd = totalUsd, estimatedUsd, calls, inputTokens, cachedInputTokens, outputTokens } = summary;
  return (
    <div class="stat-grid compact">
      <Stat label="Booked" value={formatAmount(totalUsd)}>
        <p class="muted">
          {estimatedUsd > 0 ? `${formatAmount(estimatedUsd)} of it is estimated` : "Nothing is estimated"}
        </p>
        {netUsd !== totalUsd && <p class="muted">{formatAmount(netUsd)} with discounts, credits and subscriptions</p>}
      </Stat>
      <Stat label="Calls" value={formatCount(calls)}>
        {calls > 0 && <p class="muted">{formatAmount(totalUsd / calls)} on average</p>}
      </Stat>
      <Stat label="Tokens" value={formatCompactCount(inputTokens + outputTokens)}>
        <p class="muted">
          {formatCompactCount(inputTokens)} in, {formatCompactCount(outputTokens)} out
        </p>
      </Stat>
      <Stat label="Saved by caching" value={formatAmount(summary.cacheSavingUsd)}>
        {inputTokens > 0 && <p class="muted">{formatPercent(cachedInputTokens / inputTokens)} of input was cached</p>}
      </Stat>
    </div>
  );
}

function BreakdownTable({
  summary,
  chartSummary,
  view,
}: {
  summary: SummaryView;
  chartSummary: SummaryView;
  view: SpendView;
}): JSX.Element {
  const getRowColour = useRowColours(chartSummary);
  const renderName = (row: RowView): JSX.Element => (
    <span class="name">
      <Swatch colour={getRowColour(row)} />
      {row.others ? (
        getRowLabel(row, summary)
      ) : (
        <a class="clamped" href={buildUpdatedHref(getDrillDownChanges(view, row.name))}>
          {getRowLabel(row, summary)}
        </a>
      )}
    </span>
  );
  return (
    <PagedTable
      label="Spend"
      rows={summary.rows}
      getKey={getRowKey}
      getSearchText={(row) => `${row.name} ${getRowLabel(row, summary)}`}
      columns={[
        { title: getGroupingLabel(view.by), kind: "wide", render: renderName },
        { title: "Cost", kind: "number", render: ({ costUsd }) => <span class="strong">{formatAmount(costUsd)}</span> },
        { title: "Share", kind: "number", render: ({ costUsd }) => formatPercent(costUsd / summary.totalUsd || 0) },
        { title: "Calls", kind: "number", render: ({ calls }) => formatCount(calls) },
        { title: "Input", kind: "number", render: ({ inputTokens }) => formatCompactCount(inputTokens) },
        {
          title: "Cache reads",
          kind: "number",
          render: ({ cachedInputTokens }) => formatCompactCount(cachedInputTokens),
        },
        {
          title: "Cache writes",
          kind: "number",
          render: ({ cacheWriteTokens }) => formatCompactCount(cacheWriteTokens),
        },
        { title: "Output", kind: "number", render: ({ outputTokens }) => formatCompactCount(outputTokens) },
      ]}
    />
  );
}

export function BreakdownTab({ view }: { view: SpendView }): JSX.Element {
  const { selection, by, grain } = view;
  const chartRequest = { ...selection, by, grain, top: MAX_SERIES_COUNT };
  const tableRequest = { ...selection, by, grain: "total" } as const;
  const query = useQuery(
    () => Promise.all([spendClient.summary(chartRequest), spendClient.summary(tableRequest)]),
    chartRequest,
    POLL_INTERVAL_MS.report,
  );
  return (
    <QueryResult query={query}>
      {([chartSummary, tableSummary]) => (
        <>
          <TotalStats summary={tableSummary} />
          <Card title={`Per ${grain}`}>
            <SummaryChart
              summary={chartSummary}
              onSelect={(range) =>
                updateRoute({ ...range, period: undefined, tab: grain === "hour" ? "calls" : undefined })
              }
            />
          </Card>
          {tableSummary.rows.length > 0 && (
            <Card title={`By ${getGroupingLabel(by).toLowerCase()}`} actions={<SearchField label="Search rows" />}>
              <BreakdownTable summary={tableSummary} chartSummary={chartSummary} view={view} />
            </Card>
          )}
        </>
      )}
    </QueryResult>
  );
}
