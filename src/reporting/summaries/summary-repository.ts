import { sql } from "kysely";
import { findTagKey, type Grouping } from "../../contracts/summaries";
import type { Database } from "../../db/database";
import { buildBlockCallsSource, listCallBlocks } from "./call-block-repository";
import { buildDimensionCondition, buildNameColumns, buildRangeIndex, buildTagValue } from "./grouping-repository";
import { getWholeRange, type GroupQuery, isCaseSensitive, usesFlows } from "./query";
import {
  BUCKET_SPANS_MS,
  buildAdmissionCondition,
  buildBookingsSource,
  buildMeasureList,
  buildValuesTable,
  getCallIdBounds,
  getPendingBookingIds,
  MEASURE_COLUMNS,
  MEASURE_SUMS,
  QUARTER_HOUR_MS,
  ROLLUP_LAYER,
  selectRows,
  type SqlFragment,
} from "./rollup-repository";
import { buildTagSubtotals, listQueryTagKeys } from "./tag-summary-repository";

export interface SpendTotals {
  calls: number;
  costNanos: bigint;
  /** The part of `costNanos` that is estimated. */
  estimatedNanos: bigint;
  inputTokens: number;
  cachedInputTokens: number;
  outputTokens: number;
  cacheSavingNanos: bigint;
  cacheWriteTokens: number;
  /** The calls that were booked in format 1. Their cache writes are unknown, and are not in `cacheWriteTokens`. */
  unitemizedCalls: number;
}

export interface SpendGroup<Name = string> extends SpendTotals {
  /** An index into `GroupQuery.ranges`. */
  rangeIndex: number;
  /** Empty if `by` is not set, or for calls with no key, flow or tag. */
  name: Name;
  /** Like `name`, for `thenBy`. */
  thenName: string;
}

const BOOKING_MEASURES = buildMeasureList((_, bookingExpression) => bookingExpression);

/** `spanMs` is 0 for an unaligned segment, which contains no whole bucket and is read from the ledger. */
type Segment = [spanMs: number, from: number, to: number];

/** Partitions a range into segments, each aligned to the largest bucket span that fits. */
export function splitIntoSegments(from: number, to: number, [spanMs, ...smallerSpansMs]: number[]): Segment[] {
  if (from >= to) return [];
  if (spanMs === undefined) return [[0, from, to]];
  const alignedFrom = Math.ceil(from / spanMs) * spanMs;
  const alignedTo = Math.floor(to / spanMs) * spanMs;
  if (alignedFrom >= alignedTo) return splitIntoSegments(from, to, smallerSpansMs);
  return [
    ...splitIntoSegments(from, alignedFrom, smallerSpansMs),
    [spanMs, alignedFrom, alignedTo],
    ...splitIntoSegments(alignedTo, to, smallerSpansMs),
  ];
}

/**
 * Builds subtotals that count each booking once: in a rollup, in an unaligned segment, or as a pending booking. They
 * treat every call as having no tags.
 */
async function buildSpendSubtotals(database: Database, query: GroupQuery): Promise<SqlFragment[]> {
  const { ranges, filter } = query;
  const segments = ranges.flatMap(({ from, to }, rangeIndex) =>
    splitIntoSegments(from, to, BUCKET_SPANS_MS).map((segment) => [rangeIndex, ...segment] as [number, ...Segment]),
  );
  const names = buildNameColumns(query, () => sql`''`);
  const filterCondition = buildDimensionCondition(filter);
  const pendingIds = await getPendingBookingIds(database);
  const alignedSegments = segments.filter(([, spanMs]) => spanMs > 0);
  const flowLayer = usesFlows(query) ? ROLLUP_LAYER.perFlow : ROLLUP_LAYER.allFlows;
  const subtotals = [
    sql`
      SELECT ${buildRangeIndex(ranges, "admitted_at")}, ${names}, ${BOOKING_MEASURES}
      ${buildBookingsSource(pendingIds)} AND ${buildAdmissionCondition(getWholeRange(ranges))} AND ${filterCondition}`,
    sql`
      SELECT range_index, ${names}, ${MEASURE_COLUMNS}
      FROM ${buildValuesTable("segments", ["range_index", "segment_span_ms", "from_at", "to_at"], alignedSegments)}
        CROSS JOIN spend_rollups
      WHERE layer IN (${ROLLUP_LAYER.noFlow}, ${flowLayer}) AND span_ms = segment_span_ms
        AND starts_at >= from_at AND starts_at < to_at AND ${filterCondition}`,
  ];

  for (const [rangeIndex, , from, to] of segments.filter(([, spanMs]) => spanMs === 0)) {
    const { firstId, lastId } = await getCallIdBounds(database, { from, to }, { spanMs: QUARTER_HOUR_MS });
    // `+ 0` keeps the planner from scanning the primary key of `bookings`.
    subtotals.push(sql`
      SELECT ${rangeIndex}, ${names}, ${BOOKING_MEASURES} FROM calls CROSS JOIN bookings
      WHERE calls.id BETWEEN ${firstId} AND ${lastId} AND ${buildAdmissionCondition({ from, to })} AND ${filterCondition}
        AND call_id = calls.id AND bookings.id + 0 < ${pendingIds.firstId}`);
  }
  return subtotals;
}

