import type { Settings } from "../../config/settings";
import type { Store } from "../../db/store";
import type { Clock } from "../../lib/clock";
import { TypedEvent } from "../../lib/typed-event";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import type { Agents } from "../auth/agents";
import type { AdmissionController } from "../spend/admission-controller";
import type { Budgets } from "../spend/budgets";
import type { BudgetWindows } from "../spend/budget-windows";
import type { Freezes } from "../spend/freezes";
import { FlowBudgets } from "./budgets";
import { FlowEventLog } from "./flow-event-log";
import { subscribeToFlowChanges } from "./flow-notifier";
import { FlowPruner } from "./flow-pruner";
import { FlowQuotas } from "./flow-quotas";
import { FlowReader } from "./flow-reader";
import { FlowRegistry } from "./flow-registry";
import type { FlowRow } from "./flow-repository";
import { FlowRetrier } from "./flow-retrier";
import { FlowRunners } from "./flow-runners";
import { FlowStateMachine } from "./flow-state-machine";
import { FlowSteps } from "./flow-steps";
import type { FlowStore } from "./flow-store";
import { FlowSweeper } from "./flow-sweeper";
import { getTimer, getTimerTimestamp } from "./flow-timers";
import { FlowWaker } from "./flow-waker";

export interface FlowsDependencies {
  settings: Pick<Settings, "flows">;
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  admissionController: AdmissionController;
  budgets: Budgets;
  windows: BudgetWindows;
  freezes: Freezes;
  agents: Agents;
  flowStore: FlowStore;
}

/** The result of `createFlows`, for the composition root only. Other modules depend on single components. */
export interface FlowComponents {
  flowRegistry: FlowRegistry;
  flowRunners: FlowRunners;
  flowSteps: FlowSteps;
  flowRetrier: FlowRetrier;
  flowPruner: FlowPruner;
  flowReader: FlowReader;
  flowWaker: FlowWaker;
  flowSweeper: FlowSweeper;
  flowEventLog: FlowEventLog;
  flowStore: FlowStore;
  flowStateMachine: FlowStateMachine;
  flowQuotas: FlowQuotas;
  /** Emitted after a `scheduled-tick` wait is committed by any worker. */
  onFlowScheduled: TypedEvent<[dueAt: number]>;
}

export function createFlows(dependencies: FlowsDependencies): FlowComponents {
  const {
    settings,
    store,
    clock,
    outbox,
    alertDeduplicator,
    admissionController,
    budgets,
    windows,
    freezes,
    agents,
    flowStore,
  } = dependencies;
  const flowEventLog = new FlowEventLog(store, clock);
  const flowStateMachine = new FlowStateMachine(clock, flowStore, flowEventLog);
  const flowQuotas = new FlowQuotas({ store, clock, flowStore, outbox, alertDeduplicator }, settings.flows.rateLimits);
  const flowBudgets = new FlowBudgets({ admissionController, budgets, windows, flowStore, flowStateMachine });
  const onFlowScheduled = new TypedEvent<[dueAt: number]>();

  subscribeToFlowChanges({ store, clock, outbox, alertDeduplicator, windows, flowStateMachine });
  flowStateMachine.onWait.subscribe((transaction, flow) => {
    if (getTimer(flow) === "scheduled-tick")
      transaction.afterCommit(() => onFlowScheduled.emit(getTimerTimestamp(flow)));
  });
  store.tables.flows.onExternalChange.subscribe((changes) => {
    // The changes are unknown, so any flow may be due.
    if (!changes) return onFlowScheduled.emit(clock.now());
    for (const { row } of changes) {
      const { timer, timerAt } = row as FlowRow;
      if (timer === "scheduled-tick") onFlowScheduled.emit(timerAt!);
    }
  });
  flowStateMachine.onEnd.subscribe((transaction, { flowId }) => flowQuotas.deletePings(transaction, flowId));

  const flowRegistry = new FlowRegistry({ store, clock, agents, flowStore, flowStateMachine, flowQuotas, flowBudgets });
  const flowSteps = new FlowSteps({ store, clock, flowStore, flowStateMachine });

  return {
    flowRegistry,
    flowRunners: new FlowRunners({
      store,
      agents,
      clock,
      flowStore,
      flowStateMachine,
      flowQuotas,
      flowRegistry,
      flowSteps,
    }),
    flowSteps,
    flowRetrier: new FlowRetrier({ store, agents, freezes, flowStore, flowStateMachine, flowQuotas, flowBudgets }),
    flowPruner: new FlowPruner({ store, clock, flowStore, flowQuotas }),
    flowReader: new FlowReader(store, flowStore, flowBudgets),
    flowWaker: new FlowWaker({ store, clock, flowStore, flowStateMachine }),
    flowSweeper: new FlowSweeper({ settings, store, clock, outbox, flowStore, flowStateMachine }),
    flowEventLog,
    flowStore,
    flowStateMachine,
    flowQuotas,
    onFlowScheduled,
  };
}
