import type { JSX } from "preact";
import type { FlowFilter, FlowPage } from "../../../contracts/flows/flow";
import { AgentFilterField, ParameterSelect } from "../../components/fields";
import { Card, EmptyState, PageHeader, selectOption } from "../../components/layout";
import { AgentName } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { CursorPager, PAGE_SIZE, Table } from "../../components/table";
import { Time } from "../../components/time";
import { connection } from "../../lib/api";
import { formatAmount } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildHref, useRoute } from "../../lib/route";
import { FlowStatusBadge } from "./flow-status";

const FILTER_LABELS = {
  "": "All flows",
  review: "Needs a person",
  live: "Live",
  waiting: "Waiting",
  succeeded: "Succeeded",
  failed: "Failed",
  lost: "Lost",
  cancelled: "Cancelled",
};

export function FlowList(): JSX.Element {
  const { show, agent, before } = useRoute().parameters;
  const filter = selectOption(FILTER_LABELS, show);
  const request: FlowFilter = {
    ...(filter === "review" ? { status: "waiting", waitKind: "human-review" } : { status: filter || undefined }),
    controllerId: agent,
    before,
    limit: PAGE_SIZE,
  };
  const query = useQuery(() => connection.get<FlowPage>("/flows", request), request, POLL_INTERVAL_MS.list);
  return (
    <>
      <PageHeader
        title="Flows"
        description="Long-running work that survives restarts, with what it waits for and what it cost."
      />
      <div class="toolbar">
        <AgentFilterField />
        <ParameterSelect name="show" label="Show" labels={FILTER_LABELS} />
      </div>
      <Card>
        <QueryResult query={query}>
          {({ flows, next }) => (
            <>
              <Table
                label="Flows"
                rows={flows}
                getKey={({ flowId }) => flowId}
                emptyState={
                  <EmptyState icon="flows" title={filter || agent ? "No flow matches" : "No flows yet"}>
                    An agent creates one with the client's flows.run.
                  </EmptyState>
                }
                columns={[
                  {
                    title: "Goal",
                    kind: "wide",
                    render: ({ flowId, goal, currentStep }) => [
                      <a class="strong clamped" href={buildHref("flows", { id: flowId })}>
                        {goal}
                      </a>,
                      currentStep && <p class="hint">Step: {currentStep}</p>,
                    ],
                  },
                  { title: "Status", render: (flow) => <FlowStatusBadge flow={flow} /> },
                  { title: "Agent", render: ({ controllerId }) => <AgentName name={controllerId} /> },
                  { title: "Updated", render: ({ updatedAt }) => <Time at={updatedAt} isRelative /> },
                  {
                    title: "Cost",
                    kind: "number",
                    render: ({ costUsd, budgetUsd }) => [
                      formatAmount(costUsd),
                      budgetUsd !== null && <span class="muted"> of {formatAmount(budgetUsd)}</span>,
                    ],
                  },
                ]}
              />
              <CursorPager nextCursor={next} />
            </>
          )}
        </QueryResult>
      </Card>
    </>
  );
}
