import type { JSX } from "preact";
import type { CapsLogPage } from "../../../contracts/budgets";
import { Badge, Card, EmptyState } from "../../components/layout";
import { QueryResult } from "../../components/query-result";
import { CursorPager, PAGE_SIZE, Table } from "../../components/table";
import { Time } from "../../components/time";
import { connection } from "../../lib/api";
import { formatLabel } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { useRoute } from "../../lib/route";
import { EntryText } from "./entry-text";

export function AuditLogTab(): JSX.Element {
  const request = { before: useRoute().parameters.before, limit: PAGE_SIZE + 1 };
  const query = useQuery(
    () => connection.get<CapsLogPage>("/routing-spend/caps/log", request),
    request,
    POLL_INTERVAL_MS.list,
  );
  return (
    <Card>
      <QueryResult query={query}>
        {({ entries }) => (
          <>
            <Table
              label="Audit log"
              rows={entries.slice(0, PAGE_SIZE)}
              getKey={({ id }) => id}
              emptyState={<EmptyState icon="activity" title="Nothing has been changed yet" />}
              columns={[
                { title: "Change", kind: "wide", render: ({ text }) => <EntryText text={text} /> },
                { title: "Action", render: ({ action }) => <Badge>{formatLabel(action)}</Badge> },
                { title: "By", render: ({ actor }) => actor },
                { title: "Time", kind: "number", render: ({ at }) => <Time at={at} /> },
              ]}
            />
            <CursorPager nextCursor={entries.length > PAGE_SIZE ? entries[PAGE_SIZE - 1]!.id : undefined} />
          </>
        )}
      </QueryResult>
    </Card>
  );
}
