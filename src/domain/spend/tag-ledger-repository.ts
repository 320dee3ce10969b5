import { sql } from "kysely";
import type { Database } from "../../db/database";
import { normalizeTagValue } from "./scope";

export interface TagLedgerRange {
  tagKey: string;
  firstCallId: number;
  /** Later bookings are ignored, and `heldNanos` is then meaningless. */
  lastBookingId?: number;
}

/** Sums the paid calls for each value of a tag. It scans the ledger, so a worker runs it only in a task process. */
export async function sumLedgerByTagValue(
  database: Database,
  { tagKey, firstCallId, lastBookingId = Number.MAX_SAFE_INTEGER }: TagLedgerRange,
): Promise<Map<string, { bookedNanos: bigint; heldNanos: bigint }>> {
  const tagValue =
    database.dialect === "sqlite"
      ? sql<string | null>`json_extract(tags, ${`$."${tagKey}"`})`
      : sql<string | null>`CAST(tags AS json) ->> CAST(${tagKey} AS text)`;
  const holdNanos = sql`hold_nanos + coalesce(extension_nanos + margin_nanos, 0)`;
  const rows = await database
    .selectFrom("calls")
    .leftJoin("bookings", (join) =>
      join.onRef("bookings.callId", "=", "calls.id").on("bookings.id", "<=", lastBookingId),
    )
    .leftJoin("openHolds", "openHolds.callId", "calls.id")
    .select([
      tagValue.as("tagValue"),
      sql<bigint>`coalesce(sum(cost_nanos), 0)`.as("bookedNanos"),
      sql<bigint>`sum(CASE WHEN bookings.id IS NULL THEN ${holdNanos} ELSE 0 END)`.as("heldNanos"),
    ])
    .where("calls.id", ">=", firstCallId)
    .where("tags", "is not", null)
    .where("keyRef", "is not", null)
    .groupBy("tagValue")
    .execute();

  // SQL's lower() converts only ASCII letters, so the spellings of a value are merged here.
  const amountsByValue = new Map<string, { bookedNanos: bigint; heldNanos: bigint }>();
  for (const row of rows) {
    if (row.tagValue === null) continue;
    const value = normalizeTagValue(row.tagValue);
    const { bookedNanos = 0n, heldNanos = 0n } = amountsByValue.get(value) ?? {};
    amountsByValue.set(value, { bookedNanos: bookedNanos + row.bookedNanos, heldNanos: heldNanos + row.heldNanos });
  }
  return amountsByValue;
}
