import { type Flow, type FlowStateJson, isLive, type NewFlow, type Wait, type Wake } from "../../contracts/flows/flow";
import { getJsonByteLength, MAX_STATE_BYTES } from "../../contracts/flows/requests";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { createValidationError, PurserError } from "../../lib/errors";
import { TypedEvent } from "../../lib/typed-event";
import { getWaitAddress } from "./addresses";
import type { FlowEventLog } from "./flow-event-log";
import { findUsedCorrelation, insertUsedCorrelation } from "./flow-repository";
import type { FlowStore } from "./flow-store";
import { generateFlowId, generateWaitInstanceId, parseRowId } from "./ids";
import { deleteReviewDetails, saveReviewDetails } from "./review-details-repository";
import { type TransitionName, validateTransition } from "./transitions";

export type FlowChanges = Partial<Flow>;

/** The fields of a `Wake` that the caller of `resume` supplies. */
export type WakeCause = Omit<Wake, "kind" | "waitInstanceId" | "at" | "step" | "earlier">;

/** Returns `stateJson`, or throws a validation error for `field` if it exceeds `MAX_STATE_BYTES`. */
export function validateStateSize(stateJson: FlowStateJson, field: string): FlowStateJson {
  const byteCount = getJsonByteLength(stateJson);
  if (byteCount <= MAX_STATE_BYTES) return stateJson;
  throw createValidationError(field, `would make stateJson ${byteCount} bytes, and the limit is ${MAX_STATE_BYTES}`);
}

/** Saves each transition together with its audit event. Authorization is the caller's responsibility. */
export class FlowStateMachine {
  /** Emitted inside the transaction in which a flow starts a wait. */
  readonly onWait = new TypedEvent<[transaction: Transaction, flow: Flow]>();
  /** Emitted inside the transaction in which a wait is resumed, with the flow as it was during the wait. */
  readonly onResume = new TypedEvent<[transaction: Transaction, waitingFlow: Flow, cause: WakeCause]>();
  /** Emitted inside the transaction in which a flow reaches a terminal status. */
  readonly onEnd = new TypedEvent<[transaction: Transaction, flow: Flow]>();

  constructor(
    private readonly clock: Clock,
    private readonly flowStore: FlowStore,
    private readonly flowEventLog: FlowEventLog,
  ) {}

  create(transaction: Transaction, controllerId: string, input: NewFlow, inheritedFields?: FlowChanges): Flow {
    const now = this.clock.now();
    const flow: Flow = {
      flowId: generateFlowId(transaction.allocateId("flows")),
      controllerId,
      controllerInstanceId: input.controllerInstanceId ?? null,
      ownerKey: input.ownerKey,
      idempotencyKey: input.idempotencyKey,
      goal: input.goal,
      status: "queued",
      revision: 1,
      currentStep: null,
      stateJson: input.stateJson ?? {},
      waitJson: null,
      waitInstanceId: null,
      waitingSince: null,
      wake: null,
      budgetRequest: null,
      notifyPolicy: input.notifyPolicy ?? { kind: "silent" },
      result: null,
      failureReason: null,
      cancelRequestedAt: null,
      cancelRequestedBy: null,
      createdAt: now,
      updatedAt: now,
      heartbeatAt: now,
      endedAt: null,
      lastRequestId: null,
      eventSeq: 0,
      ...inheritedFields,
    };
    flow.eventSeq = this.flowEventLog.append(transaction, "create", flow, undefined);
    this.flowStore.save(transaction, flow, undefined);
    return flow;
  }

  startWait(transaction: Transaction, previous: Flow, waitJson: Wait, changes: FlowChanges = {}): Flow {
    validateTransition("wait", previous);
    this.assertAddressAvailable(transaction, previous, waitJson);
    const details = waitJson.kind === "human-review" ? waitJson.details : undefined;
    if (details) saveReviewDetails(transaction, parseRowId(previous.flowId), details);
    const flow = this.applyTransition(transaction, "wait", previous, {
      waitJson: details ? ({ ...waitJson, details: undefined } as Wait) : waitJson,
      detailsBytes: details ? Buffer.byteLength(details) : undefined,
      waitInstanceId: generateWaitInstanceId(),
      waitingSince: this.clock.now(),
      wake: null,
      ...changes,
    });
    this.onWait.emit(transaction, flow);
    return flow;
  }

