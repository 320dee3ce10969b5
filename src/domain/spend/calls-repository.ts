import { deserializeTags } from "../../contracts/tags";
import type { Database } from "../../db/database";
import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import type { PricingDetails } from "../pricing/line-items";
import type { Usage } from "../pricing/usage";
import type { TaggedSpender } from "./scope";

/** The immutable record of an admitted call. */
export interface Call extends TaggedSpender {
  id: number;
  admittedAt: number;
  door: string;
  modelId: string;
  priceId: number | null;
  staleMarkup: string | null;
  holdNanos: bigint;
  inputTokens: number;
  maxOutputTokens: number;
  /** Null when the proxy created the hold. */
  tokenId: number | null;
  /** The `reserveId` that the caller supplied, or null if the worker derives one. */
  chosenReserveId: string | null;
  /** Random. If a commit fails, another call gets the same `id`, and may be equal in every other field. */
  nonce: number | null;
  /** The step of `flowId` that made the call. */
  stepName: string | null;
}

export type BookingKind = "settled" | "released" | "expired" | "corrected";

export interface Booking {
  kind: BookingKind;
  costNanos: bigint;
  estimated: boolean;
  inputTokens: number;
  cachedInputTokens: number;
  outputTokens: number;
  cacheSavingNanos: bigint;
  providerId: string | null;
  httpStatus: number | null;
  durationMs: number | null;
  /** Null, as is `usage`, if the call was booked in format 1. */
  cacheWriteTokens: number | null;
  usage: Usage | null;
  pricing: PricingDetails | null;
}

function toCall({ reserveId, tags, ...row }: Tables["calls"]): Call {
  return { chosenReserveId: reserveId, tags: deserializeTags(tags), ...row };
}

function toBooking(row: Tables["bookings"]): Booking {
  const { id: _id, callId: _callId, bookedAt: _bookedAt, kind, estimated, usage, pricing, ...amounts } = row;
  return {
    ...amounts,
    kind: kind as BookingKind,
    estimated: Boolean(estimated),
    usage: usage === null ? null : (JSON.parse(usage) as Usage),
    pricing: pricing === null ? null : (JSON.parse(pricing) as PricingDetails),
  };
}

/** Bounds the scan of `countSimilarCalls`, which runs under the write lock. */
const MAX_SCANNED_CALLS = 5000;

/** Counts the calls from `firstId` to `call` that have its agent, model and estimated input size, and did not fail. */
export function countSimilarCalls(transaction: Transaction, call: Call, firstId: number): number {
  const [row] = transaction.query((database) =>
    database
      .selectFrom("calls")
      .select(({ fn }) => fn.countAll<number>().as("callCount"))
      .where("id", ">=", Math.max(firstId, call.id - MAX_SCANNED_CALLS))
      .where("id", "<=", call.id)
      .where("agent", "=", call.agent)
      .where("modelId", "=", call.modelId)
      .where("inputTokens", "=", call.inputTokens)
      .where(({ not, exists, selectFrom }) =>
        not(
          exists(
            selectFrom("bookings").select("callId").whereRef("callId", "=", "calls.id").where("costNanos", "=", 0n),
          ),
        ),
      )
      .execute(),
  );
  return row!.callCount;
}

export function findCallById({ tables }: Queryable, id: number): Call | undefined {
  const row = tables.calls.find(id);
  return row && toCall(row);
}

/** Adds a call and its bookings to the next load. */
export function prefetchCall({ tables }: Queryable, id: number): void {
  tables.calls.prefetch(id);
  if (!tables.openHolds.find(id)) tables.bookings.prefetch(id);
}

export function prefetchCallsByChosenId({ tables }: Queryable, reserveId: string): void {
  tables.calls.indexes.byReserveId.prefetch(reserveId);
}

/** The calls of every token that supplied `reserveId`, newest first. */
export function listCallsByChosenId({ tables }: Queryable, reserveId: string): Call[] {
  return tables.calls.indexes.byReserveId
    .list(reserveId)
    .map(toCall)
    .sort((first, second) => second.id - first.id);
}

export const getNextCallId = ({ tables }: Queryable): number => tables.calls.lastId + 1;

/** Oldest first, without reversals. */
export function listCallBookings({ tables }: Queryable, callId: number): Booking[] {
  return tables.bookings
    .list(callId)
    .filter(({ kind }) => kind !== "reversal")
    .sort((first, second) => first.id - second.id)
    .map(toBooking);
}

/** Newest first. With `agent`, only the calls of that agent. */
export async function listCallIdsBefore(
  database: Database,
  { beforeId, limit, agent }: { beforeId: number; limit: number; agent: string | undefined },
): Promise<number[]> {
  const rows = await database
    .selectFrom("calls")
    .select("id")
    .where("id", "<", beforeId)
    .$if(agent !== undefined, (query) => query.where("agent", "=", agent!))
    .orderBy("id", "desc")
    .limit(limit)
    .execute();
  return rows.map(({ id }) => id);
}

/** In the order of `ids`, each with its last booking if it has one. */
export async function listCallsByIds(
  database: Database,
  ids: number[],
): Promise<{ call: Call; booking: Booking | undefined }[]> {
  if (ids.length === 0) return [];
  const calls = await database.selectFrom("calls").selectAll().where("id", "in", ids).execute();
  const bookings = await database.selectFrom("bookings").selectAll().where("callId", "in", ids).execute();
  const callsById = new Map(calls.map((row) => [row.id, toCall(row)]));
  const lastBookings = new Map(
    bookings.sort((first, second) => first.id - second.id).map((row) => [row.callId, toBooking(row)]),
  );
  return ids.map((id) => ({ call: callsById.get(id)!, booking: lastBookings.get(id) }));
}

/** The id of the first token in the series of rotations that `tokenId` belongs to. */
export function getOriginalTokenId({ tables }: Queryable, tokenId: number): number {
  return tables.agents.find(tokenId)?.originalTokenId ?? tokenId;
}
