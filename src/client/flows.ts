import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import type {
  BridgedReply,
  EventFilter,
  EventPage,
  FlowEvent,
  FlowFilter,
  FlowPage,
  FlowRecord,
  FlowStateJson,
  FlowStub,
  NewFlow,
  Verdict,
  Wait,
} from "../contracts/flows/flow";
import type { FlowStep, StepPage } from "../contracts/flows/steps";
import { buildPath, type Connection } from "./connection";
import { hasErrorCode, PurserError } from "./errors";
import { FlowRunner } from "./flow-runner";
import type { RunOptions, Step } from "./step-types";
import { pruneFlows, type PruneOptions, type PruneTotals } from "./flow-pruning";
import type { Plan } from "./spend";

export interface Abortable {
  signal?: AbortSignal;
}

const LONG_POLL_SECONDS = 30;
const HEARTBEAT_INTERVAL_MS = 30_000;

export async function listFlowSteps(
  connection: Connection,
  flowId: string,
  { results }: { results?: boolean } = {},
): Promise<FlowStep[]> {
  const steps: FlowStep[] = [];
  let after: string | undefined;
  do {
    const page = await connection.get<StepPage>(buildPath`/flows/${flowId}/steps`, { results, after });
    steps.push(...page.steps);
    after = page.next ?? undefined;
  } while (after !== undefined);
  return steps;
}

/** Each change takes the last known record, sends its `revision` as `expectedRevision`, and returns the new record. */
export class FlowsClient {
  /** Stored on each flow that this client changes. */
  readonly instanceId = randomUUID();
  private readonly runner: FlowRunner;

  constructor(private readonly connection: Connection) {
    this.runner = new FlowRunner({
      connection,
      listStepResults: (flowId) => listFlowSteps(connection, flowId, { results: true }),
      waitUntilWoken: (flow, signal) => this.untilWoken(flow, { signal }),
    });
  }

  /**
   * Runs `flowFunction` as the flow with this `ownerKey` and `idempotencyKey`, and resolves with its result. If the
   * program is run again, finished steps return their stored results instead of running.
   */
  run<Result>(options: RunOptions, flowFunction: (step: Step) => Result): Promise<Awaited<Result>> {
    const runOptions = { controllerInstanceId: this.instanceId, ...options };
    return this.runner.run(runOptions, flowFunction) as Promise<Awaited<Result>>;
  }

  /** The stored steps of `run`, each with its `costUsd`, or with its `resultJson` if `results` is set. */
  steps(flowId: string, options: { results?: boolean } = {}): Promise<FlowStep[]> {
    return listFlowSteps(this.connection, flowId, options);
  }

  /** If a flow with this `ownerKey` and `idempotencyKey` exists, returns it in its current state. */
  create<S extends object = FlowStateJson>(flow: NewFlow<S>): Promise<FlowRecord<S>> {
    return this.connection.post("/flows", { controllerInstanceId: this.instanceId, ...flow });
  }

  /** For another controller's flow, the result has only `flowId`, `status` and `revision`. */
  get<S = FlowStateJson>(flowId: string): Promise<FlowRecord<S>> {
    return this.connection.get(buildPath`/flows/${flowId}`);
  }

  /** Iterates over all matching flows, newest first. `filter.limit` is the page size. */
  async *list(filter: FlowFilter = {}): AsyncGenerator<FlowRecord, void, undefined> {
    let { before } = filter;
    do {
      const page = await this.connection.get<FlowPage>("/flows", { ...filter, before });
      yield* page.flows;
      before = page.next ?? undefined;
    } while (before);
  }

  start<S>(flow: FlowRecord<S>, currentStep: string, statePatch?: Partial<S>): Promise<FlowRecord<S>> {
    return this.sendChange(flow, "start", { currentStep, statePatch });
  }

  /** Records the wait and returns immediately. Use `untilWoken` to wait for the wake. */
  wait<S>(flow: FlowRecord<S>, waitJson: Wait, statePatch?: Partial<S>): Promise<FlowRecord<S>> {
    return this.sendChange(flow, "wait", { waitJson, statePatch });
  }

  resume<S>(flow: FlowRecord<S>, statePatch?: Partial<S>): Promise<FlowRecord<S>> {
    return this.sendChange(flow, "resume", { waitInstanceId: flow.waitInstanceId, statePatch });
  }

  /** Each top-level key of the patch replaces that key of `stateJson`. */
  saveState<S>(flow: FlowRecord<S>, statePatch: Partial<S>): Promise<FlowRecord<S>> {
    return this.sendChange(flow, "state", { statePatch });
  }

  finish<S>(flow: FlowRecord<S>, result?: unknown): Promise<FlowRecord<S>> {
    return this.sendChange(flow, "finish", { result });
  }

  fail<S>(flow: FlowRecord<S>, failureReason: string): Promise<FlowRecord<S>> {
    return this.sendChange(flow, "fail", { failureReason });
  }

  /** Ends a flow whose cancellation was requested. */
  cancel<S>(flow: FlowRecord<S>): Promise<FlowRecord<S>> {
    return this.sendChange(flow, "cancel", {});
  }

  requestCancel<S = FlowStateJson>(flowId: string): Promise<FlowRecord<S>> {
    return this.connection.post(buildPath`/flows/${flowId}/cancel-request`);
  }

  ping<S = FlowStateJson>(flowId: string, { signal }: Abortable = {}): Promise<FlowRecord<S>> {
    const body = { controllerInstanceId: this.instanceId };
    return this.connection.send({ method: "POST", path: buildPath`/flows/${flowId}/ping`, body, signal });
  }

