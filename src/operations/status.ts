import { setImmediate } from "node:timers/promises";
import type { Settings } from "../config/settings";
import type { FlowOverview } from "../contracts/flows/flow";
import type { JobRunView, Status, StatusQuery } from "../contracts/status";
import type { LeaseState } from "../db/lease-state";
import type { Store } from "../db/store";
import type { Outbox } from "../domain/alerts/outbox";
import type { Scopes } from "../domain/auth/scopes";
import type { BudgetWindow, BudgetWindows, WindowName } from "../domain/spend/budget-windows";
import type { DoorHealth } from "../domain/spend/door-health";
import type { Freezes } from "../domain/spend/freezes";
import type { Ledger } from "../domain/spend/ledger";
import { forecastSpend, listOverallScopes } from "../domain/spend/spend-forecast";
import type { Scope } from "../domain/spend/scope";
import type { SpendRateTracker } from "../domain/spend/spend-rate-tracker";
import { buildBudgetViews, rankScopesByUsage } from "../domain/spend/views";
import { type Clock, DAY_MS, HOUR_MS } from "../lib/clock";
import type { Health } from "../lib/health";
import { toUsd } from "../lib/money";
import { listNextSteps, type NextStepsDependencies } from "./next-steps";
import { listWorkerProblems, listWorkerViews } from "./worker-status";

export interface StatusDependencies extends NextStepsDependencies {
  settings: Pick<Settings, "machineId" | "telegram" | "priceFeeds">;
  store: Store;
  clock: Clock;
  health: Health;
  lease: LeaseState;
  outbox: Outbox;
  windows: BudgetWindows;
  freezes: Freezes;
  doorHealth: DoorHealth;
  ledger: Ledger;
  spendRateTracker: SpendRateTracker;
  scopes: Scopes;
  startedAt: number;
  getFlowOverview(): Promise<FlowOverview>;
  listJobRuns(): JobRunView[];
}

const BRIEF_LIMITS = { budgetCount: 51, minCapShare: 0.8, agentCount: 10 };

function forecastMonthUsd(dependencies: StatusDependencies): number | null {
  const { budgets, windows, clock } = dependencies;
  const getWindow = (windowName: WindowName): BudgetWindow =>
    windows.getCurrent().find(({ name }) => name === windowName)!;
  const month = getWindow("monthly");
  // In the first month, the average begins when the database was created.
  const startsAt = Math.max(month.startsAt, getWindow("lifetime").startsAt);
  const elapsedMs = clock.now() - startsAt;
  if (elapsedMs < DAY_MS) return null;
  const { bookedNanos } = budgets.getUsage("all", month);
  const rate = { nanosPerHour: (Number(bookedNanos) * HOUR_MS) / elapsedMs };
  return toUsd(bookedNanos + BigInt(Math.round(forecastSpend(dependencies, [rate], clock.now()).addedNanos)));
}

function calculateBurnRate(dependencies: StatusDependencies, maxAgentCount: number): Status["burn"] {
  const { spendRateTracker, freezes, doors, clock } = dependencies;
  const nanosByAgent = [...spendRateTracker.getLastHourByAgent()]
    .filter(([, nanos]) => nanos > 0n)
    .sort(([, a], [, b]) => Number(b - a));
  const nanosPerHour = nanosByAgent.reduce((sum, [, nanos]) => sum + nanos, 0n);
  const isAllFrozen = listOverallScopes(doors).some((scope) => freezes.isFrozen(scope));
  const rates = nanosByAgent
    .filter(([agent]) => !isAllFrozen && !freezes.isFrozen(`agent:${agent}`))
    .map(([agent, nanos]) => ({ agent, nanosPerHour: Number(nanos) }));
  // The forecast's cost is its hours times the agents, and no cap can be reached after its window has ended.
  const endsAt = Math.max(0, ...dependencies.budgets.listCapped(["all"]).map(({ window }) => window.resetsAt ?? 0));
  const exhaustionTimes =
    nanosPerHour > 0n ? forecastSpend(dependencies, rates, clock.now(), endsAt).exhaustionTimes : {};
  return {
    usdPerHour: toUsd(nanosPerHour),
    byAgent: nanosByAgent.slice(0, maxAgentCount).map(([agent, nanos]) => ({ agent, usdPerHour: toUsd(nanos) })),
    dayRunsOutAt: exhaustionTimes.daily ?? null,
    monthRunsOutAt: exhaustionTimes.monthly ?? null,
    monthForecastUsd: forecastMonthUsd(dependencies),
  };
}

/** Returns the worker's status, as `GET /status`, the CLI and the chat show it. */
export async function getStatus(dependencies: StatusDependencies, { brief }: StatusQuery = {}): Promise<Status> {
  const { settings, store, clock, health, lease, outbox, windows, freezes, doors, ledger, scopes } = dependencies;
  const selectScopes = (listedScopes: Scope[]): Scope[] =>
    brief
      ? rankScopesByUsage(dependencies, listedScopes, BRIEF_LIMITS.minCapShare).slice(0, BRIEF_LIMITS.budgetCount)
      : listedScopes;
  const [outboxDepth, flows, budgets] = await Promise.all([
    outbox.countPending(),
    dependencies.getFlowOverview(),
    scopes
      .listWithTopValues()
      .then((listedScopes) => store.read(() => buildBudgetViews(dependencies, selectScopes(listedScopes)))),
  ]);
  // With 1,000 agents, the budgets and the forecast each take tens of milliseconds.
  await setImmediate();
  return {
    status: health.status,
    role: lease.role,
    problems: health.problems,
    now: clock.now(),
    startedAt: dependencies.startedAt,
    timezone: windows.timeZone,
    machineId: settings.machineId,
    freezes: freezes.list().map(({ logId, ...freeze }) => freeze),
    budgets,
    burn: calculateBurnRate(dependencies, brief ? BRIEF_LIMITS.agentCount : Infinity),
    doors: doors
      .list()
      .filter(({ live }) => live)
      .map(({ name, free, keyRef }) => ({ door: name, free, keyRef, health: dependencies.doorHealth.getReport(name) })),
    agentNamesByAge: dependencies.agents.listNamesByAge(),
    openHolds: ledger.openHoldCount,
    outboxDepth,
    flows,
    jobs: dependencies.listJobRuns(),
    workers: listWorkerViews(store),
    workerProblems: listWorkerProblems(store),
    nextSteps: listNextSteps(dependencies),
  };
}
