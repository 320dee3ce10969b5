import { ADMIN } from "../../contracts/common";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, DAY_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { SlotSet } from "../../lib/slot-set";
import { sanitizeLine } from "../../lib/text";
import type { StoredItemReference } from "../pricing/request-cost-profile";
import type { Call } from "./calls";
import {
  deleteExpiredStoredItems,
  findStoredItem,
  prefetchStoredItem,
  replaceStoredItem,
} from "./stored-items-repository";

/** Something that a provider has stored as the result of a call. */
export interface StoredItem {
  id: string;
  tokenCount: number;
  isConversation: boolean;
}

export interface ResolvedReferences {
  tokenCount: number;
  /** The description of a reference whose id never passed through the proxy. */
  unknownContent: string | undefined;
}

/** A call whose response is still being read. `storedIds` grows as the response names them. */
export interface OpenCall {
  agent: string;
  storedIds: readonly { id: string }[];
}

// Providers keep a response for 30 days. They keep a conversation indefinitely, so each call renews its record.
const RESPONSE_RETENTION_MS = 31 * DAY_MS;
const CONVERSATION_RETENTION_MS = 5 * 365 * DAY_MS;
const INSERTS_PER_DELETION = 100;

/** The owner and size of each response, item and conversation that providers store. It keeps none of their content. */
export class StoredItems {
  private readonly openCalls = new SlotSet<OpenCall>();
  /** How many more items may be inserted before expired ones are deleted again. */
  private deletionCredit = 0;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  /** Throws `not_found` if a reference names another agent's item. Call it inside `store.read` or `store.write`. */
  resolveReferences(agent: string, references: readonly StoredItemReference[]): ResolvedReferences {
    let unknownContent: string | undefined;
    let openOwners: Map<string, string> | undefined;
    // The count of each item covers all output of its call, so a call's items are counted once.
    const tokenCountsByCall = new Map<number, number>();
    for (const { id } of references) prefetchStoredItem(this.store, id);
    for (const { id, description } of references) {
      const item = findStoredItem(this.store, id, this.clock.now());
      const owner = item?.agent ?? (openOwners ??= this.getOpenOwners()).get(id);
      if (owner !== undefined && owner !== agent && agent !== ADMIN)
        throw new PurserError("not_found", `No stored response or item was found with id "${sanitizeLine(id, 100)}".`);
      if (item) tokenCountsByCall.set(item.callId, Math.max(item.tokenCount, tokenCountsByCall.get(item.callId) ?? 0));
      else unknownContent ??= description;
    }
    return { tokenCount: [...tokenCountsByCall.values()].reduce((sum, count) => sum + count, 0), unknownContent };
  }

  /** A stream names its ids before `save` records them. They belong to its agent until the result is called. */
  trackOpenCall(call: OpenCall): () => void {
    return this.openCalls.add(call);
  }

  save(transaction: Transaction, call: Call, items: readonly StoredItem[]): void {
    if (items.length === 0) return;
    const now = this.clock.now();
    // Deleting more than is inserted keeps the table bounded without a job.
    if (this.deletionCredit <= 0) {
      deleteExpiredStoredItems(transaction, now, 2 * INSERTS_PER_DELETION);
      this.deletionCredit += INSERTS_PER_DELETION;
    }
    this.deletionCredit -= items.length;
    for (const { id, tokenCount, isConversation } of items) {
      const expiresAt = now + (isConversation ? CONVERSATION_RETENTION_MS : RESPONSE_RETENTION_MS);
      replaceStoredItem(transaction, { id, agent: call.agent, callId: call.id, tokenCount, expiresAt });
    }
  }

  /** Maps each id that an open call has named to that call's agent. */
  private getOpenOwners(): Map<string, string> {
    const owners = new Map<string, string>();
    for (const { agent, storedIds } of this.openCalls.listItems())
      for (const { id } of storedIds) owners.set(id, agent);
    return owners;
  }
}
