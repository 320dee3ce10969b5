import { isWriteUnavailableError, type Store, type WriteOperation } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { hasErrorCode, PurserError } from "../../lib/errors";
import { sanitizeLine, truncate } from "../../lib/text";
import { TypedEvent } from "../../lib/typed-event";
import { renderAlert } from "../alerts/alert-renderer";
import type { CapsLog } from "./caps-log";
import { deleteFreeze, findFreeze, type Freeze, hasFreezes, listFreezes, upsertFreeze } from "./freezes-repository";
import type { PendingFreezes } from "./pending-freezes";
import { isTagScope, type Scope } from "./scope";

export type { Freeze };

export interface FreezeRequest {
  scope: Scope;
  actor: string;
  reason?: string | null;
}

export interface FreezeResult {
  scope: Scope;
  alreadyFrozen: boolean;
}

const MAX_REASON_LENGTH = 500;
const MAX_TAG_FREEZES_PER_AGENT = 1000;

function normalizeReason(reason: FreezeRequest["reason"]): string | null {
  return (
    truncate(
      sanitizeLine(reason ?? "")
        .replace(/\s+/g, " ")
        .trim(),
      MAX_REASON_LENGTH,
    ) || null
  );
}

/** Any caller may freeze a scope. Only a plan unfreezes one. */
export class Freezes {
  /** A freeze is in effect in this process, though it may not be committed yet. */
  readonly onFreeze = new TypedEvent<[scope: Scope]>();

  private readonly uncommittedRequests = new Set<FreezeRequest>();

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly capsLog: CapsLog,
    private readonly pendingFreezes: PendingFreezes,
  ) {}

  find(scope: Scope): Freeze | undefined {
    return findFreeze(this.store, scope);
  }

  isFrozen(scope: Scope): boolean {
    for (const request of this.uncommittedRequests) if (request.scope === scope) return true;
    return findFreeze(this.store, scope) !== undefined;
  }

  get isAnyFrozen(): boolean {
    return this.uncommittedRequests.size > 0 || hasFreezes(this.store);
  }

  list(): Freeze[] {
    return listFreezes(this.store);
  }

  /**
   * Stops admission immediately, including for queued calls, and resolves once the freeze is on disk: in the database,
   * or else in `pendingFreezes`. If both fail it rejects with `storage_failed`, but the freeze stays in effect in memory.
   * On PostgreSQL it also rejects if only `pendingFreezes` has it, because other workers may still admit calls.
   * A failed commit is retried. `additionalWrite` runs in the same transaction.
   */
  async freeze(request: FreezeRequest, additionalWrite?: WriteOperation<void>): Promise<FreezeResult> {
    const { scope } = request;
    this.uncommittedRequests.add(request);
    const result = this.store.writeWithRetry((transaction) => {
      additionalWrite?.(transaction);
      transaction.afterCommit(() => {
        this.uncommittedRequests.delete(request);
        this.pendingFreezes.delete(request);
      });
      return this.set(transaction, request);
    });
    this.onFreeze.emit(scope);
    try {
      return await result;
    } catch (error) {
      if (!hasErrorCode(error, "storage_failed") || !this.pendingFreezes.trySave(request) || this.store.isShared)
        throw error;
      return { scope, alreadyFrozen: false };
    }
  }

  /** Freezes are resident, and any text is a tag, so an agent can freeze only a limited number of tags. */
  assertWithinAgentLimit(scope: Scope, actor: string): void {
    if (!isTagScope(scope) || this.isFrozen(scope)) return;
    const freezeCount = this.list().filter((freeze) => freeze.actor === actor && isTagScope(freeze.scope)).length;
    if (freezeCount >= MAX_TAG_FREEZES_PER_AGENT)
      throw new PurserError(
        "quota_exceeded",
        `scope: ${actor} has already frozen ${freezeCount} tags, which is the limit. Freeze the agent instead.`,
      );
  }

  /** Puts into effect the freezes that another process left in `pendingFreezes`. Call it before any admission. */
  resumePending(): void {
    for (const pendingFreeze of this.pendingFreezes.list()) {
      this.freeze({ ...pendingFreeze, reason: "requested while the database could not be written" }).catch(
        (error: unknown) => {
          if (!isWriteUnavailableError(error)) this.store.onUnexpectedError.emit(error);
        },
      );
    }
  }

  /** Freezes a scope as part of another write. Unlike `freeze`, it has no effect if that write fails. */
  set(transaction: Transaction, request: FreezeRequest): FreezeResult {
    const { scope, actor } = request;
    const alreadyFrozen = this.find(scope) !== undefined;
    const reason = normalizeReason(request.reason);
    const alert = { kind: "freeze", fields: { scope, actor, reason } } as const;
    // A repeated freeze raises no alert, so that an agent in a loop cannot flood the chat.
    const logId = alreadyFrozen
      ? this.capsLog.record(transaction, actor, alert.kind, renderAlert(alert).text)
      : this.capsLog.recordAndRaise(transaction, actor, alert);
    upsertFreeze(transaction, { scope, frozenAt: this.clock.now(), actor, reason, logId });
    transaction.afterCommit(() => this.onFreeze.emit(scope));
    return { scope, alreadyFrozen };
  }

  /** Call it only when committing a plan, or when `scope` can no longer spend. */
  clear(transaction: Transaction, scope: Scope): void {
    deleteFreeze(transaction, scope);
  }
}
