import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import type { RunnerOperationOf, RunnerResult, RunState, StoredStep } from "../contracts/flows/steps";
import type { Connection } from "./connection";
import { FlowEndedError, hasErrorCode, PurserError } from "./errors";
import { serializeResult } from "./json-result";
import { getInstant, hasEnded, HEARTBEATS_PER_LEASE, type Instant, isInvalidInputError } from "./runner-lease";
import { OperationBatcher } from "./operation-batcher";
import { getProcessIdentity, hasProcessExited } from "./process-identity";
import { createStepApi } from "./step-api";
import { StepExecutor } from "./step-executor";
import type { RunOptions, Step } from "./step-types";

export interface FlowRunnerDependencies {
  connection: Connection;
  listStepResults(flowId: string): Promise<StoredStep[]>;
  waitUntilWoken(flow: RunState, signal: AbortSignal): Promise<unknown>;
}

type ClaimOperation = RunnerOperationOf<"claim">;
type Claim = RunnerResult & { claimedAt: Instant };
type FlowFunction = (step: Step) => unknown;

const DEFAULT_LEASE_MS = 10_000;
const MAX_FLOW_RESULT_BYTES = 64 * 1024;
const MAX_REASON_LENGTH = 8192;
const MAX_CLAIM_POLL_MS = 1000;
const INITIAL_QUOTA_BACKOFF_MS = 50;
const MAX_QUOTA_BACKOFF_MS = 2000;

function getStoredResult(flow: RunState): unknown {
  if (flow.status !== "succeeded") throw new FlowEndedError(flow);
  if (flow.isResultPruned)
    throw new PurserError("result_pruned", `Flow "${flow.flowId}" has succeeded, and its result has been pruned.`, 410);
  return flow.result;
}

const formatFailureReason = (error: unknown): string =>
  (String(error instanceof Error ? error.message : error) || "Error").slice(0, MAX_REASON_LENGTH);

/** Implements `flows.run`: claims the flow, executes its function, and ends the flow with the outcome. */
export class FlowRunner {
  private readonly batcher: OperationBatcher;
  private executingCount = 0;

  constructor(private readonly dependencies: FlowRunnerDependencies) {
    this.batcher = new OperationBatcher(dependencies.connection);
  }

  async run(options: RunOptions, flowFunction: FlowFunction): Promise<unknown> {
    const { ifRunning = "wait", leaseMs = DEFAULT_LEASE_MS, signal, ...flow } = options;
    if (typeof flowFunction !== "function")
      throw new TypeError("flows.run requires a function as its second argument.");
    if (ifRunning !== "wait" && ifRunning !== "exit")
      throw new TypeError(`ifRunning: must be "wait" or "exit", but is ${JSON.stringify(ifRunning)}.`);
    // Each iteration after the first follows a takeover by another runner.
    for (;;) {
      const runner = { runnerId: randomUUID(), leaseMs, ...getProcessIdentity() };
      const claim = await this.claimFlow({ op: "claim", flow, runner }, ifRunning, signal);
      if (hasEnded(claim.flow)) return getStoredResult(claim.flow);
      const executor = new StepExecutor({
        connection: this.dependencies.connection,
        batcher: this.batcher,
        runnerId: runner.runnerId,
        leaseMs,
        claimedAt: claim.claimedAt,
        flow: claim.flow,
        signal,
        waitUntilWoken: (wakeSignal) => this.dependencies.waitUntilWoken(claim.flow, wakeSignal),
      });
      const stopOnAbort = (): void => executor.stopRunner(signal!.reason);
      if (signal?.aborted) stopOnAbort();
      signal?.addEventListener("abort", stopOnAbort);
      executor.lease.startHeartbeats();
      this.executingCount++;
      try {
        return await this.executeFunction(executor, claim, flowFunction);
      } catch (error) {
        if (!hasErrorCode(error, "lease_lost") || !executor.stop) throw error;
      } finally {
        this.executingCount--;
        executor.lease.stopHeartbeats();
        signal?.removeEventListener("abort", stopOnAbort);
      }
    }
  }

