import { type RawBuilder, sql } from "kysely";
import type { Database } from "../../db/database";
import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../lib/clock";
import type { TimeRange } from "./query";

export type SqlFragment = RawBuilder<unknown>;

/** Both bounds are inclusive. It is empty if `firstId` is greater than `lastId`. */
export interface IdRange {
  firstId: number;
  lastId: number;
}

/** In every time zone, hours and days start at a multiple of this. */
export const QUARTER_HOUR_MS = 15 * MINUTE_MS;

/** The start of the quarter hour in which a call was admitted. */
export const QUARTER_START = sql.raw(`(admitted_at - admitted_at % ${QUARTER_HOUR_MS})`);

/** Each booking is added to one bucket of each span. The order is descending. */
export const BUCKET_SPANS_MS = [DAY_MS, HOUR_MS, QUARTER_HOUR_MS];

/** Values of `spend_rollups.layer`. `noFlow` and either of the other two cover the whole ledger. */
export const ROLLUP_LAYER = { noFlow: 0, allFlows: 1, perFlow: 2 } as const;

/** Each summed column of `spend_rollups`, with the SQL expression that one row of `bookings` adds to it. */
const MEASURES = {
  calls: "CASE WHEN kind = 'reversal' THEN -1 ELSE 1 END",
  cost_nanos: "cost_nanos",
  estimated_nanos: "cost_nanos * estimated",
  input_tokens: "bookings.input_tokens",
  cached_input_tokens: "cached_input_tokens",
  output_tokens: "output_tokens",
  cache_saving_nanos: "cache_saving_nanos",
  cache_write_tokens: "coalesce(cache_write_tokens, 0)",
  unitemized_calls: "CASE WHEN cache_write_tokens IS NOT NULL THEN 0 WHEN kind = 'reversal' THEN -1 ELSE 1 END",
};

/** Builds a comma-separated SQL list with one item for each measure. */
export function buildMeasureList(buildItem: (column: string, bookingExpression: string) => string): SqlFragment {
  const items = Object.entries(MEASURES).map(([column, bookingExpression]) => buildItem(column, bookingExpression));
  return sql.raw(items.join(", "));
}

export const MEASURE_NAMES = Object.keys(MEASURES);
export const MEASURE_COLUMNS = buildMeasureList((column) => column);
export const MEASURE_SUMS = buildMeasureList((column) => `sum(${column}) AS ${column}`);

/** The numbers are written as literals, since there can be more than SQLite's limit of parameters. */
const buildValuesList = (rows: number[][]): SqlFragment =>
  sql.raw(`VALUES ${rows.map((row) => `(${row.join()})`).join()}`);

/** A table of `rows`, for a `FROM` clause. Both databases name the columns of `VALUES` by their position. */
export function buildValuesTable(name: string, columns: string[], rows: number[][]): SqlFragment {
  const columnList = columns.map((column, index) => `column${index + 1} AS ${column}`).join();
  // `VALUES` needs a row.
  const values = buildValuesList(rows.length > 0 ? rows : [columns.map(() => 0)]);
  const limit = sql.raw(rows.length > 0 ? "" : "LIMIT 0");
  return sql`(SELECT ${sql.raw(columnList)} FROM (${values}) AS value_rows ${limit}) AS ${sql.raw(name)}`;
}

/** `FROM` and `WHERE` clauses that join bookings with their calls, and then with `joins`. More conditions may follow. */
export const buildBookingsSource = ({ firstId, lastId }: IdRange, joins: SqlFragment = sql``): SqlFragment =>
  sql`FROM bookings CROSS JOIN calls ${joins} WHERE bookings.id BETWEEN ${firstId} AND ${lastId} AND calls.id = call_id`;

export const buildAdmissionCondition = ({ from, to }: TimeRange): SqlFragment =>
  sql`admitted_at >= ${from} AND admitted_at < ${to}`;

/** `FROM` and `WHERE` clauses for the buckets of `spanMs` that overlap a range. They contain each booking once. */
const buildBucketsSource = (spanMs: number, { from, to }: TimeRange): SqlFragment => sql`
  FROM spend_rollups WHERE layer IN (${ROLLUP_LAYER.noFlow}, ${ROLLUP_LAYER.allFlows}) AND span_ms = ${spanMs}
    AND starts_at > ${from - spanMs} AND starts_at < ${to}`;

export async function selectRows<Row>(database: Database, query: SqlFragment): Promise<Row[]> {
  return (await query.execute(database)).rows as Row[];
}

/** The ids of the bookings that the rollups do not include. */
export async function getPendingBookingIds(database: Database): Promise<IdRange> {
  const query = sql`
    SELECT booking_id + 1 AS first_id, coalesce((SELECT max(id) FROM bookings), 0) AS last_id FROM rollup_cursor`;
  return (await selectRows<IdRange>(database, query))[0]!;
}

