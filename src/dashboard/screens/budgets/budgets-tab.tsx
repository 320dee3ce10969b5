import type { JSX } from "preact";
import type { BudgetView } from "../../../contracts/budgets";
import { Button } from "../../components/button";
import { SearchField } from "../../components/fields";
import { Badge, Card } from "../../components/layout";
import { CapMeter } from "../../components/meter";
import { ScopeName } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { NoMatchState, NumberedPager, Table, usePageRequest } from "../../components/table";
import { FreezeButton, UnfreezeButton } from "../../dialogs/freeze-buttons";
import { TopUpButton } from "../../dialogs/top-up-dialog";
import { spendClient } from "../../lib/api";
import { getBookedUsd, isWildcardScope, listCapUsages } from "../../lib/budgets";
import { useDashboard } from "../../lib/context";
import { formatAmount } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { showCapsDialog } from "./caps-dialog";

function BudgetActions({ budget }: { budget: BudgetView }): JSX.Element {
  const { scope, frozen } = budget;
  const FreezeToggle = frozen ? UnfreezeButton : FreezeButton;
  return (
    <div class="actions">
      {listCapUsages(budget).length > 0 && !isWildcardScope(scope) && (
        <TopUpButton scope={scope} variant="quiet small" />
      )}
      <Button variant="quiet small" label={`Edit caps of ${scope}`} onClick={() => showCapsDialog(scope)}>
        Edit caps
      </Button>
      <FreezeToggle scope={scope} variant={frozen ? "small" : "quiet small danger-text"} />
    </div>
  );
}

function CapList({ budget }: { budget: BudgetView }): JSX.Element {
  const usages = listCapUsages(budget);
  if (usages.length === 0) return <span class="muted">No cap of its own</span>;
  return (
    <div class="cap-list">
      {usages.map((usage) => (
        <CapMeter key={usage.windowName} usage={usage} />
      ))}
    </div>
  );
}

export function BudgetsTab(): JSX.Element {
  const { isOperator } = useDashboard();
  const request = { ...usePageRequest(), sort: "usage" } as const;
  const query = useQuery(() => spendClient.searchCaps(request), request, POLL_INTERVAL_MS.list);
  return (
    <>
      <div class="toolbar">
        <SearchField label="Search budgets" />
        <p class="muted">Frozen budgets come first, then those closest to a cap.</p>
      </div>
      <Card>
        <QueryResult query={query}>
          {({ budgets, total }) => (
            <>
              <Table
                label="Budgets"
                rows={budgets}
                getKey={({ scope }) => scope}
                emptyState={<NoMatchState />}
                columns={[
                  {
                    title: "Scope",
                    kind: "wide",
                    render: ({ scope, frozen }) => (
                      <span class="strong">
                        <ScopeName scope={scope} /> {frozen && <Badge tone="info">Frozen</Badge>}
                      </span>
                    ),
                  },
                  { title: "Caps", kind: "wide", render: (budget) => <CapList budget={budget} /> },
                  {
                    title: "Booked today",
                    kind: "number",
                    render: (budget) =>
                      budget.windows.daily.untracked ? "–" : formatAmount(getBookedUsd(budget, "daily")),
                  },
                  { title: "Held", kind: "number", render: ({ heldUsd }) => formatAmount(heldUsd) },
                  isOperator && {
                    title: "Actions",
                    kind: "actions",
                    render: (budget) => <BudgetActions budget={budget} />,
                  },
                ]}
              />
              <NumberedPager totalCount={total!} />
            </>
          )}
        </QueryResult>
      </Card>
    </>
  );
}
