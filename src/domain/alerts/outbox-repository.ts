import type { Database } from "../../db/database";
import type { Transaction } from "../../db/transaction";
import { type AlertQueue, getAlertQueue, type QueuedAlert, type RenderedAlert } from "./alert";

// The `lane` column stores an `AlertPriority`.

export interface AlertRow extends AlertQueue {
  id: number;
  raisedAt: number;
  json: string;
}

/** An alert can carry an image or a document, so few are loaded at once. */
const ROWS_PER_QUERY = 25;

export const parseAlertRow = ({ json, ...row }: AlertRow): QueuedAlert => ({
  ...(JSON.parse(json) as RenderedAlert),
  ...row,
});

/** Returns the id of the alert. */
export function insertAlert(transaction: Transaction, alert: RenderedAlert, raisedAt: number): number {
  const { priority: lane, agent } = getAlertQueue(alert);
  const id = transaction.allocateId("alerts");
  transaction.put("alerts", { id, raisedAt, lane, agent, json: JSON.stringify(alert) });
  return id;
}

export async function countAlerts(database: Database): Promise<number> {
  const { alertCount } = await database
    .selectFrom("alerts")
    .select(({ fn }) => fn.countAll<number>().as("alertCount"))
    .executeTakeFirstOrThrow();
  return alertCount;
}

/** Lists the oldest alerts of a queue whose id is above `afterId` and at most `maxId`. */
export async function listAlertIds(
  database: Database,
  { priority, agent }: AlertQueue,
  { afterId = 0, maxId = Number.MAX_SAFE_INTEGER, limit }: { afterId?: number; maxId?: number; limit: number },
): Promise<number[]> {
  const rows = await database
    .selectFrom("alerts")
    .select("id")
    .where("lane", "=", priority)
    .where("agent", "=", agent)
    .where("id", ">", afterId)
    .where("id", "<=", maxId)
    .orderBy("id")
    .limit(limit)
    .execute();
  return rows.map(({ id }) => id);
}

/** Returns the alerts in the order of `ids`, up to the one that reaches `maxCharacters` in total. */
export async function listAlertRows(database: Database, ids: number[], maxCharacters: number): Promise<AlertRow[]> {
  const rows: AlertRow[] = [];
  let characterCount = 0;
  for (let index = 0; index < ids.length && characterCount < maxCharacters; index += ROWS_PER_QUERY) {
    const pageIds = ids.slice(index, index + ROWS_PER_QUERY);
    const page = await database
      .selectFrom("alerts")
      .select(["id", "raisedAt", "lane as priority", "agent", "json"])
      .where("id", "in", pageIds)
      .$castTo<AlertRow>()
      .execute();
    for (const row of page.sort((a, b) => pageIds.indexOf(a.id) - pageIds.indexOf(b.id))) {
      if (characterCount >= maxCharacters) break;
      rows.push(row);
      characterCount += row.json.length;
    }
  }
  return rows;
}
