import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { createValidationError, PurserError } from "../../lib/errors";
import { TypedEvent } from "../../lib/typed-event";
import { calculateCacheSavingNanos, calculateCostNanos, listUnpricedUnits } from "../pricing/cost";
import type { PricingDetails } from "../pricing/line-items";
import type { Prices } from "../pricing/prices";
import type { RateCard } from "../pricing/rate-card";
import { countInputTokens, countOutputTokens, sumQuantities, type Usage } from "../pricing/usage";
import type { Booking, BookingKind, Call, Calls } from "./calls";
import {
  clearHoldOwner,
  countOpenHolds,
  deleteOpenHold,
  extendOpenHold,
  findOpenHold,
  insertBooking,
  insertCall,
  insertOpenHold,
  listExpiredHoldIds,
  type OpenHold,
} from "./ledger-repository";
import type { Totals } from "./totals";

/** What to book for a call. */
export interface Settlement {
  usage: Usage;
  costNanos: bigint;
  estimated: boolean;
  pricing?: PricingDetails;
  providerId?: string;
}

/** What the proxy measured of a call. */
export interface ResponseSummary {
  httpStatus: number | undefined;
  durationMs: number;
}

export interface LedgerDependencies {
  store: Store;
  clock: Clock;
  totals: Totals;
  prices: Prices;
  calls: Calls;
  workerId: string;
}

/** The state of a call whose hold has just been closed. Exactly one of the two applies. */
interface ClosedHold {
  /** What the totals still hold for the call, if its hold was open. */
  heldNanos: bigint;
  /** The most that it could be billed, which is booked if it expires. */
  maxCostNanos: bigint;
  /** Its earlier bookings, if its hold was not open. */
  bookings: Booking[];
}

interface OwnCallRequest {
  reserveId: string;
  tokenId: number;
  childTokenId: string | undefined;
  /** It runs under the write lock, and so sees a revocation that another worker has committed. */
  assertAuthorized: (() => void) | undefined;
}

export const NO_COST: Settlement = { usage: {}, costNanos: 0n, estimated: false };

/** A declared usage above this multiple of the model's token limits is a caller's mistake. */
const MAX_LIMIT_MULTIPLE = 10;
/** Stands in for a limit that the price does not give. */
const LARGEST_KNOWN_TOKEN_LIMIT = 2_000_000;

function validateDeclaredUsage(call: Call, rateCard: RateCard | undefined, usage: Usage): void {
  const counts = [
    ["inputTokens", countInputTokens(usage), rateCard?.point.maxInputTokens, call.inputTokens],
    ["outputTokens", countOutputTokens(usage), rateCard?.point.maxOutputTokens, call.maxOutputTokens],
  ] as const;
  for (const [field, count, modelLimit, heldCount] of counts) {
    const maxCount = MAX_LIMIT_MULTIPLE * Math.max(modelLimit || LARGEST_KNOWN_TOKEN_LIMIT, heldCount);
    if (count > maxCount)
      throw createValidationError(
        field,
        `${count} is above ${maxCount}, which is ten times the limit of "${call.modelId}"`,
      );
  }
}

/** Appends to the ledger, and keeps the running totals equal to its sum. */
export class Ledger {
  /** `addedNanos` is negative when a booking replaces a more expensive one. */
  readonly onBooked = new TypedEvent<[transaction: Transaction, call: Call, booking: Booking, addedNanos: bigint]>();

  constructor(private readonly dependencies: LedgerDependencies) {}

  get openHoldCount(): number {
    return countOpenHolds(this.dependencies.store);
  }

  /** Sets `call.id`. This worker owns the hold of a proxied call, which then expires only if the worker dies. */
  createHold(transaction: Transaction, call: Call, hold: OpenHold): void {
    call.id = insertCall(transaction, call);
    insertOpenHold(transaction, call.id, hold, call.tokenId === null ? this.dependencies.workerId : null);
    this.dependencies.totals.add(transaction, call, 0n, call.holdNanos + hold.marginNanos);
    if (call.tokenId !== null) this.dependencies.calls.cacheOpenCall(transaction, call);
  }

