import type { JSX } from "preact";
import { buildPath } from "../../../client/base-connection";
import type { AgentView } from "../../../contracts/agents";
import type { PlanStepInput } from "../../../contracts/plans";
import { createValidationError } from "../../../lib/errors";
import { FormDialog } from "../../components/dialog";
import { CheckboxField, SelectField, TextAreaField, TextField } from "../../components/fields";
import { showSuccess } from "../../components/toast";
import { requestPlan } from "../../dialogs/plan-dialog";
import { connection } from "../../lib/api";
import { readList, readText, readUsd } from "../../lib/form-values";

const OVERLAP_LABELS = {
  0: "At once",
  300: "After 5 minutes",
  3600: "After 1 hour",
  86_400: "After 1 day",
  604_800: "After 7 days",
};

function parseTagLine(line: string): [key: string, value: string] {
  const [, key, value] = /^([^=]+)=(.*)$/.exec(line) ?? [];
  if (key === undefined) throw createValidationError("Tags", `expected KEY=VALUE, got "${line}"`);
  return [key.trim(), value!.trim()];
}

/** Adds an agent, or edits `agent`. */
export function AgentDialog({ agent }: { agent?: AgentView }): JSX.Element {
  function submitForm(form: FormData): Promise<void> {
    const name = agent?.name ?? readText(form, "name");
    const allowedModels = readList(form, "allowedModels", /,/);
    const fields = {
      name,
      allowedModels: allowedModels.length > 0 ? allowedModels : null,
      tags: Object.fromEntries(readList(form, "tags", /\n/).map(parseTagLine)),
      topUpWaitSeconds: Number(readText(form, "topUpWaitSeconds")),
      keepOutputLimit: form.has("keepOutputLimit"),
      clampOutput: form.has("clampOutput"),
    };
    if (agent) return requestPlan("Confirm agent's options", { action: "agent-update", ...fields });
    const dailyCapUsd = readUsd(form, "dailyCap", "Daily cap");
    const addStep: PlanStepInput = { action: "agent-add", ...fields };
    return requestPlan(
      "Confirm new agent",
      dailyCapUsd === null
        ? addStep
        : { action: "batch", steps: [addStep, { action: "caps-adjust", scope: `agent:${name}`, dailyCapUsd }] },
    );
  }

  return (
    <FormDialog
      title={agent ? `Edit agent: ${agent.name}` : "Add an agent"}
      submitLabel="Review plan"
      onSubmit={submitForm}
    >
      {!agent && (
        <div class="field-row">
          <TextField label="Name" name="name" required placeholder="researcher" />
          <TextField label="Daily cap" name="dailyCap" inputMode="decimal" placeholder="No cap" />
        </div>
      )}
      <TextField
        label="Allowed models"
        name="allowedModels"
        placeholder="Every model"
        defaultValue={agent?.allowedModels?.join(", ")}
        hint="Separate ids with commas. * matches any text."
      />
      <TextAreaField
        label="Tags"
        name="tags"
        rows={2}
        placeholder="team=growth"
        defaultValue={Object.entries(agent?.tags ?? {})
          .map((entry) => entry.join("="))
          .join("\n")}
        hint="One KEY=VALUE on each line. Each of its calls gets them."
      />
      <TextField
        label="Seconds to wait for a top-up"
        name="topUpWaitSeconds"
        type="number"
        min={0}
        max={240}
        defaultValue={String(agent?.topUpWaitSeconds ?? 0)}
        hint="How long a call at a cap waits before it is refused."
      />
      <CheckboxField
        label="Keep its output limit"
        name="keepOutputLimit"
        defaultChecked={agent?.keepOutputLimit}
        hint="Purser does not lower a call's output limit to fit the budget."
      />
      <CheckboxField
        label="Clamp its output"
        name="clampOutput"
        defaultChecked={agent?.clampOutput}
        hint="Near a cap, Purser lowers the limit as far as 16 tokens."
      />
    </FormDialog>
  );
}

export function RotateDialog({ name }: { name: string }): JSX.Element {
  const submitForm = (form: FormData): Promise<void> =>
    requestPlan("Confirm rotation", {
      action: "agent-rotate",
      name,
      overlapSeconds: Number(readText(form, "overlapSeconds")),
    });
  return (
    <FormDialog title={`Rotate token: ${name}`} submitLabel="Review plan" onSubmit={submitForm}>
      <SelectField
        label="The current token stops working"
        name="overlapSeconds"
        labels={OVERLAP_LABELS}
        hint="The agent keeps its caps and options."
      />
    </FormDialog>
  );
}

export function RevokeDialog({ name }: { name: string }): JSX.Element {
  async function revokeAgent(): Promise<void> {
    await connection.send({ method: "DELETE", path: buildPath`/routing-spend/agents/${name}` });
    showSuccess(`The token of ${name} is revoked.`);
  }
  return (
    <FormDialog title={`Revoke token: ${name}`} submitLabel="Revoke" isDestructive onSubmit={revokeAgent}>
      <p>
        Its token and child tokens stop working at once, and cannot be restored. Its past spend stays in the reports.
      </p>
      <p class="muted">Revoking releases no money, so it takes no PIN.</p>
    </FormDialog>
  );
}