/** Bounds the ids of the calls that were admitted in `range` and have a booking in a rollup or in `pendingIds`. */
export async function getCallIdBounds(
  database: Database,
  range: TimeRange,
  { spanMs, pendingIds = { firstId: 1, lastId: 0 } }: { spanMs: number; pendingIds?: IdRange },
): Promise<IdRange> {
  const query = sql`
    SELECT coalesce(min(first_call_id), 1) AS first_id, coalesce(max(last_call_id), 0) AS last_id FROM (
      SELECT first_call_id, last_call_id ${buildBucketsSource(spanMs, range)}
      UNION ALL
      SELECT call_id, call_id ${buildBookingsSource(pendingIds)} AND ${buildAdmissionCondition(range)}
    ) AS bounds`;
  return (await selectRows<IdRange>(database, query))[0]!;
}

/** Returns the start of each UTC day on which a booked call was admitted, in ascending order. */
export async function listActiveDays(database: Database, range: TimeRange): Promise<number[]> {
  const query = sql`
    SELECT starts_at ${buildBucketsSource(DAY_MS, range)}
    UNION
    SELECT admitted_at - admitted_at % ${DAY_MS} ${buildBookingsSource(await getPendingBookingIds(database))}
      AND ${buildAdmissionCondition(range)}
    ORDER BY 1`;
  return (await selectRows<{ startsAt: number }>(database, query)).map(({ startsAt }) => startsAt);
}

const buildBoundUpdate = (column: string, operator: "<" | ">"): SqlFragment =>
  sql.raw(
    `${column} = CASE WHEN excluded.${column} ${operator} stored.${column} THEN excluded.${column} ELSE stored.${column} END`,
  );

const ROLLUP_KEY_COLUMNS = sql.raw("layer, span_ms, starts_at, door, model_id, agent, key_ref, flow_id");

/** The outer `GROUP BY` gives one row for each key, since PostgreSQL rejects an upsert that touches a row twice. */
const buildAggregationStatement = (bookingIds: IdRange): SqlFragment => sql`
  WITH batch AS MATERIALIZED (
    SELECT ${QUARTER_START} AS quarter_start, door, model_id, agent, key_ref, flow_id,
      ${buildMeasureList((column, bookingExpression) => `sum(${bookingExpression}) AS ${column}`)},
      min(call_id) AS first_call_id, max(call_id) AS last_call_id, max(cost_nanos) AS max_cost_nanos
    ${buildBookingsSource(bookingIds)} GROUP BY 1, 2, 3, 4, 5, 6
  ), layers (layer) AS (${buildValuesList(Object.values(ROLLUP_LAYER).map((layer) => [layer]))}),
  spans (span_ms) AS (${buildValuesList(BUCKET_SPANS_MS.map((spanMs) => [spanMs]))})
  INSERT INTO spend_rollups AS stored (${ROLLUP_KEY_COLUMNS}, ${MEASURE_COLUMNS}, first_call_id, last_call_id,
    max_cost_nanos)
  SELECT layer, span_ms, quarter_start - quarter_start % span_ms, door, model_id, agent, coalesce(key_ref, ''),
    CASE WHEN layer = ${ROLLUP_LAYER.perFlow} THEN flow_id ELSE '' END,
    ${MEASURE_SUMS}, min(first_call_id), max(last_call_id), max(max_cost_nanos)
  FROM layers, spans, batch WHERE (layer = ${ROLLUP_LAYER.noFlow}) = (flow_id IS NULL)
  GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
  ON CONFLICT (${ROLLUP_KEY_COLUMNS}) DO UPDATE SET
    ${buildMeasureList((column) => `${column} = stored.${column} + excluded.${column}`)},
    ${buildBoundUpdate("first_call_id", "<")}, ${buildBoundUpdate("last_call_id", ">")},
    ${buildBoundUpdate("max_cost_nanos", ">")}`;

const getRollupCursor = ({ tables }: Queryable): number => tables.rollupCursor.listLoaded()[0]!.bookingId;

export const getLastBookingId = ({ tables }: Queryable): number => tables.bookings.lastId;

export const countPendingBookings = (queryable: Queryable): number =>
  getLastBookingId(queryable) - getRollupCursor(queryable);

/** Adds at most `limit` pending bookings to the rollups, and advances the cursor. */
export function aggregatePendingBookings(transaction: Transaction, limit: number): void {
  // The query first sends the bookings of earlier operations in this transaction, which the statement must see.
  const { firstId, lastId, statement } = transaction.query(async (database) => {
    const pendingIds = await getPendingBookingIds(database);
    const batchIds = { ...pendingIds, lastId: Math.min(pendingIds.lastId, pendingIds.firstId + limit - 1) };
    return { ...batchIds, statement: buildAggregationStatement(batchIds).compile(database) };
  });
  if (firstId > lastId) return;
  transaction.execute("spendRollups", statement);
  transaction.delete("rollupCursor", { bookingId: firstId - 1 });
  transaction.put("rollupCursor", { bookingId: lastId });
}
