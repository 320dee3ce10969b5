import type { IncomingMessage, ServerResponse } from "node:http";
import type { Agents, Caller } from "../domain/auth/agents";
import { isRefusal, type Refusal } from "../domain/spend/refusal";
import { PurserError } from "../lib/errors";
import { type FairScheduler, recordActivity } from "../lib/fair-scheduler";
import type { Logger } from "../lib/logger";
import { Forwarder, type ForwarderDependencies } from "./forwarder";
import { forwardFreeRequest, type FreeRequestDependencies } from "./free-request";
import { extractTokens, getForwardedHeaders } from "./headers";
import { type DoorAttempt, MeteredRequest, type MeteredRequestDependencies } from "./metered-request";
import type { OpenRequestLimiter } from "./open-request-limiter";
import { findFileFields, RequestBody } from "./request-body";
import { matchEndpoint, type Target } from "./target";

export type ExchangeDependencies = ForwarderDependencies &
  MeteredRequestDependencies &
  FreeRequestDependencies & {
    parseScheduler: FairScheduler;
    openRequestLimiter: OpenRequestLimiter;
    log: Logger;
    agents: Agents;
  };

/** One request through the proxy, from its token to its response. */
export class Exchange {
  private tokens: string[];
  private readonly agent: string;
  private forwarder?: Forwarder;

  /** Throws unless the request has a valid token. */
  constructor(
    private readonly dependencies: ExchangeDependencies,
    private readonly incoming: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly target: Target,
  ) {
    this.tokens = extractTokens(incoming.headers, target.queryKey);
    this.agent = this.authenticate().name;
    recordActivity(this.agent);
  }

  /** Resolves once the call is booked, or with its refusal. Rejects with any other error for the client. */
  async run(): Promise<Refusal | void> {
    const { dependencies, agent, incoming, response, target } = this;
    if (incoming.headers.upgrade?.toLowerCase() === "websocket")
      throw new PurserError("upgrade_required", "The proxy cannot meter a WebSocket. Send the request over HTTP.");
    const match = matchEndpoint(incoming.method!, target);
    const method = incoming.method as "GET" | "POST";
    const fileFields = "endpoint" in match ? findFileFields(incoming, match.endpoint) : undefined;
    const headers = getForwardedHeaders(incoming.headers, method === "GET" ? "none" : fileFields ? "form" : "json");
    const body = new RequestBody(dependencies.memoryBudget, dependencies.parseScheduler, agent);
    const forwarder = (this.forwarder = new Forwarder(dependencies, {
      agent,
      target,
      method,
      headers,
      body,
      response,
    }));
    const { decodedRoute } = match;
    const authenticate = (): Caller => this.authenticate();
    const request = { agent, target, method, headers, body, response, incoming, decodedRoute, forwarder, authenticate };
    dependencies.openRequestLimiter.acquire(agent);
    try {
      if (method === "POST") await body.read(incoming, fileFields);
      const outcome = await ("endpoint" in match
        ? new MeteredRequest(dependencies, request, match.endpoint).run()
        : forwardFreeRequest(dependencies, request, match.freeEndpoint));
      return isRefusal(outcome) ? outcome : this.finishAttempt(outcome);
    } finally {
      body.release();
      dependencies.openRequestLimiter.release(agent);
    }
  }

  /** Aborts the call to the provider if one is open, and otherwise disconnects the client. */
  cancel(failure: string): void {
    if (!this.forwarder?.cancel(failure)) this.response.destroy();
  }

  private authenticate(): Caller {
    if (this.response.destroyed) throw new PurserError("bad_request", "The client has disconnected.");
    for (const token of this.tokens) {
      const caller = this.dependencies.agents.authenticate(token);
      if (!caller) continue;
      // If this token is revoked during the call, another of the request's tokens must not replace it.
      if (this.tokens.length > 1) this.tokens = [token];
      return caller;
    }
    // A call that was accepted before the revocation does not show that its token is still in use.
    if (this.agent === undefined) for (const token of this.tokens) this.dependencies.agents.reportRejectedToken(token);
    const problem =
      this.tokens.length > 0 ? "That token is unknown, has expired, or has been revoked." : "There is no token.";
    throw new PurserError("unauthorized", `${problem} Give the client a Purser token as its API key.`);
  }

  private finishAttempt({ door, result }: DoorAttempt): void {
    const { failure, capturedResponse, wasCancelled } = result;
    if (capturedResponse)
      this.response.writeHead(capturedResponse.status, capturedResponse.headers).end(capturedResponse.body);
    if (failure === undefined || (wasCancelled && this.response.destroyed)) return;
    this.dependencies.log.warn(`A call by ${this.agent} failed: door ${door} ${failure}.`);
    throw new PurserError("upstream_failed", `Door ${door} ${failure}.`);
  }
}
