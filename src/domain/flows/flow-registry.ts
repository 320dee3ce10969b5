import {
  type Flow,
  type FlowRecord,
  type FlowStateJson,
  type FlowStub,
  isLive,
  type NewFlow,
  toFlowStub,
  type Wait,
} from "../../contracts/flows/flow";
import type { FlowChangeName, FlowChangeRequest } from "../../contracts/flows/requests";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { type Agents, type Caller, getActorName } from "../auth/agents";
import { assertNotInitiativeTracker, assertOwner, equalsIgnoreCase, isOwnerOrAdmin } from "./access";
import { getWaitAddress } from "./addresses";
import type { FlowBudgets } from "./budgets";
import { createAlreadyTerminalError, createUnauthorizedControllerError, createWaitConsumedError } from "./flow-errors";
import type { FlowQuotas } from "./flow-quotas";
import { type FlowChanges, type FlowStateMachine, validateStateSize } from "./flow-state-machine";
import type { FlowStore } from "./flow-store";

// Any other change ends a wait or the flow, or appends no audit event.
const REPEATABLE_CHANGES = new Set<FlowChangeName>(["start", "wait", "state"]);

export interface FlowRegistryDependencies {
  store: Store;
  clock: Clock;
  agents: Agents;
  flowStore: FlowStore;
  flowStateMachine: FlowStateMachine;
  flowQuotas: FlowQuotas;
  flowBudgets: FlowBudgets;
}

interface CommonRequestFields {
  controllerId?: string;
  controllerInstanceId?: string;
  requestId?: string;
  statePatch?: FlowStateJson;
}

type TerminalRequest = CommonRequestFields & { result?: unknown; failureReason?: string };

type ChangeHandlers = {
  [Name in FlowChangeName]: (
    transaction: Transaction,
    flow: Flow,
    request: FlowChangeRequest<Name>,
    caller: Caller,
  ) => Flow;
};

/** The operations that a controller can request, with their authorization. Each resolves after its commit. */
export class FlowRegistry {
  private readonly handlers: ChangeHandlers;

  constructor(private readonly dependencies: FlowRegistryDependencies) {
    const { flowStateMachine: stateMachine, flowQuotas } = dependencies;
    const createTerminalHandler =
      (operation: "finish" | "fail" | "cancel") =>
      (transaction: Transaction, flow: Flow, request: TerminalRequest): Flow => {
        const { result = null, failureReason = null } = request;
        const changes = { ...this.getCommonChanges(flow, request), result, failureReason };
        return stateMachine.applyTransition(transaction, operation, flow, changes);
      };
    this.handlers = {
      start: (transaction, flow, request) => {
        const changes = { ...this.getCommonChanges(flow, request), currentStep: request.currentStep };
        return stateMachine.applyTransition(transaction, "start", flow, changes);
      },
      wait: (transaction, flow, request) =>
        stateMachine.startWait(transaction, flow, request.waitJson, this.getCommonChanges(flow, request)),
      resume: (transaction, flow, request, caller) => {
        if (flow.waitJson && flow.waitInstanceId !== request.waitInstanceId)
          throw createWaitConsumedError(flow.flowId, request.waitInstanceId);
        if (flow.waitJson?.kind === "human-review" && !caller.isAdmin)
          throw createUnauthorizedControllerError(
            "A controller cannot resume its own human-review wait. It requires the operator or the admin token.",
          );
        const changes = this.getCommonChanges(flow, request);
        if (caller.name !== flow.controllerId) changes.awaitsHeartbeat = true;
        return stateMachine.resume(transaction, flow, { by: getActorName(caller) }, changes);
      },
      state: (transaction, flow, request) =>
        stateMachine.applyTransition(transaction, "state", flow, this.getCommonChanges(flow, request)),
      finish: createTerminalHandler("finish"),
      fail: createTerminalHandler("fail"),
      cancel: createTerminalHandler("cancel"),
      ping: (transaction, flow, request) => {
        if (flow.status === "running") flowQuotas.admitPing(transaction, flow.flowId);
        return stateMachine.recordHeartbeat(transaction, flow, this.getCommonChanges(flow, request));
      },
      "cancel-request": (transaction, flow, _request, caller) =>
        stateMachine.requestCancel(transaction, flow, getActorName(caller)),
    };
  }

  /** Idempotent for each controller, `ownerKey` and `idempotencyKey`. After a retry, they name the latest successor. */
  create(caller: Caller, input: NewFlow): Promise<{ flow: Flow; created: boolean }> {
    const { store, agents, flowStore } = this.dependencies;
    const prefetch = (): void =>
      flowStore.prefetchIdempotencyKey(input.controllerId ?? caller.name, input.ownerKey, input.idempotencyKey);
    return store.write(
      (transaction) => {
        agents.assertValid(caller);
        return this.findOrCreate(transaction, caller, input);
      },
      { prefetch },
    );
  }

  findOrCreate(transaction: Transaction, caller: Caller, input: NewFlow): { flow: Flow; created: boolean } {
    const { flowStore, flowStateMachine, flowQuotas, flowBudgets } = this.dependencies;
    const controllerId = this.resolveControllerId(caller, input.controllerId) ?? caller.name;
    assertNotInitiativeTracker(controllerId);
    const existingFlow = flowStore.findByIdempotencyKey(controllerId, input.ownerKey, input.idempotencyKey);
    if (existingFlow?.latestSuccessorId) return { flow: flowStore.get(existingFlow.latestSuccessorId), created: false };
    if (existingFlow) return { flow: existingFlow, created: false };

    flowQuotas.admitCreate(transaction, controllerId);
    const flow = flowStateMachine.create(transaction, controllerId, input);
    flowBudgets.initializeScope(transaction, flow, input.budgetUsd);
    flowQuotas.reportStorageUsage(transaction, controllerId);
    return { flow, created: true };
  }

