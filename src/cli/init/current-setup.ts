import { getKeyVariableName } from "../../config/environment";
import type { Settings } from "../../config/settings";
import type { Agents } from "../../domain/auth/agents";
import type { Pin } from "../../domain/auth/pin";
import type { Prices } from "../../domain/pricing/prices";
import type { BudgetWindows } from "../../domain/spend/budget-windows";
import type { Budgets } from "../../domain/spend/budgets";
import type { Door, Doors } from "../../domain/spend/doors";
import type { Freezes } from "../../domain/spend/freezes";
import type { Scope } from "../../domain/spend/scope";
import { buildBudgetViews } from "../../domain/spend/views";

export interface CurrentSetupDependencies {
  settings: Pick<Settings, "telegram" | "priceFeeds" | "machineId" | "keys">;
  pin: Pin;
  agents: Agents;
  windows: BudgetWindows;
  budgets: Budgets;
  freezes: Freezes;
  doors: Doors;
  prices: Prices;
}

/** The existing configuration of a home. A repeated `init` prompts for and changes only what is missing. */
export interface CurrentSetup {
  hasPin: boolean;
  hasBot: boolean;
  hasFeeds: boolean;
  machineId: string;
  dailyCapUsd: number | null;
  monthlyCapUsd: number | null;
  /** Agent names, in lower case. */
  agents: string[];
  /** By agent name in lower case. */
  agentDailyCapsUsd: Record<string, number | null>;
  doors: (Door & { hasKey: boolean; hasPrices: boolean })[];
}

export function readCurrentSetup(dependencies: CurrentSetupDependencies): CurrentSetup {
  const { pin, settings, agents, doors, prices } = dependencies;
  const getBaseCapUsd = (scope: Scope, windowName: "daily" | "monthly"): number | null => {
    const { capUsd, topUpUsd } = buildBudgetViews(dependencies, [scope])[0]!.windows[windowName];
    return capUsd === null ? null : capUsd - topUpUsd;
  };
  return {
    hasPin: pin.isSet,
    hasBot: settings.telegram !== undefined,
    hasFeeds: settings.priceFeeds.length > 0,
    machineId: settings.machineId,
    dailyCapUsd: getBaseCapUsd("all", "daily"),
    monthlyCapUsd: getBaseCapUsd("all", "monthly"),
    agentDailyCapsUsd: Object.fromEntries(
      agents.list().map(({ name }) => [name.toLowerCase(), getBaseCapUsd(`agent:${name}`, "daily")]),
    ),
    agents: agents.list().map(({ name }) => name.toLowerCase()),
    doors: doors.list().map((door) => ({
      ...door,
      hasKey: settings.keys.has(getKeyVariableName(door.keyRef)),
      hasPrices: prices.hasAny(door.name),
    })),
  };
}
