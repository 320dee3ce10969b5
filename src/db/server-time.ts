import { sql } from "kysely";
import type { Database } from "./database";

/** The time of the PostgreSQL server, in Unix milliseconds. */
export async function readServerTime(database: Database): Promise<number> {
  const query = sql<{ time: number }>`SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS time`;
  return (await query.execute(database)).rows[0]!.time;
}
