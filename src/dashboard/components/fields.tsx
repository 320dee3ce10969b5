import type { ComponentChildren, JSX } from "preact";
import { useId } from "preact/hooks";
import { buildUpdatedHref, navigateTo, updateRoute, useRoute } from "../lib/route";
import { Icon } from "./icon";

interface FieldProps {
  label: string;
  hint?: ComponentChildren;
}

type Attributes<Element extends EventTarget> = Omit<JSX.HTMLAttributes<Element>, "label">;
type ControlAttributes = { id: string; "aria-describedby": string };

function Field({
  label,
  hint,
  children,
}: FieldProps & { children(attributes: ControlAttributes): JSX.Element }): JSX.Element {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, "aria-describedby": `${id}-hint` })}
      <p id={`${id}-hint`} class="hint">
        {hint}
      </p>
    </div>
  );
}

export function TextField({ label, hint, ...attributes }: FieldProps & Attributes<HTMLInputElement>): JSX.Element {
  return (
    <Field label={label} hint={hint}>
      {(control) => <input {...control} {...attributes} />}
    </Field>
  );
}

export function TextAreaField({
  label,
  hint,
  ...attributes
}: FieldProps & Attributes<HTMLTextAreaElement>): JSX.Element {
  return (
    <Field label={label} hint={hint}>
      {(control) => <textarea rows={3} {...control} {...attributes} />}
    </Field>
  );
}

/** `labels` maps each option's value to its label. */
export function Options({
  labels,
  initialValue,
}: {
  labels: Record<string, string>;
  initialValue?: string;
}): JSX.Element {
  return (
    <>
      {Object.entries(labels).map(([value, label]) => (
        <option key={value} value={value} {...{ defaultSelected: value === initialValue }}>
          {label}
        </option>
      ))}
    </>
  );
}

export function SelectField({
  label,
  hint,
  name,
  ...options
}: FieldProps & { name: string } & Parameters<typeof Options>[0]): JSX.Element {
  return (
    <Field label={label} hint={hint}>
      {(control) => (
        <select name={name} {...control}>
          <Options {...options} />
        </select>
      )}
    </Field>
  );
}

export function CheckboxField({
  label,
  hint,
  name,
  defaultChecked,
}: FieldProps & { name: string; defaultChecked?: boolean }): JSX.Element {
  return (
    <label class="checkbox-field">
      <input type="checkbox" name={name} defaultChecked={defaultChecked} />
      <span>
        {label}
        <span class="hint">{hint}</span>
      </span>
    </label>
  );
}

interface ToolbarSelectProps {
  label: string;
  labels: Record<string, string>;
  value: string;
  onChange(value: string): void;
}

export function ToolbarSelect({ label, labels, value, onChange }: ToolbarSelectProps): JSX.Element {
  const id = useId();
  return (
    <div class="toolbar-field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={({ currentTarget }) => onChange(currentTarget.value)}>
        <Options labels={labels} />
      </select>
    </div>
  );
}

/** Sets one parameter of the route. The first option is its default. */
export function ParameterSelect({
  name,
  label,
  labels,
}: {
  name: string;
  label: string;
  labels: Record<string, string>;
}): JSX.Element {
  const value = useRoute().parameters[name] ?? Object.keys(labels)[0]!;
  return (
    <ToolbarSelect
      label={label}
      labels={{ ...labels, [value]: labels[value] ?? value }}
      value={value}
      onChange={(newValue) => updateRoute({ [name]: newValue || undefined })}
    />
  );
}

function SearchInput({ label, ...attributes }: FieldProps & Attributes<HTMLInputElement>): JSX.Element {
  return (
    <div class="search-field">
      <Icon name="search" />
      <input type="search" aria-label={label} placeholder={label} {...attributes} />
    </div>
  );
}

/** Sets the route's `search` on each keystroke. */
export function SearchField({ label }: { label: string }): JSX.Element {
  const { search = "" } = useRoute().parameters;
  const setSearch = (text: string): void =>
    navigateTo(buildUpdatedHref({ search: text || undefined }), { replacesHistoryEntry: true });
  return <SearchInput label={label} value={search} onInput={({ currentTarget }) => setSearch(currentTarget.value)} />;
}

/** Sets the route's `agent` on Enter, because the API matches only a whole name. */
export function AgentFilterField(): JSX.Element {
  const { agent } = useRoute().parameters;
  return (
    <SearchInput
      key={agent}
      label="Agent's name"
      defaultValue={agent}
      onChange={({ currentTarget }) => updateRoute({ agent: currentTarget.value.trim() || undefined })}
    />
  );
}
