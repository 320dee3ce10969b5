import type { JSX } from "preact";
import type { PriceView } from "../../../contracts/prices";
import { FormDialog } from "../../components/dialog";
import { TextField } from "../../components/fields";
import { requestPlan } from "../../dialogs/plan-dialog";
import { formatUsdInput, readText, readUsd } from "../../lib/form-values";

const RATE_LABELS = { inPerMtok: "Input", cachedInPerMtok: "Cached input", outPerMtok: "Output" };
const RATE_FIELDS = Object.keys(RATE_LABELS) as (keyof typeof RATE_LABELS)[];

/** Sets a model's token rates. Its other rates keep their approved or observed values. */
export function PriceDialog({ door, price }: { door?: string; price?: PriceView }): JSX.Element {
  function submitForm(form: FormData): Promise<void> {
    const rates = Object.fromEntries(
      RATE_FIELDS.map((field) => [field, readUsd(form, field, RATE_LABELS[field]) ?? undefined]),
    );
    const points = [{ modelId: readText(form, "modelId"), ...rates }];
    return requestPlan("Confirm price", { action: "price-set", door: readText(form, "door"), points, keepKnown: true });
  }
  return (
    <FormDialog title="Set a price" submitLabel="Review plan" onSubmit={submitForm}>
      <div class="field-row">
        <TextField label="Model" name="modelId" required defaultValue={price?.modelId} />
        <TextField label="Door" name="door" required defaultValue={door} />
      </div>
      <div class="field-row">
        {RATE_FIELDS.map((field) => (
          <TextField
            key={field}
            label={RATE_LABELS[field]}
            name={field}
            inputMode="decimal"
            required={field !== "cachedInPerMtok"}
            defaultValue={formatUsdInput(price?.[field])}
          />
        ))}
      </div>
      <p class="hint">In dollars per million tokens.</p>
    </FormDialog>
  );
}
