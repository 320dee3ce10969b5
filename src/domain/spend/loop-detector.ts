import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { countWorkers } from "../../db/worker-repository";
import { type Clock, HOUR_MS, MINUTE_MS } from "../../lib/clock";
import { toUsd } from "../../lib/money";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import { countInputTokens, countOutputTokens, sumQuantities } from "../pricing/usage";
import { addSubtotals, type CallSubtotal, EMPTY_SUBTOTAL, saveSubtotal } from "./call-subtotals-repository";
import type { Call } from "./calls";
import { countSimilarCalls } from "./calls-repository";
import type { Settlement } from "./ledger";
import { RequestHistory, type RequestRun } from "./request-history";

export interface LoopDetectorDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
}

/** A request that may be a repeat. `depth` is the depth that its run reaches if it succeeds. */
export interface TrackedRequest {
  run: RequestRun;
  depth: number;
}

const LOOP_DEPTH = 12;
/** However many workers there are, one of them must see the same request succeed this many times. */
const MIN_WORKER_DEPTH = 3;
/** A request that is repeated after a longer pause is a scheduled one, such as a health check. */
const MAX_PAUSE_MS = 2 * MINUTE_MS;
const ALERT_INTERVAL_MS = 6 * HOUR_MS;

function toSubtotal({ usage, costNanos }: Settlement): CallSubtotal {
  return {
    calls: 1,
    costNanos,
    inputTokens: countInputTokens(usage),
    cachedInputTokens: sumQuantities(usage, ({ cache }) => cache === "read"),
    cacheWriteTokens: sumQuantities(usage, ({ cache }) => cache === "write"),
    outputTokens: countOutputTokens(usage),
  };
}

/**
 * Raises an alert when an agent sends the same request again after each success, `LOOP_DEPTH` times. Retries after
 * errors add no depth, and parallel samples add one level together.
 */
export class LoopDetector {
  private readonly historiesByAgent = new Map<string, RequestHistory>();

  constructor(private readonly dependencies: LoopDetectorDependencies) {}

  /** Call it when a request arrives, before it can wait for admission. */
  trackRequest(agent: string, route: string, body: Buffer): TrackedRequest | undefined {
    let history = this.historiesByAgent.get(agent);
    if (!history) this.historiesByAgent.set(agent, (history = new RequestHistory()));
    const now = this.dependencies.clock.monotonicNow();
    const run = history.findOrCreateRun(route, body, now, MAX_PAUSE_MS * this.getWorkerCount());
    if (!run) return undefined;
    run.idleMs += now - run.lastActiveAt;
    run.lastActiveAt = now;
    return { run, depth: run.depth + 1 };
  }

  /** Returns the repeats that the caller must store with the call's booking, if its run is a loop. */
  recordSuccess({ run, depth }: TrackedRequest, call: Call, settlement: Settlement): CallSubtotal | undefined {
    run.lastActiveAt = this.dependencies.clock.monotonicNow();
    if (run.state === "loop") return toSubtotal(settlement);

    run.unsavedCalls = addSubtotals(run.unsavedCalls, toSubtotal(settlement));
    run.firstCallId ??= call.id;
    if (depth > run.depth) run.depth = depth;
    else run.hasParallelCalls = true;
    // Behind a round-robin balancer, each worker sees only its share of a sequential loop.
    const workerCount = run.hasParallelCalls ? 1 : this.getWorkerCount();
    if (run.state === "suspected" && run.depth >= Math.max(MIN_WORKER_DEPTH, LOOP_DEPTH / workerCount))
      void this.confirmLoop(run, call);
    return undefined;
  }

  private getWorkerCount(): number {
    const { store } = this.dependencies;
    return store.isShared ? Math.max(1, countWorkers(store)) : 1;
  }

  private async confirmLoop(run: RequestRun, call: Call): Promise<void> {
    const { store } = this.dependencies;
    const { depth, idleMs, unsavedCalls } = run;
    // The other workers got their first repeats up to one stride before this worker got its own.
    const stride = Math.round((call.id - run.firstCallId!) / (depth - 1));
    const firstCallId = run.firstCallId! - stride + 1;
    run.state = "confirming";
    const isLoop = await store.tryWrite((transaction) => {
      // Hashes are not shared, so the calls of other workers are recognised in the ledger by their size.
      const repeatCount = store.isShared
        ? Math.max(depth, countSimilarCalls(transaction, call, firstCallId))
        : unsavedCalls.calls;
      if (repeatCount < LOOP_DEPTH || idleMs > repeatCount * MAX_PAUSE_MS) return false;
      const savedCalls = run.unsavedCalls;
      saveSubtotal(transaction, "repeated", call, savedCalls);
      this.raiseAlert(transaction, call, repeatCount, savedCalls.costNanos / BigInt(savedCalls.calls));
      run.state = "loop";
      run.unsavedCalls = EMPTY_SUBTOTAL;
      transaction.onRollback(() => (run.unsavedCalls = savedCalls));
      return true;
    });
    if (!isLoop) run.state = "suspected";
  }

  private raiseAlert(transaction: Transaction, call: Call, repeatCount: number, callCostNanos: bigint): void {
    const { outbox, alertDeduplicator } = this.dependencies;
    const { agent, door, modelId } = call;
    if (!alertDeduplicator.claim(transaction, `repeated-request agent:${agent}`, "", ALERT_INTERVAL_MS)) return;
    outbox.raise(transaction, {
      kind: "repeated-request",
      fields: { agent, door, modelId, repeatCount, callCostUsd: toUsd(callCostNanos) },
    });
  }
}
