import type { JSX } from "preact";
import type { PricePoint } from "../../../contracts/price-point";
import { formatMediaFees, getMainOutputRate } from "../../../contracts/price-summary";
import type { DriftView, ObservedPriceList, PriceView } from "../../../contracts/prices";
import { formatExactUsd } from "../../../lib/money";
import { Button } from "../../components/button";
import { showDialog } from "../../components/dialog";
import { Badge, EmptyState } from "../../components/layout";
import { type Column, PagedTable } from "../../components/table";
import { Time } from "../../components/time";
import { requestPlan } from "../../dialogs/plan-dialog";
import { useDashboard } from "../../lib/context";
import { formatAmount, formatCountedNoun } from "../../lib/format";
import { PriceDialog } from "./price-dialog";

type DoorModel = { door: string; modelId: string };

export const getPriceKey = ({ door, modelId }: DoorModel): string => `${door} ${modelId.toLowerCase()}`;

const PRICE_COLUMNS: Column<PricePoint & { door: string }>[] = [
  {
    title: "Model",
    kind: "wide",
    render: (price) => [
      <p class="strong">{price.modelId}</p>,
      <p class="hint">{[price.door, formatMediaFees(price)].filter(Boolean).join(" · ")}</p>,
    ],
  },
  { title: "Input", kind: "number", render: ({ inPerMtok }) => formatExactUsd(inPerMtok) },
  {
    title: "Cached",
    kind: "number",
    render: ({ cachedInPerMtok }) => (cachedInPerMtok === undefined ? "–" : formatExactUsd(cachedInPerMtok)),
  },
  { title: "Output", kind: "number", render: (price) => formatExactUsd(getMainOutputRate(price)) },
];

function ApproveButton({ door, modelId }: DoorModel): JSX.Element {
  return (
    <Button
      variant="small"
      label={`Approve ${modelId} on ${door}`}
      onClick={() => requestPlan("Confirm price", { action: "price-promote", door, modelIds: [modelId] })}
    >
      Approve
    </Button>
  );
}

function DriftDescription({ drift: { changes, calls, spentUsd } }: { drift: DriftView }): JSX.Element {
  return (
    <>
      <p class="warning-text multiline">{changes.join("\n")}</p>
      <p class="hint">
        {formatAmount(spentUsd)} in {formatCountedNoun(calls, "call")} over 30 days
      </p>
    </>
  );
}

interface ApprovedPriceTableProps {
  prices: PriceView[];
  driftByKey: Map<string, DriftView>;
  emptyState: JSX.Element;
}

export function ApprovedPriceTable({ prices, driftByKey, emptyState }: ApprovedPriceTableProps): JSX.Element {
  const { isOperator } = useDashboard();
  const renderDrift = (price: PriceView): JSX.Element => {
    const drift = driftByKey.get(getPriceKey(price));
    return drift ? <DriftDescription drift={drift} /> : <span class="muted">No difference observed</span>;
  };
  const renderActions = (price: PriceView): JSX.Element => (
    <div class="actions">
      {driftByKey.has(getPriceKey(price)) && <ApproveButton {...price} />}
      <Button
        variant="quiet small"
        label={`Edit ${price.modelId} on ${price.door}`}
        onClick={() => showDialog(<PriceDialog door={price.door} price={price} />)}
      >
        Edit
      </Button>
    </div>
  );
  return (
    <PagedTable<PriceView>
      label="Approved prices"
      rows={prices}
      getKey={getPriceKey}
      getSearchText={getPriceKey}
      emptyState={emptyState}
      columns={[
        ...PRICE_COLUMNS,
        {
          title: "Confirmed",
          render: ({ confirmedAt, stale }) => [
            <Time at={confirmedAt} isRelative />,
            " ",
            stale && <Badge tone="warning">Stale</Badge>,
          ],
        },
        { title: "Observed", kind: "wide", render: renderDrift },
        isOperator && { title: "Actions", kind: "actions", render: renderActions },
      ]}
    />
  );
}

export function ObservedPriceTable({ prices }: ObservedPriceList): JSX.Element {
  const { isOperator } = useDashboard();
  return (
    <PagedTable<ObservedPriceList["prices"][number]>
      label="Observed prices"
      rows={prices}
      getKey={getPriceKey}
      getSearchText={getPriceKey}
      emptyState={
        <EmptyState icon="prices" title="No unapproved prices">
          Prices from the feeds appear here until they are approved.
        </EmptyState>
      }
      columns={[
        ...PRICE_COLUMNS,
        { title: "Source", render: ({ source }) => source },
        { title: "Observed", render: ({ asOf }) => <Time at={asOf} isRelative /> },
        isOperator && {
          title: "Actions",
          kind: "actions",
          render: (price) => (
            <div class="actions">
              <ApproveButton {...price} />
            </div>
          ),
        },
      ]}
    />
  );
}
