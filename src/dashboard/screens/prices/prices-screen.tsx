import type { JSX } from "preact";
import type {
  ApprovedPriceList,
  DriftList,
  DriftView,
  ObservedPriceList,
  PriceRefreshResult,
  PriceView,
} from "../../../contracts/prices";
import { Button } from "../../components/button";
import { showDialog } from "../../components/dialog";
import { ParameterSelect, SearchField } from "../../components/fields";
import { Card, EmptyState, PageHeader, selectOption, Tabs } from "../../components/layout";
import { QueryResult } from "../../components/query-result";
import { showError, showSuccess } from "../../components/toast";
import { requestPlan } from "../../dialogs/plan-dialog";
import { connection } from "../../lib/api";
import { useDashboard } from "../../lib/context";
import { formatCount, formatCountedNoun } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { useRoute } from "../../lib/route";
import { PriceDialog } from "./price-dialog";
import { ApprovedPriceTable, getPriceKey, ObservedPriceTable } from "./price-tables";

const EMPTY_STATES = {
  approved: (
    <EmptyState icon="prices" title="No approved prices">
      A paid call needs an approved price for its model.
    </EmptyState>
  ),
  changed: <EmptyState icon="success" title="No observed price differs from the approved one" />,
  stale: <EmptyState icon="success" title="No price is stale" />,
};

async function refreshFeeds(): Promise<void> {
  const { feeds, failures } = await connection.post<PriceRefreshResult>("/routing-spend/prices/refresh");
  if (failures.length > 0)
    showError(failures.map(({ format, error }) => `The ${format} feed failed: ${error}`).join(" "));
  else showSuccess(`Read ${formatCountedNoun(feeds.length, "feed")}.`);
}

function approveModels(models: DriftView[]): Promise<void> {
  const steps = [...new Set(models.map(({ door }) => door))].map((door) => ({
    action: "price-promote" as const,
    door,
    modelIds: models.filter((model) => model.door === door).map(({ modelId }) => modelId),
  }));
  return requestPlan("Confirm prices", { action: "batch", steps });
}

function UnapprovedPrices({ doors, approvedPrices }: { doors: string[]; approvedPrices: PriceView[] }): JSX.Element {
  const listObservedPrices = (door: string): Promise<ObservedPriceList> =>
    connection.get("/routing-spend/prices/observed", { door });
  const query = useQuery(() => Promise.all(doors.map(listObservedPrices)), doors, POLL_INTERVAL_MS.never);
  const approvedKeys = new Set(approvedPrices.map(getPriceKey));
  return (
    <QueryResult query={query}>
      {(lists) => (
        <ObservedPriceTable
          prices={lists.flatMap(({ prices }) => prices).filter((price) => !approvedKeys.has(getPriceKey(price)))}
        />
      )}
    </QueryResult>
  );
}

function PriceTabs({ allPrices, allDrift }: { allPrices: PriceView[]; allDrift: DriftView[] }): JSX.Element {
  const { isOperator, status } = useDashboard();
  const { door, tab: tabParameter } = useRoute().parameters;
  const doors = [...new Set([...status.doors, ...allPrices].map((entry) => entry.door))];
  const prices = allPrices.filter((price) => !door || price.door === door);
  const drift = allDrift.filter((model) => !door || model.door === door);
  const driftByKey = new Map(drift.map((model) => [getPriceKey(model), model]));
  const pricesByTab = {
    approved: prices,
    changed: prices.filter((price) => driftByKey.has(getPriceKey(price))),
    stale: prices.filter(({ stale }) => stale),
  };
  const tabLabels = {
    approved: "Approved",
    changed: `Changed (${formatCount(pricesByTab.changed.length)})`,
    stale: `Stale (${formatCount(pricesByTab.stale.length)})`,
    unapproved: "Unapproved",
  };
  const tab = selectOption(tabLabels, tabParameter);
  return (
    <>
      <Tabs labels={tabLabels} selected={tab} />
      <div class="toolbar">
        <SearchField label="Search models" />
        <ParameterSelect
          name="door"
          label="Door"
          labels={{ "": "All doors", ...Object.fromEntries(doors.map((name) => [name, name])) }}
        />
        {isOperator && tab === "changed" && drift.length > 0 && (
          <Button onClick={() => approveModels(drift)}>Approve all changes</Button>
        )}
        {isOperator && tab === "stale" && pricesByTab.stale.length > 0 && (
          <Button onClick={() => requestPlan("Confirm renewal", { action: "price-renew", door })}>Renew prices</Button>
        )}
        {isOperator && tab === "unapproved" && (
          <Button onClick={() => requestPlan("Confirm prices", { action: "price-promote", door })}>
            Approve all observed
          </Button>
        )}
      </div>
      <Card>
        {tab === "unapproved" ? (
          <UnapprovedPrices doors={door ? [door] : doors} approvedPrices={prices} />
        ) : (
          <ApprovedPriceTable prices={pricesByTab[tab]} driftByKey={driftByKey} emptyState={EMPTY_STATES[tab]} />
        )}
      </Card>
    </>
  );
}

export function PricesScreen(): JSX.Element {
  const { isOperator, status } = useDashboard();
  const { door = status.doors[0]?.door } = useRoute().parameters;
  const query = useQuery(
    () =>
      Promise.all([
        connection.get<ApprovedPriceList>("/routing-spend/prices"),
        connection.get<DriftList>("/routing-spend/prices/drift"),
      ]),
    null,
    POLL_INTERVAL_MS.report,
  );
  return (
    <>
      <PageHeader
        title="Prices"
        description="Dollars per million tokens. Calls are held and booked at approved prices only."
      >
        {isOperator && (
          <>
            <Button icon="refresh" onClick={refreshFeeds}>
              Refresh feeds
            </Button>
            <Button variant="primary" icon="plus" onClick={() => showDialog(<PriceDialog door={door} />)}>
              Set price
            </Button>
          </>
        )}
      </PageHeader>
      <QueryResult query={query}>
        {([{ prices }, { drift }]) => <PriceTabs allPrices={prices} allDrift={drift} />}
      </QueryResult>
    </>
  );
}
