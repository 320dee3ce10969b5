import type { Alert, AlertKind } from "../../contracts/alerts";
import type { CapsLogEntry } from "../../contracts/budgets";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { renderAlert } from "../alerts/alert-renderer";
import type { Outbox } from "../alerts/outbox";
import { insertCapsLogEntry, listCapsLogEntries } from "./caps-log-repository";

export type { CapsLogEntry };

export interface CapsLogQuery {
  limit: number;
  /** An entry id. Only older entries are returned. */
  before?: number;
}

/** The append-only audit log of changes to spending authority: caps, prices, doors, tokens, freezes and the PIN. */
export class CapsLog {
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly outbox: Outbox,
  ) {}

  /** Returns the id of the new entry. */
  record(transaction: Transaction, actor: string, action: string, text: string): number {
    return insertCapsLogEntry(transaction, { at: this.clock.now(), actor, action, text });
  }

  /** Raises `alert`, and records its kind and text as an entry. Returns the id of that entry. */
  recordAndRaise<Kind extends AlertKind>(transaction: Transaction, actor: string, alert: Alert<Kind>): number {
    this.outbox.raise(transaction, alert);
    return this.record(transaction, actor, alert.kind, renderAlert(alert).text);
  }

  /** Newest first. */
  list({ limit, before = Number.MAX_SAFE_INTEGER }: CapsLogQuery): Promise<CapsLogEntry[]> {
    return listCapsLogEntries(this.store.database, before, limit);
  }
}
