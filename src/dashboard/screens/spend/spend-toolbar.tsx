import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../../components/button";
import { FormDialog, showDialog } from "../../components/dialog";
import { SelectField, TextField, ToolbarSelect } from "../../components/fields";
import { Icon } from "../../components/icon";
import { Time } from "../../components/time";
import { spendClient } from "../../lib/api";
import { useDashboard } from "../../lib/context";
import { readText } from "../../lib/form-values";
import { addDays, formatLocalDate } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildUpdatedHref, updateRoute } from "../../lib/route";
import { DIMENSION_LABELS, getGroupingLabel, isTagGrouping, PERIOD_LABELS, type SpendView } from "./spend-view";

const OTHER_TAG_OPTION = "other-tag";
const DATE_PATTERN = /^\d{4}-\d\d-\d\d$/;

const toTagGrouping = (key: string): string => `tag:${key.toLowerCase()}`;

function TagGroupingDialog(): JSX.Element {
  return (
    <FormDialog
      title="Group by a tag"
      submitLabel="Group"
      onSubmit={async (form) => updateRoute({ by: toTagGrouping(readText(form, "key")) })}
    >
      <TextField label="Tag key" name="key" placeholder="customer" required />
    </FormDialog>
  );
}

function FilterDialog({ labels, by }: { labels: Record<string, string>; by: string }): JSX.Element {
  return (
    <FormDialog
      title="Add a filter"
      submitLabel="Filter"
      onSubmit={async (form) => updateRoute({ [readText(form, "grouping")]: readText(form, "value") })}
    >
      <SelectField label="Field" name="grouping" labels={labels} initialValue={by} />
      <TextField label="Value" name="value" required hint="The whole name, or a flow's id." />
    </FormDialog>
  );
}

function DateField({ name, label, value = "" }: { name: string; label: string; value?: string }): JSX.Element {
  const inputRef = useRef<HTMLInputElement>(null);
  // A controlled input would discard a partly typed date at each poll.
  useLayoutEffect(() => {
    if (inputRef.current!.value !== value) inputRef.current!.value = value;
  }, [value]);
  return (
    <label class="toolbar-field">
      <span>{label}</span>
      <input
        type="date"
        min="2000-01-01"
        ref={inputRef}
        onChange={({ currentTarget }) =>
          currentTarget.value && currentTarget.validity.valid && updateRoute({ [name]: currentTarget.value })
        }
      />
    </label>
  );
}

function RangeFields({ view: { period, range } }: { view: SpendView }): JSX.Element {
  const { now, timezone } = useDashboard().status;
  const today = formatLocalDate(now, timezone);
  const [from, to] = [range.from, range.to] as (string | undefined)[];
  const selectPeriod = (value: string): void =>
    updateRoute(
      value === "custom"
        ? { period: undefined, from: addDays(today, -6), to: today }
        : { period: value, from: undefined, to: undefined },
    );
  const isDateRange = [from, to].every((bound) => bound === undefined || DATE_PATTERN.test(bound));
  return (
    <>
      <ToolbarSelect
        label="Range"
        labels={{ ...PERIOD_LABELS, custom: "Custom" }}
        value={period}
        onChange={selectPeriod}
      />
      {period === "custom" &&
        isDateRange && [
          <DateField key="from" name="from" label="From" value={from} />,
          <DateField key="to" name="to" label="To" value={to} />,
        ]}
      {!isDateRange && (
        <span class="muted">
          {[...new Set([from, to])].map((bound = "…", index) => [
            index > 0 && " to ",
            bound.includes("T") && Date.parse(bound) ? <Time at={bound} /> : bound,
          ])}
        </span>
      )}
    </>
  );
}

export function SpendToolbar({ view, hasGrouping }: { view: SpendView; hasGrouping: boolean }): JSX.Element {
  // The API has no list of tag keys, so the latest calls suggest them.
  const { result: latestCalls = [] } = useQuery(() => spendClient.calls({ limit: 100 }), null, POLL_INTERVAL_MS.never);
  const tagGroupings = [...latestCalls.flatMap(({ tags }) => Object.keys(tags).map(toTagGrouping)), view.by]
    .filter(isTagGrouping)
    .sort();
  const labels = {
    ...DIMENSION_LABELS,
    ...Object.fromEntries(tagGroupings.map((grouping) => [grouping, getGroupingLabel(grouping)])),
  };
  return (
    <div class="toolbar">
      <RangeFields view={view} />
      {hasGrouping && (
        <ToolbarSelect
          label="Group by"
          labels={{ ...labels, [OTHER_TAG_OPTION]: "Another tag…" }}
          value={view.by}
          onChange={(by) => {
            updateRoute({ by: by === OTHER_TAG_OPTION ? view.by : by, search: undefined });
            if (by === OTHER_TAG_OPTION) showDialog(<TagGroupingDialog />);
          }}
        />
      )}
      {view.filters.map(([grouping, value]) => (
        <a
          key={grouping}
          class="filter-chip"
          href={buildUpdatedHref({ [grouping]: undefined })}
          aria-label={`Remove the filter ${getGroupingLabel(grouping)} ${value || "none"}`}
        >
          {getGroupingLabel(grouping)} <bdi class="strong truncated">{value || "none"}</bdi>
          <Icon name="close" />
        </a>
      ))}
      <Button variant="quiet" icon="plus" onClick={() => showDialog(<FilterDialog labels={labels} by={view.by} />)}>
        Filter
      </Button>
    </div>
  );
}
