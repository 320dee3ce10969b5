import { randomUUID } from "node:crypto";
import type { Settings } from "../config/settings";
import { LeaseState } from "../db/lease-state";
import type { Store } from "../db/store";
import { ActivityLog } from "../domain/alerts/activity-log";
import { AlertDeduplicator } from "../domain/alerts/alert-deduplicator";
import { ConditionAlerts } from "../domain/alerts/condition-alerts";
import { Outbox } from "../domain/alerts/outbox";
import { Agents } from "../domain/auth/agents";
import { ChildTokens } from "../domain/auth/child-tokens";
import { DashboardSessions } from "../domain/auth/dashboard-sessions";
import { Pin } from "../domain/auth/pin";
import { Scopes } from "../domain/auth/scopes";
import { TokenActivity } from "../domain/auth/token-activity";
import { getChargeProblem } from "../domain/flows/charge-check";
import { FlowStore } from "../domain/flows/flow-store";
import { Prices } from "../domain/pricing/prices";
import { AccountTierTracker } from "../domain/spend/account-tiers";
import { AdmissionController } from "../domain/spend/admission-controller";
import { BudgetWindows } from "../domain/spend/budget-windows";
import { Budgets } from "../domain/spend/budgets";
import { CacheMissDetector } from "../domain/spend/cache-miss-detector";
import { countUnbilledCall } from "../domain/spend/call-subtotals-repository";
import { Calls } from "../domain/spend/calls";
import { CapAlerts } from "../domain/spend/cap-alerts";
import { CapsLog } from "../domain/spend/caps-log";
import { CircuitBreakers } from "../domain/spend/circuit-breakers";
import { DoorAccess } from "../domain/spend/door-access";
import { DoorHealth } from "../domain/spend/door-health";
import { Doors } from "../domain/spend/doors";
import { Freezes } from "../domain/spend/freezes";
import { HoldCalculator } from "../domain/spend/hold-calculator";
import { Ledger } from "../domain/spend/ledger";
import { LoopDetector } from "../domain/spend/loop-detector";
import { PendingFreezes } from "../domain/spend/pending-freezes";
import { ProxiedCalls } from "../domain/spend/proxied-calls";
import { RunawayDetector } from "../domain/spend/runaway-detector";
import { Signatures } from "../domain/spend/signatures";
import { SpendRateTracker } from "../domain/spend/spend-rate-tracker";
import { StalePriceMonitor } from "../domain/spend/stale-price-monitor";
import { StoredItems } from "../domain/spend/stored-items";
import { TagTotals } from "../domain/spend/tag-totals";
import { Totals } from "../domain/spend/totals";
import type { Clock } from "../lib/clock";
import { Health } from "../lib/health";
import type { Logger } from "../lib/logger";
import { getHostTimeZone } from "../lib/time-zone-schema";

export interface Infrastructure {
  settings: Settings;
  store: Store;
  clock: Clock;
  log: Logger;
  lease?: LeaseState;
  /** The owner of the holds that this process's proxy makes. */
  workerId?: string;
}

export type SpendComponents = ReturnType<typeof createSpendComponents>;

/**
 * Constructs the components that decide and record spend, over one open database. The worker and the CLI commands
 * that run without a worker both start here. It starts nothing, and writes nothing.
 */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type
