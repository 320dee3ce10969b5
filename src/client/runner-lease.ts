import { setTimeout as delay } from "node:timers/promises";
import type { RunnerOperation, RunnerResult, RunState } from "../contracts/flows/steps";
import { FlowEndedError, isOutageError, PurserError } from "./errors";
import type { OperationBatcher } from "./operation-batcher";

type WithoutRunner<Operation> = Operation extends unknown ? Omit<Operation, "flowId" | "runnerId"> : never;
export type FencedOperation = WithoutRunner<Exclude<RunnerOperation, { op: "claim" }>>;

/** A reading of both clocks, because the monotonic one stops while the machine is suspended. */
export interface Instant {
  monotonicMs: number;
  wallMs: number;
}

export interface LeaseOptions {
  batcher: OperationBatcher;
  runnerId: string;
  leaseMs: number;
  /** When the claim was sent. */
  claimedAt: Instant;
  flow: RunState;
  /** Ends the retries of a request. */
  signal: AbortSignal | undefined;
}

export interface LeaseListener {
  getCurrentStep(): string | undefined;
  /** No heartbeat has been confirmed for so long that another runner may soon take over. */
  onExpiring(): void;
  /** The runner must start no more steps. */
  onStop(reason: unknown): void;
}

export const HEARTBEATS_PER_LEASE = 5;
/** The rest of the lease is for a step to react to its signal. */
const USABLE_LEASE_RATIO = 0.75;
const OUTAGE_RETRY_DELAY_MS = 250;

export const getInstant = (): Instant => ({ monotonicMs: performance.now(), wallMs: Date.now() });

export const hasEnded = ({ status }: RunState): boolean => !["queued", "running", "waiting"].includes(status);

/** A runner's hold on one flow: its heartbeats, its fenced requests, and the latest known state of the flow. */
export class Lease {
  flow: RunState;
  /** When the latest confirmed heartbeat was sent, which is before any other runner can have observed it. */
  private confirmedAt: Instant;
  private heartbeatTimer?: NodeJS.Timeout;
  private expiryTimer?: NodeJS.Timeout;
  private isHeartbeatPending = false;
  private isClosed = false;

  constructor(
    private readonly options: LeaseOptions,
    private readonly listener: LeaseListener,
  ) {
    ({ flow: this.flow, claimedAt: this.confirmedAt } = options);
  }

  /** Whether a step may start. */
  get isConfirmed(): boolean {
    return this.getUsableMs() > 0;
  }

  startHeartbeats(): void {
    this.heartbeatTimer = setInterval(this.sendPeriodicHeartbeat, this.options.leaseMs / HEARTBEATS_PER_LEASE);
    this.scheduleExpiry();
    this.updateFlow(this.flow);
  }

  stopHeartbeats(): void {
    this.isClosed = true;
    clearInterval(this.heartbeatTimer);
    clearTimeout(this.expiryTimer);
  }

  /** Also refreshes `flow`. */
  async sendHeartbeat(): Promise<void> {
    const sentAt = getInstant();
    await this.send({ op: "heartbeat", currentStep: this.listener.getCurrentStep() });
    if (this.isClosed || sentAt.monotonicMs < this.confirmedAt.monotonicMs) return;
    this.confirmedAt = sentAt;
    this.scheduleExpiry();
  }

  /** Outlasts any outage. Any other failure but invalid input also stops the runner. */
  async send(operation: FencedOperation): Promise<RunnerResult> {
    const { batcher, runnerId, signal } = this.options;
    for (;;) {
      try {
        const result = await batcher.send({ flowId: this.flow.flowId, runnerId, ...operation });
        this.updateFlow(result.flow);
        return result;
      } catch (error) {
        if (!isOutageError(error) || signal?.aborted || (this.isClosed && operation.op === "heartbeat")) {
          if (!isInvalidInputError(error)) this.listener.onStop(error);
          throw error;
        }
        await delay(OUTAGE_RETRY_DELAY_MS);
      }
    }
  }

  private readonly sendPeriodicHeartbeat = (): void => {
    // The machine may have been suspended, which does not advance `expiryTimer`.
    if (!this.isConfirmed) this.listener.onExpiring();
    if (this.isHeartbeatPending) return;
    this.isHeartbeatPending = true;
    this.sendHeartbeat().then(() => (this.isHeartbeatPending = false), this.listener.onStop);
  };

  private getUsableMs(): number {
    const { monotonicMs, wallMs } = this.confirmedAt;
    return this.options.leaseMs * USABLE_LEASE_RATIO - Math.max(performance.now() - monotonicMs, Date.now() - wallMs);
  }

  private scheduleExpiry(): void {
    clearTimeout(this.expiryTimer);
    this.expiryTimer = setTimeout(this.listener.onExpiring, Math.max(0, this.getUsableMs()));
  }

  private updateFlow(flow: RunState): void {
    // Responses can arrive out of order.
    if (flow.revision < this.flow.revision) return;
    this.flow = flow;
    if (this.isClosed) return;
    if (hasEnded(flow)) this.listener.onStop(new FlowEndedError(flow));
    else if (flow.isCancelRequested)
      this.listener.onStop(new PurserError("cancel_requested", `Flow "${flow.flowId}" was asked to cancel.`, 409));
  }
}

/** Whether the worker has rejected what the flow's function passed, so that a rerun would fail the same way. */
export const isInvalidInputError = (error: unknown): error is PurserError =>
  error instanceof PurserError &&
  ["invalid_argument", "too_large", "wait_collision", "already_consumed"].includes(error.code);
