import type { ComponentChildren, JSX } from "preact";
import { buildUpdatedHref } from "../lib/route";
import { Icon, type IconName } from "./icon";

export type Tone = "neutral" | "info" | "success" | "warning" | "danger";

export interface ParentProps {
  children?: ComponentChildren;
}

export function PageHeader({
  title,
  description,
  children,
}: ParentProps & { title: string; description: ComponentChildren }): JSX.Element {
  return (
    <div class="page-header">
      <div>
        <h1>{title}</h1>
        <p class="muted">{description}</p>
      </div>
      <div class="actions">{children}</div>
    </div>
  );
}

interface CardProps extends ParentProps {
  title?: string;
  /** Controls beside the title. */
  actions?: ComponentChildren;
}

export function Card({ title, actions, children }: CardProps): JSX.Element {
  return (
    <section class="card">
      {title && (
        <div class="card-header">
          <h2>{title}</h2>
          <div class="actions">{actions}</div>
        </div>
      )}
      {children}
    </section>
  );
}

export function Stat({
  label,
  value,
  suffix,
  children,
}: ParentProps & { label: string; value: string; suffix?: string }): JSX.Element {
  return (
    <div class="stat" role="group" aria-label={label}>
      <p class="stat-label">{label}</p>
      <p>
        <span class="stat-value">{value}</span> <span class="muted">{suffix}</span>
      </p>
      <div class="stat-details">{children}</div>
    </div>
  );
}

export function Badge({ tone = "neutral", children }: ParentProps & { tone?: Tone }): JSX.Element {
  return <span class={`badge tone-${tone}`}>{children}</span>;
}

export function Notice({
  tone,
  icon = "warning",
  actions,
  children,
}: ParentProps & { tone: Tone; icon?: IconName; actions?: ComponentChildren }): JSX.Element {
  return (
    <div class={`notice tone-${tone}`} role={tone === "danger" ? "alert" : undefined}>
      <Icon name={icon} />
      <div class="notice-text">{children}</div>
      {actions}
    </div>
  );
}

export function EmptyState({
  title,
  icon = "empty",
  children,
}: ParentProps & { title: string; icon?: IconName }): JSX.Element {
  return (
    <div class="empty-state">
      <Icon name={icon} />
      <p class="strong">{title}</p>
      {children && <p class="muted">{children}</p>}
    </div>
  );
}

/** Links that set the route's `tab`, and clear its search. `labels` maps each tab's name to its label. */
export function Tabs({ labels, selected }: { labels: Record<string, string>; selected: string }): JSX.Element {
  return (
    <nav class="tabs" aria-label="Views">
      {Object.entries(labels).map(([tab, label]) => (
        <a
          key={tab}
          href={buildUpdatedHref({ tab, search: undefined })}
          aria-current={tab === selected ? "page" : undefined}
        >
          {label}
        </a>
      ))}
    </nav>
  );
}

/** Returns `value` if it is a key of `options`, and otherwise the first key. */
export function selectOption<Key extends string>(
  options: Partial<Record<Key, unknown>>,
  value: string | undefined,
): Key {
  return (value !== undefined && Object.hasOwn(options, value) ? value : Object.keys(options)[0]) as Key;
}

/** Entries whose value is null or undefined are omitted. */
export function DetailList({ entries }: { entries: Record<string, ComponentChildren> }): JSX.Element {
  return (
    <dl class="detail-list">
      {Object.entries(entries).map(
        ([term, value]) =>
          value != null && (
            <div key={term}>
              <dt>{term}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

/** Preformatted text that the keyboard can scroll. */
export function TextBlock({ label, children }: ParentProps & { label: string }): JSX.Element {
  return (
    <pre class="text-block" tabIndex={0} role="group" aria-label={label}>
      {children}
    </pre>
  );
}
