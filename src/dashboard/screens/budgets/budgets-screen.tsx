import type { JSX } from "preact";
import { Button } from "../../components/button";
import { showDialog } from "../../components/dialog";
import { PageHeader, selectOption, Tabs } from "../../components/layout";
import { useDashboard } from "../../lib/context";
import { useRoute } from "../../lib/route";
import { AgentDialog } from "./agent-dialogs";
import { AgentsTab } from "./agents-tab";
import { BudgetsTab } from "./budgets-tab";
import { ScopeDialog } from "./caps-dialog";

const TAB_LABELS = { budgets: "Budgets", agents: "Agents" };

export function BudgetsScreen(): JSX.Element {
  const { isOperator } = useDashboard();
  const tab = selectOption(TAB_LABELS, useRoute().parameters.tab);
  return (
    <>
      <PageHeader title="Budgets and agents" description="A call must fit every cap that applies to it.">
        {isOperator && (
          <>
            <Button icon="plus" onClick={() => showDialog(<ScopeDialog />)}>
              Add cap
            </Button>
            <Button variant="primary" icon="plus" onClick={() => showDialog(<AgentDialog />)}>
              Add agent
            </Button>
          </>
        )}
      </PageHeader>
      <Tabs labels={TAB_LABELS} selected={tab} />
      {tab === "agents" ? <AgentsTab /> : <BudgetsTab />}
    </>
  );
}