export function createSpendComponents(infrastructure: Infrastructure) {
  const { settings, store, clock, log, lease = new LeaseState(clock), workerId = randomUUID() } = infrastructure;
  const health = new Health(clock, log);
  const outbox = new Outbox(store, clock);
  const alertDeduplicator = new AlertDeduplicator(store, clock);
  const conditionAlerts = new ConditionAlerts(store, outbox, alertDeduplicator);
  const flowStore = new FlowStore(store, settings.flows.cache.maxEntries);

  const windows = new BudgetWindows(store, clock, settings.timezone ?? getHostTimeZone());
  const tagTotals = new TagTotals(store, windows);
  const totals = new Totals(store, windows, tagTotals);
  const budgets = new Budgets(store, windows, totals, tagTotals);
  const capsLog = new CapsLog(store, clock, outbox);
  const freezes = new Freezes(store, clock, capsLog, new PendingFreezes(settings.home.directory));
  const doors = new Doors(store, settings.doors);
  const prices = new Prices(store, clock);
  const calls = new Calls(store);
  const ledger = new Ledger({ store, clock, totals, prices, calls, workerId });

  const tokenActivity = new TokenActivity({ store, clock, outbox, alertDeduplicator });
  const agents = new Agents(store, clock, capsLog, settings, tokenActivity);
  const childTokens = new ChildTokens({ store, clock, agents, budgets, windows, freezes });
  const doorAccess = new DoorAccess(doors, freezes, settings);
  const circuitBreakers = new CircuitBreakers(clock);
  const signatures = new Signatures(store, clock);
  const storedItems = new StoredItems(store, clock);
  const accountTierTracker = new AccountTierTracker(store);
  const admissionController = new AdmissionController({
    store,
    clock,
    health,
    lease,
    settings,
    windows,
    budgets,
    doorAccess,
    prices,
    calls,
    ledger,
    storedItems,
    circuitBreakers,
    agents,
    holdCalculator: new HoldCalculator({ windows, prices, signatures, accountTierTracker }),
    checkFlow: (flowId, agent) => getChargeProblem(flowStore.find(flowId), agent),
  });
  const proxiedCalls = new ProxiedCalls({
    store,
    health,
    outbox,
    alertDeduplicator,
    budgets,
    ledger,
    signatures,
    storedItems,
    accountTierTracker,
  });

  const capAlerts = new CapAlerts(outbox, alertDeduplicator, budgets, windows, clock);
  const spendRateTracker = new SpendRateTracker(store, clock);
  const runawayDetector = new RunawayDetector({
    settings: settings.spend.runaway,
    outbox,
    alertDeduplicator,
    windows,
    budgets,
    freezes,
    spendRateTracker,
  });
  const cacheMissDetector = new CacheMissDetector({ clock, outbox, alertDeduplicator, ledger });
  admissionController.onRefused.subscribe((transaction, refusal, { agent }, link) =>
    capAlerts.handleRefusal(transaction, refusal, agent, link),
  );
  const activityLog = new ActivityLog({ store, clock, settings });
  admissionController.onRefused.subscribe((transaction, { reason, message }, { agent }, link) => {
    // A caller can name any door, so recording unknown names would defeat the aggregation.
    const door = settings.doors.has(link.door) ? link.door : "";
    transaction.afterCommit(() => activityLog.recordRefusal({ agent, door, reason, message }));
  });
  ledger.onBooked.subscribe((transaction, call, booking, addedNanos) => {
    capAlerts.handleBooking(transaction, call, booking, addedNanos);
    cacheMissDetector.handleBooking(transaction, call, booking);
    countUnbilledCall(transaction, call, booking);
    // A correction concerns an old call, so it does not change the current spend rate.
    if (booking.kind === "corrected" || addedNanos === 0n) return;
    spendRateTracker.add(transaction, call.agent, addedNanos);
    if (addedNanos > 0n) runawayDetector.check(transaction, call);
  });

  const hasFlow = (flowId: string): boolean => flowStore.find(flowId) !== undefined;
  return {
    ...{ settings, store, clock, log, lease, health, workerId },
    ...{ outbox, alertDeduplicator, conditionAlerts, capAlerts, capsLog, activityLog },
    ...{ windows, budgets, tagTotals, freezes, doors, doorAccess, prices, calls, ledger, spendRateTracker },
    ...{ admissionController, proxiedCalls, circuitBreakers, storedItems, agents, childTokens, flowStore },
    doorHealth: new DoorHealth({ clock, log, conditionAlerts, circuitBreakers }),
    loopDetector: new LoopDetector({ store, clock, outbox, alertDeduplicator }),
    stalePriceMonitor: new StalePriceMonitor({ store, clock, outbox, alertDeduplicator, doors, prices, windows }),
    scopes: new Scopes({
      store,
      budgets,
      tagTotals,
      windows,
      doors,
      freezes,
      agents,
      childTokens,
      keys: settings.keys,
      hasFlow,
    }),
    dashboardSessions: new DashboardSessions({ store, clock, capsLog, settings }),
    pin: new Pin({ store, clock, capsLog, freezes }),
  };
}