  /** Resolves once this runner holds the flow, or the flow has ended. */
  private async claimFlow(operation: ClaimOperation, ifRunning: string, signal?: AbortSignal): Promise<Claim> {
    let observed: { runnerId: string; heartbeatCount: number; silentMs: number } | undefined;
    for (let replaces: ClaimOperation["replaces"]; ; ) {
      const claim = await this.sendClaim({ ...operation, replaces }, signal);
      const { holder } = claim;
      if (!holder) return claim;
      const { runnerId, heartbeatCount } = holder;
      if (observed?.runnerId !== runnerId || observed.heartbeatCount !== heartbeatCount) {
        if (observed && ifRunning === "exit")
          throw new PurserError(
            "already_running",
            `Process ${holder.pid} is running flow "${claim.flow.flowId}".`,
            409,
          );
        observed = { runnerId, heartbeatCount, silentMs: 0 };
      }
      replaces = undefined;
      if (observed.silentMs >= holder.leaseMs || hasProcessExited(holder)) {
        replaces = { runnerId, heartbeatCount };
        continue;
      }
      // Only these delays count, so that a worker's outage, in which no heartbeat can arrive, ends no lease.
      const pollMs = Math.min(holder.leaseMs / HEARTBEATS_PER_LEASE, MAX_CLAIM_POLL_MS);
      await delay(pollMs, undefined, { signal });
      observed.silentMs += pollMs;
    }
  }

  /** Waits at the rate limit, and at the limit on live flows while this client is running flows that will end. */
  private async sendClaim(operation: ClaimOperation, signal: AbortSignal | undefined): Promise<Claim> {
    for (let backoffMs = INITIAL_QUOTA_BACKOFF_MS; ; backoffMs = Math.min(2 * backoffMs, MAX_QUOTA_BACKOFF_MS)) {
      signal?.throwIfAborted();
      const claimedAt = getInstant();
      try {
        return { ...(await this.batcher.send(operation)), claimedAt };
      } catch (error) {
        if (!hasErrorCode(error, "quota_exceeded")) throw error;
        const { code, retryAfterMs = 0 } = error.details;
        // The first attempt may have been answered before the claims that reached the limit.
        const mayClear = this.executingCount > 0 || backoffMs < MAX_QUOTA_BACKOFF_MS;
        if (code !== "rate_limit" && !(code === "max_active" && mayClear)) throw error;
        await delay(Number(retryAfterMs) + backoffMs * Math.random(), undefined, { signal });
      }
    }
  }

  private async executeFunction(executor: StepExecutor, claim: Claim, flowFunction: FlowFunction): Promise<unknown> {
    const { connection, listStepResults } = this.dependencies;
    const { lease } = executor;
    if (claim.mayHaveSteps && !executor.stop) {
      await listStepResults(claim.flow.flowId).then(
        (steps) => (executor.storedSteps = new Map(steps.map((step) => [step.name, step]))),
        executor.stopRunner,
      );
    }
    let result: unknown;
    let failure: { error: unknown } | undefined;
    try {
      if (!executor.stop) result = await flowFunction(createStepApi(executor, connection.url));
      serializeResult(result, "The flow's function", MAX_FLOW_RESULT_BYTES);
    } catch (error) {
      failure = { error };
    }
    await executor.drain();
    if (executor.stop) return this.endStoppedRun(executor, executor.stop.reason);

    // Otherwise the flow's own end would be reported as a reason to stop.
    lease.stopHeartbeats();
    const { currentStep } = executor;
    if (!failure) {
      try {
        return getStoredResult((await lease.send({ op: "end", transition: "finish", currentStep, result })).flow);
      } catch (error) {
        if (!isInvalidInputError(error)) throw error;
        failure = { error };
      }
    }
    await lease.send({ op: "end", transition: "fail", currentStep, failureReason: formatFailureReason(failure.error) });
    throw failure.error;
  }

  private async endStoppedRun({ lease }: StepExecutor, reason: unknown): Promise<unknown> {
    if (hasEnded(lease.flow)) return getStoredResult(lease.flow);
    if (hasErrorCode(reason, "lease_lost")) throw reason;
    if (lease.flow.isCancelRequested)
      return getStoredResult((await lease.send({ op: "end", transition: "cancel" })).flow);
    // The release spares the next runner its wait for the lease. If it fails, `reason` is the more useful error.
    await Promise.allSettled([lease.send({ op: "release" })]);
    throw reason;
  }
}
