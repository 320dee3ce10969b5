import { sql } from "kysely";
import { DIMENSIONS, findTagKey } from "../../contracts/summaries";
import type { Database } from "../../db/database";
import { buildDimensionCondition, buildNameColumns, buildRangeIndex, buildTagValue } from "./grouping-repository";
import { getWholeRange, type GroupQuery, type TimeRange } from "./query";
import {
  buildAdmissionCondition,
  buildBookingsSource,
  buildMeasureList,
  buildValuesTable,
  getCallIdBounds,
  getPendingBookingIds,
  MEASURE_COLUMNS,
  QUARTER_HOUR_MS,
  selectRows,
  type SqlFragment,
} from "./rollup-repository";
import { buildTagEntries, getTagCursor, listUtcMonths } from "./tag-rollup-repository";

/** The rows of `tag_rollups` in a time range, in the segments after `afterSegmentId`, to add or to subtract. */
type Piece = [rangeIndex: number, sign: 1 | -1, from: number, to: number, afterSegmentId: number];

interface ReadPlan {
  months: [rangeIndex: number, startsAt: number][];
  pieces: Piece[];
}

/** The distinct tag keys that a query groups or filters by. */
export function listQueryTagKeys({ by, thenBy, filter }: GroupQuery): string[] {
  const keys = [findTagKey(by), findTagKey(thenBy), ...(filter?.tag ?? []).map(([key]) => key)];
  return [...new Set(keys.filter((key) => key !== undefined))];
}

async function getSegmentTimeRange(database: Database): Promise<TimeRange> {
  const query = sql`
    SELECT coalesce(min(first_starts_at), 0) AS "from", coalesce(max(last_starts_at) + ${QUARTER_HOUR_MS}, 0) AS "to"
    FROM tag_segments`;
  return (await selectRows<TimeRange>(database, query))[0]!;
}

const intersectRanges = (...ranges: TimeRange[]): TimeRange => ({
  from: Math.max(...ranges.map(({ from }) => from)),
  to: Math.min(...ranges.map(({ to }) => to)),
});

const getDurationMs = ({ from, to }: TimeRange): number => to - from;

/** Where a range has most of a UTC month's rows, it takes the month's sums and subtracts the rest of the month. */
function planMonthReads(ranges: TimeRange[], storedRange: TimeRange, mergedSegmentId: number): ReadPlan {
  const plan: ReadPlan = { months: [], pieces: [] };
  ranges.forEach((range, rangeIndex) => {
    for (const month of listUtcMonths(intersectRanges(range, storedRange))) {
      const overlap = intersectRanges(month, range, storedRange);
      if (2 * getDurationMs(overlap) <= getDurationMs(intersectRanges(month, storedRange))) {
        plan.pieces.push([rangeIndex, 1, overlap.from, overlap.to, 0]);
        continue;
      }
      plan.months.push([rangeIndex, month.from]);
      plan.pieces.push(
        [rangeIndex, 1, month.from, month.to, mergedSegmentId],
        [rangeIndex, -1, month.from, overlap.from, 0],
        [rangeIndex, -1, overlap.to, month.to, 0],
      );
    }
  });
  return { ...plan, pieces: plan.pieces.filter(([, , from, to]) => from < to) };
}

/**
 * Builds the subtotals of the calls that have the tag `key`, each under its value and again negated under the empty
 * value. Adding the subtotals of all calls to the empty value therefore gives the calls without the tag.
 */
