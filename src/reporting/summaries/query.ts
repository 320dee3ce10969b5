import { type Dimension, findTagKey, type Grain, type Grouping } from "../../contracts/summaries";
import type { TagEntry } from "../../contracts/tags";

/** The start of the year 10000: later than any call, and still a valid date. */
export const END_OF_TIME = 253_402_300_800_000;

/** In Unix milliseconds. `from` is inclusive and `to` is exclusive. */
export interface TimeRange {
  from: number;
  to: number;
}

/** A call must match every field. An empty key, flow or tag value matches the calls that have none. */
export interface CallFilter extends Partial<Record<Dimension, string>> {
  tag?: readonly TagEntry[];
}

export interface Groupings {
  by?: Grouping;
  thenBy?: Grouping;
}

/** The calls that a report covers, and how it groups them. */
export interface ReportQuery extends TimeRange, Groupings {
  timeZone: string;
  grain: Grain;
  filter?: CallFilter;
  /** If set, only the goals of this controller's flows are shown. */
  controllerId?: string;
}

export interface GroupQuery extends Groupings {
  /** In ascending order, and not overlapping. No booked call may have been admitted in a gap between two of them. */
  ranges: TimeRange[];
  filter?: CallFilter;
}

export const getWholeRange = (ranges: TimeRange[]): TimeRange => ({
  from: ranges[0]?.from ?? 0,
  to: ranges.at(-1)?.to ?? 0,
});

export const isCaseSensitive = (grouping?: Grouping): boolean =>
  grouping === undefined || grouping === "flow" || findTagKey(grouping) !== undefined;

export const usesFlows = ({ by, thenBy, filter }: Omit<GroupQuery, "ranges">): boolean =>
  by === "flow" || thenBy === "flow" || filter?.flow !== undefined;

export const hasFilter = (filter: CallFilter = {}): boolean =>
  Object.values(filter).some((value) => value !== undefined);
