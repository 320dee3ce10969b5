import type { JSX } from "preact";
import { Button } from "../../components/button";
import { showDialog } from "../../components/dialog";
import { ParameterSelect, SearchField } from "../../components/fields";
import { Card, EmptyState, PageHeader, selectOption } from "../../components/layout";
import { QueryResult } from "../../components/query-result";
import { PagedList } from "../../components/table";
import { initiativesClient } from "../../lib/api";
import { useDashboard } from "../../lib/context";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { useRoute } from "../../lib/route";
import { InitiativeCard } from "./initiative-card";
import { InitiativeDialog } from "./initiative-dialog";

const FILTER_LABELS = {
  active: "Active",
  completed: "Completed",
  archived: "Archived",
  abandoned: "Abandoned",
  all: "All",
};

export function InitiativesScreen(): JSX.Element {
  const { isOperator } = useDashboard();
  const filter = selectOption(FILTER_LABELS, useRoute().parameters.show);
  const query = useQuery(
    () =>
      Promise.all([
        initiativesClient.list({ status: filter === "all" ? undefined : filter }),
        initiativesClient.digest(),
      ]),
    filter,
    POLL_INTERVAL_MS.list,
  );
  return (
    <>
      <PageHeader title="Initiatives" description="Efforts that take weeks, with their phases and what blocks them.">
        {isOperator && (
          <Button variant="primary" icon="plus" onClick={() => showDialog(<InitiativeDialog />)}>
            New initiative
          </Button>
        )}
      </PageHeader>
      <div class="toolbar">
        <SearchField label="Search titles" />
        <ParameterSelect name="show" label="Show" labels={FILTER_LABELS} />
      </div>
      <QueryResult query={query}>
        {([initiatives, flags]) =>
          initiatives.length === 0 ? (
            <Card>
              <EmptyState
                icon="initiatives"
                title={filter === "all" ? "No initiatives yet" : `No ${filter} initiatives`}
              />
            </Card>
          ) : (
            <PagedList items={initiatives} getSearchText={({ id, title }) => `${id} ${title}`}>
              {(pageItems) => (
                <>
                  {pageItems.map((initiative) => (
                    <InitiativeCard
                      key={initiative.id}
                      initiative={initiative}
                      flags={flags.filter(({ initiativeId }) => initiativeId === initiative.id)}
                    />
                  ))}
                </>
              )}
            </PagedList>
          )
        }
      </QueryResult>
    </>
  );
}
