import type { JSX } from "preact";
import type { ActivityEntry, ActivityType } from "../../../contracts/activity";
import { AgentFilterField } from "../../components/fields";
import { Badge, Card, EmptyState } from "../../components/layout";
import { AgentName } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { CursorPager, PAGE_SIZE, Table } from "../../components/table";
import { Time } from "../../components/time";
import { dashboardClient } from "../../lib/api";
import { formatCount, formatLabel } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { useRoute } from "../../lib/route";
import { EntryText } from "./entry-text";

function KindBadge({ entry: { kind, urgent } }: { entry: ActivityEntry }): JSX.Element {
  return <Badge tone={urgent ? "danger" : "neutral"}>{formatLabel(kind)}</Badge>;
}

export function ActivityTab({ type }: { type: ActivityType }): JSX.Element {
  const { agent, before } = useRoute().parameters;
  const request = { type, agent, before, limit: PAGE_SIZE };
  const query = useQuery(() => dashboardClient.listActivity(request), request, POLL_INTERVAL_MS.list);
  return (
    <>
      <div class="toolbar">
        <AgentFilterField />
      </div>
      <Card>
        <QueryResult query={query}>
          {({ entries, next }) => (
            <>
              <Table
                label={`${formatLabel(type)}s`}
                rows={entries}
                getKey={({ id }) => id}
                emptyState={<EmptyState icon="success" title={`No ${type}s in the last 90 days`} />}
                columns={[
                  { title: formatLabel(type), kind: "wide", render: ({ text }) => <EntryText text={text} /> },
                  { title: "Kind", render: (entry) => <KindBadge entry={entry} /> },
                  { title: "Agent", render: (entry) => (entry.agent ? <AgentName name={entry.agent} /> : "–") },
                  type === "refusal" && { title: "Calls", kind: "number", render: ({ count }) => formatCount(count) },
                  { title: "Time", kind: "number", render: ({ at }) => <Time at={at} /> },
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
