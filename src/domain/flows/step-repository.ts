import type { Database } from "../../db/database";
import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";

export type StepRow = Tables["flowSteps"];

export function insertStep(transaction: Transaction, row: StepRow): void {
  transaction.put("flowSteps", row);
}

export function prefetchStep({ tables }: Queryable, flowRowId: number, name: string): void {
  tables.flowSteps.prefetch(flowRowId, name);
}

export function findStep({ tables }: Queryable, flowRowId: number, name: string): StepRow | undefined {
  return tables.flowSteps.find(flowRowId, name);
}

/** In the order in which the function reached them, starting after the step named `after`. */
export function listSteps(
  database: Database,
  flowRowId: number,
  { after, limit }: { after: string | undefined; limit: number },
): Promise<Omit<StepRow, "flowRowId" | "stepIndex" | "json">[]> {
  const steps = database.selectFrom("flowSteps").where("flowRowId", "=", flowRowId);
  return steps
    .select(["name", "kind", "status", "attempts", "durationMs", "endedAt", "byteCount"])
    .$if(after !== undefined, (query) =>
      query.where(({ eb, refTuple }) =>
        eb(
          refTuple("stepIndex", "name"),
          ">",
          steps.select(["stepIndex", "name"]).where("name", "=", after!).$asTuple("stepIndex", "name"),
        ),
      ),
    )
    .orderBy(["stepIndex", "name"])
    .limit(limit)
    .execute();
}

export async function listStepResults(
  database: Database,
  flowRowId: number,
  names: string[],
): Promise<Map<string, string | null>> {
  const query = database.selectFrom("flowSteps").select(["name", "json"]).where("flowRowId", "=", flowRowId);
  return new Map((await query.where("name", "in", names).execute()).map(({ name, json }) => [name, json]));
}

/** The calls that the steps of a flow have made, oldest first. `costNanos` is null while a hold is open. */
export function listStepCallCosts(
  database: Database,
  flowId: string,
  { afterId, limit }: { afterId: number; limit: number },
): Promise<{ id: number; stepName: string; costNanos: bigint | null }[]> {
  return database
    .selectFrom("calls")
    .select(({ selectFrom }) => [
      "id",
      "stepName",
      // The last booking supersedes the others.
      selectFrom("bookings")
        .select("costNanos")
        .whereRef("callId", "=", "calls.id")
        .orderBy("bookings.id", "desc")
        .limit(1)
        .as("costNanos"),
    ])
    .where("flowId", "=", flowId)
    .where("stepName", "is not", null)
    .where("id", ">", afterId)
    .orderBy("id")
    .limit(limit)
    .$narrowType<{ stepName: string }>()
    .execute();
}

async function sumCopiedStepBytes(database: Database, flowRowId: number): Promise<number> {
  const rows = await database
    .selectFrom("flowSteps")
    .select("byteCount")
    .where("flowRowId", "=", flowRowId)
    .where("status", "=", "succeeded")
    .where("kind", "!=", "send")
    .execute();
  return rows.reduce((sum, { byteCount }) => sum + byteCount, 0);
}

/**
 * Failed steps are not copied, so the target flow runs them again. Nor are `send` steps, since an unfinished wait gets a
 * new address. Returns the bytes to add to the controller's storage.
 */
export function copySucceededSteps(transaction: Transaction, sourceRowId: number, targetRowId: number): number {
  const byteCount = transaction.query((database) => sumCopiedStepBytes(database, sourceRowId));
  const columns = "name, step_index, kind, status, attempts, duration_ms, ended_at, byte_count, json";
  transaction.execute("flowSteps", {
    sql: `INSERT INTO flow_steps (flow_row_id, ${columns})
          SELECT CAST(? AS bigint), ${columns} FROM flow_steps
          WHERE flow_row_id = ? AND status = 'succeeded' AND kind <> 'send'`,
    parameters: [targetRowId, sourceRowId],
  });
  return byteCount;
}

export type StepSize = Pick<StepRow, "flowRowId" | "name" | "byteCount">;

/** The steps of several flows in primary-key order, starting after `after`. */
export function listStepSizes(
  database: Database,
  flowRowIds: number[],
  { after, limit }: { after: StepSize | undefined; limit: number },
): Promise<StepSize[]> {
  return database
    .selectFrom("flowSteps")
    .select(["flowRowId", "name", "byteCount"])
    .where("flowRowId", "in", flowRowIds)
    .$if(after !== undefined, (query) =>
      query.where(({ eb, refTuple, tuple }) =>
        eb(refTuple("flowRowId", "name"), ">", tuple(after!.flowRowId, after!.name)),
      ),
    )
    .orderBy(["flowRowId", "name"])
    .limit(limit)
    .execute();
}

export function deleteStep(transaction: Transaction, { flowRowId, name }: StepSize): void {
  transaction.delete("flowSteps", { flowRowId, name });
}
