import { setMaxListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import type { Wait } from "../contracts/flows/flow";
import type { StepKind, StoredStep } from "../contracts/flows/steps";
import { PurserError, StepError } from "./errors";
import { parseResult, serializeResult } from "./json-result";
import { Lease, type LeaseOptions } from "./runner-lease";
import type { StepContext, StepOptions } from "./step-types";

export interface StepExecutorOptions extends LeaseOptions {
  /** Resolves once the flow is not waiting, or has a cancel request. */
  waitUntilWoken(signal: AbortSignal): Promise<unknown>;
  connection: { readonly outageCount: number };
}

export type WaitRequest = { op: "wait"; wait: Wait } | { op: "sleep"; durationMs: number };

interface StepIdentity {
  name: string;
  stepIndex: number;
}

type Work = (context: StepContext) => unknown;
type AttemptOutcome = { result: unknown } | { error: unknown; wasAborted: boolean };

const MAX_STEP_RESULT_BYTES = 1024 * 1024;
const MAX_STEP_COUNT = 10_000;
const MAX_ERROR_LENGTH = 4096;
const MAX_BACKOFF_MS = 60_000;
/** A step that always outlasts the lease, by blocking the event loop, must not repeat its paid calls forever. */
const MAX_INTERRUPTED_ATTEMPTS = 5;
const SEND_STEP_SUFFIX = "/send";
const SEND_STEP_OPTIONS = { retries: 2 };
const STEP_NAME_PATTERN = /^[^\p{Cc}\p{Cs}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]+$/u;
const MAX_NAME_LENGTH = 120;

const ignoreOutcome = (): void => {};

function serializeError(error: unknown): string {
  const { name, message } = error instanceof Error ? error : { name: "Error", message: String(error) };
  return JSON.stringify({ name, message: message.slice(0, MAX_ERROR_LENGTH) });
}

/** Returns the step's result or throws its error, the same in the run that stored it and in every replay. */
function unwrapStep({ name, status, resultJson }: Omit<StoredStep, "kind">, cause?: unknown): unknown {
  if (status === "failed") throw new StepError(name, parseResult(resultJson), cause);
  return parseResult(resultJson);
}

/**
 * Runs or replays the steps of one execution of a flow's function. Steps run concurrently. A wait is exclusive, since
 * a flow has one wait at a time and cannot spend during it.
 */
export class StepExecutor {
  readonly lease: Lease;
  /** Set once the runner must not go on: it has lost the flow, or the flow has ended or was asked to cancel. */
  stop?: { reason: unknown };
  storedSteps = new Map<string, StoredStep>();
  /** The step that started last. */
  currentStep?: string;

  private readonly names = new Set<string>();
  private readonly pendingSteps = new Set<Promise<unknown>>();
  private readonly runningAttempts = new Map<AbortController, Promise<unknown>>();
  /** Settles once every wait that has been requested has ended. */
  private lastWait?: Promise<unknown>;
  private pendingWake?: Promise<void>;
  /** Aborts waits and backoffs. */
  private idleController?: AbortController;
  private isDraining = false;

  constructor(private readonly options: StepExecutorOptions) {
    this.lease = new Lease(options, {
      getCurrentStep: () => this.currentStep,
      onExpiring: () => this.abortAttempts(this.createExpiryError()),
      onStop: this.stopRunner,
    });
  }

  readonly stopRunner = (reason: unknown): void => {
    this.stop ??= { reason };
    this.abortAttempts(reason);
    this.idleController?.abort(reason);
  };

  runStep(name: string, work: Work, options: StepOptions = {}): Promise<unknown> {
    const { retries = 0, backoffMs = 0 } = options;
    return this.startStep(name, "run", (identity) => {
      if (typeof work !== "function") throw new TypeError(`Step "${name}" requires a function as its second argument.`);
      if (!(retries >= 0 && backoffMs >= 0))
        throw new TypeError(`Step "${name}": retries (${retries}) and backoffMs (${backoffMs}) must be 0 or more.`);
      return this.runAttempts(identity, work, options, "run");
    });
  }

  /** `send` runs as a step of its own once the wait is recorded. */
  runWait(
    name: string,
    kind: StepKind,
    request: WaitRequest,
    send?: (context: StepContext, correlationId: string | undefined) => unknown,
  ): Promise<unknown> {
    return this.startStep(name, kind, (identity) => {
      if (send) this.reserveName(name + SEND_STEP_SUFFIX);
      const earlierWork = [this.lastWait, ...this.runningAttempts.values()];
      const outcome = Promise.all(earlierWork).then(() => this.waitForStep(identity, request, send));
      const lastWait = (this.lastWait = outcome.catch(ignoreOutcome).then(() => {
        if (this.lastWait === lastWait) this.lastWait = undefined;
      }));
      return outcome;
    });
  }

  /** For after the function has settled. Running attempts end and are stored. Waits and retries are abandoned. */
  async drain(): Promise<void> {
    this.isDraining = true;
    this.idleController?.abort();
    while (this.pendingSteps.size > 0) await Promise.all(this.pendingSteps);
  }

  private startStep(name: string, kind: StepKind, run: (identity: StepIdentity) => Promise<unknown>): Promise<unknown> {
    const replayOrRun = async (): Promise<unknown> => {
      if (typeof name !== "string" || name.length > MAX_NAME_LENGTH || !STEP_NAME_PATTERN.test(name))
        throw new TypeError(
          `A step's name must be one line of 1 to ${MAX_NAME_LENGTH} characters: ${JSON.stringify(name)}`,
        );
      if (this.isDraining) throw new TypeError(`Step "${name}" was started after the flow's function had ended.`);
      const stepIndex = this.reserveName(name);
      const storedStep = this.storedSteps.get(name);
      if (!storedStep) return run({ name, stepIndex });
      if (storedStep.kind !== kind)
        throw new TypeError(`Step "${name}" is a ${kind} step, but an earlier run stored a ${storedStep.kind} step.`);
      if (this.storedSteps.has(name + SEND_STEP_SUFFIX) && kind !== "run") this.reserveName(name + SEND_STEP_SUFFIX);
      return unwrapStep(storedStep);
    };
    const outcome = replayOrRun();
    // This also keeps a step that fails before the function awaits it from being an unhandled rejection.
    const removePending = (): boolean => this.pendingSteps.delete(settled);
    const settled: Promise<unknown> = outcome.then(removePending, removePending);
    this.pendingSteps.add(settled);
    return outcome;
  }

  /** Returns the step's index. */
  private reserveName(name: string): number {
    if (this.names.has(name))
      throw new TypeError(`Step name "${name}" is used twice in one flow. In a loop, add the index or an id to it.`);
    if (this.names.size >= MAX_STEP_COUNT)
      throw new TypeError(`Step "${name}" exceeds the limit of ${MAX_STEP_COUNT} steps in one flow.`);
    return this.names.add(name).size - 1;
  }

  private async runAttempts(
    identity: StepIdentity,
    work: Work,
    { retries = 0, backoffMs = 1000 }: StepOptions,
    kind: "run" | "send",
  ): Promise<unknown> {
    const { lease } = this;
    let startedAt: number | undefined;
    for (let attempts = 1, failureCount = 0, abortedCount = 0, outageCount = 0; ; attempts++) {
      // The attempt starts synchronously after these checks.
      for (let blocker; (blocker = this.findBlocker(kind === "send")); ) await blocker;
      const earlierBudgetWaitId = lease.flow.budgetWait?.waitInstanceId;
      const earlierOutageCount = this.options.connection.outageCount;
      startedAt ??= performance.now();
      const outcome = await this.runAttempt(identity.name, work, attempts);
      const measures = { kind, attempts, durationMs: Math.round(performance.now() - startedAt) };
      if ("result" in outcome) {
        const resultJson = serializeResult(outcome.result, `Step "${identity.name}"`, MAX_STEP_RESULT_BYTES);
        await lease.send({ op: "save", ...identity, ...measures, status: "succeeded", resultJson });
        return parseResult(resultJson);
      }

      if (outcome.wasAborted) {
        if (++abortedCount === MAX_INTERRUPTED_ATTEMPTS) this.stopRunner(this.createExpiryError());
        continue;
      }
      const budgetOutcome = await this.waitIfParked(earlierBudgetWaitId);
      if (budgetOutcome === "resumed") continue;
      // A proxied call fails if the worker restarts, which is not the step's failure.
      const hadOutage = this.options.connection.outageCount > earlierOutageCount;
      if (hadOutage && !budgetOutcome && ++outageCount <= MAX_INTERRUPTED_ATTEMPTS) continue;
      if (budgetOutcome === "rejected" || failureCount >= retries) {
        const error = budgetOutcome === "rejected" ? new Error("Its top-up was rejected.") : outcome.error;
        const step = { ...identity, status: "failed", resultJson: serializeError(error) } as const;
        await lease.send({ op: "save", ...step, ...measures });
        return unwrapStep(step, outcome.error);
      }
      const delayMs = Math.min(backoffMs * 2 ** failureCount++, Math.max(backoffMs, MAX_BACKOFF_MS));
      // Jitter keeps parallel steps from retrying simultaneously.
      await delay(delayMs * (1 + Math.random() / 4), undefined, { signal: this.getIdleSignal() });
    }
  }

  /** Returns what must happen before an attempt may start, if anything. Throws if the runner has stopped. */
  private findBlocker(isPartOfWait: boolean): Promise<unknown> | undefined {
    this.throwIfStopped();
    if (!isPartOfWait && this.lastWait) return this.lastWait;
    if (!isPartOfWait && this.lease.flow.status === "waiting") return this.waitForWake();
    return this.lease.isConfirmed ? undefined : this.lease.sendHeartbeat();
  }

  private async runAttempt(stepName: string, work: Work, attempt: number): Promise<AttemptOutcome> {
    const { flowId } = this.lease.flow;
    const controller = new AbortController();
    const context: StepContext = {
      headers: { "x-purser-flow": flowId, "x-purser-step": encodeURIComponent(stepName) },
      // Node creates a controller's signal on first use, and most of a short step's cost would be that.
      get signal() {
        return controller.signal;
      },
      flowId,
      stepName,
      attempt,
    };
    this.currentStep = stepName;
    const outcome = new Promise((resolve) => resolve(work(context))).then(
      (result) => ({ result }),
      (error: unknown) => ({ error, wasAborted: controller.signal.aborted }),
    );
    this.runningAttempts.set(controller, outcome);
    await outcome;
    this.runningAttempts.delete(controller);
    return outcome;
  }

  /** Each SDK reports a refusal differently, so the flow's own state shows whether a cap refused the attempt. */
  private async waitIfParked(earlierBudgetWaitId: string | undefined): Promise<"resumed" | "rejected" | undefined> {
    const { lease } = this;
    await lease.sendHeartbeat();
    this.throwIfStopped();
    if ((lease.flow.budgetWait?.waitInstanceId ?? earlierBudgetWaitId) === earlierBudgetWaitId) return undefined;
    if (lease.flow.status === "waiting") await this.waitForWake();
    return lease.flow.budgetWait?.wasRejected ? "rejected" : "resumed";
  }

  private async waitForStep(
    identity: StepIdentity,
    request: WaitRequest,
    send: ((context: StepContext, correlationId: string | undefined) => unknown) | undefined,
  ): Promise<unknown> {
    for (let mustSend = send !== undefined; ; await this.waitForWake()) {
      this.getIdleSignal().throwIfAborted();
      this.currentStep = identity.name;
      const { step, openWait } = await this.lease.send({ ...request, ...identity });
      if (step) return unwrapStep(step);
      if (!openWait || !mustSend) continue;
      mustSend = false;
      await this.runSendStep(identity, async (context) => void (await send!(context, openWait.correlationId)));
    }
  }

  /** If `work` fails, nothing would ever end the wait, so the wait fails too. */
  private async runSendStep(wait: StepIdentity, work: Work): Promise<void> {
    const identity = { name: wait.name + SEND_STEP_SUFFIX, stepIndex: wait.stepIndex + 1 };
    const storedStep = this.storedSteps.get(identity.name);
    try {
      if (storedStep) unwrapStep(storedStep);
      else await this.runAttempts(identity, work, SEND_STEP_OPTIONS, "send");
    } catch (error) {
      if (!(error instanceof StepError)) throw error;
      const failure = { status: "failed", attempts: 1, durationMs: 0, resultJson: serializeError(error) } as const;
      await this.lease.send({ op: "save", kind: "send", ...wait, ...failure });
    }
  }

  /** Parallel steps share one long poll. */
  private waitForWake(): Promise<void> {
    const pollAndRefresh = async (): Promise<void> => {
      const signal = this.getIdleSignal();
      await this.options.waitUntilWoken(signal).catch((error: unknown) => {
        if (!signal.aborted) this.stopRunner(error);
        throw error;
      });
      await this.lease.sendHeartbeat();
    };
    return (this.pendingWake ??= pollAndRefresh().finally(() => (this.pendingWake = undefined)));
  }

  private getIdleSignal(): AbortSignal {
    this.throwIfStopped();
    if (!this.idleController) setMaxListeners(0, (this.idleController = new AbortController()).signal);
    if (this.isDraining) this.idleController.abort();
    return this.idleController.signal;
  }

  private abortAttempts(reason: unknown): void {
    for (const controller of this.runningAttempts.keys()) controller.abort(reason);
  }

  private createExpiryError(): PurserError {
    const message =
      `No heartbeat of flow "${this.lease.flow.flowId}" was confirmed within leaseMs (${this.options.leaseMs}). ` +
      "The worker is unreachable, or a step blocks the event loop.";
    return new PurserError("lease_expired", message, 0);
  }

  private throwIfStopped(): void {
    if (this.stop) throw this.stop.reason;
  }
}
