import type { JSX } from "preact";
import { Icon } from "../../components/icon";
import { PageHeader, selectOption, Tabs } from "../../components/layout";
import { connection } from "../../lib/api";
import { useRoute } from "../../lib/route";
import { BreakdownTab } from "./breakdown-tab";
import { CallsTab } from "./calls-tab";
import { InsightsTab } from "./insights-tab";
import { ReconciliationTab } from "./reconciliation-tab";
import { SpendToolbar } from "./spend-toolbar";
import { useSpendView } from "./spend-view";

const TAB_LABELS = { breakdown: "Breakdown", calls: "Calls", insights: "Insights", reconciliation: "Reconciliation" };
const TAB_COMPONENTS = {
  breakdown: BreakdownTab,
  calls: CallsTab,
  insights: InsightsTab,
  reconciliation: ReconciliationTab,
};

export function SpendScreen(): JSX.Element {
  const view = useSpendView();
  const tab = selectOption(TAB_LABELS, useRoute().parameters.tab);
  const Tab = TAB_COMPONENTS[tab];
  const { selection, by, grain } = view;
  const exportQuery = tab === "calls" ? selection : { ...selection, by, grain };
  return (
    <>
      <PageHeader title="Spend" description="Who spent what. Select a row or a bar to drill down.">
        {(tab === "breakdown" || tab === "calls") && (
          <a
            class="button"
            href={connection.buildUrl({ path: "/routing-spend/export.csv", query: exportQuery })}
            download={`purser-${tab}.csv`}
          >
            <Icon name="download" />
            Export CSV
          </a>
        )}
      </PageHeader>
      <Tabs labels={TAB_LABELS} selected={tab} />
      {tab !== "reconciliation" && <SpendToolbar view={view} hasGrouping={tab === "breakdown"} />}
      <Tab view={view} />
    </>
  );
}
