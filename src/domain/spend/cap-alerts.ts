import type { CapFields } from "../../contracts/alerts/spend-alerts";
import type { RefusalReason } from "../../contracts/calls";
import type { ChainLink } from "../../contracts/common";
import type { Transaction } from "../../db/transaction";
import { type Clock, MINUTE_MS } from "../../lib/clock";
import { maxBigInt, toUsd } from "../../lib/money";
import { TypedEvent } from "../../lib/typed-event";
import type { QueuedAlert } from "../alerts/alert";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import type { BudgetWindow, BudgetWindows, WindowName } from "./budget-windows";
import { type Budgets, type CappedBudgetUsage, getRemainingNanos } from "./budgets";
import { type Booking, type Call, getReserveId } from "./calls";
import type { Refusal } from "./refusal";
import { getWildcardScope, isResidentScope, isTagScope, isTransientScope, isWildcardScope, type Scope } from "./scope";
import { WildcardAlertClaims } from "./wildcard-alert-claims";

/** Each is raised at most once for a scope and window, until that cap changes. */
const CAP_ALERT_KINDS = ["cap-50", "cap-80", "cap-refused", "cap-passed"] as const;
type CapAlertKind = (typeof CAP_ALERT_KINDS)[number];

/** Calls that were open at a refusal are booked after it, and may only then cross a threshold. */
const BURST_DURATION_MS = 10 * MINUTE_MS;

/** Every other reason has a `refused-…` alert. These are transient, or are reported by another alert. */
const REASONS_WITHOUT_ALERT = [
  "frozen",
  "cap-exceeded",
  "chain-exhausted",
  "lease-liveness-unconfirmed",
  "ledger-error",
  "door-unavailable",
] as const satisfies readonly RefusalReason[];

function hasRefusalAlert(
  reason: RefusalReason,
): reason is Exclude<RefusalReason, (typeof REASONS_WITHOUT_ALERT)[number]> {
  return !REASONS_WITHOUT_ALERT.some((excludedReason) => excludedReason === reason);
}

function buildDeduplicationKey(kind: CapAlertKind, scope: Scope, windowName: string): string {
  return `${kind} ${scope} ${windowName}`;
}

function listCrossedThresholds({ bookedNanos, capNanos }: CappedBudgetUsage): Exclude<CapAlertKind, "cap-refused">[] {
  if (bookedNanos * 2n < capNanos) return [];
  return bookedNanos * 5n < capNanos * 4n ? ["cap-50"] : ["cap-50", "cap-80"];
}

const getRemainingUsd = (cap: CappedBudgetUsage): number => toUsd(maxBigInt(0n, getRemainingNanos(cap)));

function toCapFields(cap: CappedBudgetUsage): CapFields {
  return {
    scope: cap.scope,
    window: cap.window.name,
    capUsd: toUsd(cap.capNanos),
    bookedUsd: toUsd(cap.bookedNanos),
    remainingUsd: getRemainingUsd(cap),
    resetsAt: cap.window.resetsAt,
  };
}

/** The remaining budget plus half of the cap without its top-up, in whole dollars, and at least `holdNanos`. */
function suggestTopUpUsd(cap: CappedBudgetUsage, holdNanos = 0n): number {
  const increaseUsd = Math.max(1, Math.round(toUsd(cap.capNanos - cap.topUpNanos) / 2));
  return Math.max(Math.floor(getRemainingUsd(cap)) + increaseUsd, Math.ceil(toUsd(holdNanos)));
}

/** Raises alerts when booked spend crosses a threshold of a cap, a call is refused, or a cost exceeds its hold. */
export class CapAlerts {
  /** Emitted on the first `unknown-price` refusal of a door and model in 24 hours. */
  readonly onUnknownPrice = new TypedEvent<[transaction: Transaction, link: ChainLink]>();

  private readonly wildcardClaims: WildcardAlertClaims;

  constructor(
    private readonly outbox: Outbox,
    private readonly alertDeduplicator: AlertDeduplicator,
    private readonly budgets: Budgets,
    private readonly windows: BudgetWindows,
    clock: Clock,
  ) {
    this.wildcardClaims = new WildcardAlertClaims(alertDeduplicator, clock);
  }

  /** Whether this cap has refused a call in its current window. */
  hasRefused({ scope, window, wildcardScope }: CappedBudgetUsage): boolean {
    return this.listRefusedScopes(wildcardScope ?? scope, window).includes(scope);
  }

  /** The tag values whose caps have raised `cap-refused` in their current window. */
  listRefusedTagScopes(): Scope[] {
    const windows = this.windows.getCurrent();
    const scopes = this.budgets
      .listTagCaps()
      .flatMap((cap) => this.listRefusedScopes(cap.scope as Scope, windows.find(({ name }) => name === cap.window)!));
    return [...new Set(scopes)];
  }

  /** Allows the alerts of one cap to be raised again. Call it in the transaction that changes that cap. */
  reset(transaction: Transaction, scope: Scope, windowName: WindowName): void {
    if (isTransientScope(scope)) return;
    for (const kind of CAP_ALERT_KINDS) {
      this.alertDeduplicator.reset(transaction, buildDeduplicationKey(kind, scope, windowName));
      if (isTagScope(scope))
        this.wildcardClaims.reset(transaction, buildDeduplicationKey(kind, getWildcardScope(scope), windowName), scope);
    }
  }

  /** Call it after a top-up of `cap`, whose spend has passed these thresholds already. */
  skipCrossedThresholds(transaction: Transaction, cap: CappedBudgetUsage): void {
    if (isTransientScope(cap.scope)) return;
    for (const kind of listCrossedThresholds(cap)) this.claimAlert(transaction, kind, cap);
  }

