import type { JSX } from "preact";
import type { BudgetView } from "../../../contracts/budgets";
import type { DoorHealthReport } from "../../../contracts/status";
import { MAX_SERIES_COUNT } from "../../../lib/series-colours";
import { SummaryChart } from "../../charts/summary-chart";
import { Badge, Card, EmptyState, PageHeader, Stat, type Tone } from "../../components/layout";
import { CapMeter, Meter } from "../../components/meter";
import { AgentName, ScopeName } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { Time } from "../../components/time";
import { spendClient } from "../../lib/api";
import { getBookedUsd, rankCapUsages } from "../../lib/budgets";
import { useDashboard } from "../../lib/context";
import {
  addDays,
  formatAmount,
  formatCountedNoun,
  formatElapsedTime,
  formatLocalDate,
  formatPercent,
} from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildHref, navigateTo } from "../../lib/route";
import { AttentionCard } from "./attention-card";

const MAX_LISTED_CAPS = 4;
const MAX_REQUESTED_BUDGETS = 100;

const DOOR_STATES: Record<DoorHealthReport["state"], [label: string, tone: Tone]> = {
  ok: ["Healthy", "success"],
  failing: ["Failing", "warning"],
  unavailable: ["Unavailable", "danger"],
};

interface WindowStatProps {
  label: string;
  budget: BudgetView;
  windowName: "daily" | "monthly";
  forecastUsd?: number | null;
}

function WindowStat({ label, budget, windowName, forecastUsd }: WindowStatProps): JSX.Element {
  const { capUsd, committedUsd, resetsAt } = budget.windows[windowName];
  const { heldUsd } = budget;
  return (
    <Stat
      label={label}
      value={formatAmount(committedUsd)}
      suffix={capUsd === null ? "no overall cap" : `of ${formatAmount(capUsd)}`}
    >
      {capUsd !== null && <Meter capUsd={capUsd} committedUsd={committedUsd} heldUsd={heldUsd} />}
      <p class="meter-legend tone-info">
        <span>
          <span class="swatch booked" /> {formatAmount(getBookedUsd(budget, windowName))} booked
        </span>
        <span title="The most that the open calls could cost">
          <span class="swatch held" /> {formatAmount(heldUsd)} held
        </span>
        <span class="muted">
          Resets <Time at={resetsAt!} isRelative />
          {forecastUsd != null && ` · forecast ${formatAmount(forecastUsd)}`}
        </span>
      </p>
    </Stat>
  );
}

function BurnRateStat({ budget }: { budget: BudgetView }): JSX.Element {
  const { usdPerHour, byAgent, dayRunsOutAt, monthRunsOutAt } = useDashboard().status.burn;
  const runsOutAt = Math.min(dayRunsOutAt ?? Infinity, monthRunsOutAt ?? Infinity);
  const hasCap = budget.windows.daily.capUsd !== null || budget.windows.monthly.capUsd !== null;
  return (
    <Stat label="Burn rate" value={formatAmount(usdPerHour)} suffix="in the last hour">
      {runsOutAt !== Infinity ? (
        <p class="warning-text">
          If that continues, the {runsOutAt === dayRunsOutAt ? "daily" : "monthly"} cap is reached{" "}
          <Time at={runsOutAt} isRelative />.
        </p>
      ) : (
        <p class="muted">
          {hasCap ? "If that continues, no overall cap is reached." : "A forecast needs an overall cap."}
        </p>
      )}
      {byAgent[0] && (
        <p>
          <AgentName name={byAgent[0].agent} />{" "}
          <span class="muted">leads, with {formatAmount(byAgent[0].usdPerHour)}</span>
        </p>
      )}
    </Stat>
  );
}

