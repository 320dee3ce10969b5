// The rollups are the ledger's index by time, tag and cost: they give the ranges of call ids that a search must read.
import { sql } from "kysely";
import type { Database } from "../../db/database";
import { DAY_MS } from "../../lib/clock";
import { maxBigInt } from "../../lib/money";
import { buildCallCondition, buildDimensionCondition } from "./grouping-repository";
import type { CallFilter, TimeRange } from "./query";
import {
  buildAdmissionCondition,
  buildBookingsSource,
  buildValuesTable,
  getPendingBookingIds,
  type IdRange,
  QUARTER_HOUR_MS,
  QUARTER_START,
  ROLLUP_LAYER,
  selectRows,
  type SqlFragment,
} from "./rollup-repository";
import { getTagCursor } from "./tag-rollup-repository";

/** Bounds the ids and the cost of the matching calls that were admitted in one quarter hour, or one day. */
export interface CallBlock extends IdRange {
  startsAt: number;
  maxCostNanos: bigint;
}

interface BlockQuery extends TimeRange {
  filter?: CallFilter;
}

/** `rollupSource` has the `FROM` and `WHERE` clauses of rollups that lack only the bookings of `pendingIds`. */
function selectBlocks(
  database: Database,
  query: BlockQuery,
  rollupSource: SqlFragment,
  pendingIds: IdRange,
  spanMs = QUARTER_HOUR_MS,
): Promise<CallBlock[]> {
  const spanStart = sql.raw(`(admitted_at - admitted_at % ${spanMs})`);
  const callCondition = sql`${buildAdmissionCondition(query)} AND ${buildCallCondition(database, query.filter)}`;
  return selectRows(
    database,
    sql`
      SELECT starts_at, min(first_call_id) AS first_id, max(last_call_id) AS last_id, max(max_cost_nanos) AS max_cost_nanos
      FROM (
        SELECT starts_at, first_call_id, last_call_id, max_cost_nanos ${rollupSource}
          AND starts_at > ${query.from - spanMs} AND starts_at < ${query.to}
          AND ${buildDimensionCondition(query.filter)}
        UNION ALL
        SELECT ${spanStart}, call_id, call_id, cost_nanos ${buildBookingsSource(pendingIds)} AND ${callCondition}
        UNION ALL
        SELECT ${spanStart}, call_id, call_id, hold_nanos FROM open_holds CROSS JOIN calls
        WHERE calls.id = call_id AND ${callCondition}
      ) AS bounds GROUP BY 1`,
  );
}

async function listSpendBlocks(database: Database, query: BlockQuery, spanMs = QUARTER_HOUR_MS): Promise<CallBlock[]> {
  const flowLayer = query.filter?.flow === undefined ? ROLLUP_LAYER.allFlows : ROLLUP_LAYER.perFlow;
  const source = sql`
    FROM spend_rollups WHERE layer IN (${ROLLUP_LAYER.noFlow}, ${flowLayer}) AND span_ms = ${spanMs}`;
  return selectBlocks(database, query, source, await getPendingBookingIds(database), spanMs);
}

/** Returns a block for each UTC day that may have a matching call. */
export const listDayBlocks = (database: Database, query: BlockQuery): Promise<CallBlock[]> =>
  listSpendBlocks(database, query, DAY_MS);

async function listTagBlocks(database: Database, query: BlockQuery, key: string, value: string): Promise<CallBlock[]> {
  const source = sql`
    FROM tag_segments CROSS JOIN tag_rollups
    WHERE last_starts_at > ${query.from - QUARTER_HOUR_MS} AND first_starts_at < ${query.to}
      AND segment_id = tag_segments.id AND tag_key = ${key} AND tag_value = ${value}`;
  const { pendingIds } = await getTagCursor(database);
  return selectBlocks(database, { ...query, filter: { ...query.filter, flow: undefined } }, source, pendingIds);
}

function intersectBlocks(blocks: CallBlock[], otherBlocks: CallBlock[]): CallBlock[] {
  const othersByStart = new Map(otherBlocks.map((block) => [block.startsAt, block]));
  return blocks.flatMap(({ startsAt, firstId, lastId, maxCostNanos }) => {
    const other = othersByStart.get(startsAt);
    if (!other) return [];
    return {
      startsAt,
      firstId: Math.max(firstId, other.firstId),
      lastId: Math.min(lastId, other.lastId),
      maxCostNanos: -maxBigInt(-maxCostNanos, -other.maxCostNanos),
    };
  });
}

/** Returns blocks, in no order, that contain every matching call, booked or open. They may contain other calls too. */
export async function listCallBlocks(database: Database, query: BlockQuery): Promise<CallBlock[]> {
  const blockLists: CallBlock[][] = [];
  for (const [key, value] of query.filter?.tag ?? [])
    if (value !== "") blockLists.push(await listTagBlocks(database, query, key, value));
  if (blockLists.length === 0 || query.filter?.flow) blockLists.push(await listSpendBlocks(database, query));
  return blockLists.reduce(intersectBlocks);
}

/**
 * `FROM` and `WHERE` clauses for the calls of `blocks` that match `query`, each once, although the ids of two blocks
 * overlap after the clock is set back. `joins` follows `calls`.
 */
export function buildBlockCallsSource(
  database: Database,
  blocks: CallBlock[],
  query: BlockQuery,
  joins: SqlFragment,
): SqlFragment {
  const rows = blocks.map(({ startsAt, firstId, lastId }) => [startsAt, firstId, lastId]);
  return sql`
    FROM ${buildValuesTable("blocks", ["block_start", "first_id", "last_id"], rows)} CROSS JOIN calls ${joins}
    WHERE calls.id BETWEEN first_id AND last_id AND ${QUARTER_START} = block_start
      AND ${buildAdmissionCondition(query)} AND ${buildCallCondition(database, query.filter)}`;
}
