import type { JSX } from "preact";
import { useDashboard } from "../lib/context";
import { formatDateTime, formatLocalTime, formatRelativeTime } from "../lib/format";

/** A time in the worker's time zone. `at` is Unix milliseconds or ISO 8601. */
export function Time({ at, isRelative }: { at: number | string; isRelative?: boolean }): JSX.Element {
  const { now, timezone } = useDashboard().status;
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={`${formatLocalTime(date.getTime(), timezone)} (${timezone})`}>
      {isRelative ? formatRelativeTime(date.getTime(), now) : formatDateTime(date.getTime(), now, timezone)}
    </time>
  );
}