  /** Ends the wait that has this `correlationId`. A repeated call has no effect. */
  async callBack(flowId: string, correlationId: string, payload?: unknown): Promise<void> {
    try {
      await this.connection.post(buildPath`/flows/${flowId}/resume-via-callback`, { correlationId, payload });
    } catch (error) {
      if (!hasErrorCode(error, "already_consumed")) throw error;
    }
  }

  /** Forwards a message from a bridged channel, and returns the flows that it resumed. */
  async deliverReply(reply: BridgedReply): Promise<FlowStub[]> {
    const request = { method: "POST", path: "/flows/reply", body: reply, isIdempotent: false } as const;
    return (await this.connection.send<{ flows: FlowStub[] }>(request)).flows;
  }

  /** Requires the admin token. Approving a flow that has exhausted its budget returns a `plan` whose commit resumes it. */
  review<S>(
    { flowId, waitInstanceId }: FlowRecord<S>,
    verdict: Verdict,
    comment?: string,
  ): Promise<FlowRecord<S> & { plan?: Plan }> {
    const body = { waitInstanceId, verdict, comment };
    return this.connection.send({
      method: "POST",
      path: buildPath`/flows/${flowId}/review`,
      body,
      isIdempotent: false,
    });
  }

  /** Returns the successor of a lost or failed flow. A repeated call returns the same one. */
  retry<S = FlowStateJson>(flowId: string): Promise<FlowRecord<S>> {
    return this.connection.post(buildPath`/flows/${flowId}/retry`);
  }

  /** Requires the admin token. Deletes the state, results and steps of the flows that ended before `options.before`. */
  prune(options: PruneOptions): Promise<PruneTotals> {
    return pruneFlows(this.connection, options);
  }

  events(filter: EventFilter = {}, { signal }: Abortable = {}): Promise<EventPage> {
    const longPollMs = filter.wait ? filter.wait * 1000 : undefined;
    return this.connection.send({ method: "GET", path: "/flows/events", query: filter, longPollMs, signal });
  }

  /** Iterates indefinitely over events after `filter.after`. Store each `seq`, and pass it as `after` on restart. */
  async *follow(
    filter: Omit<EventFilter, "wait" | "tail"> = {},
    options: Abortable = {},
  ): AsyncGenerator<FlowEvent, never, undefined> {
    for (let { after } = filter; ; ) {
      const { events, next } = await this.events({ ...filter, after, wait: LONG_POLL_SECONDS }, options);
      yield* events;
      after = next;
    }
  }

  /**
   * Resolves when the flow is not waiting or its cancellation was requested, even if that happened before this
   * call. Retries indefinitely while the worker is unreachable.
   */
  async untilWoken<S>({ flowId }: FlowRecord<S> | FlowStub, { signal }: Abortable = {}): Promise<FlowRecord<S>> {
    for (;;) {
      const request = {
        method: "GET",
        path: buildPath`/flows/${flowId}`,
        query: { details: false },
        longPollMs: 0,
        signal,
      } as const;
      const flow = await this.connection.send<FlowRecord<S>>(request);
      if (flow.eventSeq === undefined)
        throw new PurserError("unauthorized_controller", `Flow "${flowId}" belongs to another controller.`, 403);
      if (flow.status !== "waiting" || flow.cancelRequestedAt !== null) return flow;
      await this.events({ flowId, after: flow.eventSeq, wait: LONG_POLL_SECONDS }, { signal });
    }
  }

  /** Sends heartbeats while `work` runs. Its signal aborts if the flow ends or its cancellation is requested. */
  async withHeartbeat<T>(
    { flowId }: FlowStub,
    work: (signal: AbortSignal) => Promise<T>,
    { everyMs = HEARTBEAT_INTERVAL_MS } = {},
  ): Promise<T> {
    const heartbeatController = new AbortController();
    const workController = new AbortController();
    const heartbeats = this.sendHeartbeats(flowId, everyMs, heartbeatController.signal).catch((error: unknown) => {
      // After `work` has returned, the error is the loop's own abort.
      if (!heartbeatController.signal.aborted) workController.abort(error);
    });
    try {
      return await work(workController.signal);
    } finally {
      heartbeatController.abort();
      await heartbeats;
    }
  }

  /** Pings until `signal` aborts, the flow ends or its cancellation is requested, then rejects with that reason. */
  private async sendHeartbeats(flowId: string, intervalMs: number, signal: AbortSignal): Promise<never> {
    // The first ping is immediate. Otherwise a long series of short tasks would send none.
    for (;;) {
      const flow = await this.ping(flowId, { signal }).catch((error: unknown) => {
        // Other API errors can be transient, such as an outage or a parked flow.
        if (!(error instanceof PurserError) || error.code === "already_terminal") throw error;
      });
      if (flow && flow.cancelRequestedAt !== null)
        throw new PurserError("cancel_requested", `Cancellation of flow "${flowId}" was requested.`, 409);
      await delay(intervalMs, undefined, { signal });
    }
  }

  /** `requestId` lets the worker distinguish a retry after a lost response from a revision conflict. */
  private sendChange<S>({ flowId, revision }: FlowStub, name: string, fields: object): Promise<FlowRecord<S>> {
    return this.connection.post(buildPath`/flows/${flowId}/${name}`, {
      ...fields,
      expectedRevision: revision,
      controllerInstanceId: this.instanceId,
      requestId: randomUUID(),
    });
  }
}