  change<Name extends FlowChangeName>(
    caller: Caller,
    flowId: string,
    name: Name,
    request: FlowChangeRequest<Name>,
  ): Promise<Flow> {
    const { store, agents, flowStore, flowQuotas } = this.dependencies;
    return store.write((transaction) => {
      agents.assertValid(caller);
      this.prefetchChange(flowId, name, request);
      const flow = flowStore.get(flowId);
      assertNotInitiativeTracker(flow.controllerId);
      if (name !== "cancel-request") assertOwner(caller, flow, request.controllerId);
      if ("requestId" in request && request.requestId === flow.lastRequestId) return flow;
      if (!isLive(flow)) throw createAlreadyTerminalError(this.toVisibleRecord(caller, flow));
      if ("waitInstanceId" in request && request.waitInstanceId === flow.wake?.waitInstanceId)
        throw createWaitConsumedError(flowId, flow.wake.waitInstanceId);
      if ("expectedRevision" in request && request.expectedRevision !== flow.revision) {
        throw new PurserError(
          "revision_conflict",
          `expectedRevision: is ${request.expectedRevision}, but the flow is at revision ${flow.revision}.`,
          { current: this.toVisibleRecord(caller, flow) },
        );
      }
      if (REPEATABLE_CHANGES.has(name)) flowQuotas.admitRepeatableChange(flow.controllerId);
      const changedFlow = this.handlers[name](transaction, flow, request, caller);
      flowQuotas.reportStorageUsage(transaction, flow.controllerId);
      return changedFlow;
    });
  }

  /** Resolves with the full record for the flow's controller and the admin, and a stub for any other caller. */
  readVisibleRecord(caller: Caller | null, flow: Flow): Promise<FlowRecord | FlowStub> {
    return this.dependencies.store.read(() => this.toDetailedRecord(caller, flow));
  }

  /** Like `readVisibleRecord`, but rejects with `not_found` if no flow has `flowId`. */
  getVisibleRecord(
    caller: Caller,
    flowId: string,
    options: { bypassCache?: boolean; details?: boolean },
  ): Promise<FlowRecord | FlowStub> {
    const { store, flowStore, flowBudgets } = this.dependencies;
    return store.read(() => {
      flowBudgets.prefetch(flowId);
      const flow = flowStore.get(flowId, options);
      return options.details === false ? this.toVisibleRecord(caller, flow) : this.toDetailedRecord(caller, flow);
    });
  }

  /** Returns the controller that `caller` acts as, or undefined for the admin without `requestedId`. */
  resolveControllerId(caller: Caller, requestedId: string | undefined): string | undefined {
    if (caller.isAdmin) return requestedId && (this.dependencies.agents.findCanonicalName(requestedId) ?? requestedId);
    if (requestedId === undefined || equalsIgnoreCase(requestedId, caller.name)) return caller.name;
    throw createUnauthorizedControllerError(`controllerId: this token can act only as ${caller.name}.`);
  }

  private toVisibleRecord(caller: Caller | null, flow: Flow): FlowRecord | FlowStub {
    return isOwnerOrAdmin(caller, flow) ? this.dependencies.flowBudgets.toFlowRecord(flow) : toFlowStub(flow);
  }

  /** Like `toVisibleRecord`, with the `details` of an open review. */
  private toDetailedRecord(caller: Caller | null, flow: Flow): FlowRecord | FlowStub {
    const { flowStore } = this.dependencies;
    const record = this.toVisibleRecord(caller, flow);
    if (!flow.detailsBytes || !("waitJson" in record)) return record;
    const details = flowStore.findReviewDetails(flowStore.find(flow.flowId), flow.waitInstanceId);
    return { ...record, waitJson: { ...record.waitJson, details } as Wait };
  }

  /** Requests every row that the change and its response read, so that they share one round trip. */
  private prefetchChange(flowId: string, name: FlowChangeName, request: object): void {
    const { flowStore, flowQuotas, flowBudgets } = this.dependencies;
    flowBudgets.prefetch(flowId);
    if (name === "ping") flowQuotas.prefetchPings(flowId);
    const address = "waitJson" in request ? getWaitAddress(request.waitJson as Wait) : null;
    if (address !== null) flowStore.prefetchAddress(address);
  }

  /** Every request from the controller counts as a heartbeat, and may set its instance id and patch the state. */
  private getCommonChanges(flow: Flow, request: CommonRequestFields): FlowChanges {
    const { controllerInstanceId, requestId, statePatch } = request;
    const changes: FlowChanges = { heartbeatAt: this.dependencies.clock.now(), awaitsHeartbeat: undefined };
    if (controllerInstanceId !== undefined) changes.controllerInstanceId = controllerInstanceId;
    if (requestId !== undefined) changes.lastRequestId = requestId;
    if (statePatch) changes.stateJson = validateStateSize({ ...flow.stateJson, ...statePatch }, "statePatch");
    return changes;
  }
}
