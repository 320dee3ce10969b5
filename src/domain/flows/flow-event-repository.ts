import type { EventFilter, FlowEvent } from "../../contracts/flows/flow";
import type { Database } from "../../db/database";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";

export type FlowEventRow = Tables["flowEvents"];

const DEFAULT_PAGE_SIZE = 100;

/** Returns the event's `seq`. */
export function insertFlowEvent(transaction: Transaction, event: Omit<FlowEventRow, "seq">): number {
  const seq = transaction.allocateId("flowEvents");
  transaction.put("flowEvents", { seq, ...event });
  return seq;
}

function toFlowEvent(row: FlowEventRow): FlowEvent {
  const { seq, at, flowId, revision, currentStep, fromStatus, toStatus, waitKind, controllerId, op } = row;
  const statuses = { from_status: fromStatus, to_status: toStatus };
  return { seq, at, flowId, revision, currentStep, ...statuses, waitKind, controllerId, op } as FlowEvent;
}

/** Returns the events in ascending order of `seq`. */
export async function listFlowEvents(database: Database, filter: EventFilter): Promise<FlowEvent[]> {
  const { after = 0, limit = DEFAULT_PAGE_SIZE, flowId, controllerId, tail } = filter;
  let query = database.selectFrom("flowEvents").selectAll().where("seq", ">", after);
  // The events of one flow have one controller, so it is compared afterwards, and the index on `flow_id` is used.
  if (flowId !== undefined) query = query.where("flowId", "=", flowId);
  else if (controllerId !== undefined) query = query.where("controllerId", "=", controllerId);
  const rows = await query
    .orderBy("seq", tail ? "desc" : "asc")
    .limit(limit)
    .execute();
  const events = rows.filter((row) => (controllerId ?? row.controllerId) === row.controllerId).map(toFlowEvent);
  return tail ? events.reverse() : events;
}

/** Returns 0 if there are no events. */
export async function getLastEventSeq(database: Database): Promise<number> {
  const query = database.selectFrom("flowEvents").select(({ fn }) => fn.max<number | null>("seq").as("seq"));
  return (await query.executeTakeFirstOrThrow()).seq ?? 0;
}
