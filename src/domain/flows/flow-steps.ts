import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { Flow, WaitKind } from "../../contracts/flows/flow";
import {
  type FlowStep,
  MAX_STEP_RESULT_BYTES,
  type RunnerOperationOf,
  type StepKind,
  type StepPage,
  type StepQuery,
  type StoredStep,
} from "../../contracts/flows/steps";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { toUsd } from "../../lib/money";
import type { Caller } from "../auth/agents";
import { assertOwner } from "./access";
import type { FlowStateMachine } from "./flow-state-machine";
import { ROW_OVERHEAD_BYTES } from "./flow-storage-meter";
import type { FlowStore } from "./flow-store";
import { parseRowId } from "./ids";
import { findStep, insertStep, listStepCallCosts, listStepResults, listSteps } from "./step-repository";

const MAX_PAGE_STEPS = 1000;
const COST_BATCH_CALLS = 2000;

export const STEP_KINDS: Record<WaitKind, StepKind> = {
  "scheduled-tick": "sleep",
  "human-review": "review",
  reply: "reply",
  "external-call": "callback",
  "cross-agent-callback": "callback",
};

/** What a wait returns if `resume` ends it. A review that nobody approved must not read as approved. */
const DEFAULT_OUTCOMES: Partial<Record<WaitKind, object>> = {
  "human-review": { verdict: "rejected" },
  reply: { text: "" },
};

type NewStep = Omit<RunnerOperationOf<"save">, "op" | "kind" | "flowId" | "runnerId">;

export interface FlowStepsDependencies {
  store: Store;
  clock: Clock;
  flowStore: FlowStore;
  flowStateMachine: FlowStateMachine;
}

/** The stored steps of `flows.run`. */
export class FlowSteps {
  constructor(private readonly dependencies: FlowStepsDependencies) {
    // A wait's step is stored with its wake, so that a verdict is kept even if no runner ever comes back for it.
    dependencies.flowStateMachine.onResume.subscribe((transaction, flow, cause) => {
      if (flow.waitStepIndex === undefined) return;
      const { kind } = flow.waitJson!;
      this.insert(transaction, flow, STEP_KINDS[kind], {
        name: flow.currentStep!,
        stepIndex: flow.waitStepIndex,
        status: "succeeded",
        attempts: 1,
        durationMs: Math.max(0, dependencies.clock.now() - flow.waitingSince!),
        resultJson: kind === "scheduled-tick" ? undefined : JSON.stringify({ ...DEFAULT_OUTCOMES[kind], ...cause }),
      });
    });
  }

  /** It must be called within `store.read` or `store.write`. */
  find({ flowId }: Flow, name: string): StoredStep | undefined {
    const row = findStep(this.dependencies.store, parseRowId(flowId), name);
    return row && ({ name, kind: row.kind, status: row.status, resultJson: row.json ?? undefined } as StoredStep);
  }

  /** The flow must have no step with that name. */
  insert(transaction: Transaction, flow: Flow, kind: StepKind, step: NewStep): void {
    const { clock, flowStore } = this.dependencies;
    const { name, stepIndex, status, attempts, durationMs, resultJson = null } = step;
    // The name is also stored in two indexes.
    const byteCount = ROW_OVERHEAD_BYTES + 3 * Buffer.byteLength(name) + Buffer.byteLength(resultJson ?? "");
    insertStep(transaction, {
      flowRowId: parseRowId(flow.flowId),
      name,
      stepIndex,
      kind,
      status,
      attempts,
      durationMs,
      endedAt: clock.now(),
      byteCount,
      json: resultJson,
    });
    flowStore.storageMeter.addBytes(transaction, flow.controllerId, byteCount);
  }

  /** Like `listPage`, but rejects unless the flow exists and `caller` is its controller or the admin. */
  async listVisiblePage(caller: Caller, flowId: string, query: StepQuery): Promise<StepPage> {
    const { store, flowStore } = this.dependencies;
    assertOwner(caller, await store.read(() => flowStore.get(flowId)));
    return this.listPage(flowId, query);
  }

  /** In the order in which the function reached them. A page with results ends once they total 1 MiB. */
  async listPage(flowId: string, { after, results: hasResults }: StepQuery = {}): Promise<StepPage> {
    const { database } = this.dependencies.store;
    const flowRowId = parseRowId(flowId);
    // The extra row shows whether there is a next page.
    const rows = await listSteps(database, flowRowId, { after, limit: MAX_PAGE_STEPS + 1 });
    const steps: FlowStep[] = [];
    let pageBytes = 0;
    for (const { byteCount, ...step } of rows.slice(0, MAX_PAGE_STEPS)) {
      steps.push(step as FlowStep);
      if (hasResults && (pageBytes += byteCount) >= MAX_STEP_RESULT_BYTES) break;
    }
    if (steps.length === 0) return { steps, next: null };

    if (hasResults) {
      const names = steps.map(({ name }) => name);
      const results = await listStepResults(database, flowRowId, names);
      for (const step of steps) step.resultJson = results.get(step.name) ?? undefined;
    } else {
      const costs = await this.sumCostsByStep(flowId);
      for (const step of steps) step.costUsd = toUsd(costs.get(step.name) ?? 0n);
    }
    return { steps, next: steps.length < rows.length ? steps.at(-1)!.name : null };
  }

  private async sumCostsByStep(flowId: string): Promise<Map<string, bigint>> {
    const costs = new Map<string, bigint>();
    for (let afterId = 0; ; await yieldToEventLoop()) {
      const { database } = this.dependencies.store;
      const calls = await listStepCallCosts(database, flowId, { afterId, limit: COST_BATCH_CALLS });
      for (const { stepName, costNanos } of calls) costs.set(stepName, (costs.get(stepName) ?? 0n) + (costNanos ?? 0n));
      if (calls.length < COST_BATCH_CALLS) return costs;
      afterId = calls.at(-1)!.id;
    }
  }
}
