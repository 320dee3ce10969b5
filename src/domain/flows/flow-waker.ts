import { ADMIN } from "../../contracts/common";
import { type BridgedReply, type Flow, isLive, toFlowStub, type Verdict } from "../../contracts/flows/flow";
import type { PlanInput } from "../../contracts/plans";
import { isWriteUnavailableError, type Store, type WriteOperation } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { type Caller, getActorName } from "../auth/agents";
import { assertNotInitiativeTracker, equalsIgnoreCase } from "./access";
import { getCallbackAddress, getReplyAddress, getWaitAddress, type ReplySource } from "./addresses";
import { getRefusingScope } from "./budgets";
import { createAlreadyTerminalError, createUnauthorizedControllerError, createWaitConsumedError } from "./flow-errors";
import { findEarliestTimerAt, findUsedCorrelation, hasFlowWithAddress } from "./flow-repository";
import type { FlowStateMachine } from "./flow-state-machine";
import type { FlowStore } from "./flow-store";

/** A chat operator who answers a review. */
export interface Reviewer {
  /** Recorded as `wake.by`. */
  actor: string;
  matchesReviewerId(reviewerId: string | number): boolean;
}

export interface ReviewRequest {
  flowId: string;
  waitInstanceId: string;
  verdict: Verdict;
  comment?: string;
  /** Undefined for the admin, who may answer regardless of `reviewerId`. */
  reviewer?: Reviewer;
  /** Recorded if there is no `reviewer`. Default: `admin`. */
  adminActor?: string;
}

export type ReviewResult =
  | { kind: "resumed"; flow: Flow }
  /** The flow is at its budget, and keeps waiting until the plan in `request` is committed with the PIN. */
  | { kind: "top-up"; flow: Flow; request: PlanInput };

/** The origin of a chat message. */
export interface MessageOrigin {
  /** Recorded as `wake.by`. */
  actor: string;
  /** Every alias by which a `reply` wait can refer to the message's thread and sender. */
  sources: ReplySource[];
}

export interface CallbackRequest {
  correlationId: string;
  payload?: unknown;
}

export interface FlowWakerDependencies {
  store: Store;
  clock: Clock;
  flowStore: FlowStore;
  flowStateMachine: FlowStateMachine;
}

// Identical for an unknown flow and a wrong `correlationId`, so that it does not reveal which flows exist.
const createWaitNotFoundError = (): PurserError =>
  new PurserError("not_found", "No wait matches that flow id and correlationId.");

function assertCurrentWait(flow: Flow, waitInstanceId: string): void {
  if (flow.waitInstanceId === waitInstanceId) return;
  throw isLive(flow) || flow.wake?.waitInstanceId === waitInstanceId
    ? createWaitConsumedError(flow.flowId, waitInstanceId)
    : createAlreadyTerminalError(toFlowStub(flow));
}

/** Resumes waiting flows on reviews, replies, callbacks and due times. Asynchronous methods resolve after the commit. */
export class FlowWaker {
  constructor(private readonly dependencies: FlowWakerDependencies) {}

  /** The earliest `dueAt` of all `scheduled-tick` waits. */
  findNextDueAt(): Promise<number | undefined> {
    return findEarliestTimerAt(this.dependencies.store.database, "scheduled-tick");
  }

  /** Rejects with `not_found`, `already_consumed`, `already_terminal`, or `forbidden` for the wrong reviewer. */
  review({
    flowId,
    waitInstanceId,
    verdict,
    comment,
    reviewer,
    adminActor = ADMIN,
  }: ReviewRequest): Promise<ReviewResult> {
    const { store, flowStore, flowStateMachine } = this.dependencies;
    return store.write((transaction) => {
      const flow = flowStore.get(flowId);
      assertNotInitiativeTracker(flow.controllerId);
      assertCurrentWait(flow, waitInstanceId);
      const wait = flow.waitJson!;
      if (wait.kind !== "human-review")
        throw new PurserError("invalid_transition", `Flow "${flowId}" has a ${wait.kind} wait, not a human-review.`);
      if (reviewer && wait.reviewerId !== undefined && !reviewer.matchesReviewerId(wait.reviewerId))
        throw new PurserError("forbidden", "This review is assigned to someone else.");

      if (flow.budgetRequest && verdict === "approved") {
        const { amountUsd } = flow.budgetRequest;
        return { kind: "top-up", flow, request: { action: "top-up", scope: getRefusingScope(flow), amountUsd } };
      }
      const cause = { by: reviewer?.actor ?? adminActor, verdict, comment: comment?.trim() ? comment : undefined };
      return { kind: "resumed", flow: flowStateMachine.resume(transaction, flow, cause) };
    });
  }

