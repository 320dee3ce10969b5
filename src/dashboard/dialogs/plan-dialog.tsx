import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { PlanInput, RenderedPlan } from "../../contracts/plans";
import { Button } from "../components/button";
import { closeDialog, Dialog, FormDialog, showDialog } from "../components/dialog";
import { TextField } from "../components/fields";
import { Notice, TextBlock } from "../components/layout";
import { Time } from "../components/time";
import { showSuccess } from "../components/toast";
import { spendClient } from "../lib/api";

function TokenRow({ agent, token }: { agent: string; token: string }): JSX.Element {
  const [isCopied, setIsCopied] = useState(false);
  return (
    <div class="field-row">
      <TextField
        label={`Token of ${agent}`}
        class="monospace"
        readOnly
        value={token}
        onFocus={({ currentTarget }) => currentTarget.select()}
      />
      <Button
        icon={isCopied ? "check" : "copy"}
        onClick={() => navigator.clipboard.writeText(token).then(() => setIsCopied(true))}
      >
        {isCopied ? "Copied" : "Copy"}
      </Button>
    </div>
  );
}

function TokenDialog({ tokens }: { tokens: Record<string, string> }): JSX.Element {
  return (
    <Dialog title="Copy the token">
      <div class="dialog-body">
        <Notice tone="warning" icon="lock">
          It is shown only once. The agent uses it in place of a provider's API key.
        </Notice>
        {Object.entries(tokens).map(([agent, token]) => (
          <TokenRow key={agent} agent={agent} token={token} />
        ))}
      </div>
      <div class="dialog-footer">
        <Button variant="primary" onClick={closeDialog}>
          Done
        </Button>
      </div>
    </Dialog>
  );
}

function PlanDialog({ title, plan }: { title: string; plan: RenderedPlan }): JSX.Element {
  const [pin, setPin] = useState("");

  async function commitPlan(): Promise<void> {
    setPin("");
    const { tokens = {} } = await spendClient.commit(plan, pin);
    if (Object.keys(tokens).length > 0) showDialog(<TokenDialog tokens={tokens} />);
    else showSuccess("The change is applied.");
  }

  return (
    <FormDialog title={title} submitLabel="Confirm" onSubmit={commitPlan}>
      <p class="muted">
        Nothing changes until you confirm this plan. It expires <Time at={plan.expiresAt} isRelative />.
      </p>
      <TextBlock label="Plan">{plan.summaryText ?? plan.renderedText}</TextBlock>
      {plan.summaryText && (
        <details>
          <summary>Every line of the plan</summary>
          <TextBlock label="Whole plan">{plan.renderedText}</TextBlock>
        </details>
      )}
      <TextField
        label="PIN"
        type="password"
        autocomplete="one-time-code"
        required
        value={pin}
        onInput={({ currentTarget }) => setPin(currentTarget.value)}
      />
    </FormDialog>
  );
}

/** Shows a rendered plan, and commits it with the PIN. Every change that releases money goes through this dialog. */
export const showPlan = (title: string, plan: RenderedPlan): void =>
  showDialog(<PlanDialog key={plan.planId} title={title} plan={plan} />);

export async function requestPlan(title: string, request: PlanInput): Promise<void> {
  showPlan(title, await spendClient.plan(request));
}
