import { LRUCache } from "lru-cache";
import type { CallView } from "../../contracts/calls";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { createValidationError } from "../../lib/errors";
import { toUsd } from "../../lib/money";
import { sanitizeLine } from "../../lib/text";
import {
  type Booking,
  type BookingKind,
  type Call,
  findCallById,
  getOriginalTokenId,
  listCallBookings,
  listCallIdsBefore,
  listCallsByChosenId,
  listCallsByIds,
  prefetchCall,
  prefetchCallsByChosenId,
} from "./calls-repository";

export type { Booking, BookingKind, Call };

export interface CallQuery {
  limit: number;
  /** A `reserveId`. Only older calls are returned. It takes precedence over `beforeSeq`. */
  before?: string;
  beforeSeq?: number;
  agent?: string;
}

// Call ids are reused after a backup is restored, so a derived id also contains the admission time.
const DERIVED_RESERVE_ID_PATTERN = /^purser_([0-9a-z]{1,10})_([0-9a-z]{1,10})$/;

const MAX_CACHED_CALLS = 2000;

export const isDerivedReserveId = (reserveId: string): boolean => DERIVED_RESERVE_ID_PATTERN.test(reserveId);

export function getReserveId(call: Pick<Call, "id" | "admittedAt" | "chosenReserveId">): string {
  return call.chosenReserveId ?? `purser_${call.id.toString(36)}_${call.admittedAt.toString(36)}`;
}

function toCallView(call: Call, booking: Booking | undefined): CallView {
  return {
    reserveId: getReserveId(call),
    seq: call.id,
    admittedAt: call.admittedAt,
    door: call.door,
    modelId: call.modelId,
    agent: call.agent,
    flowId: call.flowId,
    tags: call.tags ?? {},
    tokenId: call.childTokenId,
    state: booking?.kind ?? "open",
    inputTokens: booking?.inputTokens ?? call.inputTokens,
    cachedInputTokens: booking?.cachedInputTokens ?? 0,
    cacheWriteTokens: booking ? booking.cacheWriteTokens : 0,
    outputTokens: booking?.outputTokens ?? call.maxOutputTokens,
    reserveUsd: toUsd(call.holdNanos),
    costUsd: toUsd(booking?.costNanos ?? call.holdNanos),
    estimated: booking?.estimated ?? true,
    httpStatus: booking?.httpStatus ?? null,
    durationMs: booking?.durationMs ?? null,
  };
}

function parseDerivedCallId(reserveId: string): number | undefined {
  const digits = DERIVED_RESERVE_ID_PATTERN.exec(reserveId)?.[1];
  return digits === undefined ? undefined : parseInt(digits, 36);
}

/** Looks up calls and their bookings in the ledger. Call its synchronous methods within `store.read` or `store.write`. */
export class Calls {
  /** The declared calls that this worker has admitted and not yet closed, by `reserveId`. A call never changes. */
  private readonly openCalls = new LRUCache<string, Call>({ max: MAX_CACHED_CALLS });

  constructor(private readonly store: Store) {
    // A reload may follow a restore, which removes calls.
    store.tables.calls.onExternalChange.subscribe((changes) => {
      if (!changes) this.openCalls.clear();
    });
  }

  /** Keeps a new declared call in memory after its commit, so that its settlement need not load it. */
  cacheOpenCall(transaction: Transaction, call: Call): void {
    transaction.afterCommit(() => this.openCalls.set(getReserveId(call), call));
  }

  uncacheCall(reserveId: string): void {
    this.openCalls.delete(reserveId);
  }

  /** Adds a call and its bookings to the next load, so that several calls share one round trip. */
  prefetch(id: number): void {
    prefetchCall(this.store, id);
  }

  /** Adds the calls with `reserveId` to the next load. */
  prefetchByReserveId(reserveId: string): void {
    if (this.openCalls.has(reserveId)) return;
    const id = parseDerivedCallId(reserveId);
    if (id === undefined) prefetchCallsByChosenId(this.store, reserveId);
    else this.prefetch(id);
  }

  findById(id: number): Call | undefined {
    this.prefetch(id);
    return findCallById(this.store, id);
  }

  /** Returns the call only if `tokenId`, or a token in the same series of rotations, created it with the same child token. */
  findByToken(reserveId: string, tokenId: number, childTokenId: string | null = null): Call | undefined {
    const isOwnCall = (call: Call): boolean =>
      call.tokenId !== null &&
      call.childTokenId === childTokenId &&
      getOriginalTokenId(this.store, call.tokenId) === getOriginalTokenId(this.store, tokenId);
    const cachedCall = this.openCalls.peek(reserveId);
    return cachedCall && isOwnCall(cachedCall) ? cachedCall : this.listByReserveId(reserveId).find(isOwnCall);
  }

  /** Searches the calls of every token. `agent` is required if several agents supplied the same `reserveId`. */
  getByReserveId(reserveId: string, agent?: string): Call {
    const matches = this.listByReserveId(reserveId).filter(
      (call) => agent === undefined || call.agent.toLowerCase() === agent.toLowerCase(),
    );
    const quotedId = JSON.stringify(sanitizeLine(reserveId));
    if (!matches[0]) throw createValidationError("reserveId", `no call found with id ${quotedId}`);
    const agents = [...new Set(matches.map((call) => call.agent))];
    if (agents.length > 1)
      throw createValidationError(
        "agent",
        `is required, because ${agents.join(" and ")} each used reserveId ${quotedId}`,
      );
    return matches[0];
  }

  /** Oldest first. The last booking supersedes the others. The list is empty while the hold is open. */
  listBookings(call: Call): Booking[] {
    return listCallBookings(this.store, call.id);
  }

  /** The id of the call after which the page of `query` starts. */
  async findCursorId({ before, beforeSeq, agent }: CallQuery): Promise<number | undefined> {
    return before === undefined ? beforeSeq : this.store.read(() => this.getByReserveId(before, agent).id);
  }

  /** Newest first. */
  async list(query: CallQuery): Promise<CallView[]> {
    const { limit, agent } = query;
    const beforeId = (await this.findCursorId(query)) ?? Number.MAX_SAFE_INTEGER;
    return this.listByIds(await listCallIdsBefore(this.store.database, { beforeId, limit, agent }));
  }

  async listByIds(ids: number[]): Promise<CallView[]> {
    const rows = await listCallsByIds(this.store.database, ids);
    return rows.map(({ call, booking }) => toCallView(call, booking));
  }

  toView(call: Call): CallView {
    return toCallView(call, this.listBookings(call).at(-1));
  }

  /** No caller can choose an id of the derived form. */
  private listByReserveId(reserveId: string): Call[] {
    const id = parseDerivedCallId(reserveId);
    if (id === undefined) return listCallsByChosenId(this.store, reserveId);
    const call = this.findById(id);
    return call && getReserveId({ ...call, chosenReserveId: null }) === reserveId ? [call] : [];
  }
}
