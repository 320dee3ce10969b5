import type { EventFilter, EventPage, Flow, FlowOperation } from "../../contracts/flows/flow";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, SECOND_MS, sleep } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { getLastEventSeq, insertFlowEvent, listFlowEvents } from "./flow-event-repository";

const MAX_POLLS_PER_TOKEN = 256;
const MAX_TOTAL_POLLS = 4096;
// How often a worker with open long polls reads other workers' commits. Each read is one query, and takes no lock.
const SYNCHRONIZE_INTERVAL_MS = 25;

type EventSource = Pick<Flow, "flowId" | "controllerId">;

interface LongPoll {
  filter: EventFilter;
  /** Whether a matching event may have been committed since its last query started. */
  isStale: boolean;
  isClosed: boolean;
  /** Set once it has waited. */
  wake?: () => void;
}

function closePoll(poll: LongPoll): void {
  poll.isClosed = true;
  poll.wake?.();
}

function markPollStale(poll: LongPoll): void {
  poll.isStale = true;
  poll.wake?.();
}

/** The append-only audit log of flows. An event has fixed columns, none of which can contain a private field. */
export class FlowEventLog {
  /** The number of long polls that have found no event and are still open. */
  pollCount = 0;
  private isSynchronizing = false;
  private readonly polls = new Set<LongPoll>();
  private readonly pollCountsByCaller = new Map<string, number>();

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    store.tables.flowEvents.onExternalChange.subscribe((changes) => {
      if (!changes) this.polls.forEach(markPollStale);
      else for (const { row } of changes) this.wakeMatchingPolls(row as EventSource);
    });
  }

  /** Returns the event's `seq`. `previous` is undefined for a new flow. */
  append(transaction: Transaction, operation: FlowOperation, flow: Flow, previous: Flow | undefined): number {
    // Unconditional, because a long poll can open between this operation and its commit.
    transaction.afterCommit(() => this.wakeMatchingPolls(flow));
    return insertFlowEvent(transaction, {
      at: flow.updatedAt,
      flowId: flow.flowId,
      revision: flow.revision,
      currentStep: flow.currentStep,
      fromStatus: previous?.status ?? null,
      toStatus: flow.status,
      waitKind: (flow.waitJson ?? previous?.waitJson)?.kind ?? null,
      controllerId: flow.controllerId,
      op: operation,
    });
  }

  /**
   * Returns events oldest first. If there are none, it blocks until one matches, `filter.wait` seconds elapse, or
   * `signal` aborts.
   */
  async read(filter: EventFilter, callerName: string, signal?: AbortSignal): Promise<EventPage> {
    if (!filter.wait || signal?.aborted) return this.readPage(filter);
    // It is registered before the first query, so that an event committed during that query is not missed.
    const poll: LongPoll = { filter, isStale: false, isClosed: false };
    this.polls.add(poll);
    signal?.addEventListener("abort", () => closePoll(poll), { once: true });
    try {
      const page = await this.readPage(filter);
      return page.events.length > 0 ? page : await this.waitForEvents(poll, callerName, page.next);
    } finally {
      this.polls.delete(poll);
    }
  }

  closePolls(): void {
    this.polls.forEach(closePoll);
  }

  private async readPage(filter: EventFilter): Promise<EventPage> {
    const { database, tables } = this.store;
    let { after = 0 } = filter;
    // After a restore `filter.after` can exceed the last `seq`, and would skip new events unless it is clamped.
    if (after > tables.flowEvents.lastId) after = Math.min(after, await getLastEventSeq(database));
    const events = await listFlowEvents(database, { ...filter, after });
    return { events, next: events.at(-1)?.seq ?? after };
  }

  private async waitForEvents(poll: LongPoll, callerName: string, after: number): Promise<EventPage> {
    if ((this.pollCountsByCaller.get(callerName) ?? 0) >= MAX_POLLS_PER_TOKEN || this.pollCount >= MAX_TOTAL_POLLS) {
      throw new PurserError(
        "quota_exceeded",
        `Too many long polls are open: the limit is ${MAX_POLLS_PER_TOKEN} per token, and ${MAX_TOTAL_POLLS} in total.`,
        { code: "max_polls", retryAfterMs: SECOND_MS },
      );
    }
    this.addToPollCount(callerName, 1);
    if (this.store.isShared && !this.isSynchronizing) void this.synchronizeWhilePolling();
    const cancelTimeout = this.clock.setTimer(poll.filter.wait! * SECOND_MS, () => closePoll(poll));
    try {
      for (;;) {
        if (!poll.isStale && !poll.isClosed) await new Promise<void>((resolve) => (poll.wake = resolve));
        if (!poll.isStale) return { events: [], next: after };
        poll.isStale = false;
        const page = await this.readPage({ ...poll.filter, after });
        if (page.events.length > 0 || poll.isClosed) return page;
        after = page.next;
      }
    } finally {
      cancelTimeout();
      this.addToPollCount(callerName, -1);
    }
  }

  private async synchronizeWhilePolling(): Promise<void> {
    this.isSynchronizing = true;
    while (this.pollCount > 0) {
      await sleep(this.clock, SYNCHRONIZE_INTERVAL_MS);
      // During an outage, the lease manager's slower poll detects the recovery.
      if (!this.store.isFailing) await this.store.synchronize();
    }
    this.isSynchronizing = false;
  }

  private addToPollCount(callerName: string, delta: number): void {
    this.pollCount += delta;
    this.pollCountsByCaller.set(callerName, (this.pollCountsByCaller.get(callerName) ?? 0) + delta);
  }

  private wakeMatchingPolls({ flowId, controllerId }: EventSource): void {
    for (const poll of this.polls) {
      const { filter } = poll;
      if ((filter.flowId ?? flowId) === flowId && (filter.controllerId ?? controllerId) === controllerId)
        markPollStale(poll);
    }
  }
}