  /** Returns false if the hold is no longer open. */
  extendHold(transaction: Transaction, call: Call, addedNanos: bigint): boolean {
    if (!extendOpenHold(transaction, call.id, addedNanos)) return false;
    this.dependencies.totals.add(transaction, call, 0n, addedNanos);
    return true;
  }

  /** Lets the hold of a proxied call that could not be settled expire, although its owner is alive. Never rejects. */
  abandonHold(call: Call): Promise<void> {
    return this.dependencies.store.writeEventually((transaction) => clearHoldOwner(transaction, call.id));
  }

  /**
   * For a call that was refused because its commit failed. If that commit did succeed, releases its hold as soon as
   * the database can be written. Never rejects.
   */
  releaseIfCommitted(call: Call): Promise<void> {
    const { store, calls } = this.dependencies;
    return store.writeEventually((transaction) => {
      calls.prefetch(call.id);
      // If the commit failed, another call may have been given its id.
      const storedCall = calls.findById(call.id);
      if (storedCall?.nonce !== call.nonce || storedCall.admittedAt !== call.admittedAt) return;
      const closedHold = this.closeHold(transaction, call);
      // The hold expires if this worker cannot reach the database for longer than its heartbeat timeout.
      if (closedHold.bookings.every(({ kind }) => kind === "expired"))
        this.appendBooking(transaction, call, this.createBooking(call, "released", NO_COST), closedHold);
    });
  }

  /** Undefined once the call has been booked. */
  findHoldExpiry(call: Call): number | undefined {
    return findOpenHold(this.dependencies.store, call.id)?.expiresAt;
  }

  /** Undefined for a call at a free door. */
  findRateCard({ priceId, staleMarkup }: Call): RateCard | undefined {
    return priceId === null ? undefined : this.dependencies.prices.getRateCard(priceId, staleMarkup);
  }

  /** Books a declared call once, however late, and resolves with its cost. A repeat gets the first result. */
  settle(
    reserveId: string,
    tokenId: number,
    usage: Usage,
    childTokenId?: string,
    assertAuthorized?: () => void,
  ): Promise<bigint> {
    return this.writeOwnCall({ reserveId, tokenId, childTokenId, assertAuthorized }, (transaction, call) => {
      const rateCard = this.findRateCard(call);
      validateDeclaredUsage(call, rateCard, usage);
      const billedUsage = rateCard?.rates.request ? { ...usage, request: 1 } : usage;
      return this.settleCall(transaction, call, {
        usage: billedUsage,
        costNanos: rateCard ? calculateCostNanos(rateCard, billedUsage) : 0n,
        estimated: rateCard !== undefined && listUnpricedUnits(rateCard, usage).length > 0,
      });
    });
  }

  /** Books `settlement` unless the call is already settled or corrected, and returns the call's cost. */
  settleCall(transaction: Transaction, call: Call, settlement: Settlement, response?: ResponseSummary): bigint {
    const closedHold = this.closeHold(transaction, call);
    const { bookings } = closedHold;
    // The operator's correction takes precedence over a late settlement.
    const finalBooking =
      bookings.find(({ kind }) => kind === "settled") ?? bookings.findLast(({ kind }) => kind === "corrected");
    if (finalBooking) return finalBooking.costNanos;
    this.appendBooking(transaction, call, this.createBooking(call, "settled", settlement, response), closedHold);
    return settlement.costNanos;
  }

  /** Books $0 for a declared call that was not billed. */
  release(reserveId: string, tokenId: number, childTokenId?: string, assertAuthorized?: () => void): Promise<void> {
    return this.writeOwnCall({ reserveId, tokenId, childTokenId, assertAuthorized }, (transaction, call) => {
      const closedHold = this.closeHold(transaction, call);
      const lastKind = closedHold.bookings.at(-1)?.kind;
      if (lastKind === "released") return;
      if (lastKind && lastKind !== "expired")
        throw new PurserError("conflict", `reserveId: call "${reserveId}" is already ${lastKind}.`);
      this.appendBooking(transaction, call, this.createBooking(call, "released", NO_COST), closedHold);
    });
  }

  correct(transaction: Transaction, call: Call, costNanos: bigint): void {
    const closedHold = this.closeHold(transaction, call);
    const previous = closedHold.bookings.at(-1) ?? this.createBooking(call, "corrected", NO_COST);
    this.appendBooking(transaction, call, { ...previous, kind: "corrected", costNanos, estimated: false }, closedHold);
  }