/** No rollup combines a tag with a flow or with another tag, so such a query reads the calls that may match. */
async function buildLedgerSubtotals(database: Database, query: GroupQuery): Promise<SqlFragment[]> {
  const blockQuery = { ...getWholeRange(query.ranges), filter: query.filter };
  const blocks = await listCallBlocks(database, blockQuery);
  return [
    sql`
      SELECT ${buildRangeIndex(query.ranges, "admitted_at")},
        ${buildNameColumns(query, (key) => buildTagValue(database, key))}, ${BOOKING_MEASURES}
      ${buildBlockCallsSource(database, blocks, blockQuery, sql`CROSS JOIN bookings`)} AND call_id = calls.id`,
  ];
}

async function buildSubtotals(database: Database, query: GroupQuery): Promise<SqlFragment[]> {
  const [tagKey, secondTagKey] = listQueryTagKeys(query);
  if (tagKey === undefined) return buildSpendSubtotals(database, query);
  if (secondTagKey !== undefined || usesFlows(query)) return buildLedgerSubtotals(database, query);
  const tagSubtotals = await buildTagSubtotals(database, query, tagKey);
  const requiresTag = query.filter?.tag?.some(([, value]) => value !== "");
  return requiresTag ? tagSubtotals : [...tagSubtotals, ...(await buildSpendSubtotals(database, query))];
}

/**
 * Builds a query for the snapshot `database` that selects a `SpendGroup` for each range and pair of names, with the
 * `name_key` and `then_key` by which names are compared.
 */
export async function buildGroupQuery(database: Database, query: GroupQuery): Promise<{ groupsSql: SqlFragment }> {
  const subtotals = sql.join(await buildSubtotals(database, query), sql` UNION ALL `);
  const buildKey = (column: string, grouping?: Grouping): SqlFragment =>
    sql.raw(isCaseSensitive(grouping) ? column : `lower(${column})`);
  const groupsSql = sql`
    WITH subtotals (range_index, name, then_name, ${MEASURE_COLUMNS}) AS (${subtotals})
    SELECT range_index, ${buildKey("name", query.by)} AS name_key, ${buildKey("then_name", query.thenBy)} AS then_key,
      min(name) AS name, min(then_name) AS then_name, ${MEASURE_SUMS}
    FROM subtotals GROUP BY 2, 3, 1 HAVING sum(calls) > 0`;
  // A fragment throws if it is awaited.
  return { groupsSql };
}

/** Ordered by range. */
export async function listSpendGroups(database: Database, query: GroupQuery): Promise<SpendGroup[]> {
  const { groupsSql } = await buildGroupQuery(database, query);
  return selectRows(database, sql`${groupsSql} ORDER BY 1`);
}

/**
 * Ordered by range, then by the descending cost of each name in that range, then by descending cost. Only the `top` most
 * expensive names, and the calls without the tag, have their own groups. The other names share the last groups of each
 * range, whose `name` is null.
 */
export async function listTopSpendGroups(
  database: Database,
  query: GroupQuery,
  { top, limit }: { top: number; limit: number },
): Promise<SpendGroup<string | null>[]> {
  const { groupsSql } = await buildGroupQuery(database, query);
  const isUntagged = findTagKey(query.by) === undefined ? sql`false` : sql`name_key = ''`;
  const isTop = sql`(${isUntagged} OR name_key IN (SELECT name_key FROM top_names))`;
  // Each `GROUP BY` sorts every name, so it is left out where a name has one group.
  const hasOneGroupPerName = query.ranges.length === 1 && !query.thenBy;
  const ranking = hasOneGroupPerName
    ? sql`ORDER BY cost_nanos DESC, calls DESC, 1`
    : sql`GROUP BY 1 ORDER BY sum(cost_nanos) DESC, sum(calls) DESC, 1`;
  return selectRows(
    database,
    sql`
      WITH grouped AS MATERIALIZED (${groupsSql}), top_names AS MATERIALIZED (
        SELECT name_key FROM grouped WHERE NOT (${isUntagged}) ${ranking} LIMIT ${top}
      ), top_groups AS (
        SELECT range_index, name_key, name, then_name, ${MEASURE_COLUMNS} FROM grouped WHERE ${isTop}
        UNION ALL
        SELECT min(range_index), NULL, NULL, min(then_name), ${MEASURE_SUMS} FROM grouped WHERE NOT ${isTop}
        ${hasOneGroupPerName ? sql`` : sql`GROUP BY range_index, then_key`} HAVING count(*) > 0
      )
      SELECT range_index, name, then_name, ${MEASURE_COLUMNS} FROM top_groups
      ORDER BY range_index, name IS NULL, sum(cost_nanos) OVER (PARTITION BY range_index, name_key) DESC, name_key,
        cost_nanos DESC, then_name
      LIMIT ${limit}`,
  );
}
