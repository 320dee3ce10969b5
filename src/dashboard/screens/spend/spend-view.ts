import { PERIOD_TITLES } from "../../../contracts/period-titles";
import type { CallSelectionInput, Grain, Grouping } from "../../../contracts/summaries";
import { DAY_MS } from "../../../lib/time-units";
import { selectOption } from "../../components/layout";
import { useDashboard } from "../../lib/context";
import { addDays, formatLocalDate } from "../../lib/format";
import { type RouteParameters, useRoute } from "../../lib/route";

export const PERIOD_LABELS = { "30-days": "Last 30 days", ...PERIOD_TITLES };

export const DIMENSION_LABELS = { agent: "Agent", model: "Model", door: "Door", key: "Key", flow: "Flow" };

const GRAIN_BY_PERIOD: Record<string, Grain> = { today: "hour", yesterday: "hour", year: "month", all: "month" };
const MAX_DAILY_BAR_COUNT = 120;

/** What the route's parameters select. A filter is a parameter named after its grouping, such as `tag:customer`. */
export interface SpendView {
  period: keyof typeof PERIOD_LABELS | "custom";
  range: Pick<CallSelectionInput, "period" | "from" | "to">;
  filters: [grouping: string, value: string][];
  /** The range and the filters, as the API takes them. */
  selection: CallSelectionInput;
  by: Grouping;
  grain: Grain;
}

export const isTagGrouping = (grouping: string): boolean => grouping.startsWith("tag:");

export const getGroupingLabel = (grouping: string): string =>
  DIMENSION_LABELS[grouping as keyof typeof DIMENSION_LABELS] ?? grouping.replace("tag:", "Tag ");

function getCustomGrain({ from, to }: RouteParameters, today: string): Grain {
  if (from && from === to && from.length < today.length) return from.length > 4 ? "day" : "month";
  const dayCount = (Date.parse(to ?? today) - Date.parse(from ?? "")) / DAY_MS;
  return dayCount < 1 ? "hour" : dayCount < MAX_DAILY_BAR_COUNT ? "day" : "month";
}

export function useSpendView(): SpendView {
  const { parameters } = useRoute();
  const { now, timezone } = useDashboard().status;
  const { from, to, by = "agent" } = parameters;
  const today = formatLocalDate(now, timezone);
  const period = from || to ? "custom" : selectOption(PERIOD_LABELS, parameters.period);
  const range =
    period === "custom" ? { from, to } : period === "30-days" ? { from: addDays(today, -29), to: today } : { period };
  const filters = Object.entries(parameters).filter(
    ([name]) => Object.hasOwn(DIMENSION_LABELS, name) || isTagGrouping(name),
  ) as SpendView["filters"];
  const tagFilters = filters
    .filter(([name]) => isTagGrouping(name))
    .map(([name, value]) => `${name.slice("tag:".length)}=${value}`);
  return {
    period,
    range,
    filters,
    selection: { ...range, ...Object.fromEntries(filters.filter(([name]) => !isTagGrouping(name))), tag: tagFilters },
    by: by as Grouping,
    grain: period === "custom" ? getCustomGrain(parameters, today) : GRAIN_BY_PERIOD[period] ?? "day",
  };
}

/** Filters by one row, and groups by agent or model. Once both are filtered, it lists the single calls. */
export function getDrillDownChanges({ by, filters }: SpendView, name: string | null): RouteParameters {
  const filteredGroupings = [by, ...filters.map(([grouping]) => grouping)];
  const nextGrouping = ["agent", "model"].find((grouping) => !filteredGroupings.includes(grouping));
  return { [by]: name ?? "", search: undefined, ...(nextGrouping ? { by: nextGrouping } : { tab: "calls" }) };
}