export async function buildTagSubtotals(database: Database, query: GroupQuery, key: string): Promise<SqlFragment[]> {
  const { ranges, by, thenBy, filter = {} } = query;
  const { pendingIds, mergedSegmentId } = await getTagCursor(database);
  const wholeRange = getWholeRange(ranges);
  const alignedFrom = Math.min(Math.ceil(wholeRange.from / QUARTER_HOUR_MS) * QUARTER_HOUR_MS, wholeRange.to);
  const alignedTo = Math.max(Math.floor(wholeRange.to / QUARTER_HOUR_MS) * QUARTER_HOUR_MS, alignedFrom);
  const alignedRange = { from: alignedFrom, to: alignedTo };
  const buildCondition = (value: SqlFragment): SqlFragment =>
    sql.join(
      [buildDimensionCondition(filter), ...(filter.tag ?? []).map((entry) => sql`${value} = ${entry[1]}`)],
      sql` AND `,
    );

  const callValue = sql`CASE WHEN sign = 1 THEN ${buildTagValue(database, key)} ELSE '' END`;
  const buildLedgerSubtotals = (source: SqlFragment, range: TimeRange): SqlFragment => sql`
    SELECT ${buildRangeIndex(ranges, "admitted_at")}, ${buildNameColumns(query, () => callValue)},
      ${buildMeasureList((_, bookingExpression) => `sign * (${bookingExpression})`)}
    ${source} AND ${buildAdmissionCondition(range)} AND ${buildTagValue(database, key)} <> ''
      AND ${buildCondition(callValue)}`;
  const signs = sql`CROSS JOIN ${buildValuesTable("signs", ["sign"], [[1], [-1]])}`;
  const subtotals = [buildLedgerSubtotals(buildBookingsSource(pendingIds, signs), alignedRange)];
  for (const edge of [
    { from: wholeRange.from, to: alignedFrom },
    { from: alignedTo, to: wholeRange.to },
  ].filter(({ from, to }) => from < to)) {
    const bounds = { spanMs: QUARTER_HOUR_MS, pendingIds: await getPendingBookingIds(database) };
    const { firstId, lastId } = await getCallIdBounds(database, edge, bounds);
    const source = sql`
      FROM calls CROSS JOIN bookings ${signs} WHERE calls.id BETWEEN ${firstId} AND ${lastId} AND call_id = calls.id`;
    subtotals.push(buildLedgerSubtotals(source, edge));
  }

  const names = buildNameColumns(query, () => sql`tag_value`);
  const usesDimension = DIMENSIONS.some((name) => name === by || name === thenBy || filter[name] !== undefined);
  const alignedRanges = ranges.map((range) => intersectRanges(range, alignedRange));
  const plan = planMonthReads(alignedRanges, await getSegmentTimeRange(database), mergedSegmentId);
  const usesMonths = !usesDimension && plan.months.length > 0;
  if (usesMonths) {
    subtotals.push(sql`
      SELECT range_index, ${names}, ${MEASURE_COLUMNS}
      FROM ${buildValuesTable("months", ["range_index", "month_start"], plan.months)} CROSS JOIN tag_months
      WHERE starts_at = month_start AND tag_key = ${key} AND ${buildCondition(sql`tag_value`)}`);
  }
  // Without months, one piece covers every range, so that a segment that spans many ranges is read once.
  const pieces: Piece[] = usesMonths ? plan.pieces : [[0, 1, alignedFrom, alignedTo, 0]];
  subtotals.push(sql`
    SELECT ${usesMonths ? sql`range_index` : buildRangeIndex(ranges, "starts_at")}, ${names},
      ${buildMeasureList((column) => `sign * ${column}`)}
    FROM ${buildValuesTable("pieces", ["range_index", "sign", "from_at", "to_at", "after_segment_id"], pieces)}
      CROSS JOIN tag_segments CROSS JOIN tag_rollups
    WHERE tag_segments.id > after_segment_id AND last_starts_at >= from_at AND first_starts_at < to_at
      AND segment_id = tag_segments.id AND tag_key = ${key} AND starts_at >= from_at AND starts_at < to_at
      AND ${buildCondition(sql`tag_value`)}`);
  return subtotals;
}

/** The keys of the tags that calls had in or near `range`, starting with the key that most calls had. */
export async function listTagKeys(database: Database, range: TimeRange, limit: number): Promise<string[]> {
  const { pendingIds, mergedSegmentId } = await getTagCursor(database);
  const rows = await selectRows<{ tagKey: string }>(
    database,
    sql`
      SELECT tag_key FROM (
        SELECT tag_key, -calls AS call_count FROM tag_months
        WHERE starts_at >= ${listUtcMonths(range)[0]!.from} AND starts_at < ${range.to} AND tag_value = ''
        UNION ALL
        SELECT tag_key, -calls FROM tag_segments CROSS JOIN tag_rollups
        WHERE tag_segments.id > ${mergedSegmentId} AND segment_id = tag_segments.id AND tag_value = ''
        UNION ALL
        SELECT entries.key, 1 ${buildBookingsSource(pendingIds, sql`CROSS JOIN ${buildTagEntries(database)}`)}
          AND ${buildAdmissionCondition(range)}
      ) AS counts GROUP BY 1 ORDER BY sum(call_count) DESC, 1 LIMIT ${limit}`,
  );
  return rows.map(({ tagKey }) => tagKey);
}
