import type { ActivityQuery, ActivityType } from "../../contracts/activity";
import type { Database } from "../../db/database";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import { truncate } from "../../lib/text";
import { getAlertQueue, type RenderedAlert } from "./alert";

/** `agent` and `door` are empty if they do not apply. */
export type ActivityRow = Tables["activity"];

const MAX_TEXT_LENGTH = 2000;
/** Keys are compared as text, so alert ids are padded. */
const ALERT_KEY_LENGTH = 12;

export function insertAlertActivity(transaction: Transaction, id: number, alert: RenderedAlert, at: number): void {
  const { door } = (alert.fields ?? {}) as { door?: unknown };
  transaction.put("activity", {
    type: "alert",
    at,
    key: String(id).padStart(ALERT_KEY_LENGTH, "0"),
    kind: alert.kind,
    agent: getAlertQueue(alert).agent,
    door: typeof door === "string" ? door : "",
    text: truncate(alert.text, MAX_TEXT_LENGTH),
    urgent: Number(alert.urgent),
    eventCount: 1,
  });
}

/** Adds each `eventCount` to that of the stored row with the same primary key, if there is one. */
export function addActivityCounts(transaction: Transaction, rows: ActivityRow[]): void {
  const table = transaction.tables.activity;
  for (const { type, at, key } of rows) table.prefetch(type, at, key);
  for (const row of rows) {
    const eventCount = row.eventCount + (table.find(row.type, row.at, row.key)?.eventCount ?? 0);
    transaction.put("activity", { ...row, text: truncate(row.text, MAX_TEXT_LENGTH), eventCount });
  }
}

/** Newest first. With `cursor`, only the rows after it in that order. */
export function listActivity(
  database: Database,
  type: ActivityType,
  { kind, agent, door, from = 0, to = Number.MAX_SAFE_INTEGER, limit }: ActivityQuery,
  cursor?: Pick<ActivityRow, "at" | "key">,
): Promise<ActivityRow[]> {
  return database
    .selectFrom("activity")
    .selectAll()
    .where((builder) => builder.and({ type, kind, agent, door }))
    .where("at", ">=", from)
    .where("at", "<", Math.min(to, (cursor?.at ?? to) + 1))
    .$if(cursor !== undefined, (query) =>
      query.where((builder) => builder.or([builder("at", "<", cursor!.at), builder("key", "<", cursor!.key)])),
    )
    .orderBy(["at desc", "key desc"])
    .limit(limit)
    .execute();
}

/** Deletes at most `limit` rows of `type`. */
export function deleteActivityBefore(transaction: Transaction, type: ActivityType, at: number, limit: number): void {
  transaction.execute("activity", {
    sql: `DELETE FROM activity WHERE (type, at, key) IN
      (SELECT type, at, key FROM activity WHERE type = ? AND at < ? ORDER BY at LIMIT ?)`,
    parameters: [type, at, limit],
  });
}
