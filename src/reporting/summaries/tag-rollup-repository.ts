import { sql } from "kysely";
import type { Database } from "../../db/database";
import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import type { TimeRange } from "./query";
import {
  buildBookingsSource,
  buildMeasureList,
  buildValuesTable,
  type IdRange,
  MEASURE_COLUMNS,
  MEASURE_NAMES,
  MEASURE_SUMS,
  QUARTER_START,
  selectRows,
  type SqlFragment,
} from "./rollup-repository";

/** Consecutive rows of `tag_rollups`, which are written in one transaction. */
export interface TagSegment {
  bounds: Tables["tagSegments"];
  /** An array of rows, each with the values of `ROW_COLUMNS`. A string is much cheaper to pass between processes. */
  rowsJson: string;
}

// Bounds the delay of a queued admission to a few milliseconds.
const SEGMENT_ROW_COUNT = 1000;

const ROW_COLUMNS = `segment_id, row_index, tag_key, tag_value, starts_at, door, model_id, agent, key_ref,
  ${MEASURE_NAMES.join()}, first_call_id, last_call_id, max_cost_nanos`;

/** A table with the `key` and `value` of each tag of `calls`. */
export const buildTagEntries = ({ dialect }: Database): SqlFragment =>
  dialect === "sqlite" ? sql`json_each(calls.tags) AS entries` : sql`json_each_text(calls.tags::json) AS entries`;

/** The UTC months that overlap a range. */
export function listUtcMonths({ from, to }: TimeRange): TimeRange[] {
  const date = new Date(from);
  const getMonthStart = (offset: number): number => Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + offset);
  const months: TimeRange[] = [];
  for (let offset = 0; getMonthStart(offset) < to; offset++)
    months.push({ from: getMonthStart(offset), to: getMonthStart(offset + 1) });
  return months;
}

/** `pendingIds` are the bookings that no listed segment includes. */
export async function getTagCursor(database: Database): Promise<{ pendingIds: IdRange; mergedSegmentId: number }> {
  const query = sql`
    SELECT booking_id + 1 AS first_id, coalesce((SELECT max(id) FROM bookings), 0) AS last_id, merged_segment_id
    FROM tag_cursor`;
  const { mergedSegmentId, ...pendingIds } = (
    await selectRows<IdRange & { mergedSegmentId: number }>(database, query)
  )[0]!;
  return { pendingIds, mergedSegmentId };
}

export const getResidentTagCursor = ({ tables }: Queryable): Tables["tagCursor"] => tables.tagCursor.find(1)!;

export const getLastSegmentId = ({ tables }: Queryable): number => tables.tagSegments.lastId;

export async function hasTaggedBooking(database: Database, bookingIds: IdRange): Promise<boolean> {
  const query = sql`SELECT 1 AS found ${buildBookingsSource(bookingIds)} AND tags IS NOT NULL LIMIT 1`;
  return (await selectRows(database, query)).length > 0;
}

/** Aggregates and sorts the tags of `bookingIds`. It is slow, so it runs in the task process. */
export async function buildTagSegments(
  database: Database,
  { firstId, lastId }: IdRange,
  firstSegmentId: number,
): Promise<TagSegment[]> {
  const rows = await selectRows<{ startsAt: number }>(
    database,
    sql`
      WITH tagged AS MATERIALIZED (
        SELECT entries.key AS tag_key, entries.value AS tag_value, ${QUARTER_START} AS starts_at, door, model_id, agent,
          coalesce(key_ref, '') AS key_ref,
          ${buildMeasureList((column, bookingExpression) => `sum(${bookingExpression}) AS ${column}`)},
          min(call_id) AS first_call_id, max(call_id) AS last_call_id, max(cost_nanos) AS max_cost_nanos
        FROM bookings CROSS JOIN calls CROSS JOIN ${buildTagEntries(database)}
        WHERE bookings.id BETWEEN ${firstId} AND ${lastId} AND calls.id = call_id GROUP BY 1, 2, 3, 4, 5, 6, 7
      )
      SELECT * FROM tagged
      UNION ALL
      SELECT tag_key, '', starts_at, door, model_id, agent, key_ref, ${buildMeasureList((column) => `-sum(${column})`)},
        0, 0, 0
      FROM tagged GROUP BY 1, 3, 4, 5, 6, 7
      ORDER BY 1, 2`,
  );
  const toJsonValue = (value: unknown): unknown =>
    typeof value !== "bigint" ? value : Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return Array.from({ length: Math.ceil(rows.length / SEGMENT_ROW_COUNT) }, (_, index) => {
    const id = firstSegmentId + index;
    const segmentRows = rows.slice(index * SEGMENT_ROW_COUNT, (index + 1) * SEGMENT_ROW_COUNT);
    const times = segmentRows.map(({ startsAt }) => startsAt);
    return {
      bounds: { id, firstStartsAt: Math.min(...times), lastStartsAt: Math.max(...times) },
      rowsJson: JSON.stringify(
        segmentRows.map((row, rowIndex) => [id, rowIndex, ...Object.values(row).map(toJsonValue)]),
      ),
    };
  });
}

/** Reports ignore the rows until `publishTagSegments`. It replaces those of an interrupted batch. */
export function insertTagSegment(transaction: Transaction, { bounds, rowsJson }: TagSegment): void {
  transaction.execute("tagRollups", { sql: "DELETE FROM tag_rollups WHERE segment_id >= ?", parameters: [bounds.id] });
  const rows = JSON.parse(rowsJson) as unknown[][];
  transaction.execute("tagRollups", { head: `INSERT INTO tag_rollups (${ROW_COLUMNS})`, rows, tail: "" });
}

export function publishTagSegments(transaction: Transaction, segments: TagSegment[], lastBookingId: number): void {
  for (const { bounds } of segments)
    transaction.put("tagSegments", { ...bounds, id: transaction.allocateId("tagSegments") });
  transaction.put("tagCursor", { ...getResidentTagCursor(transaction), bookingId: lastBookingId });
}

/** Adds the oldest listed segment that `tag_months` lacks to that table. */
export function mergeNextTagSegment(transaction: Transaction, database: Database): void {
  const cursor = getResidentTagCursor(transaction);
  const segment = transaction.tables.tagSegments.find(cursor.mergedSegmentId + 1);
  if (!segment) return;
  const months = listUtcMonths({ from: segment.firstStartsAt, to: segment.lastStartsAt + 1 });
  const monthRows = months.map(({ from, to }) => [from, to]);
  const statement = sql`
    INSERT INTO tag_months AS stored (starts_at, tag_key, tag_value, ${MEASURE_COLUMNS})
    SELECT month_start, tag_key, tag_value, ${MEASURE_SUMS}
    FROM ${buildValuesTable("months", ["month_start", "month_end"], monthRows)} CROSS JOIN tag_rollups
    WHERE segment_id = ${segment.id} AND starts_at >= month_start AND starts_at < month_end GROUP BY 1, 2, 3
    ON CONFLICT (starts_at, tag_key, tag_value) DO UPDATE SET
      ${buildMeasureList((column) => `${column} = stored.${column} + excluded.${column}`)}`;
  transaction.execute("tagMonths", statement.compile(database));
  transaction.put("tagCursor", { ...cursor, mergedSegmentId: segment.id });
}
