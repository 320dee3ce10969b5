import type { JSX } from "preact";
import type { DoorReconciliation, ReconciliationView } from "../../../contracts/reconciliation";
import { Button } from "../../components/button";
import { Badge, Card, DetailList, EmptyState, Notice, type Tone } from "../../components/layout";
import { QueryResult } from "../../components/query-result";
import { Table } from "../../components/table";
import { Time } from "../../components/time";
import { showSuccess } from "../../components/toast";
import { requestPlan } from "../../dialogs/plan-dialog";
import { connection } from "../../lib/api";
import { useDashboard } from "../../lib/context";
import { capitalizeText, formatAmount, formatCountedNoun, formatShortDate } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";

const RECONCILIATION_PATH = "/routing-spend/reconciliation";

const STATUSES: Record<DoorReconciliation["status"], [label: string, tone: Tone]> = {
  reconciled: ["Reconciled", "success"],
  "over-billed": ["Billed more than booked", "danger"],
  "not reconciled": ["Not reconciled", "neutral"],
};

function DoorCard({ reconciliation }: { reconciliation: DoorReconciliation }): JSX.Element {
  const {
    door,
    status,
    reason,
    sharedWith = [],
    checkedAt,
    billedUsd,
    bookedUsd,
    days,
    corrections,
    correctionPlan,
  } = reconciliation;
  const { isOperator } = useDashboard();
  const reviewButton = isOperator && correctionPlan && (
    <Button variant="small" onClick={() => requestPlan("Confirm corrections", correctionPlan)}>
      Review corrections
    </Button>
  );
  return (
    <Card
      title={[door, ...sharedWith].join(", ")}
      actions={<Badge tone={STATUSES[status][1]}>{STATUSES[status][0]}</Badge>}
    >
      <div class="card-body stack">
        {reason && <p class="muted">{capitalizeText(reason)}</p>}
        {checkedAt !== undefined && (
          <DetailList
            entries={{
              Billed: formatAmount(billedUsd ?? 0),
              Booked: formatAmount(bookedUsd ?? 0),
              Checked: <Time at={checkedAt} isRelative />,
            }}
          />
        )}
        {corrections.length > 0 && (
          <Notice tone="warning" actions={reviewButton}>
            The provider's figures differ for {formatCountedNoun(corrections.length, "call")}.
          </Notice>
        )}
      </div>
      {days.length > 0 && (
        <Table
          label={`Days of ${door}`}
          rows={days}
          getKey={({ day }) => day}
          columns={[
            {
              title: "Day",
              render: ({ day, overBilled }) => [
                formatShortDate(day),
                " ",
                overBilled && <Badge tone="danger">Over-billed</Badge>,
              ],
            },
            { title: "Billed", kind: "number", render: (day) => formatAmount(day.billedUsd) },
            { title: "Booked", kind: "number", render: (day) => formatAmount(day.bookedUsd) },
          ]}
        />
      )}
    </Card>
  );
}

async function reconcileNow(): Promise<void> {
  await connection.post(RECONCILIATION_PATH);
  showSuccess("The comparison is up to date.");
}

export function ReconciliationTab(): JSX.Element {
  const { isOperator } = useDashboard();
  const query = useQuery(() => connection.get<ReconciliationView>(RECONCILIATION_PATH), null, POLL_INTERVAL_MS.report);
  return (
    <>
      <div class="toolbar spread">
        <p class="muted">What Purser booked, against each provider's own cost report.</p>
        {isOperator && (
          <Button icon="refresh" onClick={reconcileNow}>
            Reconcile now
          </Button>
        )}
      </div>
      <QueryResult query={query}>
        {({ doors }) =>
          doors.length === 0 ? (
            <Card>
              <EmptyState title="No paid door is live" />
            </Card>
          ) : (
            doors.map((door) => <DoorCard key={door.door} reconciliation={door} />)
          )
        }
      </QueryResult>
    </>
  );
}
