import type { App } from "../app";
import { type ActivityRouteDependencies, registerActivityRoutes } from "./activity";
import { type AgentRouteDependencies, registerAgentRoutes } from "./agents";
import { type BudgetRouteDependencies, registerBudgetRoutes } from "./budgets";
import { type CallRouteDependencies, registerCallRoutes } from "./calls";
import { type CapPreviewRouteDependencies, registerCapPreviewRoutes } from "./cap-preview";
import { type DashboardRouteDependencies, registerDashboardRoutes } from "./dashboard";
import { type FlowEventRouteDependencies, registerFlowEventRoutes } from "./flow-events";
import { type FlowStepRouteDependencies, registerFlowStepRoutes } from "./flow-steps";
import { type FlowMaintenanceRouteDependencies, registerFlowMaintenanceRoutes } from "./flow-maintenance";
import { type FlowWakeRouteDependencies, registerFlowWakeRoutes } from "./flow-wakes";
import { type FlowRouteDependencies, registerFlowRoutes } from "./flows";
import { type InitiativeRouteDependencies, registerInitiativeRoutes } from "./initiatives";
import { type InsightRouteDependencies, registerInsightRoutes } from "./insights";
import { type KeyCheckRouteDependencies, registerKeyCheckRoutes } from "./key-checks";
import { type LiveDoorRouteDependencies, registerLiveDoorRoutes } from "./live-doors";
import { type MetricsRouteDependencies, registerMetricsRoutes } from "./metrics";
import { type ObservedPriceRouteDependencies, registerObservedPriceRoutes } from "./observed-prices";
import { registerOpenApiRoutes } from "./openapi";
import { type PlanRouteDependencies, registerPlanRoutes } from "./plans";
import { type PriceRouteDependencies, registerPriceRoutes } from "./prices";
import { type ReconciliationRouteDependencies, registerReconciliationRoutes } from "./reconciliation";
import { registerStatusRoutes, type StatusRouteDependencies } from "./status";
import { registerSummaryRoutes, type SummaryRouteDependencies } from "./summaries";
import { registerTelegramRoutes, type TelegramRouteDependencies } from "./telegram";
import { registerTokenRoutes, type TokenRouteDependencies } from "./tokens";

export type RouteDependencies = ActivityRouteDependencies &
  AgentRouteDependencies &
  BudgetRouteDependencies &
  CallRouteDependencies &
  CapPreviewRouteDependencies &
  DashboardRouteDependencies &
  FlowEventRouteDependencies &
  FlowMaintenanceRouteDependencies &
  FlowRouteDependencies &
  FlowStepRouteDependencies &
  FlowWakeRouteDependencies &
  InitiativeRouteDependencies &
  InsightRouteDependencies &
  KeyCheckRouteDependencies &
  LiveDoorRouteDependencies &
  MetricsRouteDependencies &
  ObservedPriceRouteDependencies &
  PlanRouteDependencies &
  PriceRouteDependencies &
  ReconciliationRouteDependencies &
  StatusRouteDependencies &
  SummaryRouteDependencies &
  TokenRouteDependencies &
  TelegramRouteDependencies;

export async function registerRoutes(app: App, dependencies: RouteDependencies): Promise<void> {
  // This must be first, because the document includes only the routes that are registered after its hook.
  registerOpenApiRoutes(app);
  registerStatusRoutes(app, dependencies);
  registerDashboardRoutes(app, dependencies);
  registerKeyCheckRoutes(app, dependencies);
  registerLiveDoorRoutes(app, dependencies);
  registerMetricsRoutes(app, dependencies);
  registerCallRoutes(app, dependencies);
  registerBudgetRoutes(app, dependencies);
  registerCapPreviewRoutes(app, dependencies);
  registerActivityRoutes(app, dependencies);
  registerPriceRoutes(app, dependencies);
  registerPlanRoutes(app, dependencies);
  registerAgentRoutes(app, dependencies);
  registerTokenRoutes(app, dependencies);
  registerSummaryRoutes(app, dependencies);
  registerInsightRoutes(app, dependencies);
  registerReconciliationRoutes(app, dependencies);
  await registerObservedPriceRoutes(app, dependencies);
  registerFlowRoutes(app, dependencies);
  registerFlowStepRoutes(app, dependencies);
  registerFlowWakeRoutes(app, dependencies);
  registerFlowMaintenanceRoutes(app, dependencies);
  registerFlowEventRoutes(app, dependencies);
  registerInitiativeRoutes(app, dependencies);
  registerTelegramRoutes(app, dependencies);
}
