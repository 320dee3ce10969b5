import { sql } from "kysely";
import type { Database } from "../db/database";

/** A flow's last audit event, and the consistency of those before it. */
export interface AuditTrail {
  flowId: string;
  seq: number;
  revision: number;
  toStatus: string;
  currentStep: string | null;
  controllerId: string;
  /** The number of events that do not continue the revision and the status of the event before. */
  gapCount: number;
}

/** The database aggregates the events, so the result has one row per flow however long its trail is. */
export async function listAuditTrails(database: Database, flowIds: string[]): Promise<AuditTrail[]> {
  if (flowIds.length === 0) return [];
  const { rows } = await sql<AuditTrail>`
    SELECT flow_id, seq, revision, to_status, current_step, controller_id, gap_count
    FROM flow_events JOIN (
      SELECT max(seq) AS last_seq, sum(is_gap) AS gap_count FROM (
        SELECT flow_id, seq, CASE
          WHEN revision = coalesce(lag(revision) OVER trail, 0) + 1
            AND from_status IS NOT DISTINCT FROM lag(to_status) OVER trail THEN 0 ELSE 1 END AS is_gap
        FROM flow_events WHERE flow_id IN (${sql.join(flowIds)})
        WINDOW trail AS (PARTITION BY flow_id ORDER BY seq)
      ) AS events GROUP BY flow_id
    ) AS trails ON seq = last_seq`.execute(database);
  return rows;
}

/** The distinct flow ids of the audit trail, in ascending order. */
export async function listAuditedFlowIds(database: Database, afterFlowId: string, limit: number): Promise<string[]> {
  const query = database.selectFrom("flowEvents").select("flowId").distinct().where("flowId", ">", afterFlowId);
  return (await query.orderBy("flowId").limit(limit).execute()).map(({ flowId }) => flowId);
}

export async function listExistingRowIds(database: Database, rowIds: number[]): Promise<number[]> {
  return (await database.selectFrom("flows").select("id").where("id", "in", rowIds).execute()).map(({ id }) => id);
}
