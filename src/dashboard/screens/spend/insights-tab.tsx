import type { JSX } from "preact";
import type { InsightsQuery } from "../../../client/spend";
import { Badge, Card, EmptyState, Notice, Stat } from "../../components/layout";
import { AgentName } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { PagedTable } from "../../components/table";
import { spendClient } from "../../lib/api";
import { formatAmount, formatLabel } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildUpdatedHref } from "../../lib/route";
import type { SpendView } from "./spend-view";

const formatDifference = (usd: number): string => (usd < 0 ? "−" : "+") + formatAmount(Math.abs(usd));

export function InsightsTab({ view: { range, selection, filters } }: { view: SpendView }): JSX.Element {
  const request = { ...range, agent: selection.agent } as InsightsQuery;
  const query = useQuery(() => spendClient.insights(request), request, POLL_INTERVAL_MS.report);
  return (
    <>
      {filters.some(([grouping]) => grouping !== "agent") && (
        <Notice tone="info" icon="info">
          Of the filters, only the agent applies to insights.
        </Notice>
      )}
      <QueryResult query={query}>
        {({ totalUsd, baselineUsd, findings }) => (
          <>
            <div class="stat-grid compact">
              <Stat label="Spent" value={formatAmount(totalUsd)} />
              <Stat label="Usual" value={formatAmount(baselineUsd)}>
                <p class="muted">From the 7 days before</p>
              </Stat>
              <Stat label="Difference" value={formatDifference(totalUsd - baselineUsd)} />
            </div>
            <Card
              title="Causes of the difference"
              actions={
                range.period !== "today" && (
                  <a href={buildUpdatedHref({ period: "today", from: undefined, to: undefined })}>Explain today</a>
                )
              }
            >
              <PagedTable
                label="Findings"
                rows={findings}
                getKey={({ kind, agent, message }) => kind + agent + message}
                getSearchText={({ message }) => message}
                emptyState={
                  <EmptyState icon="success" title="Nothing unusual">
                    Spend in this range matches the seven days before it.
                  </EmptyState>
                }
                columns={[
                  { title: "Finding", kind: "wide", render: ({ message }) => message },
                  { title: "Agent", render: ({ agent }) => <AgentName name={agent} /> },
                  {
                    title: "Cause",
                    render: ({ kind, extraUsd }) => (
                      <Badge tone={extraUsd > 0 ? "warning" : "success"}>{formatLabel(kind)}</Badge>
                    ),
                  },
                  {
                    title: "Effect",
                    kind: "number",
                    render: ({ extraUsd }) => <span class="strong">{formatDifference(extraUsd)}</span>,
                  },
                ]}
              />
            </Card>
          </>
        )}
      </QueryResult>
    </>
  );
}
