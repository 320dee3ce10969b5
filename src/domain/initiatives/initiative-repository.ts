// Initiatives are rows of `flows` whose controller is `INITIATIVE_TRACKER`. One initiative's flows share an `owner_key`.
import { INITIATIVE_TRACKER } from "../../contracts/common";
import type { Database } from "../../db/database";

export async function findLatestInitiativeFlowJson(database: Database, ownerKey: string): Promise<string | undefined> {
  // Grouping disables the max() optimization, which could choose a less selective index.
  const latestRowId = database
    .selectFrom("flows")
    .select(({ fn }) => fn.max("id").as("id"))
    .where("controllerId", "=", INITIATIVE_TRACKER)
    .where("ownerKey", "=", ownerKey)
    .groupBy("ownerKey");
  return (await database.selectFrom("flows").select("json").where("id", "=", latestRowId).executeTakeFirst())?.json;
}

/** Returns the row id of each initiative's latest flow, in ascending order. Without `onlyLive`, it includes tombstones. */
export async function listInitiativeRowIds(database: Database, { onlyLive }: { onlyLive: boolean }): Promise<number[]> {
  const flows = database.selectFrom("flows").where("controllerId", "=", INITIATIVE_TRACKER);
  const query = onlyLive
    ? flows.select("id").where("state", "in", ["running", "human-review"])
    : flows.select(({ fn }) => fn.max("id").as("id")).groupBy("ownerKey");
  return (await query.execute()).map(({ id }) => id).sort((left, right) => left - right);
}
