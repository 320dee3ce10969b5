import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { INITIATIVE_TRACKER } from "../../contracts/common";
import type { Flow, PruneResult } from "../../contracts/flows/flow";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import type { FlowQuotas } from "./flow-quotas";
import { listFlowRows } from "./flow-repository";
import { type FlowStore, parseFlow } from "./flow-store";
import { parseRowId } from "./ids";
import { deleteStep, listStepSizes, type StepSize } from "./step-repository";

// These bound each transaction, and with it the latency of queued admissions.
const FLOW_BATCH = { limit: 100, maxByteCount: 512 * 1024 };
const MAX_BATCH_STEPS = 500;
const MAX_BATCH_STEP_BYTES = 2 * 1024 * 1024;
/** Bounds the duration of one request. */
const MAX_FLOW_BATCHES = 20;

export interface FlowPrunerDependencies {
  store: Store;
  clock: Clock;
  flowStore: FlowStore;
  flowQuotas: FlowQuotas;
}

export interface PruneQuery {
  before: number;
  dryRun?: boolean;
  after?: number;
}

function limitStepsBySize(steps: StepSize[]): StepSize[] {
  let totalBytes = 0;
  const lastIndex = steps.findIndex(({ byteCount }) => (totalBytes += byteCount) >= MAX_BATCH_STEP_BYTES);
  return lastIndex === -1 ? steps : steps.slice(0, lastIndex + 1);
}

/** Deletes the payloads and steps of ended flows. Their keys, statuses, costs and audit events remain. */
export class FlowPruner {
  constructor(private readonly dependencies: FlowPrunerDependencies) {}

  /** Examines a bounded number of flows after the row id `after`. It can be interrupted and repeated at any point. */
  async prune({ before, dryRun = false, after = 0 }: PruneQuery): Promise<PruneResult> {
    const result = { before, flowCount: 0, stepCount: 0, freedBytes: 0, next: after };
    for (let batchIndex = 0; batchIndex < MAX_FLOW_BATCHES; batchIndex++) {
      const rows = await listFlowRows(this.dependencies.store.database, { afterRowId: result.next, ...FLOW_BATCH });
      if (rows.length === 0) return { ...result, next: null };
      const flows = rows
        // An initiative is the state of its flow.
        .filter(({ controllerId }) => controllerId !== INITIATIVE_TRACKER)
        .map(({ json }) => parseFlow(json))
        .filter(({ endedAt }) => endedAt !== null && endedAt < before);
      if (flows.length > 0) {
        // The flows are marked first, so that no retry can copy a part of their steps.
        await this.deletePayloads(flows, dryRun, result);
        await this.deleteSteps(flows, dryRun, result);
      }
      result.next = rows.at(-1)!.id;
      await yieldToEventLoop();
    }
    return result;
  }

  private async deletePayloads(flows: Flow[], dryRun: boolean, result: PruneResult): Promise<void> {
    const { clock, flowStore } = this.dependencies;
    const flowIds = flows.filter(({ prunedAt }) => prunedAt === undefined).map(({ flowId }) => flowId);
    if (flowIds.length === 0) return;
    const freedByteCounts = await this.runBatch(flows, dryRun, (transaction) => {
      for (const flowId of flowIds) flowStore.prefetch(flowId);
      return flowIds
        .map((flowId) => flowStore.get(flowId))
        .filter(({ prunedAt }) => prunedAt === undefined)
        .map((flow) => {
          const prunedFlow: Flow = { ...flow, stateJson: {}, result: null, wake: null, prunedAt: clock.now() };
          if (flow.result !== null) prunedFlow.isResultPruned = true;
          const previousBytes = flowStore.getRecordBytes(flow);
          flowStore.save(transaction, prunedFlow, flow);
          return Math.max(0, previousBytes - flowStore.getRecordBytes(prunedFlow));
        });
    });
    result.flowCount += freedByteCounts.length;
    for (const byteCount of freedByteCounts) result.freedBytes += byteCount;
  }

  private async deleteSteps(flows: Flow[], dryRun: boolean, result: PruneResult): Promise<void> {
    const { storageMeter } = this.dependencies.flowStore;
    const controllerIds = new Map(flows.map(({ flowId, controllerId }) => [parseRowId(flowId), controllerId]));
    for (let after: StepSize | undefined; ; await yieldToEventLoop()) {
      const steps = await this.runBatch(flows, dryRun, (transaction) => {
        // Listed under the lock, so that concurrent requests cannot subtract a step's bytes twice.
        const page = { after, limit: MAX_BATCH_STEPS };
        const batch = limitStepsBySize(
          transaction.query((database) => listStepSizes(database, [...controllerIds.keys()], page)),
        );
        for (const step of batch) {
          deleteStep(transaction, step);
          storageMeter.addBytes(transaction, controllerIds.get(step.flowRowId)!, -step.byteCount);
        }
        return batch;
      });
      if (steps.length === 0) return;
      result.stepCount += steps.length;
      for (const { byteCount } of steps) result.freedBytes += byteCount;
      after = steps.at(-1);
    }
  }

  private runBatch<Result>(
    flows: Flow[],
    dryRun: boolean,
    operation: (transaction: Transaction) => Result,
  ): Promise<Result> {
    const { store, flowQuotas } = this.dependencies;
    return store.write((transaction) => {
      if (dryRun) return transaction.runAndRollBack(() => operation(transaction));
      const result = operation(transaction);
      for (const controllerId of new Set(flows.map((flow) => flow.controllerId)))
        flowQuotas.resetStorageAlerts(transaction, controllerId);
      return result;
    });
  }
}
