import { type Flow, isLive } from "../../contracts/flows/flow";
import type { RunnerOperation, RunnerOperationOf, RunnerResult, RunState } from "../../contracts/flows/steps";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, SECOND_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import type { Agents, Caller } from "../auth/agents";
import { assertOwner } from "./access";
import type { FlowQuotas } from "./flow-quotas";
import type { FlowRegistry } from "./flow-registry";
import type { FlowStateMachine } from "./flow-state-machine";
import { type FlowSteps, STEP_KINDS } from "./flow-steps";
import type { FlowStore } from "./flow-store";
import { parseRowId } from "./ids";
import { deleteRunner, findRunner, prefetchRunner, saveRunner } from "./runner-repository";
import { prefetchStep } from "./step-repository";

/** The `wake.by` of a wait that its runner gave up. */
const RUNNER_ACTOR = "runner";
/** A heartbeat rewrites the flow's whole record, so a runner's operations record at most one in this time. */
const MIN_HEARTBEAT_INTERVAL_MS = SECOND_MS;

export interface FlowRunnersDependencies {
  store: Store;
  agents: Agents;
  clock: Clock;
  flowStore: FlowStore;
  flowStateMachine: FlowStateMachine;
  flowQuotas: FlowQuotas;
  flowRegistry: FlowRegistry;
  flowSteps: FlowSteps;
}

function toRunState(flow: Flow): RunState {
  const { flowId, status, revision, wake } = flow;
  const state: RunState = { flowId, status, revision, isCancelRequested: flow.cancelRequestedAt !== null };
  if (flow.budgetRequest) state.budgetWait = { waitInstanceId: flow.waitInstanceId!, wasRejected: false };
  else if (wake?.earlier !== undefined)
    state.budgetWait = { waitInstanceId: wake.waitInstanceId, wasRejected: wake.verdict === "rejected" };
  if (!isLive(flow)) {
    state.result = flow.isResultUndefined ? undefined : flow.result;
    state.isResultPruned = flow.isResultPruned;
    state.failureReason = flow.failureReason ?? undefined;
  }
  return state;
}

/**
 * The operations of `flows.run`. Each is idempotent, and is fenced by the flow's runner id instead of its revision.
 * The worker does not expire a lease: a claimant that has seen no heartbeat for `leaseMs` replaces it. So no clock
 * change on any machine can end a lease early.
 */
export class FlowRunners {
  constructor(private readonly dependencies: FlowRunnersDependencies) {
    dependencies.flowStateMachine.onEnd.subscribe((transaction, { flowId }) =>
      deleteRunner(transaction, parseRowId(flowId)),
    );
  }

  /** Resolves after the commit. An operation on an ended flow changes nothing, and returns how it ended. */
  execute(caller: Caller, operation: RunnerOperation): Promise<RunnerResult> {
    const { store, agents, flowStore } = this.dependencies;
    return store.write((transaction) => {
      agents.assertValid(caller);
      if (operation.op === "claim") return this.claimFlow(transaction, caller, operation);
      const flowRowId = parseRowId(operation.flowId);
      prefetchRunner(transaction, flowRowId);
      if ("name" in operation) prefetchStep(transaction, flowRowId, operation.name);
      const flow = flowStore.get(operation.flowId);
      assertOwner(caller, flow);
      if (!isLive(flow)) return { flow: toRunState(flow) };
      const runner = findRunner(transaction, flowRowId);
      if (runner?.runnerId !== operation.runnerId)
        throw new PurserError("lease_lost", `Runner "${operation.runnerId}" does not hold flow "${flow.flowId}".`);

      switch (operation.op) {
        case "heartbeat":
          saveRunner(transaction, { ...runner, heartbeatCount: runner.heartbeatCount + 1 });
          return { flow: toRunState(this.recordHeartbeat(transaction, flow, operation.currentStep)) };
        case "save":
          return { flow: toRunState(this.saveStep(transaction, flow, operation)) };
        case "wait":
        case "sleep":
          return this.startWait(transaction, flow, operation);
        case "end":
          return { flow: toRunState(this.endFlow(transaction, flow, operation)) };
        case "release":
          deleteRunner(transaction, flowRowId);
          return { flow: toRunState(flow) };
      }
    });
  }

  /** Creates the flow unless it exists, and starts it unless it has ended or another runner holds it. */
  private claimFlow(transaction: Transaction, caller: Caller, operation: RunnerOperationOf<"claim">): RunnerResult {
    const { runner, replaces } = operation;
    const { flow, created } = this.dependencies.flowRegistry.findOrCreate(transaction, caller, operation.flow);
    if (!isLive(flow)) return { flow: toRunState(flow) };
    const flowRowId = parseRowId(flow.flowId);
    const current = created ? undefined : findRunner(transaction, flowRowId);
    if (current && current.runnerId !== runner.runnerId) {
      const { flowRowId: _flowRowId, ...holder } = current;
      if (replaces?.runnerId !== holder.runnerId || replaces.heartbeatCount !== holder.heartbeatCount)
        return { flow: toRunState(flow), holder };
    }
    saveRunner(transaction, { flowRowId, ...runner, heartbeatCount: (current?.heartbeatCount ?? 0) + 1 });
    return { flow: toRunState(this.recordHeartbeat(transaction, flow)), mayHaveSteps: !created };
  }

