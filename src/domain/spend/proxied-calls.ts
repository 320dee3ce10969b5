import { isWriteUnavailableError, type Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Health } from "../../lib/health";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import type { Tiers } from "../pricing/tiers";
import type { AccountTierTracker } from "./account-tiers";
import type { Admission } from "./admission-controller";
import { type Budgets, getRemainingNanos } from "./budgets";
import { type CallSubtotal, saveSubtotal } from "./call-subtotals-repository";
import type { Call } from "./calls";
import type { Ledger, ResponseSummary, Settlement } from "./ledger";
import type { SignatureObservation, Signatures } from "./signatures";
import type { StoredItem, StoredItems } from "./stored-items";

/** Everything that the proxy learned from one call. */
export interface ProxiedOutcome {
  settlement: Settlement;
  response?: ResponseSummary;
  /** Undefined if the call shows nothing about its bound, such as after an error. */
  observation?: SignatureObservation;
  tiers?: { requested: Tiers; served: Tiers };
  storedItems?: readonly StoredItem[];
  /** Describes a billed unit or tier that has no approved rate. */
  unpricedUsage?: string;
  /** The token counts that were zero or absent, and were estimated from bytes. */
  missingCounts?: ("input" | "output")[];
  /** An output limit that the proxy lowered, and that the response then reached. */
  truncatingLimit?: number;
  /** Set if the call is part of a request loop. */
  repeats?: CallSubtotal;
}

export interface ProxiedCallsDependencies {
  store: Store;
  health: Health;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  budgets: Budgets;
  ledger: Ledger;
  signatures: Signatures;
  storedItems: StoredItems;
  accountTierTracker: AccountTierTracker;
}

/** The writes that follow the admission of a proxied call. */
export class ProxiedCalls {
  constructor(private readonly dependencies: ProxiedCallsDependencies) {}

  /** Resolves with whether the caps had `addedNanos` left, and the hold now includes it. */
  async extendHold(call: Call, addedNanos: bigint): Promise<boolean> {
    const { store, budgets, ledger } = this.dependencies;
    const isExtended = await store.tryWrite(
      (transaction) =>
        budgets.listCallCaps(call).every((cap) => getRemainingNanos(cap) >= addedNanos) &&
        ledger.extendHold(transaction, call, addedNanos),
    );
    return isExtended ?? false;
  }

  /**
   * Books the call with the outcome that `buildOutcome` returns, and never rejects. After a storage failure the store
   * retries the write. After a programming error the hold is left to expire, and is then booked in full.
   */
  async settle(admission: Admission, buildOutcome: () => ProxiedOutcome): Promise<void> {
    const { store, ledger, health } = this.dependencies;
    try {
      const outcome = buildOutcome();
      const recordOutcome = (transaction: Transaction): void => this.recordOutcome(transaction, admission, outcome);
      await store.writeWithRetry(recordOutcome, { deferred: true });
    } catch (error) {
      if (isWriteUnavailableError(error)) return;
      health.reportUnexpectedError(error, "Booking a proxied call failed");
      await ledger.abandonHold(admission.call);
    }
  }

  private recordOutcome(transaction: Transaction, { call, proxiedHold }: Admission, outcome: ProxiedOutcome): void {
    const { ledger, signatures, storedItems, accountTierTracker } = this.dependencies;
    const { observation, tiers } = outcome;
    // This write is retried after a commit with an unknown outcome, which may have closed the hold.
    if (outcome.repeats && ledger.findHoldExpiry(call) !== undefined)
      saveSubtotal(transaction, "repeated", call, outcome.repeats);
    ledger.settleCall(transaction, call, outcome.settlement, outcome.response);
    if (observation && proxiedHold) signatures.recordObservation(transaction, proxiedHold.signature, observation);
    if (tiers) accountTierTracker.recordServedTiers(transaction, call.door, tiers.requested, tiers.served);
    storedItems.save(transaction, call, outcome.storedItems ?? []);
    this.raiseAlerts(transaction, call, outcome);
  }

  private raiseAlerts(transaction: Transaction, { agent, door, modelId }: Call, outcome: ProxiedOutcome): void {
    const { outbox, alertDeduplicator } = this.dependencies;
    const { unpricedUsage, missingCounts, truncatingLimit: outputLimit } = outcome;
    if (unpricedUsage && alertDeduplicator.claimDaily(transaction, "unpriced", `${door} ${modelId} ${unpricedUsage}`))
      outbox.raise(transaction, { kind: "unpriced-usage", fields: { agent, door, modelId, unpricedUsage } });
    if (missingCounts?.length && alertDeduplicator.claimDaily(transaction, "usage-missing", `${door} ${modelId}`))
      outbox.raise(transaction, { kind: "usage-missing", fields: { agent, door, modelId, missingCounts } });
    if (outputLimit !== undefined && alertDeduplicator.claimDaily(transaction, "reply-truncated", agent))
      outbox.raise(transaction, { kind: "reply-truncated", fields: { agent, door, modelId, outputLimit } });
  }
}
