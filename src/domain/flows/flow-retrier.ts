import { type Flow, RETRYABLE_STATUSES } from "../../contracts/flows/flow";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { PurserError } from "../../lib/errors";
import { type Agents, type Caller, getActorName } from "../auth/agents";
import type { Freezes } from "../spend/freezes";
import { assertNotInitiativeTracker, assertOwner } from "./access";
import { type FlowBudgets, getFlowScope } from "./budgets";
import { createUnauthorizedControllerError } from "./flow-errors";
import type { FlowQuotas } from "./flow-quotas";
import type { FlowStateMachine } from "./flow-state-machine";
import type { FlowStore } from "./flow-store";
import { parseRowId } from "./ids";
import { copySucceededSteps } from "./step-repository";

export interface FlowRetrierDependencies {
  store: Store;
  agents: Agents;
  freezes: Freezes;
  flowStore: FlowStore;
  flowStateMachine: FlowStateMachine;
  flowQuotas: FlowQuotas;
  flowBudgets: FlowBudgets;
}

/** Creates the successor of a lost or failed flow, with its keys, state, succeeded steps and remaining budget. */
export class FlowRetrier {
  constructor(private readonly dependencies: FlowRetrierDependencies) {}

  /** Idempotent: a flow has at most one successor. Resolves after the commit. */
  retry(caller: Caller, flowId: string, actor = getActorName(caller)): Promise<{ flow: Flow; created: boolean }> {
    const { store, agents, flowStore } = this.dependencies;
    return store.write((transaction) => {
      agents.assertValid(caller);
      const flow = flowStore.get(flowId);
      assertNotInitiativeTracker(flow.controllerId);
      assertOwner(caller, flow);
      if (flow.successorId) return { flow: flowStore.get(flow.successorId), created: false };
      this.assertRetryable(caller, flow);
      return { flow: this.createSuccessor(transaction, flow, actor), created: true };
    });
  }

  private assertRetryable(caller: Caller, flow: Flow): void {
    const { flowId, status } = flow;
    if (!RETRYABLE_STATUSES.includes(status))
      throw new PurserError(
        "invalid_transition",
        `retry requires a flow that is ${RETRYABLE_STATUSES.join(" or ")}, but flow "${flowId}" is ${status}.`,
      );
    if (flow.prunedAt !== undefined)
      throw new PurserError("conflict", `Flow "${flowId}" has been pruned, so it has no state or steps to retry from.`);
    // The successor has its own scope, which the freeze would not cover.
    if (this.dependencies.freezes.isFrozen(getFlowScope(flow)))
      throw new PurserError(
        "conflict",
        `Flow "${flowId}" is frozen. Unfreeze ${getFlowScope(flow)} before retrying it.`,
      );
    if (flow.cancelRequestedAt !== null && !caller.isAdmin)
      throw createUnauthorizedControllerError(
        `Flow "${flowId}" has a cancel request, so retrying it requires the operator or the admin token.`,
      );
  }

  private createSuccessor(transaction: Transaction, flow: Flow, actor: string): Flow {
    const { flowStore, flowStateMachine, flowQuotas, flowBudgets } = this.dependencies;
    const { flowId, controllerId, ownerKey, idempotencyKey, goal, stateJson, notifyPolicy, currentStep } = flow;
    flowQuotas.admitCreate(transaction, controllerId);
    // The controller may never have read the last verdict, reply or payload. A wake from the budget does not carry over.
    const wake = flow.wake?.earlier === undefined ? flow.wake : flow.wake.earlier;
    const successor = flowStateMachine.create(
      transaction,
      controllerId,
      { ownerKey, idempotencyKey, goal, stateJson, notifyPolicy },
      { currentStep, wake, retryOf: flowId, retriedBy: actor },
    );
    flowBudgets.inheritScope(transaction, successor, flow);
    const stepBytes = copySucceededSteps(transaction, parseRowId(flowId), parseRowId(successor.flowId));
    flowStore.storageMeter.addBytes(transaction, controllerId, stepBytes);

    flowStore.save(transaction, { ...flow, successorId: successor.flowId }, flow);
    const firstFlow = flowStore.findByIdempotencyKey(controllerId, ownerKey, idempotencyKey)!;
    flowStore.save(transaction, { ...firstFlow, latestSuccessorId: successor.flowId }, firstFlow);
    flowQuotas.reportStorageUsage(transaction, controllerId);
    return successor;
  }
}
