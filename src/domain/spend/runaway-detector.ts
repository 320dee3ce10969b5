import type { Transaction } from "../../db/transaction";
import { HOUR_MS, MINUTE_MS } from "../../lib/clock";
import { minBigInt, toNanos, toUsd } from "../../lib/money";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import type { BudgetWindows } from "./budget-windows";
import type { Budgets } from "./budgets";
import type { Call } from "./calls";
import type { Freezes } from "./freezes";
import { getScopes, type Scope } from "./scope";
import type { SpendRateTracker } from "./spend-rate-tracker";

export interface RunawayDetectorDependencies {
  settings: { usdPer10Min?: number; freeze: boolean };
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  windows: BudgetWindows;
  budgets: Budgets;
  freezes: Freezes;
  spendRateTracker: SpendRateTracker;
}

const INTERVAL_MINUTES = 10;

/** Raises an alert, and optionally freezes the agent, when its spend in `INTERVAL_MINUTES` exceeds a threshold. */
export class RunawayDetector {
  constructor(private readonly dependencies: RunawayDetectorDependencies) {}

  /** Call it after `spendRateTracker` has recorded the booking of `call`. */
  check(transaction: Transaction, call: Call): void {
    const { settings, outbox, alertDeduplicator, freezes, spendRateTracker } = this.dependencies;
    const { agent, door, modelId } = call;
    const thresholdNanos =
      settings.usdPer10Min === undefined ? this.getDefaultThresholdNanos(call) : toNanos(settings.usdPer10Min);
    const spentNanos = spendRateTracker.getRecentNanos(agent, INTERVAL_MINUTES);
    if (thresholdNanos === undefined || spentNanos <= thresholdNanos) return;

    const scope: Scope = `agent:${agent}`;
    // The interval that caused a freeze must elapse first, or the first call after an unfreeze would freeze again.
    const repeatAfterMs = settings.freeze ? INTERVAL_MINUTES * MINUTE_MS : HOUR_MS;
    if (freezes.isFrozen(scope) || !alertDeduplicator.claim(transaction, `runaway ${scope}`, "", repeatAfterMs)) return;
    outbox.raise(transaction, {
      kind: "runaway",
      fields: {
        agent,
        door,
        modelId,
        spentUsd: toUsd(spentNanos),
        thresholdUsd: toUsd(thresholdNanos),
        intervalMinutes: INTERVAL_MINUTES,
        frozen: settings.freeze,
      },
    });
    if (settings.freeze) freezes.set(transaction, { scope, actor: "purser", reason: "runaway spend" });
  }

  /** A quarter of the lowest daily cap that applies to `call`, or undefined if none applies. */
  private getDefaultThresholdNanos(call: Call): bigint | undefined {
    const { budgets, windows } = this.dependencies;
    const dailyWindow = windows.getCurrent().find(({ name }) => name === "daily")!;
    const dailyCaps = budgets.listCapped(getScopes(call), [dailyWindow]).map(({ capNanos }) => capNanos);
    return dailyCaps.length === 0 ? undefined : dailyCaps.reduce(minBigInt) / 4n;
  }
}