  /** Whether a message from `origin` would resume a flow. If the database cannot be read, any `reply` wait counts. */
  async mayHaveWaitingFlow({ sources }: MessageOrigin): Promise<boolean> {
    const { store, flowStore } = this.dependencies;
    try {
      return await hasFlowWithAddress(store.database, sources.map(getReplyAddress));
    } catch (error) {
      if (!isWriteUnavailableError(error)) throw error;
      return flowStore.countByTimer("reply") > 0;
    }
  }

  /** Resolves with the resumed flows. `extraOperation` commits in the same transaction, even if no flow matches. */
  deliverMessage(origin: MessageOrigin, text: string, extraOperation?: WriteOperation<void>): Promise<Flow[]> {
    return this.dependencies.store.write((transaction) => {
      extraOperation?.(transaction);
      return this.resumeMatchingFlows(transaction, origin, text);
    });
  }

  /**
   * Returns the resumed flows: for each controller, the matching flow that has waited longest. If `controllerId` is
   * set, other controllers' flows are ignored.
   */
  private resumeMatchingFlows(
    transaction: Transaction,
    origin: MessageOrigin,
    text: string,
    controllerId?: string,
  ): Flow[] {
    const { flowStore, flowStateMachine } = this.dependencies;
    const addresses = origin.sources.map(getReplyAddress);
    for (const address of addresses) flowStore.prefetchAddress(address);
    const matches = addresses.flatMap((address) => flowStore.listByAddress(address, controllerId));
    const oldestByController = new Map<string, Flow>();
    for (const flow of matches) {
      const oldest = oldestByController.get(flow.controllerId);
      if (!oldest || flow.waitingSince! < oldest.waitingSince!) oldestByController.set(flow.controllerId, flow);
    }
    const cause = { by: origin.actor, text };
    return [...oldestByController.values()].map((flow) => flowStateMachine.resume(transaction, flow, cause));
  }

  /** The admin token resumes any controller's flows, and an agent's token only that agent's. */
  deliverBridgedReply(caller: Caller, reply: BridgedReply): Promise<Flow[]> {
    const origin = { actor: getActorName(caller), sources: [reply] };
    return this.dependencies.store.write((transaction) =>
      this.resumeMatchingFlows(transaction, origin, reply.text, caller.isAdmin ? undefined : caller.name),
    );
  }

  async deliverCallback(caller: Caller | null, flowId: string, request: CallbackRequest): Promise<Flow> {
    const { store, flowStateMachine } = this.dependencies;
    const address = getCallbackAddress(request.correlationId);
    // Also checked before the write, so that unauthorized requests cannot fill the write queue.
    await store.read(() => this.authorizeCallback(caller, flowId, address));
    const cause = { by: caller ? getActorName(caller) : "callback", payload: request.payload };
    return store.write((transaction) =>
      flowStateMachine.resume(transaction, this.authorizeCallback(caller, flowId, address), cause),
    );
  }

  /** Resumes at most `limit` flows whose `scheduled-tick` is due. */
  async wakeDue({ limit }: { limit: number }): Promise<void> {
    const { store, clock, flowStore, flowStateMachine } = this.dependencies;
    const batch = await flowStore.findDueBatch("scheduled-tick", clock.now(), limit);
    if (!batch) return;
    await store.write((transaction) => {
      for (const flow of flowStore.listStillDue(batch)) flowStateMachine.resume(transaction, flow, { by: "dueWake" });
    });
  }

  /** Returns the flow if it is waiting on `address` and `caller` may resume it. Throws otherwise. */
  private authorizeCallback(caller: Caller | null, flowId: string, address: string): Flow {
    const { store, flowStore } = this.dependencies;
    const flow = flowStore.find(flowId);
    if (!flow) throw createWaitNotFoundError();
    const wait = flow.waitJson;
    if (getWaitAddress(wait) !== address) {
      const usedCorrelation = findUsedCorrelation(store, flow.controllerId, address);
      if (usedCorrelation?.flowId !== flowId) throw createWaitNotFoundError();
      if (!usedCorrelation.wasResumed) throw createAlreadyTerminalError(toFlowStub(flow));
      throw new PurserError(
        "already_consumed",
        `correlationId: its wait in flow "${flowId}" has already been resumed.`,
      );
    }
    if (wait?.kind !== "cross-agent-callback") return flow;
    if (!caller)
      throw new PurserError("unauthorized", "This callback requires the token of the wait's expectedAgentId.");
    if (caller.isAdmin || equalsIgnoreCase(caller.name, wait.expectedAgentId)) return flow;
    throw createUnauthorizedControllerError(
      `Flow "${flowId}" expects a callback from an agent other than ${caller.name}.`,
    );
  }
}
