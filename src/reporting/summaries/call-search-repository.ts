import { sql } from "kysely";
import type { CallSort } from "../../contracts/calls";
import type { Database } from "../../db/database";
import { DAY_MS } from "../../lib/clock";
import { createValidationError } from "../../lib/errors";
import { buildBlockCallsSource, type CallBlock, listCallBlocks, listDayBlocks } from "./call-block-repository";
import type { CallFilter, TimeRange } from "./query";
import { selectRows } from "./rollup-repository";

export interface CallSearch extends TimeRange {
  filter: CallFilter;
  sort: CallSort;
  limit: number;
  /** The id of the last call of the previous page. */
  beforeId?: number;
}

/** Calls are listed in descending order of both fields. `sortNanos` is 0 unless they are sorted by cost. */
interface SortKey {
  sortNanos: bigint;
  id: number;
}

const MAX_BLOCKS_PER_QUERY = 256;

// `+ 0` keeps PostgreSQL from finding the last booking by a scan of the primary key.
const CALL_COST = sql`coalesce(
  (SELECT cost_nanos FROM bookings WHERE call_id = calls.id ORDER BY id + 0 DESC LIMIT 1), hold_nanos)`;

const compareSortKeys = (first: SortKey, second: SortKey): number =>
  Number(second.sortNanos - first.sortNanos) || second.id - first.id;

async function getPageStart(database: Database, { sort, beforeId, filter }: CallSearch): Promise<SortKey | undefined> {
  if (beforeId === undefined) return undefined;
  if (sort !== "cost") return { sortNanos: 0n, id: beforeId };
  const agentCondition = filter.agent === undefined ? sql`true` : sql`lower(agent) = lower(${filter.agent})`;
  const query = sql`SELECT ${CALL_COST} AS sort_nanos, id FROM calls WHERE id = ${beforeId} AND ${agentCondition}`;
  const [key] = await selectRows<SortKey>(database, query);
  if (!key) throw createValidationError("beforeSeq", `no call found with seq ${beforeId}`);
  return key;
}

/** Returns the ids of one page of calls. It reads blocks in the order of their bounds, until no other can contribute. */
export async function searchCallIds(database: Database, search: CallSearch): Promise<number[]> {
  const isByCost = search.sort === "cost";
  const pageStart = await getPageStart(database, search);
  const sortNanos = isByCost ? CALL_COST : sql`0`;
  const pageCondition = pageStart
    ? sql`(${sortNanos}, calls.id) < (${pageStart.sortNanos}, ${pageStart.id})`
    : sql`true`;
  let keys: SortKey[] = [];

  const getBound = ({ maxCostNanos, lastId }: CallBlock): SortKey => ({
    sortNanos: isByCost ? maxCostNanos : 0n,
    id: lastId,
  });
  const sortBlocks = (blocks: CallBlock[]): CallBlock[] =>
    blocks
      .filter(({ firstId }) => isByCost || !pageStart || firstId < pageStart.id)
      .sort((first, second) => compareSortKeys(getBound(first), getBound(second)));
  const canContribute = (block: CallBlock): boolean =>
    keys.length < search.limit || compareSortKeys(getBound(block), keys.at(-1)!) < 0;

  async function searchRange(range: TimeRange): Promise<void> {
    const blocks = sortBlocks(await listCallBlocks(database, { ...search, ...range }));
    for (let blockCount = 1; blocks.length > 0; blockCount = Math.min(2 * blockCount, MAX_BLOCKS_PER_QUERY)) {
      const candidates = blocks.splice(0, blockCount).filter(canContribute);
      if (candidates.length === 0) break;
      const query = sql`
        SELECT ${sortNanos} AS sort_nanos, calls.id ${buildBlockCallsSource(database, candidates, search, sql``)}
          AND ${pageCondition}
        ORDER BY 1 DESC, 2 DESC LIMIT ${search.limit}`;
      keys = [...keys, ...(await selectRows<SortKey>(database, query))].sort(compareSortKeys).slice(0, search.limit);
    }
  }

  // A tag value's rollups are indexed. The others have up to one row for each call, so only some days' are read.
  if (search.filter.tag?.some(([, value]) => value !== "")) {
    await searchRange(search);
  } else {
    for (const day of sortBlocks(await listDayBlocks(database, search))) {
      if (!canContribute(day)) break;
      await searchRange({ from: Math.max(search.from, day.startsAt), to: Math.min(search.to, day.startsAt + DAY_MS) });
    }
  }
  return keys.map(({ id }) => id);
}
