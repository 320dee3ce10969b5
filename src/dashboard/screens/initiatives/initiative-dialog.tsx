import type { JSX } from "preact";
import { useState } from "preact/hooks";
import {
  type Initiative,
  INITIATIVE_STATUSES,
  type InitiativePatch,
  type InitiativeStatus,
  type Phase,
  PHASE_STATUSES,
  type PhaseStatus,
} from "../../../contracts/initiatives/initiative";
import { Button } from "../../components/button";
import { FormDialog } from "../../components/dialog";
import { CheckboxField, Options, SelectField, TextAreaField, TextField } from "../../components/fields";
import { showSuccess } from "../../components/toast";
import { initiativesClient } from "../../lib/api";
import { readList, readText } from "../../lib/form-values";
import { formatLabel } from "../../lib/format";

type PhaseDraft = Pick<Phase, "id" | "name" | "status" | "summary">;

const MAX_ID_LENGTH = 63;

const buildLabels = (values: readonly string[]): Record<string, string> =>
  Object.fromEntries(values.map((value) => [value, formatLabel(value)]));

const convertToId = (text: string): string =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{M}/gu, "")
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, MAX_ID_LENGTH)
    .replace(/^-|-$/g, "");

const createPhaseDraft = (): PhaseDraft => ({ id: crypto.randomUUID().slice(0, 8), name: "", status: "pending" });

function PhaseEditor({
  phases,
  onChange,
}: {
  phases: PhaseDraft[];
  onChange(phases: PhaseDraft[]): void;
}): JSX.Element {
  return (
    <fieldset class="phase-editor">
      <legend>Phases</legend>
      {phases.map((phase, index) => {
        const updatePhase = (changes: Partial<PhaseDraft>): void =>
          onChange(phases.with(index, { ...phase, ...changes }));
        const label = `phase ${index + 1}`;
        return (
          <div key={phase.id} class="phase-row">
            <input
              aria-label={`Name of ${label}`}
              required
              value={phase.name}
              onInput={({ currentTarget }) => updatePhase({ name: currentTarget.value })}
            />
            <select
              aria-label={`Status of ${label}`}
              value={phase.status}
              onChange={({ currentTarget }) => updatePhase({ status: currentTarget.value as PhaseStatus })}
            >
              <Options labels={buildLabels(PHASE_STATUSES)} />
            </select>
            {index > 0 ? (
              <Button
                variant="quiet small"
                icon="up"
                label={`Move ${label} up`}
                onClick={() => onChange(phases.toSpliced(index - 1, 2, phase, phases[index - 1]!))}
              />
            ) : (
              <span />
            )}
            {phases.length > 1 && (
              <Button
                variant="quiet small"
                icon="close"
                label={`Remove ${label}`}
                onClick={() => onChange(phases.toSpliced(index, 1))}
              />
            )}
          </div>
        );
      })}
      <Button variant="quiet small" icon="plus" onClick={() => onChange([...phases, createPhaseDraft()])}>
        Add phase
      </Button>
    </fieldset>
  );
}

/** The editable fields of `initiative`, in the form that `readFields` returns. */
function getInitialFields(
  initiative: Initiative | undefined,
): Required<Omit<InitiativePatch, "links" | "phases">> & { phases: PhaseDraft[] } {
  return {
    title: initiative?.title ?? "",
    description: initiative?.description.trim() ?? "",
    status: initiative?.status ?? "active",
    phases: initiative?.phases.map(({ id, name, status, summary }) => ({ id, name, status, summary })) ?? [
      createPhaseDraft(),
    ],
    blockers: initiative?.blockers ?? [],
    needsUser: initiative?.needsUser ?? false,
    needsUserReason: initiative?.needsUserReason ?? null,
    owner: initiative?.owner ?? null,
    nextCheckAt: initiative?.nextCheckAt?.slice(0, 10) ?? null,
  };
}

function readFields(form: FormData, phases: PhaseDraft[]): ReturnType<typeof getInitialFields> {
  return {
    title: readText(form, "title"),
    description: readText(form, "description"),
    status: (readText(form, "status") || "active") as InitiativeStatus,
    phases,
    blockers: readList(form, "blockers", /\n/),
    needsUser: form.has("needsUser"),
    needsUserReason: readText(form, "needsUserReason") || null,
    owner: readText(form, "owner") || null,
    nextCheckAt: readText(form, "nextCheckAt") || null,
  };
}

/** Creates an initiative, or edits `initiative`. */
export function InitiativeDialog({ initiative }: { initiative?: Initiative }): JSX.Element {
  const [initialFields] = useState(() => getInitialFields(initiative));
  const [phases, setPhases] = useState(initialFields.phases);

  async function saveInitiative(form: FormData): Promise<void> {
    const fields = readFields(form, phases);
    if (initiative) {
      // Sending only the edited fields keeps what an agent has changed since the dialog opened.
      const changes = Object.entries(fields).filter(
        ([name, value]) => JSON.stringify(value) !== JSON.stringify(initialFields[name as keyof typeof fields]),
      );
      await initiativesClient.update(initiative.id, Object.fromEntries(changes));
    } else {
      await initiativesClient.create({ ...fields, id: readText(form, "id") || convertToId(fields.title) });
    }
    showSuccess("The initiative is saved.");
  }

  return (
    <FormDialog title={initiative ? "Edit initiative" : "New initiative"} submitLabel="Save" onSubmit={saveInitiative}>
      <TextField label="Title" name="title" required defaultValue={initialFields.title} />
      <TextAreaField label="Description" name="description" rows={2} defaultValue={initialFields.description} />
      <PhaseEditor phases={phases} onChange={setPhases} />
      <TextAreaField
        label="Blockers"
        name="blockers"
        rows={2}
        defaultValue={initialFields.blockers.join("\n")}
        hint="One on each line."
      />
      <CheckboxField label="It needs a decision" name="needsUser" defaultChecked={initialFields.needsUser} />
      <TextField label="What to decide" name="needsUserReason" defaultValue={initialFields.needsUserReason ?? ""} />
      <TextField
        label="Owner"
        name="owner"
        defaultValue={initialFields.owner ?? ""}
        hint="An agent that may read and update it."
      />
      <div class="field-row">
        <TextField label="Next check" name="nextCheckAt" type="date" defaultValue={initialFields.nextCheckAt ?? ""} />
        {initiative ? (
          <SelectField
            label="Status"
            name="status"
            labels={buildLabels(INITIATIVE_STATUSES)}
            initialValue={initiative.status}
          />
        ) : (
          <TextField label="Id" name="id" placeholder="From the title" />
        )}
      </div>
    </FormDialog>
  );
}
