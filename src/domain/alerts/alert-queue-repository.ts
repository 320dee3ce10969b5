import { sql } from "kysely";
import type { Database } from "../../db/database";
import { ALERT_PRIORITIES, type AlertQueue } from "./alert";

export interface StoredQueue extends AlertQueue {
  lastId: number;
}

export interface QueueLength extends AlertQueue {
  alertCount: number;
}

/** Scans the whole index. */
export function listQueueLengths(database: Database): Promise<QueueLength[]> {
  return database
    .selectFrom("alerts")
    .select(({ fn }) => ["lane as priority", "agent", fn.countAll().as("alertCount")])
    .groupBy(["lane", "agent"])
    .$castTo<QueueLength>()
    .execute();
}

/** The queues that have stored alerts, highest priority first. It reads two index entries for each. */
export async function listStoredQueues(database: Database): Promise<StoredQueue[]> {
  const firstQueues = ALERT_PRIORITIES.map(
    (priority) => sql`SELECT ${sql.lit(priority)}, min(agent) FROM alerts WHERE lane = ${sql.lit(priority)}`,
  );
  const { rows } = await sql<StoredQueue>`
    WITH RECURSIVE queued (priority, agent) AS (
      ${sql.join(firstQueues, sql` UNION ALL `)}
      UNION ALL
      SELECT priority, (SELECT min(agent) FROM alerts WHERE lane = priority AND agent > queued.agent)
      FROM queued WHERE agent IS NOT NULL
    )
    SELECT priority, agent, (SELECT max(id) FROM alerts WHERE lane = priority AND agent = queued.agent) AS last_id
    FROM queued WHERE agent IS NOT NULL`.execute(database);
  return ALERT_PRIORITIES.flatMap((priority) => rows.filter((queue) => queue.priority === priority));
}
