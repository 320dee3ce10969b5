import type { IncomingMessage, ServerResponse } from "node:http";
import type { Settings } from "../config/settings";
import type { LeaseState } from "../db/lease-state";
import type { ConditionAlerts } from "../domain/alerts/condition-alerts";
import type { Refusal } from "../domain/spend/refusal";
import { systemClock } from "../lib/clock";
import { createInternalError, createStandbyError, PurserError } from "../lib/errors";
import { FairScheduler } from "../lib/fair-scheduler";
import { SlotSet } from "../lib/slot-set";
import { AdmissionQueue, type AdmissionQueueDependencies } from "./admission-queue";
import { BurstLimiter } from "./burst-limiter";
import { ChainAlerts } from "./chain-alerts";
import { Exchange, type ExchangeDependencies } from "./exchange";
import { sendFailure } from "./failures";
import { extractTokens } from "./headers";
import { MemoryBudget } from "./memory-budget";
import { OpenRequestLimiter } from "./open-request-limiter";
import { createUnknownTargetError, isProxyUrl, parseTarget, type Target } from "./target";
import { Upstream } from "./upstream";

type OwnComponents =
  | "admissionQueue"
  | "burstLimiter"
  | "chainAlerts"
  | "memoryBudget"
  | "openRequestLimiter"
  | "parseScheduler"
  | "upstream"
  | "truncatedAgents";

export type ProxyDependencies = Omit<ExchangeDependencies, OwnComponents> &
  AdmissionQueueDependencies & {
    lease: LeaseState;
    conditionAlerts: ConditionAlerts;
    settings: Pick<Settings, "doors" | "chains">;
  };

// Receiving, inspecting and forwarding a large body take about twice as long again as parsing it.
const PARSE_TIME_SHARE = 0.06;
/** Half of the server's connections. With its API queues full too, an agent leaves some for the others and for a freeze. */
const MAX_OPEN_REQUESTS_PER_AGENT = 5000;

/** Serves `/doors/…` and `/chains/…`. */
export class Proxy {
  private readonly exchangeDependencies: ExchangeDependencies;
  private readonly openExchanges = new SlotSet<Exchange>();
  private isStopping = false;
  private onIdle?: () => void;

  constructor(private readonly dependencies: ProxyDependencies) {
    this.exchangeDependencies = {
      ...dependencies,
      admissionQueue: new AdmissionQueue(dependencies),
      // It waits for network events, which take real time whatever clock the worker has.
      burstLimiter: new BurstLimiter(systemClock, dependencies.circuitBreakers),
      chainAlerts: new ChainAlerts(dependencies.conditionAlerts),
      memoryBudget: new MemoryBudget(dependencies.clock),
      openRequestLimiter: new OpenRequestLimiter(MAX_OPEN_REQUESTS_PER_AGENT),
      parseScheduler: new FairScheduler({ timeShare: PARSE_TIME_SHARE }),
      upstream: new Upstream(dependencies.doorAccess),
      truncatedAgents: new Set(),
    };
  }

  /** Returns false for a request that is not for the proxy. */
  readonly handleRequest = (request: IncomingMessage, response: ServerResponse): boolean => {
    if (!isProxyUrl(request.url!)) return false;
    void this.serveRequest(request, response);
    return true;
  };

  /** Resolves once every open call has settled. Calls that are still open when `deadline` aborts are cancelled and booked. */
  async drain(deadline: AbortSignal): Promise<void> {
    const { admissionQueue, upstream } = this.exchangeDependencies;
    this.isStopping = true;
    admissionQueue.wakeAll();
    const cancelCalls = (): void => {
      for (const exchange of this.openExchanges.listItems())
        exchange.cancel("had not finished when the worker stopped");
    };
    if (deadline.aborted) cancelCalls();
    else deadline.addEventListener("abort", cancelCalls);
    if (this.openExchanges.size > 0) await new Promise<void>((resolve) => (this.onIdle = resolve));
    await upstream.close();
  }

  private async serveRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const target = parseTarget(request.url!, this.dependencies.settings);
    let removeExchange: (() => void) | undefined;
    let failure: Refusal | PurserError | void;
    try {
      if (this.mayHaveNewToken(request, target)) await this.dependencies.store.synchronize();
      const exchange = this.createExchange(request, response, target);
      removeExchange = this.openExchanges.add(exchange);
      failure = await exchange.run();
    } catch (error) {
      failure = this.convertError(error);
    }
    if (failure && !response.headersSent) {
      const door = target && this.dependencies.doors.find(target.door);
      sendFailure(
        response,
        failure,
        door && this.exchangeDependencies.upstream.getConnection(door).provider,
        target?.protocol,
      );
    }
    removeExchange?.();
    if (this.openExchanges.size === 0) this.onIdle?.();
  }

  /** Whether the request's token is unknown here, but another worker may have just added it. */
  private mayHaveNewToken({ headers }: IncomingMessage, target: Target | undefined): boolean {
    const { store, agents } = this.dependencies;
    return store.isShared && !extractTokens(headers, target?.queryKey).some((token) => agents.authenticate(token));
  }

  private createExchange(request: IncomingMessage, response: ServerResponse, target: Target | undefined): Exchange {
    if (this.dependencies.lease.role === "standby") throw createStandbyError();
    if (this.isStopping) throw new PurserError("unavailable", "This worker is stopping. Try again shortly.");
    if (!target) throw createUnknownTargetError(request.url!);
    return new Exchange(this.exchangeDependencies, request, response, target);
  }

  private convertError(error: unknown): PurserError {
    if (error instanceof PurserError) return error;
    this.dependencies.health.reportUnexpectedError(error, "A proxied call failed");
    return createInternalError();
  }
}
