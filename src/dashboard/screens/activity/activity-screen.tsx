import type { JSX } from "preact";
import { PageHeader, selectOption, Tabs } from "../../components/layout";
import { useRoute } from "../../lib/route";
import { ActivityTab } from "./activity-tab";
import { AuditLogTab } from "./audit-log-tab";

const TAB_LABELS = { alerts: "Alerts", refusals: "Refusals", audit: "Audit log" };

export function ActivityScreen(): JSX.Element {
  const tab = selectOption(TAB_LABELS, useRoute().parameters.tab);
  return (
    <>
      <PageHeader
        title="Activity"
        description="The alerts and refusals of the last 90 days, and every change and freeze."
      />
      <Tabs labels={TAB_LABELS} selected={tab} />
      {tab === "audit" ? <AuditLogTab /> : <ActivityTab type={tab === "alerts" ? "alert" : "refusal"} />}
    </>
  );
}
