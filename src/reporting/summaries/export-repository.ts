import { sql } from "kysely";
import type { Database } from "../../db/database";
import type { PricePoint } from "../../contracts/price-point";
import { createRateCard, type RateCard } from "../../domain/pricing/rate-card";
import { listCallBlocks } from "./call-block-repository";
import type { BookedAmounts } from "./csv-format";
import { buildCallCondition } from "./grouping-repository";
import type { GroupQuery, ReportQuery } from "./query";
import { buildAdmissionCondition, getPendingBookingIds, type IdRange, selectRows } from "./rollup-repository";
import { buildGroupQuery, type SpendGroup } from "./summary-repository";

/** A call with its last booking. The JSON columns are not parsed. */
export interface ExportedCall extends BookedAmounts {
  id: number;
  admittedAt: number;
  chosenReserveId: string | null;
  agent: string;
  door: string;
  modelId: string;
  keyRef: string | null;
  flowId: string | null;
  state: string;
  cacheWriteTokens: number | null;
  tags: string | null;
  priceId: number | null;
  staleMarkup: string | null;
  usage: string | null;
  pricing: string | null;
}

/** The ledger is append-only, so ignoring bookings after `lastBookingId` keeps the pages of an export consistent. */
export interface CallExportBounds {
  /** In ascending order, and not overlapping. */
  idRanges: IdRange[];
  lastBookingId: number;
}

/** Writes the groups to a temporary table, which both databases store on disk. Returns the range of its row ids. */
export async function createGroupTable(database: Database, tableName: string, query: GroupQuery): Promise<IdRange> {
  const { groupsSql } = await buildGroupQuery(database, query);
  const table = sql.table(tableName);
  await sql`
    CREATE TEMP TABLE ${table} AS
    SELECT row_number() OVER (ORDER BY range_index, cost_nanos DESC, name_key, then_key) AS id, grouped.*
    FROM (${groupsSql}) AS grouped`.execute(database);
  await sql`CREATE INDEX ${sql.id(`${tableName}_by_id`)} ON ${table} (id)`.execute(database);
  const [ids] = await selectRows<IdRange>(
    database,
    sql`SELECT 1 AS first_id, coalesce(max(id), 0) AS last_id FROM ${table}`,
  );
  return ids!;
}

export async function dropGroupTable(database: Database, tableName: string): Promise<void> {
  await sql`DROP TABLE ${sql.table(tableName)}`.execute(database);
}

export function listGroupPage(
  database: Database,
  tableName: string,
  { firstId, lastId }: IdRange,
): Promise<SpendGroup[]> {
  return selectRows(
    database,
    sql`SELECT * FROM ${sql.table(tableName)} WHERE id BETWEEN ${firstId} AND ${lastId} ORDER BY id`,
  );
}

// Reading the calls in a shorter gap is faster than another query.
const MIN_SKIPPED_CALL_COUNT = 500;

export async function getCallExportBounds(database: Database, query: ReportQuery): Promise<CallExportBounds> {
  const blocks = await listCallBlocks(database, query);
  const idRanges: IdRange[] = [];
  for (const { firstId, lastId } of blocks.sort((first, second) => first.firstId - second.firstId)) {
    const previous = idRanges.at(-1);
    if (!previous || firstId > previous.lastId + MIN_SKIPPED_CALL_COUNT) idRanges.push({ firstId, lastId });
    else previous.lastId = Math.max(previous.lastId, lastId);
  }
  return { idRanges, lastBookingId: (await getPendingBookingIds(database)).lastId };
}

/** The rate cards that exported calls were admitted with. */
export class RateCardCache {
  private readonly rateCards = new Map<string, RateCard>();

  find({ priceId, staleMarkup }: ExportedCall): RateCard | undefined {
    return this.rateCards.get(`${priceId} ${staleMarkup}`);
  }

  async load(database: Database, calls: ExportedCall[]): Promise<void> {
    for (const call of calls) {
      const { priceId, staleMarkup } = call;
      if (priceId === null || this.find(call)) continue;
      const query = database.selectFrom("pricePoints").select("json").where("id", "=", priceId);
      const point = JSON.parse((await query.executeTakeFirstOrThrow()).json) as PricePoint;
      this.rateCards.set(`${priceId} ${staleMarkup}`, createRateCard(priceId, point, staleMarkup));
    }
  }
}

/** Returns each call with its last booking. `+ 0` keeps PostgreSQL from finding that by a scan of the primary key. */
export function listCallPage(
  database: Database,
  query: ReportQuery,
  callIds: IdRange,
  lastBookingId: number,
): Promise<ExportedCall[]> {
  return selectRows(
    database,
    sql`
      SELECT calls.id, admitted_at, reserve_id AS chosen_reserve_id, agent, door, model_id, key_ref, flow_id,
        kind AS state, cost_nanos, cost_nanos * estimated AS estimated_nanos, cache_saving_nanos,
        bookings.input_tokens, cached_input_tokens, output_tokens, cache_write_tokens, tags, price_id, stale_markup,
        usage, pricing
      FROM calls CROSS JOIN bookings
      WHERE calls.id BETWEEN ${callIds.firstId} AND ${callIds.lastId}
        AND ${buildAdmissionCondition(query)} AND ${buildCallCondition(database, query.filter)}
        AND bookings.id = (SELECT max(id + 0) FROM bookings WHERE call_id = calls.id AND id + 0 <= ${lastBookingId})
      ORDER BY calls.id`,
  );
}
