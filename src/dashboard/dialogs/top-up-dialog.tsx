import type { JSX } from "preact";
import { parseUsdInput } from "../../lib/usd-input";
import { Button } from "../components/button";
import { FormDialog, showDialog } from "../components/dialog";
import { TextField } from "../components/fields";
import { splitScope } from "../lib/budgets";
import { readText } from "../lib/form-values";
import { requestPlan } from "./plan-dialog";

function TopUpDialog({ scope }: { scope: string }): JSX.Element {
  const submitForm = (form: FormData): Promise<void> =>
    requestPlan("Confirm top-up", {
      action: "top-up",
      scope,
      amountUsd: parseUsdInput(readText(form, "amount"), "Amount"),
    });
  return (
    <FormDialog title={`Top up: ${splitScope(scope).name}`} submitLabel="Review plan" onSubmit={submitForm}>
      <TextField
        label="Amount"
        name="amount"
        inputMode="decimal"
        placeholder="$5.00"
        required
        hint="Each cap that has less left is raised until this much is left, for its current window only."
      />
    </FormDialog>
  );
}

export function TopUpButton({ scope, variant }: { scope: string; variant: string }): JSX.Element {
  return (
    <Button variant={variant} label={`Top up ${scope}`} onClick={() => showDialog(<TopUpDialog scope={scope} />)}>
      Top up
    </Button>
  );
}