  resume(transaction: Transaction, previous: Flow, cause: WakeCause, changes: FlowChanges = {}): Flow {
    validateTransition("resume", previous);
    const now = this.clock.now();
    const wake: Wake = {
      kind: previous.waitJson!.kind,
      waitInstanceId: previous.waitInstanceId!,
      at: now,
      step: previous.currentStep,
      ...cause,
    };
    // `earlier` preserves the last reply, verdict or payload across any number of consecutive budget waits.
    if (previous.budgetRequest)
      wake.earlier = previous.wake?.earlier === undefined ? previous.wake : previous.wake.earlier;
    this.onResume.emit(transaction, previous, cause);
    const wakeChanges = { wake, heartbeatAt: now, awaitsHeartbeat: true } as const;
    return this.applyTransition(transaction, "resume", previous, { ...wakeChanges, ...changes });
  }

  /** Idempotent, so that repeated requests cannot keep invalidating the controller's `expectedRevision`. */
  requestCancel(transaction: Transaction, previous: Flow, actor: string): Flow {
    if (previous.cancelRequestedAt !== null) return previous;
    return this.applyTransition(transaction, "cancel-request", previous, {
      cancelRequestedAt: this.clock.now(),
      cancelRequestedBy: actor,
    });
  }

  /** A heartbeat neither increments `revision` nor appends an audit event. */
  recordHeartbeat(transaction: Transaction, previous: Flow, changes: FlowChanges): Flow {
    const flow = { ...previous, ...changes, status: validateTransition("ping", previous) };
    this.flowStore.save(transaction, flow, previous);
    return flow;
  }

  applyTransition(
    transaction: Transaction,
    operation: Exclude<TransitionName, "ping">,
    previous: Flow,
    changes: FlowChanges = {},
  ): Flow {
    const flow: Flow = {
      ...previous,
      ...changes,
      status: validateTransition(operation, previous),
      revision: previous.revision + 1,
      updatedAt: this.clock.now(),
    };
    if (previous.waitJson && flow.status !== "waiting")
      this.clearWait(transaction, flow, previous.waitJson, operation === "resume");
    if (!isLive(flow)) flow.endedAt = flow.updatedAt;

    flow.eventSeq = this.flowEventLog.append(transaction, operation, flow, previous);
    this.flowStore.save(transaction, flow, previous);
    if (flow.endedAt !== null) this.onEnd.emit(transaction, flow);
    return flow;
  }

  private clearWait(transaction: Transaction, flow: Flow, wait: Wait, wasResumed: boolean): void {
    flow.waitJson = flow.waitInstanceId = flow.waitingSince = flow.budgetRequest = null;
    if (flow.detailsBytes) deleteReviewDetails(transaction, parseRowId(flow.flowId));
    flow.waitStepIndex = flow.detailsBytes = undefined;
    if ("correlationId" in wait)
      insertUsedCorrelation(transaction, flow.controllerId, getWaitAddress(wait)!, { flowId: flow.flowId, wasResumed });
  }

  private assertAddressAvailable(transaction: Transaction, { controllerId, retryOf }: Flow, wait: Wait): void {
    const address = getWaitAddress(wait);
    if (address === null) return;
    this.flowStore.prefetchAddress(address);
    const [conflictingFlow] = this.flowStore.listByAddress(address, controllerId);
    if (conflictingFlow) {
      const fields = wait.kind === "reply" ? "channel, threadId and peer" : "correlationId";
      const message = `waitJson: flow "${conflictingFlow.flowId}" is already waiting with the same ${fields}.`;
      throw new PurserError("wait_collision", message);
    }
    const usedCorrelation = findUsedCorrelation(transaction, controllerId, address);
    // A successor repeats the wait that no callback ended, and may derive the same id for it.
    if (usedCorrelation && (usedCorrelation.wasResumed || retryOf === undefined))
      throw new PurserError(
        "already_consumed",
        "waitJson.correlationId: has already been used. Each wait requires a new one.",
      );
  }
}
