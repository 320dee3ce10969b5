import { sql } from "kysely";
import { ANY_MODEL, type PricePoint } from "../../contracts/price-point";
import type { Database } from "../../db/database";
import type { CallSubtotal, SubtotalKind } from "../../domain/spend/call-subtotals-repository";
import { buildDimensionCondition, buildRangeIndex } from "../summaries/grouping-repository";
import { getWholeRange, type TimeRange } from "../summaries/query";
import {
  BUCKET_SPANS_MS,
  buildAdmissionCondition,
  buildBookingsSource,
  buildMeasureList,
  buildValuesTable,
  getPendingBookingIds,
  MEASURE_COLUMNS,
  MEASURE_SUMS,
  ROLLUP_LAYER,
  selectRows,
} from "../summaries/rollup-repository";
import { splitIntoSegments } from "../summaries/summary-repository";

/** The sums of one agent's calls to one model in one range. They can be divided among several rows. */
export interface UsageRow extends CallSubtotal {
  /** The rows of kind `all` include the calls of the other kinds. */
  kind: SubtotalKind | "all";
  rangeIndex: number;
  agent: string;
  door: string;
  /** In lower case. */
  modelKey: string;
  estimatedNanos: bigint;
}

export type PriceLookup = (door: string, modelKey: string) => PricePoint | undefined;

/**
 * Reads the rollups and the bookings that they do not include yet. `ranges` must be consecutive, in ascending order, and
 * aligned to the rollups' buckets.
 */
export async function listUsageRows(database: Database, ranges: TimeRange[], agent?: string): Promise<UsageRow[]> {
  const agentCondition = buildDimensionCondition({ agent });
  const wholeRange = getWholeRange(ranges);
  const rowsByQuery: UsageRow[][] = [];
  // The database sorts the rows of each range alone in less time than all of them together.
  for (const [rangeIndex, { from, to }] of ranges.entries()) {
    if (from === to) continue;
    const segments = splitIntoSegments(from, to, BUCKET_SPANS_MS);
    const query = sql`
      SELECT ${sql.lit(rangeIndex)} AS range_index, agent, door, lower(model_id) AS model_key, 'all' AS kind, ${MEASURE_SUMS}
      FROM ${buildValuesTable("segments", ["segment_span_ms", "from_at", "to_at"], segments)} CROSS JOIN spend_rollups
      WHERE layer IN (${ROLLUP_LAYER.noFlow}, ${ROLLUP_LAYER.allFlows}) AND span_ms = segment_span_ms
        AND starts_at >= from_at AND starts_at < to_at AND ${agentCondition}
      GROUP BY agent, model_id, door`;
    rowsByQuery.push(await selectRows<UsageRow>(database, query));
  }
  const pendingTotals = await selectRows<UsageRow>(
    database,
    sql`
      WITH parts (range_index, agent, door, model_id, ${MEASURE_COLUMNS}) AS (
        SELECT ${buildRangeIndex(ranges, "admitted_at")}, agent, door, model_id,
          ${buildMeasureList((_, bookingExpression) => bookingExpression)}
        ${buildBookingsSource(await getPendingBookingIds(database))}
          AND ${buildAdmissionCondition(wholeRange)} AND ${agentCondition}
      )
      SELECT range_index, agent, door, lower(model_id) AS model_key, 'all' AS kind, ${MEASURE_SUMS}
      FROM parts GROUP BY 1, 2, 3, 4`,
  );
  const subtotals = await selectRows<UsageRow>(
    database,
    sql`
      SELECT ${buildRangeIndex(ranges, "starts_at")} AS range_index, agent, door, lower(model_id) AS model_key, kind,
        sum(calls) AS calls, sum(cost_nanos) AS cost_nanos, 0 AS estimated_nanos, sum(input_tokens) AS input_tokens,
        sum(cached_input_tokens) AS cached_input_tokens, sum(cache_write_tokens) AS cache_write_tokens,
        sum(output_tokens) AS output_tokens
      FROM call_subtotals WHERE starts_at >= ${wholeRange.from} AND starts_at < ${wholeRange.to} AND ${agentCondition}
      GROUP BY 1, 2, 3, 4, 5`,
  );
  return [...rowsByQuery, pendingTotals, subtotals].flat();
}

/** The lookup returns a model's current price, or else its door's fallback price. */
export async function loadPriceLookup(database: Database): Promise<PriceLookup> {
  const rows = await selectRows<{ door: string; modelKey: string; json: string }>(
    database,
    sql`SELECT current_prices.door, model_key, json FROM current_prices CROSS JOIN price_points WHERE id = price_id`,
  );
  const jsonByModel = new Map(rows.map(({ door, modelKey, json }) => [`${door} ${modelKey}`, json]));
  return (door, modelKey) => {
    const json = jsonByModel.get(`${door} ${modelKey}`) ?? jsonByModel.get(`${door} ${ANY_MODEL}`);
    return json === undefined ? undefined : (JSON.parse(json) as PricePoint);
  };
}
