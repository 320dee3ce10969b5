import type { Database } from "../../db/database";
import { parseFlow } from "../../domain/flows/flow-store";
import { parseRowId } from "../../domain/flows/ids";
import type { ReportQuery } from "./query";

// A flow's JSON includes its state, which can be large.
const PAGE_SIZE = 200;

/** Maps the id of each flow that `groups` name to its goal. It omits the flows of others than `query.controllerId`. */
export async function readFlowGoals(
  database: Database,
  { by, thenBy, controllerId }: ReportQuery,
  groups: readonly { name: string | null; thenName: string }[],
): Promise<Map<string, string>> {
  const goalsByFlowId = new Map<string, string>();
  if (by !== "flow" && thenBy !== "flow") return goalsByFlowId;
  const rowIds = [...new Set(groups.map(({ name, thenName }) => parseRowId((by === "flow" ? name : thenName) ?? "")))];
  for (let index = 0; index < rowIds.length; index += PAGE_SIZE) {
    const rows = await database
      .selectFrom("flows")
      .select("json")
      .where("id", "in", rowIds.slice(index, index + PAGE_SIZE))
      .execute();
    for (const flow of rows.map(({ json }) => parseFlow(json)))
      if (controllerId === undefined || flow.controllerId.toLowerCase() === controllerId.toLowerCase())
        goalsByFlowId.set(flow.flowId, flow.goal);
  }
  return goalsByFlowId;
}