  /** Also starts a queued flow, and records the step that is running. */
  private recordHeartbeat(transaction: Transaction, flow: Flow, currentStep = flow.currentStep): Flow {
    const { clock, flowStateMachine, flowQuotas } = this.dependencies;
    if (flow.status === "waiting" || flow.cancelRequestedAt !== null) return flow;
    const changes = { heartbeatAt: clock.now(), awaitsHeartbeat: undefined };
    if (flow.status === "queued") return flowStateMachine.applyTransition(transaction, "start", flow, changes);
    const isRecent = Math.abs(changes.heartbeatAt - flow.heartbeatAt) < MIN_HEARTBEAT_INTERVAL_MS;
    if (isRecent && !flow.awaitsHeartbeat) return flow;
    if (currentStep === flow.currentStep) return flowStateMachine.recordHeartbeat(transaction, flow, changes);
    flowQuotas.admitRepeatableChange(flow.controllerId);
    return flowStateMachine.applyTransition(transaction, "start", flow, { ...changes, currentStep });
  }

  /** Saving the step of the open wait gives that wait up. */
  private saveStep(transaction: Transaction, flow: Flow, operation: RunnerOperationOf<"save">): Flow {
    const { flowSteps, flowQuotas, flowStateMachine } = this.dependencies;
    if (flowSteps.find(flow, operation.name)) return flow;
    const isOpenWait = flow.waitStepIndex !== undefined && flow.currentStep === operation.name;
    if (isOpenWait && flow.waitJson!.kind === "human-review")
      throw new PurserError("invalid_transition", `Step "${operation.name}" is a review, which only a verdict ends.`);
    flowQuotas.admitRepeatableChange(flow.controllerId);
    const kind = isOpenWait ? STEP_KINDS[flow.waitJson!.kind] : operation.kind;
    flowSteps.insert(transaction, flow, kind, operation);
    flowQuotas.reportStorageUsage(transaction, flow.controllerId);
    if (!isOpenWait) return this.recordHeartbeat(transaction, flow);
    return flowStateMachine.resume(transaction, { ...flow, waitStepIndex: undefined }, { by: RUNNER_ACTOR });
  }

  /** Returns neither `step` nor `openWait` if the flow is in another wait, or has a cancel request. */
  private startWait(
    transaction: Transaction,
    previous: Flow,
    operation: RunnerOperationOf<"wait" | "sleep">,
  ): RunnerResult {
    const { clock, flowSteps, flowQuotas, flowStateMachine } = this.dependencies;
    const { name, stepIndex } = operation;
    const step = flowSteps.find(previous, name);
    if (step) return { flow: toRunState(this.recordHeartbeat(transaction, previous)), step };

    let flow = previous;
    if (flow.status === "running" && flow.cancelRequestedAt === null) {
      const now = clock.now();
      const wait =
        operation.op === "wait"
          ? operation.wait
          : { kind: "scheduled-tick" as const, dueAt: now + operation.durationMs };
      const changes = { currentStep: name, waitStepIndex: stepIndex, heartbeatAt: now, awaitsHeartbeat: undefined };
      flowQuotas.admitRepeatableChange(flow.controllerId);
      flow = flowStateMachine.startWait(transaction, flow, wait, changes);
      flowQuotas.reportStorageUsage(transaction, flow.controllerId);
    }
    if (flow.waitStepIndex === undefined || flow.currentStep !== name) return { flow: toRunState(flow) };
    const wait = flow.waitJson!;
    return { flow: toRunState(flow), openWait: "correlationId" in wait ? { correlationId: wait.correlationId } : {} };
  }

  private endFlow(transaction: Transaction, previous: Flow, operation: RunnerOperationOf<"end">): Flow {
    const { clock, flowStateMachine } = this.dependencies;
    const { transition, result = null, failureReason = null, currentStep = previous.currentStep } = operation;
    // The function may have returned without awaiting a wait, or after catching a refusal that parked the flow.
    const flow =
      transition === "finish" && previous.status === "waiting"
        ? flowStateMachine.resume(transaction, { ...previous, waitStepIndex: undefined }, { by: RUNNER_ACTOR })
        : previous;
    return flowStateMachine.applyTransition(transaction, transition, flow, {
      currentStep,
      result,
      isResultUndefined: (transition === "finish" && operation.result === undefined) || undefined,
      failureReason,
      heartbeatAt: clock.now(),
    });
  }
}
