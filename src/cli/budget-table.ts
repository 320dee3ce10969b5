import type { BudgetView, WindowView } from "../contracts/budgets";
import { formatUsd } from "../lib/money";
import { colour } from "./output";
import { formatTable } from "./table";

function formatWindowCell({ capUsd, committedUsd, untracked }: WindowView): string {
  if (untracked) return capUsd === null ? "" : `${formatUsd(capUsd)} each`;
  if (capUsd === null) return colour.dim(formatUsd(committedUsd));
  const applyColour = committedUsd >= capUsd ? colour.red : committedUsd >= 0.8 * capUsd ? colour.yellow : String;
  return applyColour(`${formatUsd(committedUsd)} of ${formatUsd(capUsd)}`);
}

/** Committed spend for each scope and window, with the cap if one is set. */
export function formatBudgetTable(budgets: BudgetView[]): string {
  return formatTable(
    ["Scope", ">Hour", ">Day", ">Week", ">Month", ">Lifetime", ">Held", ""],
    budgets.map(({ scope, windows, heldUsd, frozen }) => [
      scope,
      ...[windows.hourly, windows.daily, windows.weekly, windows.monthly, windows.lifetime].map(formatWindowCell),
      formatUsd(heldUsd),
      frozen ? colour.cyan("frozen") : "",
    ]),
  );
}
