import { DAY_MS, HOUR_MS } from "../../lib/clock";
import type { BudgetWindows, WindowName } from "./budget-windows";
import { type Budgets, type CappedBudgetUsage, getRemainingNanos } from "./budgets";
import type { Doors } from "./doors";
import type { Scope } from "./scope";

export interface SpendForecastDependencies {
  budgets: Budgets;
  doors: Doors;
  windows: BudgetWindows;
}

export interface SpendRate {
  /** If set, that agent's caps limit this rate too. */
  agent?: string;
  nanosPerHour: number;
}

export interface SpendForecast {
  /** What is spent from now until the end of the month. */
  addedNanos: number;
  /** When each cap of the scope `all` is reached in its current window. */
  exhaustionTimes: Partial<Record<WindowName, number>>;
}

interface SimulatedCap {
  usage: CappedBudgetUsage;
  remainingNanos: number;
  /** The cap without its top-up. */
  nanosAfterReset: number;
  windowDurationMs: number;
  resetsAt: number;
}

// Daylight saving time moves a later reset by an hour, which a forecast can ignore.
const WINDOW_DURATIONS_MS: Partial<Record<WindowName, number>> = { hourly: HOUR_MS, daily: DAY_MS, weekly: 7 * DAY_MS };

/** The scopes whose caps limit all spend: `all`, and the key if there is only one. */
export function listOverallScopes(doors: Doors): Scope[] {
  const keyScopes = [...new Set(doors.listPaid().map(({ keyRef }): Scope => `key:${keyRef}`))];
  return keyScopes.length === 1 ? ["all", ...keyScopes] : ["all"];
}

function limitByCaps(nanos: number, caps: SimulatedCap[]): number {
  for (const cap of caps) nanos = Math.min(nanos, cap.remainingNanos);
  return nanos;
}

function chargeCaps(caps: SimulatedCap[], nanos: number, until: number): void {
  for (const cap of caps) {
    cap.remainingNanos -= nanos;
    if (until < cap.resetsAt) continue;
    cap.remainingNanos = cap.nanosAfterReset;
    cap.resetsAt += cap.windowDurationMs;
  }
}

/** Continues `rates` hour by hour to `endsAt` or the end of the month. Spending pauses at each cap until that cap resets. */
export function forecastSpend(
  { budgets, doors, windows }: SpendForecastDependencies,
  rates: readonly SpendRate[],
  now: number,
  endsAt = Infinity,
): SpendForecast {
  const listCaps = (scopes: Scope[]): SimulatedCap[] =>
    budgets.listCapped(scopes).map((usage) => ({
      usage,
      remainingNanos: Math.max(0, Number(getRemainingNanos(usage))),
      nanosAfterReset: Number(usage.capNanos - usage.topUpNanos),
      windowDurationMs: WINDOW_DURATIONS_MS[usage.window.name] ?? Infinity,
      resetsAt: usage.window.resetsAt ?? Infinity,
    }));
  const getResetTime = (name: WindowName): number =>
    windows.getCurrent().find((window) => window.name === name)!.resetsAt!;
  const overallCaps = listCaps(listOverallScopes(doors));
  const spenders = rates.map(({ agent, nanosPerHour }) => ({
    nanosPerHour,
    demandNanos: 0,
    caps: listCaps(agent ? [`agent:${agent}`] : []),
  }));

  const forecast: SpendForecast = { addedNanos: 0, exhaustionTimes: {} };
  const monthEnd = Math.min(getResetTime("monthly"), now + 32 * DAY_MS, endsAt);
  for (
    let from = now, to = Math.min(getResetTime("hourly"), now + HOUR_MS);
    from < monthEnd;
    from = to, to += HOUR_MS
  ) {
    // These loops run for each agent and hour at every status poll, so they allocate nothing.
    let demandNanos = 0;
    for (const spender of spenders) {
      spender.demandNanos = limitByCaps((spender.nanosPerHour * (to - from)) / HOUR_MS, spender.caps);
      demandNanos += spender.demandNanos;
    }
    const spentNanos = limitByCaps(demandNanos, overallCaps);
    for (const { usage, remainingNanos, resetsAt } of overallCaps) {
      if (usage.scope === "all" && resetsAt === usage.window.resetsAt && remainingNanos <= spentNanos)
        forecast.exhaustionTimes[usage.window.name] ??=
          from + Math.round(((to - from) * remainingNanos) / (demandNanos || 1));
    }
    const admittedShare = spentNanos / (demandNanos || 1);
    for (const spender of spenders) chargeCaps(spender.caps, spender.demandNanos * admittedShare, to);
    chargeCaps(overallCaps, spentNanos, to);
    forecast.addedNanos += spentNanos;
  }
  return forecast;
}
