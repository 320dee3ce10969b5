import type { JSX } from "preact";
import type { IconName } from "../components/icon";
import { ActivityScreen } from "../screens/activity/activity-screen";
import { BudgetsScreen } from "../screens/budgets/budgets-screen";
import { FlowsScreen } from "../screens/flows/flows-screen";
import { InitiativesScreen } from "../screens/initiatives/initiatives-screen";
import { OverviewScreen } from "../screens/overview/overview-screen";
import { PricesScreen } from "../screens/prices/prices-screen";
import { SpendScreen } from "../screens/spend/spend-screen";

export interface Screen {
  /** The screen's name in the URL, and its icon. */
  name: IconName;
  Component(): JSX.Element;
  requiresOperator?: boolean;
}

export const SCREENS: Screen[] = [
  { name: "overview", Component: OverviewScreen },
  { name: "spend", Component: SpendScreen },
  { name: "budgets", Component: BudgetsScreen },
  { name: "flows", Component: FlowsScreen },
  { name: "initiatives", Component: InitiativesScreen },
  { name: "prices", Component: PricesScreen },
  { name: "activity", Component: ActivityScreen, requiresOperator: true },
];
