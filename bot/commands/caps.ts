import type { BudgetView } from "../../src/contracts/budgets";
import type { Store } from "../../src/db/store";
import { formatScope } from "../../src/domain/alerts/templates/operator-terms";
import type { Scopes } from "../../src/domain/auth/scopes";
import { parseCapArguments, parseTopUpArguments, tokenizeCommand } from "../../src/domain/plans/argument-parsers";
import type { BudgetWindows } from "../../src/domain/spend/budget-windows";
import type { Budgets } from "../../src/domain/spend/budgets";
import type { Freezes } from "../../src/domain/spend/freezes";
import { buildBudgetViews } from "../../src/domain/spend/views";
import { formatUsd } from "../../src/lib/money";
import { formatTime } from "../../src/lib/time-zone";
import { joinLines } from "../telegram/formatting";
import type { Command } from "./command";
import { formatWindowUsage } from "./status";

const MAX_LISTED_SCOPES = 60;

export interface CapsCommandDependencies {
  store: Pick<Store, "read">;
  budgets: Budgets;
  freezes: Freezes;
  windows: BudgetWindows;
  scopes: Scopes;
}

function formatBudget({ scope, frozen, heldUsd, windows }: BudgetView, timeZone: string): string {
  const cappedWindows = Object.entries(windows).filter(([, { capUsd }]) => capUsd !== null);
  return joinLines(
    `${formatScope(scope)}${frozen ? " 🧊 frozen" : ""}`,
    ...cappedWindows.map(([name, window]) => {
      const topUpText = window.topUpUsd > 0 ? `, with a top-up of ${formatUsd(window.topUpUsd)}` : "";
      const resetText = window.resetsAt === null ? "" : `, resets ${formatTime(window.resetsAt, timeZone)}`;
      return `  ${name}: ${formatWindowUsage(window)}${topUpText}${resetText}`;
    }),
    cappedWindows.length === 0 &&
      `  no cap of its own${windows.daily.untracked ? "" : `; ${formatUsd(windows.daily.committedUsd)} today`}`,
    heldUsd > 0 && `  held for open calls: ${formatUsd(heldUsd)}`,
  );
}

export function createCapsCommand({ store, budgets, freezes, windows, scopes }: CapsCommandDependencies): Command {
  return {
    name: "caps",
    description: "Every cap, and how much of it is used",
    run: async (argumentText) => {
      const target = tokenizeCommand(argumentText).join(" ");
      const listedScopes = target ? [] : await scopes.listWithTopValues();
      return store.read(() => {
        const selectedScopes = target ? [scopes.resolve(target)] : listedScopes;
        const views = buildBudgetViews({ budgets, freezes, windows }, selectedScopes.slice(0, MAX_LISTED_SCOPES));
        const omittedCount = selectedScopes.length - MAX_LISTED_SCOPES;
        return joinLines(
          ...views.map((view) => formatBudget(view, windows.timeZone)),
          omittedCount > 0 && `…and ${omittedCount} more. /caps NAME shows one.`,
        );
      });
    },
  };
}

export const CAP_COMMAND: Command = {
  name: "cap",
  usage: "[target] daily 10",
  description: "Set a cap (PIN)",
  changesState: true,
  run: (argumentText) => ({ plan: parseCapArguments(argumentText) }),
};

export const TOP_UP_COMMAND: Command = {
  name: "topup",
  usage: "5 [target]",
  description: "Allow that much more spending until the caps reset (PIN)",
  changesState: true,
  run: (argumentText) => ({ plan: parseTopUpArguments(argumentText) }),
};
