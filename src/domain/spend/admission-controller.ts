import { randomInt } from "node:crypto";
import type { ChainLink } from "../../contracts/common";
import { serializeTags } from "../../contracts/tags";
import { isWriteUnavailableError, type Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { createValidationError, getErrorMessage, hasErrorCode, PurserError } from "../../lib/errors";
import type { Health } from "../../lib/health";
import { minBigInt } from "../../lib/money";
import { TypedEvent } from "../../lib/typed-event";
import type { Prices } from "../pricing/prices";
import type { RateCard } from "../pricing/rate-card";
import { checkAllowedModels } from "./allowed-models";
import type { BudgetWindow, BudgetWindows } from "./budget-windows";
import { type Budgets, getRemainingNanos } from "./budgets";
import { type Call, type Calls, isDerivedReserveId } from "./calls";
import type { CircuitBreakers } from "./circuit-breakers";
import type { DoorAccess } from "./door-access";
import type { Door } from "./doors";
import type { Hold, HoldCalculator, ProxiedHold } from "./hold-calculator";
import type { Ledger } from "./ledger";
import { createRefusal, isRefusal, type Refusal } from "./refusal";
import type { DeclaredReservation, Reservation } from "./reservation";
import type { TaggedSpender } from "./scope";
import type { ResolvedReferences, StoredItems } from "./stored-items";

export interface Admission {
  kind: "admitted";
  call: Call;
  door: Door;
  /** The index of the link that admitted the call. */
  linkIndex: number;
  expiresAt: number;
  replayed: boolean;
  /** The approved price at which it is booked. Undefined at a free door. */
  rateCard?: RateCard;
  /** Set for a proxied call at a paid door. */
  proxiedHold?: ProxiedHold;
  /** What the tightest cap had left after this hold. Undefined at a free door. */
  remainingNanos?: bigint;
}

export interface AdmissionControllerDependencies {
  store: Store;
  clock: Clock;
  health: Health;
  lease: { readonly isConfirmed: boolean };
  settings: { spend: { reserveTtlMs: number } };
  windows: BudgetWindows;
  budgets: Budgets;
  doorAccess: DoorAccess;
  prices: Prices;
  calls: Calls;
  ledger: Ledger;
  holdCalculator: HoldCalculator;
  storedItems: StoredItems;
  circuitBreakers: CircuitBreakers;
  agents: { assertValid(token: Reservation): void; find(name: string): { allowedModels: string[] | null } | undefined };
  /** Returns why `agent` may not charge the flow now, or undefined if it may. */
  checkFlow(flowId: string, agent: string): string | undefined;
}

interface PaidAdmission {
  rateCard: RateCard;
  hold: Hold;
  remainingNanos: bigint;
}

// SQLite stores a smaller integer in four bytes.
const NONCE_LIMIT = 2 ** 31;
const NO_REFERENCES: ResolvedReferences = { tokenCount: 0, unknownContent: undefined };

const createLeaseRefusal = (cause: string): Refusal =>
  createRefusal("lease-liveness-unconfirmed", `${cause} Try again shortly.`, true);

function createChainRefusal(links: readonly ChainLink[], refusals: Refusal[]): Refusal {
  const reasons = refusals.map(({ reason, message }, index) => `${links[index]!.door} (${reason}): ${message}`);
  const retryable = refusals.some((refusal) => refusal.retryable);
  return {
    ...createRefusal("chain-exhausted", `Every door of the chain refused. ${reasons.join(" ")}`, retryable),
    refusals,
  };
}

/** Checks a call and records its hold in one transaction, or refuses it. Any uncertainty refuses. */
export class AdmissionController {
  /** Emitted for each door that refuses a call, unless the call will be tried again. */
  readonly onRefused = new TypedEvent<
    [transaction: Transaction, refusal: Refusal, reservation: Reservation, link: ChainLink]
  >();
  /** Emitted after a commit that may change the result for a waiting call: a booking, a plan or a freeze. */
  readonly onChange = new TypedEvent();

  private startupBarrier?: Promise<unknown>;
  private isClosed = false;

  constructor(private readonly dependencies: AdmissionControllerDependencies) {
    const { ledger, store } = dependencies;
    ledger.onBooked.subscribe((transaction) => transaction.afterCommit(this.onChange.emit));
    store.tables.totals.onExternalChange.subscribe(() => queueMicrotask(this.onChange.emit));
  }

  /** Delays every admission until `ready` settles, so that a `/freeze` sent during downtime is applied first. */
  openAfter(ready: Promise<unknown>): void {
    const barrier = (this.startupBarrier = ready.finally(() => {
      if (this.startupBarrier === barrier) this.startupBarrier = undefined;
    }));
  }

  /** Refuses every later call. */
  close(): void {
    this.isClosed = true;
    this.onChange.emit();
  }

  /** An admission resolves after its hold is committed. Rejects for an unusable `reserveId` or stored item id. */
  async reserve(reservation: Reservation): Promise<Admission | Refusal> {
    while (this.startupBarrier) await this.startupBarrier;
    const { store, ledger, calls } = this.dependencies;
    const reserveId = reservation.kind === "declared" ? reservation.reserveId : undefined;
    const options = reserveId === undefined ? undefined : { prefetch: () => calls.prefetchByReserveId(reserveId) };
    let result: Admission | Refusal | undefined;
    try {
      return await store.write((transaction) => (result = this.admitCall(transaction, reservation)), options);
    } catch (error) {
      // A caller that chose its `reserveId` gets the hold by repeating its request.
      if (result?.kind === "admitted" && result.call.chosenReserveId === null && !result.replayed)
        void ledger.releaseIfCommitted(result.call);
      return this.convertWriteError(error);
    }
  }

  private convertWriteError(error: unknown): Refusal {
    const { lease, health } = this.dependencies;
    if (isWriteUnavailableError(error)) {
      const isLockedOut = error.details.sqliteCode === "SQLITE_BUSY" && !lease.isConfirmed;
      if (isLockedOut || !hasErrorCode(error, "storage_failed"))
        return createLeaseRefusal("This worker cannot confirm that it holds the serving lease.");
    } else if (error instanceof PurserError) throw error;
    else health.reportUnexpectedError(error, "An admission failed");
    const message = `The hold could not be recorded, so the call is refused. ${getErrorMessage(error)}`;
    return createRefusal("ledger-error", message, true);
  }

  private admitCall(transaction: Transaction, reservation: Reservation): Admission | Refusal {
    if (this.isClosed) return createLeaseRefusal("This worker is stopping.");
    // Another worker may have revoked the token since the request was authenticated.
    this.dependencies.agents.assertValid(reservation);
    if (reservation.flowId !== undefined) this.dependencies.budgets.prefetch(`flow:${reservation.flowId}`);
    const replay = reservation.kind === "declared" ? this.findReplay(reservation) : undefined;
    if (replay) return replay;
    const references =
      reservation.kind === "proxied" && reservation.profile.storedReferences.length > 0
        ? this.dependencies.storedItems.resolveReferences(reservation.agent, reservation.profile.storedReferences)
        : NO_REFERENCES;

    const { links, isChain } = reservation;
    const flowRefusal = this.checkFlow(reservation);
    const refusals: Refusal[] = [];
    let admission: Admission | undefined;
    while (!admission && refusals.length < links.length && !refusals.at(-1)?.stopsChain) {
      const result = flowRefusal ?? this.admitAtLink(transaction, reservation, refusals.length, references);
      if (isRefusal(result)) refusals.push(result);
      else admission = result;
    }

    if (admission || reservation.kind === "declared" || !reservation.isTentative)
      refusals.forEach((refusal, index) => this.onRefused.emit(transaction, refusal, reservation, links[index]!));
    return admission ?? (flowRefusal || !isChain ? refusals[0]! : createChainRefusal(links, refusals));
  }

  private admitAtLink(
    transaction: Transaction,
    reservation: Reservation,
    linkIndex: number,
    references: ResolvedReferences,
  ): Admission | Refusal {
    const { clock, windows, doorAccess, circuitBreakers, ledger, settings } = this.dependencies;
    const { door: doorName, modelId } = reservation.links[linkIndex]!;
    const door = doorAccess.findLiveDoor(doorName);
    if (isRefusal(door)) return door;
    const currentWindows = windows.advance(transaction);

    const { agent, flowId = null, tags } = reservation;
    const childTokenId = reservation.childToken?.id ?? null;
    const spender = { agent, keyRef: door.free ? null : door.keyRef, flowId, childTokenId, tags };
    const refusal =
      this.checkModels(reservation, modelId) ??
      doorAccess.checkAuthority(door, spender) ??
      (reservation.kind === "proxied" ? circuitBreakers.checkDoor(door.name) : undefined);
    if (refusal) return refusal;
    const paid = door.free
      ? undefined
      : this.checkPaidCall(transaction, reservation, { linkIndex, door, spender, currentWindows, references });
    if (paid && isRefusal(paid)) return paid;

    const { rateCard, hold } = paid ?? {};
    const declared = reservation.kind === "declared" ? reservation : undefined;
    const call: Call = {
      id: 0,
      admittedAt: clock.now(),
      door: door.name,
      // One spelling for each model, so that reports do not split it by letter case.
      modelId: rateCard?.point.modelId.toLowerCase() === modelId.toLowerCase() ? rateCard.point.modelId : modelId,
      agent,
      keyRef: spender.keyRef,
      flowId,
      stepName: flowId === null ? null : reservation.stepName ?? null,
      childTokenId,
      tags,
      priceId: rateCard?.priceId ?? null,
      staleMarkup: rateCard?.staleMarkup ?? null,
      holdNanos: hold?.holdNanos ?? 0n,
      inputTokens: (hold ?? declared)?.inputTokens ?? 0,
      maxOutputTokens: (hold ?? declared)?.maxOutputTokens ?? 0,
      tokenId: declared?.tokenId ?? null,
      chosenReserveId: declared?.reserveId ?? null,
      nonce: randomInt(NONCE_LIMIT),
    };
    const proxiedHold = hold?.proxied;
    const expiresAt = call.admittedAt + settings.spend.reserveTtlMs;
    ledger.createHold(transaction, call, {
      expiresAt,
      marginNanos: proxiedHold?.marginNanos ?? 0n,
      trial: proxiedHold?.trial,
    });
    if (!declared) circuitBreakers.recordAdmission(transaction, door.name, call.id);
    const remainingNanos = paid?.remainingNanos;
    return {
      kind: "admitted",
      call,
      door,
      linkIndex,
      expiresAt,
      replayed: false,
      rateCard,
      proxiedHold,
      remainingNanos,
    };
  }

  private checkPaidCall(
    transaction: Transaction,
    reservation: Reservation,
    context: {
      linkIndex: number;
      door: Door;
      spender: TaggedSpender;
      currentWindows: readonly BudgetWindow[];
      references: ResolvedReferences;
    },
  ): PaidAdmission | Refusal {
    const { prices, budgets, doorAccess, holdCalculator } = this.dependencies;
    const { linkIndex, door, references } = context;
    const rateCard = prices.quote(door, reservation.links[linkIndex]!.modelId);
    if (isRefusal(rateCard)) return rateCard;
    const keyRefusal = reservation.kind === "proxied" ? doorAccess.checkProviderKey(door) : undefined;
    if (keyRefusal) return keyRefusal;

    const caps = budgets.listCallCaps(context.spender, context.currentWindows);
    const pricedDoor = { door, rateCard, caps, invalidCapRefusal: this.checkCapExists(door) };
    const hold =
      reservation.kind === "declared"
        ? holdCalculator.calculateDeclaredHold(pricedDoor, reservation)
        : holdCalculator.calculateProxiedHold(
            transaction,
            pricedDoor,
            reservation,
            reservation.links[linkIndex]!,
            references,
          );
    if (isRefusal(hold)) return hold;
    const heldNanos = hold.holdNanos + (hold.proxied?.marginNanos ?? 0n);
    return { rateCard, hold, remainingNanos: caps.map(getRemainingNanos).reduce(minBigInt) - heldNanos };
  }

  /** Returns the result for a `reserveId` that this token has used before, or undefined for a new one. */
  private findReplay(reservation: DeclaredReservation): Admission | Refusal | undefined {
    const { calls, ledger, clock, doorAccess } = this.dependencies;
    const { reserveId, tokenId, links, inputTokens, maxOutputTokens = 0, flowId = null } = reservation;
    if (reserveId === undefined) return undefined;
    const call = calls.findByToken(reserveId, tokenId, reservation.childToken?.id);
    if (!call && isDerivedReserveId(reserveId))
      throw createValidationError("reserveId", "ids of the form purser_…_… are reserved for the worker");
    if (!call) return undefined;

    const linkIndex = links.findIndex(
      ({ door, modelId }) => door === call.door && modelId.toLowerCase() === call.modelId.toLowerCase(),
    );
    const hasSameSize = inputTokens === call.inputTokens && maxOutputTokens === call.maxOutputTokens;
    const hasSameTags = serializeTags(reservation.tags) === serializeTags(call.tags);
    if (linkIndex === -1 || !hasSameSize || !hasSameTags || flowId !== call.flowId)
      throw new PurserError("conflict", `reserveId: "${reserveId}" was already used for a different hold.`);
    const expiresAt = ledger.findHoldExpiry(call);
    if (expiresAt === undefined || expiresAt <= clock.now())
      throw new PurserError(
        "conflict",
        `reserveId: the hold of "${reserveId}" is no longer open. Use a new id for a new call.`,
      );

    const door = doorAccess.findLiveDoor(call.door);
    if (isRefusal(door)) return door;
    const refusal = this.checkFlow(reservation) ?? doorAccess.checkAuthority(door, call);
    return refusal ?? { kind: "admitted", call, door, linkIndex, expiresAt, replayed: true };
  }

  /** The list is found by the agent's name, so it binds each of that agent's tokens. */
  private checkModels(reservation: Reservation, modelId: string): Refusal | undefined {
    const patterns = this.dependencies.agents.find(reservation.agent)?.allowedModels;
    if (!patterns) return undefined;
    const fallbackModelIds = reservation.kind === "proxied" ? reservation.profile.fallbackModelIds : [];
    return checkAllowedModels(reservation.agent, patterns, [modelId, ...fallbackModelIds]);
  }

  private checkFlow({ flowId, agent }: Reservation): Refusal | undefined {
    const problem = flowId === undefined ? undefined : this.dependencies.checkFlow(flowId, agent);
    return problem === undefined
      ? undefined
      : createRefusal("flow-not-active", `The flow cannot be charged: ${problem}.`);
  }

  private checkCapExists({ keyRef }: Door): Refusal | undefined {
    const { budgets } = this.dependencies;
    if (budgets.hasCap("all") || budgets.hasCap(`key:${keyRef}`)) return undefined;
    return createRefusal(
      "invalid-cap",
      `Neither key:${keyRef} nor all has a cap. The operator can run: purser cap daily 10`,
    );
  }
}