  /** Whether `alert` is a 50% or 80% alert of a cap that has since been changed, or has reached a later state. */
  isSuperseded({ kind, fields, raisedAt }: QueuedAlert): boolean {
    if ((kind !== "cap-50" && kind !== "cap-80") || !fields) return false;
    const { scope, window: windowName, capUsd } = (fields as { cap: CapFields & { scope: Scope } }).cap;
    if (!isResidentScope(scope)) return false;
    const cap = this.budgets.listCapped([scope], this.windows.stored).find(({ window }) => window.name === windowName);
    if (!cap || toUsd(cap.capNanos) !== capUsd) return true;
    const laterKinds = CAP_ALERT_KINDS.slice(CAP_ALERT_KINDS.indexOf(kind) + 1);
    return laterKinds.some(
      (laterKind) =>
        (this.alertDeduplicator.getClaimTime(buildDeduplicationKey(laterKind, scope, cap.window.name)) ?? -Infinity) >=
        raisedAt - BURST_DURATION_MS,
    );
  }

  handleBooking(transaction: Transaction, call: Call, booking: Booking, addedNanos: bigint): void {
    if (booking.kind === "settled" && booking.costNanos > call.holdNanos)
      this.raiseOverrunAlert(transaction, call, booking);
    if (addedNanos <= 0n) return;
    for (const cap of this.budgets.listCallCaps(call)) {
      if (cap.bookedNanos * 2n >= cap.capNanos && cap.bookedNanos > 0n && !isTransientScope(cap.scope))
        this.raiseThresholdAlert(transaction, cap, call, booking);
    }
  }

  handleRefusal(transaction: Transaction, refusal: Refusal, agent: string, link: ChainLink): void {
    const { reason, retryable, message } = refusal;
    if (retryable) return;
    if (reason === "cap-exceeded") return this.raiseCapRefusalAlert(transaction, refusal, agent, link);
    if (!hasRefusalAlert(reason)) return;

    const { door, modelId } = link;
    if (!this.alertDeduplicator.claimDaily(transaction, `refused ${reason}`, `${door} ${modelId.toLowerCase()}`))
      return;
    if (reason === "unknown-price") this.onUnknownPrice.emit(transaction, link);
    this.outbox.raise(transaction, { kind: `refused-${reason}`, fields: { agent, door, modelId, reason, message } });
  }

  /** Returns true the first time that it is called for `kind` in the current window of the cap. */
  private claimAlert(transaction: Transaction, kind: CapAlertKind, cap: CappedBudgetUsage): boolean {
    const { scope, window, wildcardScope } = cap;
    const key = buildDeduplicationKey(kind, wildcardScope ?? scope, window.name);
    return wildcardScope
      ? this.wildcardClaims.claim(transaction, key, scope, window.serial)
      : this.alertDeduplicator.claim(transaction, key, String(window.serial));
  }

  /** The scopes for which the cap of `capScope` has raised `cap-refused` in `window`. */
  private listRefusedScopes(capScope: Scope, window: BudgetWindow): Scope[] {
    const key = buildDeduplicationKey("cap-refused", capScope, window.name);
    if (isWildcardScope(capScope)) return this.wildcardClaims.listScopes(key, window.serial);
    return this.alertDeduplicator.isClaimed(key, String(window.serial)) ? [capScope] : [];
  }

  private raiseCapRefusalAlert(
    transaction: Transaction,
    { message, holdNanos, caps = [] }: Refusal,
    agent: string,
    { door, modelId }: ChainLink,
  ): void {
    // A flow that reaches its budget raises its own alert, and a child token's budget concerns only its parent.
    const alertingCaps = caps.filter((cap) => !isTransientScope(cap.scope));
    const newlyReachedCaps = alertingCaps.filter((cap) => this.claimAlert(transaction, "cap-refused", cap));
    if (newlyReachedCaps.length === 0) return;

    this.outbox.raise(transaction, {
      kind: "cap-refused",
      fields: {
        agent,
        door,
        modelId,
        message,
        caps: caps.map(toCapFields),
        scopes: [...new Set(alertingCaps.map(({ scope }) => scope))],
        suggestedTopUpUsd: suggestTopUpUsd(alertingCaps[0]!, holdNanos),
        windowsAheadOfClock: this.windows.isAheadOfClock,
        timezone: this.windows.timeZone,
      },
    });
  }

  /** Claims every threshold that `cap` has crossed, starting at 50%, and raises only the highest new one. */
  private raiseThresholdAlert(transaction: Transaction, cap: CappedBudgetUsage, call: Call, booking: Booking): void {
    const crossedKinds = listCrossedThresholds(cap);
    if (cap.bookedNanos > cap.capNanos && booking.costNanos > call.holdNanos) crossedKinds.push("cap-passed");
    const kind = crossedKinds.filter((crossedKind) => this.claimAlert(transaction, crossedKind, cap)).at(-1);
    if (kind === undefined) return;

    const { agent, door, modelId } = call;
    this.outbox.raise(transaction, {
      kind,
      fields: {
        agent,
        door,
        modelId,
        cap: toCapFields(cap),
        suggestedTopUpUsd: suggestTopUpUsd(cap),
        timezone: this.windows.timeZone,
      },
    });
  }

  private raiseOverrunAlert(transaction: Transaction, call: Call, { costNanos }: Booking): void {
    const { agent, door, modelId, holdNanos } = call;
    if (!this.alertDeduplicator.claimDaily(transaction, "overrun", `${agent} ${door} ${modelId}`)) return;
    this.outbox.raise(transaction, {
      kind: "overrun",
      fields: {
        agent,
        door,
        modelId,
        reserveId: getReserveId(call),
        holdUsd: toUsd(holdNanos),
        costUsd: toUsd(costNanos),
      },
    });
  }
}
