import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";

/** The amount that one agent booked in one minute. `minute` counts from the Unix epoch. */
export type MinuteBucket = [minute: number, nanos: bigint];

export const RETENTION_MINUTES = 60;

export function listRateAgents({ tables }: Queryable): string[] {
  return [...new Set(tables.spendRates.listLoaded().map(({ agent }) => agent))];
}

export function listMinuteBuckets({ tables }: Queryable, agent: string): MinuteBucket[] {
  return tables.spendRates.list(agent).map(({ minute, bookedNanos }) => [minute, bookedNanos]);
}

/** An agent's rows are a ring buffer: the bucket of `minute` replaces the one from `RETENTION_MINUTES` earlier. */
export function addToMinuteBucket(transaction: Transaction, agent: string, minute: number, nanos: bigint): void {
  const bucket = transaction.tables.spendRates.list(agent).find((row) => row.minute === minute);
  const bookedNanos = (bucket?.bookedNanos ?? 0n) + nanos;
  transaction.put("spendRates", { agent, slot: minute % RETENTION_MINUTES, minute, bookedNanos });
}