function RecentSpendCard({ budget }: { budget: BudgetView }): JSX.Element {
  const { now, timezone } = useDashboard().status;
  const request = {
    from: addDays(formatLocalDate(now, timezone), -29),
    grain: "day",
    by: "agent",
    top: MAX_SERIES_COUNT,
  } as const;
  const query = useQuery(() => spendClient.summary(request), request, POLL_INTERVAL_MS.report);
  const { capUsd, topUpUsd } = budget.windows.daily;
  return (
    <Card
      title="Last 30 days"
      actions={query.result && <a href={buildHref("spend")}>{formatAmount(query.result.totalUsd)} in total</a>}
    >
      <QueryResult query={query}>
        {(summary) => (
          <SummaryChart
            summary={summary}
            dailyCapUsd={capUsd === null ? undefined : capUsd - topUpUsd}
            onSelect={(range) => navigateTo(buildHref("spend", range))}
          />
        )}
      </QueryResult>
    </Card>
  );
}

function CapsCard(): JSX.Element {
  const { freezes } = useDashboard().status;
  // Scope `all` and the frozen scopes are listed first, whatever their usage.
  const request = {
    sort: "usage",
    limit: Math.min(1 + freezes.length + MAX_LISTED_CAPS, MAX_REQUESTED_BUDGETS),
  } as const;
  const query = useQuery(
    async () => rankCapUsages((await spendClient.searchCaps(request)).budgets),
    request,
    POLL_INTERVAL_MS.list,
  );
  return (
    <Card title="Closest to their caps" actions={<a href={buildHref("budgets")}>All budgets</a>}>
      <QueryResult query={query}>
        {(usages) =>
          usages.length === 0 ? (
            <EmptyState icon="budgets" title="No cap is set" />
          ) : (
            <div class="card-body stack">
              {usages.slice(0, MAX_LISTED_CAPS).map((usage) => (
                <CapMeter
                  key={`${usage.budget.scope} ${usage.windowName}`}
                  usage={usage}
                  label={<ScopeName scope={usage.budget.scope} />}
                />
              ))}
            </div>
          )
        }
      </QueryResult>
    </Card>
  );
}

function DoorsCard(): JSX.Element {
  const { doors } = useDashboard().status;
  return (
    <Card title="Doors" actions={<span class="muted">Last 15 minutes</span>}>
      {doors.length === 0 && <EmptyState title="No door is live">A door is a route to one provider.</EmptyState>}
      <ul class="item-list">
        {doors.map(({ door, free, health: { state, callCount, errorRate, medianDurationMs } }) => (
          <li key={door}>
            <div class="item-text">
              <p class="strong">
                {door} {free && <Badge>free</Badge>}
              </p>
              <p class="muted">
                {callCount === 0
                  ? "No proxied calls"
                  : `${formatCountedNoun(callCount, "call")} · ${formatPercent(errorRate)} errors`}
                {medianDurationMs !== null && ` · ${formatElapsedTime(medianDurationMs)} median`}
              </p>
            </div>
            <Badge tone={DOOR_STATES[state][1]}>{DOOR_STATES[state][0]}</Badge>
          </li>
        ))}
      </ul>
    </Card>
  );
}

export function OverviewScreen(): JSX.Element {
  const { budgets, burn, openHolds, flows, timezone } = useDashboard().status;
  const overallBudget = budgets.find(({ scope }) => scope === "all")!;

  return (
    <>
      <PageHeader
        title="Overview"
        description={`${formatCountedNoun(openHolds, "open call")} · ${formatCountedNoun(flows.live, "live flow")} · times in ${timezone}`}
      />
      <div class="stat-grid">
        <WindowStat label="Today" budget={overallBudget} windowName="daily" />
        <WindowStat
          label="This month"
          budget={overallBudget}
          windowName="monthly"
          forecastUsd={burn.monthForecastUsd}
        />
        <BurnRateStat budget={overallBudget} />
      </div>
      <div class="column-grid overview-grid">
        <div class="stack">
          <RecentSpendCard budget={overallBudget} />
          <CapsCard />
        </div>
        <div class="stack">
          <AttentionCard />
          <DoorsCard />
        </div>
      </div>
    </>
  );
}
