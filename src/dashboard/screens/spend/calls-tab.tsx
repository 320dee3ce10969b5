import type { JSX } from "preact";
import type { CallView } from "../../../contracts/calls";
import { formatExactUsd } from "../../../lib/money";
import { closeDialog, Dialog, showDialog } from "../../components/dialog";
import { ParameterSelect } from "../../components/fields";
import { Badge, Card, DetailList, EmptyState, selectOption } from "../../components/layout";
import { AgentName, TagList } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { CursorPager, PAGE_SIZE, Table } from "../../components/table";
import { Time } from "../../components/time";
import { spendClient } from "../../lib/api";
import { formatCount, formatElapsedTime, formatLabel } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildHref, useRoute } from "../../lib/route";
import type { SpendView } from "./spend-view";

const SORT_LABELS = { time: "Newest", cost: "Most expensive" };

function CallState({ call: { state, estimated, httpStatus } }: { call: CallView }): JSX.Element {
  if (httpStatus !== null && httpStatus >= 400) return <Badge tone="danger">HTTP {httpStatus}</Badge>;
  if (state === "settled" && estimated) return <Badge tone="warning">Estimated</Badge>;
  return (
    <Badge tone={state === "open" ? "info" : state === "expired" ? "warning" : "neutral"}>{formatLabel(state)}</Badge>
  );
}

function CallDialog({ call }: { call: CallView }): JSX.Element {
  const { flowId, cacheWriteTokens, durationMs } = call;
  const entries = {
    Admitted: <Time at={call.admittedAt} />,
    State: <CallState call={call} />,
    Agent: <AgentName name={call.agent} />,
    Model: `${call.modelId} on ${call.door}`,
    Cost: formatExactUsd(call.costUsd),
    Hold: formatExactUsd(call.reserveUsd),
    "Input tokens": formatCount(call.inputTokens),
    "Output tokens": formatCount(call.outputTokens),
    "Cache reads": formatCount(call.cachedInputTokens),
    "Cache writes": cacheWriteTokens === null ? null : formatCount(cacheWriteTokens),
    "HTTP status": call.httpStatus,
    Duration: durationMs === null ? null : formatElapsedTime(durationMs),
    Flow: flowId && (
      <a href={buildHref("flows", { id: flowId })} onClick={closeDialog}>
        {flowId}
      </a>
    ),
    "Child token": call.tokenId,
    Tags: Object.keys(call.tags).length > 0 ? <TagList tags={call.tags} /> : null,
    Id: <code>{call.reserveId}</code>,
  };
  return (
    <Dialog title="Call">
      <div class="dialog-body">
        <DetailList entries={entries} />
      </div>
    </Dialog>
  );
}

export function CallsTab({ view }: { view: SpendView }): JSX.Element {
  const { sort, before } = useRoute().parameters;
  // The extra call shows whether there is a next page.
  const request = {
    ...view.selection,
    sort: selectOption(SORT_LABELS, sort),
    beforeSeq: Number(before) || undefined,
    limit: PAGE_SIZE + 1,
  };
  const query = useQuery(() => spendClient.calls(request), request, POLL_INTERVAL_MS.report);
  return (
    <Card title="Calls" actions={<ParameterSelect name="sort" label="Order" labels={SORT_LABELS} />}>
      <QueryResult query={query}>
        {(calls) => (
          <>
            <Table
              label="Calls"
              rows={calls.slice(0, PAGE_SIZE)}
              getKey={({ seq }) => seq}
              emptyState={<EmptyState title="No calls in this range" />}
              columns={[
                {
                  title: "Time",
                  kind: "wide",
                  render: (call) => (
                    <button class="link" onClick={() => showDialog(<CallDialog call={call} />)}>
                      <Time at={call.admittedAt} />
                    </button>
                  ),
                },
                { title: "Agent", render: ({ agent }) => <AgentName name={agent} /> },
                { title: "Model", render: ({ modelId }) => modelId },
                { title: "State", kind: "number", render: (call) => <CallState call={call} /> },
                { title: "Input", kind: "number", render: ({ inputTokens }) => formatCount(inputTokens) },
                { title: "Output", kind: "number", render: ({ outputTokens }) => formatCount(outputTokens) },
                {
                  title: "Cost",
                  kind: "number",
                  render: ({ costUsd }) => <span class="strong">${costUsd.toFixed(4)}</span>,
                },
              ]}
            />
            <CursorPager nextCursor={calls.length > PAGE_SIZE ? calls[PAGE_SIZE - 1]!.seq : undefined} />
          </>
        )}
      </QueryResult>
    </Card>
  );
}
