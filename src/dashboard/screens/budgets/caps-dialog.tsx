import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { BudgetView } from "../../../contracts/budgets";
import { parseUsdInput } from "../../../lib/usd-input";
import { FormDialog, showDialog } from "../../components/dialog";
import { TextField } from "../../components/fields";
import { requestPlan } from "../../dialogs/plan-dialog";
import { getErrorMessage, spendClient } from "../../lib/api";
import { splitScope, WINDOW_NAMES, type WindowName } from "../../lib/budgets";
import { useDebouncedValue } from "../../lib/debounced-value";
import { formatUsdInput, readText, readUsd } from "../../lib/form-values";
import { formatAmount, formatLabel } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";

const getCapLabel = (windowName: WindowName): string => `${formatLabel(windowName)} cap`;

/** The cap without the current window's top-up. */
function formatConfiguredCap({ windows }: BudgetView, windowName: WindowName): string {
  const { capUsd, topUpUsd } = windows[windowName];
  return formatUsdInput(capUsd === null ? null : capUsd - topUpUsd);
}

async function describeCapHistory(budget: BudgetView, windowName: WindowName, text: string): Promise<string> {
  const { committedUsd, untracked } = budget.windows[windowName];
  if (text.trim() === "") return untracked ? "" : `${formatAmount(committedUsd)} spent so far`;
  const capUsd = parseUsdInput(text, getCapLabel(windowName));
  const { reachedDayCount, dayCount, peakUsd } = await spendClient.previewCap({
    scope: budget.scope,
    window: windowName,
    capUsd,
  });
  return `It would have been reached on ${reachedDayCount || "none"} of the last ${dayCount} days. The peak was ${formatAmount(peakUsd)}.`;
}

function CapField({ budget, windowName }: { budget: BudgetView; windowName: WindowName }): JSX.Element {
  const [text, setText] = useState(formatConfiguredCap(budget, windowName));
  const previewedText = useDebouncedValue(text);
  const { result, error } = useQuery(
    () => describeCapHistory(budget, windowName, previewedText),
    previewedText,
    POLL_INTERVAL_MS.never,
  );
  return (
    <TextField
      label={getCapLabel(windowName)}
      name={windowName}
      inputMode="decimal"
      placeholder="No cap"
      value={text}
      onInput={({ currentTarget }) => setText(currentTarget.value)}
      hint={<span aria-live="polite">{error === undefined ? result ?? "…" : getErrorMessage(error)}</span>}
    />
  );
}

function CapsDialog({ budget }: { budget: BudgetView }): JSX.Element {
  async function submitForm(form: FormData): Promise<void> {
    const changes = WINDOW_NAMES.filter((name) => readText(form, name) !== formatConfiguredCap(budget, name)).map(
      (name) => [`${name}CapUsd`, readUsd(form, name, getCapLabel(name))],
    );
    if (changes.length > 0)
      await requestPlan("Confirm caps", { action: "caps-adjust", scope: budget.scope, ...Object.fromEntries(changes) });
  }
  return (
    <FormDialog title={`Edit caps: ${splitScope(budget.scope).name}`} submitLabel="Review plan" onSubmit={submitForm}>
      <div class="cap-fields">
        {WINDOW_NAMES.map((windowName) => (
          <CapField key={windowName} budget={budget} windowName={windowName} />
        ))}
      </div>
    </FormDialog>
  );
}

/** Reads the budget again, so that the form starts from its current caps. */
export async function showCapsDialog(scope: string): Promise<void> {
  const [budget] = await spendClient.caps(scope);
  showDialog(<CapsDialog budget={budget!} />);
}

export function ScopeDialog(): JSX.Element {
  return (
    <FormDialog title="Add a cap" submitLabel="Continue" onSubmit={(form) => showCapsDialog(readText(form, "scope"))}>
      <TextField
        label="Scope"
        name="scope"
        required
        placeholder="tag:customer=acme"
        hint="all, agent:NAME, key:NAME, flow:ID, tag:KEY=VALUE, or tag:KEY=* for a cap on each value."
      />
    </FormDialog>
  );
}