  /** Books expired holds in full, since their calls may have been billed. Resolves with their count. */
  async bookExpiredHolds({ limit }: { limit: number }): Promise<number> {
    const { store, clock, calls, totals, workerId } = this.dependencies;
    const listExpiredIds = (): number[] => listExpiredHoldIds(store, { now: clock.now(), workerId, limit });
    if (listExpiredIds().length === 0) return 0;

    return store.write((transaction) => {
      const expiredIds = listExpiredIds();
      for (const id of expiredIds) calls.prefetch(id);
      const expiredCalls = expiredIds.map((id) => calls.findById(id)!);
      for (const call of expiredCalls) totals.prefetch(call);
      for (const call of expiredCalls) {
        const closedHold = this.closeHold(transaction, call);
        const usage = { input: call.inputTokens, output: call.maxOutputTokens };
        const booking = this.createBooking(call, "expired", {
          usage,
          costNanos: closedHold.maxCostNanos,
          estimated: true,
        });
        this.appendBooking(transaction, call, booking, closedHold);
      }
      return expiredCalls.length;
    });
  }

  private writeOwnCall<Result>(
    { reserveId, tokenId, childTokenId, assertAuthorized }: OwnCallRequest,
    operation: (transaction: Transaction, call: Call) => Result,
  ): Promise<Result> {
    const { store, calls } = this.dependencies;
    return store.write(
      (transaction) => {
        assertAuthorized?.();
        const call = calls.findByToken(reserveId, tokenId, childTokenId);
        if (!call) throw new PurserError("not_found", `reserveId: this token made no hold with id "${reserveId}".`);
        transaction.afterCommit(() => calls.uncacheCall(reserveId));
        return operation(transaction, call);
      },
      { prefetch: () => calls.prefetchByReserveId(reserveId) },
    );
  }

  /** If the hold was open, the caller must append a booking in the same transaction. */
  private closeHold(transaction: Transaction, call: Call): ClosedHold {
    const additions = deleteOpenHold(transaction, call.id);
    if (!additions) return { heldNanos: 0n, maxCostNanos: 0n, bookings: this.dependencies.calls.listBookings(call) };
    const maxCostNanos = call.holdNanos + additions.extensionNanos;
    return { heldNanos: maxCostNanos + additions.marginNanos, maxCostNanos, bookings: [] };
  }

  private createBooking(call: Call, kind: BookingKind, settlement: Settlement, response?: ResponseSummary): Booking {
    const { usage, costNanos, estimated, pricing } = settlement;
    const rateCard = this.findRateCard(call);
    return {
      kind,
      costNanos,
      estimated: rateCard !== undefined && (estimated || (rateCard.estimated && costNanos > 0n)),
      inputTokens: countInputTokens(usage),
      cachedInputTokens: sumQuantities(usage, ({ cache }) => cache === "read"),
      outputTokens: countOutputTokens(usage),
      cacheSavingNanos: rateCard ? calculateCacheSavingNanos(rateCard, usage, pricing?.tierMultiplier) : 0n,
      providerId: settlement.providerId ?? null,
      httpStatus: response?.httpStatus ?? null,
      durationMs: response?.durationMs ?? null,
      cacheWriteTokens: sumQuantities(usage, ({ cache }) => cache === "write"),
      usage,
      pricing: pricing ?? null,
    };
  }

  /** Appends `booking`. If the call has an earlier booking, appends its reversal first. */
  private appendBooking(transaction: Transaction, call: Call, booking: Booking, closedHold: ClosedHold): void {
    const { clock, totals } = this.dependencies;
    const bookedAt = clock.now();
    const replaced = closedHold.bookings.at(-1);
    if (replaced) insertBooking(transaction, call.id, replaced, { bookedAt, isReversal: true });
    insertBooking(transaction, call.id, booking, { bookedAt, isReversal: false });

    const addedNanos = booking.costNanos - (replaced?.costNanos ?? 0n);
    totals.add(transaction, call, addedNanos, -closedHold.heldNanos);
    this.onBooked.emit(transaction, call, booking, addedNanos);
  }
}
