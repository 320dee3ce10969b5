import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import type { Call } from "./calls";

export type CacheStats = Tables["cacheStats"];

/** The table is resident, and with a door's fallback price an agent can name any number of models. */
const MAX_MODELS_PER_AGENT = 16;

export function findCacheStats({ tables }: Queryable, { agent, door, modelId }: Call): CacheStats | undefined {
  for (const stats of tables.cacheStats.list(agent)) if (stats.door === door && stats.modelId === modelId) return stats;
  return undefined;
}

export function deleteCacheStats(transaction: Transaction, stats: CacheStats): void {
  transaction.delete("cacheStats", stats);
}

/** Deletes the agent's least recently used row if it then has more than `MAX_MODELS_PER_AGENT`. */
export function saveCacheStats(transaction: Transaction, stats: CacheStats): void {
  transaction.put("cacheStats", stats);
  const rows = transaction.tables.cacheStats.list(stats.agent);
  if (rows.length <= MAX_MODELS_PER_AGENT) return;
  deleteCacheStats(
    transaction,
    rows.reduce((oldest, row) => (row.lastBookedAt < oldest.lastBookedAt ? row : oldest)),
  );
}
