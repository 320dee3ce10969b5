import type { ChainLink } from "../../contracts/common";
import type { Flow, FlowRecord } from "../../contracts/flows/flow";
import type { Transaction } from "../../db/transaction";
import { divideRoundingUp, formatNanos, maxBigInt, toNanos, toUsd } from "../../lib/money";
import type { AdmissionController } from "../spend/admission-controller";
import type { Budgets, CappedBudgetUsage } from "../spend/budgets";
import type { Refusal } from "../spend/refusal";
import type { Reservation } from "../spend/reservation";
import { getScopeName, isFlowScope, type Scope } from "../spend/scope";
import type { BudgetWindows } from "../spend/budget-windows";
import type { FlowStateMachine } from "./flow-state-machine";
import type { FlowStore } from "./flow-store";

const CENT_NANOS = 10_000_000n;

export const getFlowScope = ({ flowId }: Pick<Flow, "flowId">): Scope => `flow:${flowId}`;

export interface FlowBudgetsDependencies {
  admissionController: AdmissionController;
  budgets: Budgets;
  windows: BudgetWindows;
  flowStore: FlowStore;
  flowStateMachine: FlowStateMachine;
}

/** Reports each flow's cost, suspends a flow whose call exceeds its budget, and resumes it when the cap is raised. */
export class FlowBudgets {
  /** `onRefused` is emitted once per chain link, so the refusals of a reservation accumulate here. */
  private readonly refusalsByReservation = new WeakMap<Reservation, Refusal[]>();

  constructor(private readonly dependencies: FlowBudgetsDependencies) {
    const { admissionController, budgets } = dependencies;
    admissionController.onRefused.subscribe((transaction, refusal, reservation, link) =>
      this.handleRefusal(transaction, refusal, reservation, link),
    );
    budgets.onCapChange.subscribe((transaction, scope) => {
      if (isFlowScope(scope)) this.resumeIfCapRaised(transaction, getScopeName(scope));
    });
  }

  /** For a new flow only. Its budget can only restrict spending, so it requires no PIN. */
  setInitialBudget(transaction: Transaction, flow: Flow, budgetUsd: number): void {
    this.dependencies.budgets.setCap(transaction, getFlowScope(flow), "lifetime", toNanos(budgetUsd));
  }

  toFlowRecord(flow: Flow): FlowRecord {
    return { ...flow, ...this.getCost(flow.flowId) };
  }

  /** The flow's lifetime budget, cost and open holds. */
  getCost(flowId: string): Omit<FlowRecord, keyof Flow> {
    const { budgets, windows } = this.dependencies;
    const { capNanos, bookedNanos, heldNanos } = budgets.getUsage(getFlowScope({ flowId }), windows.stored.at(-1)!);
    const budgetUsd = capNanos === null ? null : toUsd(capNanos);
    return { budgetUsd, costUsd: toUsd(bookedNanos), heldUsd: toUsd(heldNanos) };
  }

  /** The flow keeps running if any link of the chain was admitted, or was refused with `retryable`. */
  private handleRefusal(transaction: Transaction, refusal: Refusal, reservation: Reservation, link: ChainLink): void {
    const { flowId, links } = reservation;
    if (flowId === undefined) return;
    const refusals = [...(link === links[0] ? [] : this.refusalsByReservation.get(reservation)!), refusal];
    this.refusalsByReservation.set(reservation, refusals);
    if (refusals.length < links.length || refusals.some(({ retryable }) => retryable)) return;

    for (const { caps, holdNanos } of refusals) {
      const flowCap = caps?.find(({ scope }) => isFlowScope(scope));
      if (flowCap) return this.requestTopUp(transaction, this.dependencies.flowStore.get(flowId), flowCap, holdNanos!);
    }
  }

  /** Requests the refused hold plus half of the base budget, so that the call after it is not refused as well. */
  private requestTopUp(transaction: Transaction, flow: Flow, cap: CappedBudgetUsage, holdNanos: bigint): void {
    const unroundedNanos = holdNanos + (cap.capNanos - cap.topUpNanos) / 2n;
    const amountNanos = maxBigInt(1n, divideRoundingUp(unroundedNanos, CENT_NANOS)) * CENT_NANOS;
    const question =
      `It has spent ${formatNanos(cap.bookedNanos)} of its ${formatNanos(cap.capNanos)} budget, and its next call ` +
      `could cost up to ${formatNanos(holdNanos)}. Top it up, so that ${formatNanos(amountNanos)} remains?`;
    const budgetRequest = { window: cap.window.name, capUsd: toUsd(cap.capNanos), amountUsd: toUsd(amountNanos) };
    // `wake` is preserved: the controller did not request this wait, and may not have saved its last wake yet.
    const changes = { budgetRequest, wake: flow.wake };
    this.dependencies.flowStateMachine.startWait(transaction, flow, { kind: "human-review", question }, changes);
  }

  private resumeIfCapRaised(transaction: Transaction, flowId: string): void {
    const { budgets, flowStore, flowStateMachine } = this.dependencies;
    const flow = flowStore.find(flowId);
    if (!flow?.budgetRequest) return;
    const { window, capUsd } = flow.budgetRequest;
    const cap = budgets.listCapped([getFlowScope(flow)]).find((usage) => usage.window.name === window);
    if (!cap || toUsd(cap.capNanos) > capUsd) flowStateMachine.resume(transaction, flow, { by: "top-up" });
  }
}
