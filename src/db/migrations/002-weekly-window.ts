import type { Database } from "better-sqlite3";

interface StoredWindow {
  name: string;
  serial: number;
  firstCallId: number;
  startsAt: number;
  resetsAt: number | null;
}

const INSERT_WEEKLY_TOTALS_SQL = `
WITH sums AS (
  SELECT agent, key_ref, flow_id, coalesce(sum(cost_nanos), 0) AS booked_nanos,
    sum(CASE WHEN bookings.id IS NULL THEN hold_nanos ELSE 0 END) AS held_nanos
  FROM calls LEFT JOIN bookings ON call_id = calls.id
  WHERE calls.id >= ? AND key_ref IS NOT NULL GROUP BY +agent, key_ref, flow_id
)
INSERT INTO totals SELECT scopes.value, 'weekly', 1, sum(booked_nanos), sum(held_nanos)
FROM sums, json_each(json_array('all', 'key:' || key_ref, 'agent:' || agent, 'flow:' || flow_id)) AS scopes
WHERE scopes.value IS NOT NULL GROUP BY scopes.value`;

/** The week that contains the stored day of a format 1 calendar, whose windows are hourly, daily, monthly and lifetime. */
export function buildWeeklyWindow(db: Database, zone: string, dailyWindow: StoredWindow): StoredWindow {
  // `purser freeze` loads this module, and must start quickly.
  // eslint-disable-next-line @typescript-eslint/no-var-requires
  const { DateTime } = require("luxon") as typeof import("luxon");
  const start = DateTime.fromMillis(dailyWindow.resetsAt! - 1, { zone }).startOf("week");
  const firstId = db.prepare("SELECT min(id) FROM calls WHERE admitted_at >= ?").pluck().get(start.toMillis());
  return {
    name: "weekly",
    serial: 1,
    firstCallId: Math.min(Number(firstId ?? Infinity), dailyWindow.firstCallId),
    startsAt: start.toMillis(),
    resetsAt: start.plus({ week: 1 }).startOf("week").toMillis(),
  };
}

/** The part of format 2 that SQL cannot express, since the start of a week depends on the rules of a time zone. */
export function addWeeklyWindow(db: Database): void {
  const json = db.prepare("SELECT json FROM stored_values WHERE name = 'calendar'").pluck().get() as string | undefined;
  if (json === undefined) return;
  const calendar = JSON.parse(json) as { zone: string; windows: StoredWindow[] };
  const weeklyWindow = buildWeeklyWindow(db, calendar.zone, calendar.windows[1]!);
  calendar.windows.splice(2, 0, weeklyWindow);
  db.prepare("UPDATE stored_values SET json = ? WHERE name = 'calendar'").run(JSON.stringify(calendar));
  db.prepare(INSERT_WEEKLY_TOTALS_SQL).run(weeklyWindow.firstCallId);
}
