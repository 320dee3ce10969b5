import { serializeTags } from "../../contracts/tags";
import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import type { Booking, Call } from "./calls-repository";
import type { Trial } from "./signatures-repository";

export interface OpenHold {
  expiresAt: number;
  marginNanos: bigint;
  /** Set for the one open call of an unverified signature, and of its agent and model, that has no margin. */
  trial: Trial | undefined;
}

/** What an open hold had in addition to its call's `holdNanos`. */
export interface HoldAdditions {
  marginNanos: bigint;
  extensionNanos: bigint;
}

/** Returns the id of the call. */
export function insertCall(transaction: Transaction, call: Call): number {
  const id = transaction.allocateId("calls");
  transaction.put("calls", {
    id,
    admittedAt: call.admittedAt,
    door: call.door,
    modelId: call.modelId,
    agent: call.agent,
    keyRef: call.keyRef,
    flowId: call.flowId,
    stepName: call.stepName,
    priceId: call.priceId,
    staleMarkup: call.staleMarkup,
    holdNanos: call.holdNanos,
    inputTokens: call.inputTokens,
    maxOutputTokens: call.maxOutputTokens,
    tokenId: call.tokenId,
    reserveId: call.chosenReserveId,
    nonce: call.nonce,
    tags: serializeTags(call.tags),
    childTokenId: call.childTokenId,
  });
  return id;
}

export function insertOpenHold(transaction: Transaction, callId: number, hold: OpenHold, ownerId: string | null): void {
  transaction.put("openHolds", {
    callId,
    expiresAt: hold.expiresAt,
    extensionNanos: 0n,
    marginNanos: hold.marginNanos,
    trialSignature: hold.trial?.signature ?? null,
    trialGroup: hold.trial?.group ?? null,
    ownerId,
  });
}

export function findOpenHold({ tables }: Queryable, callId: number): Tables["openHolds"] | undefined {
  return tables.openHolds.find(callId);
}

export function clearHoldOwner(transaction: Transaction, callId: number): void {
  const hold = findOpenHold(transaction, callId);
  if (hold) transaction.put("openHolds", { ...hold, ownerId: null });
}

/** Returns false if the hold is not open. */
export function extendOpenHold(transaction: Transaction, callId: number, addedNanos: bigint): boolean {
  const hold = findOpenHold(transaction, callId);
  if (hold) transaction.put("openHolds", { ...hold, extensionNanos: hold.extensionNanos + addedNanos });
  return hold !== undefined;
}

/** Returns undefined if the hold was not open. */
export function deleteOpenHold(transaction: Transaction, callId: number): HoldAdditions | undefined {
  const hold = findOpenHold(transaction, callId);
  if (hold) transaction.delete("openHolds", { callId });
  return hold;
}

export const countOpenHolds = ({ tables }: Queryable): number => tables.openHolds.groupCount;

/** Oldest first. A hold with an owner expires with the owner's row. The calling worker is alive even if its row is missing. */
export function listExpiredHoldIds(
  { tables }: Queryable,
  { now, workerId, limit }: { now: number; workerId: string; limit: number },
): number[] {
  return tables.openHolds
    .listLoaded()
    .filter(({ ownerId, expiresAt }) =>
      ownerId === null ? expiresAt <= now : ownerId !== workerId && !tables.workers.find(ownerId),
    )
    .map(({ callId }) => callId)
    .sort((left, right) => left - right)
    .slice(0, limit);
}

export function countHoldsOfOwner({ tables }: Queryable, workerId: string): number {
  return tables.openHolds.listLoaded().filter(({ ownerId }) => ownerId === workerId).length;
}

/** A reversal is stored with every amount negated, and without line items. */
export function insertBooking(
  transaction: Transaction,
  callId: number,
  booking: Booking,
  { bookedAt, isReversal }: { bookedAt: number; isReversal: boolean },
): void {
  const sign = isReversal ? -1 : 1;
  transaction.put("bookings", {
    id: transaction.allocateId("bookings"),
    callId,
    kind: isReversal ? "reversal" : booking.kind,
    bookedAt,
    costNanos: isReversal ? -booking.costNanos : booking.costNanos,
    estimated: Number(booking.estimated),
    inputTokens: sign * booking.inputTokens,
    cachedInputTokens: sign * booking.cachedInputTokens,
    outputTokens: sign * booking.outputTokens,
    cacheSavingNanos: isReversal ? -booking.cacheSavingNanos : booking.cacheSavingNanos,
    providerId: booking.providerId,
    httpStatus: booking.httpStatus,
    durationMs: booking.durationMs,
    cacheWriteTokens: booking.cacheWriteTokens && sign * booking.cacheWriteTokens,
    usage: isReversal ? null : booking.usage && JSON.stringify(booking.usage),
    pricing: isReversal ? null : booking.pricing && JSON.stringify(booking.pricing),
  });
}
