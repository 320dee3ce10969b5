import type { IncomingMessage } from "node:http";
import querystring from "node:querystring";
import { createLineSchema, modelIdSchema } from "../contracts/common";
import { stepNameSchema } from "../contracts/flows/steps";
import type { Caller } from "../domain/auth/agents";
import type { RequestCostProfile } from "../domain/pricing/request-cost-profile";
import type { DoorAccess } from "../domain/spend/door-access";
import type { Doors } from "../domain/spend/doors";
import { isRefusal, type Refusal } from "../domain/spend/refusal";
import type { ProxiedLink } from "../domain/spend/reservation";
import type { TaggedSpender } from "../domain/spend/scope";
import { createBadFieldError } from "../lib/json/json-node";
import { getBillingTraits } from "../providers/billing-traits";
import { findDeploymentName, resolveDeployment } from "../providers/deployments";
import type { Endpoint } from "../providers/endpoints/endpoint";
import { buildRequestProfile } from "../providers/endpoints/request-profile";
import { AdmissionRequest, type AdmissionRequestDependencies } from "./admission-request";
import type { ChainAlerts } from "./chain-alerts";
import { BLOCKED_BY_BREAKER, DoorCall, type DoorCallDependencies } from "./door-call";
import type { ClientRequest, Forwarder } from "./forwarder";
import { FROZEN_FAILURE, type RelayResult } from "./relay";
import { readRequestTags } from "./request-tags";
import type { Upstream } from "./upstream";

export interface MeteredRequestDependencies extends AdmissionRequestDependencies, DoorCallDependencies {
  doors: Doors;
  doorAccess: DoorAccess;
  chainAlerts: ChainAlerts;
  upstream: Upstream;
}

/** A request whose token has been accepted, and whose body has been read. */
export interface AuthenticatedRequest extends ClientRequest {
  incoming: IncomingMessage;
  decodedRoute: string;
  forwarder: Forwarder;
  /** Throws once the token has been revoked or the client has disconnected. */
  authenticate(): Caller;
}

/** The last door that a request was sent to, and its result. */
export interface DoorAttempt {
  door: string;
  result: RelayResult;
}

const flowIdSchema = createLineSchema(200);

function getModelId({ modelId }: RequestCostProfile): string {
  if (modelId === undefined) throw createBadFieldError("model", "is required");
  if (!modelIdSchema.safeParse(modelId).success)
    throw createBadFieldError("model", "must be one line of 1 to 256 characters");
  return modelId;
}

function getFlowId({ headers }: IncomingMessage): string | undefined {
  const flowId = headers["x-purser-flow"] as string | undefined;
  if (flowId !== undefined && !flowIdSchema.safeParse(flowId).success)
    throw createBadFieldError("x-purser-flow", "must be a flow's id");
  return flowId;
}

function getStepName({ headers }: IncomingMessage): string | undefined {
  const header = headers["x-purser-step"] as string | undefined;
  if (header === undefined) return undefined;
  const { data: stepName } = stepNameSchema.safeParse(querystring.unescape(header));
  if (stepName === undefined) throw createBadFieldError("x-purser-step", "must be a step's name, percent-encoded");
  return stepName;
}

/** A request to an endpoint that costs money. In a chain, each attempt has its own admission and hold. */
export class MeteredRequest {
  constructor(
    private readonly dependencies: MeteredRequestDependencies,
    private readonly request: AuthenticatedRequest,
    private readonly endpoint: Endpoint,
  ) {}

  /** Resolves with the last attempt once it is booked, or with the refusal if there was none. */
  async run(): Promise<DoorAttempt | Refusal> {
    const { dependencies, endpoint } = this;
    const { agent, target, incoming, decodedRoute, response, forwarder } = this.request;
    const flowId = getFlowId(incoming);
    const stepName = flowId === undefined ? undefined : getStepName(incoming);
    const caller = this.request.authenticate();
    const tags = readRequestTags(caller.tags, incoming.headers, this.request.body.json);
    const spender = { agent, flowId: flowId ?? null, childTokenId: caller.childToken?.id ?? null, tags };
    const { form, json } = this.request.body;
    // The JSON of a form lacks its files, so it does not identify the request.
    const trackedRequest = form ? undefined : dependencies.loopDetector.trackRequest(agent, incoming.url!, json.bytes);
    const profile = await buildRequestProfile(endpoint, {
      body: json,
      form,
      route: decodedRoute,
      headers: incoming.headers,
    });
    const allLinks = this.buildLinks(profile);
    const isChain = target.chain !== undefined;
    const wasTruncated = dependencies.truncatedAgents.delete(agent);

    let failedAttempt: DoorAttempt | undefined;
    for (let links = allLinks; ; ) {
      const admissionRequest = new AdmissionRequest(dependencies, {
        agent,
        profile,
        links,
        isChain,
        flowId,
        stepName,
        tags,
        wasTruncated,
        authenticate: this.request.authenticate,
        isFrozen: () => links.some((link) => this.isFrozen(link, spender)),
        countTokens: (link) => this.countTokens(link),
      });
      response.on("close", admissionRequest.interrupt);
      const admission = await admissionRequest.run().finally(() => response.off("close", admissionRequest.interrupt));
      this.checkPausedDoors(links);
      if (isRefusal(admission)) return failedAttempt ?? admission;

      const { door, linkIndex } = admission;
      const link = links[linkIndex]!;
      const { provider } = dependencies.upstream.getConnection(door);
      const canFailOver = linkIndex + 1 < links.length;
      const isFrozen = (): boolean => this.isFrozen(link, spender);
      const admitted = {
        admission,
        link,
        provider,
        endpoint,
        profile,
        forwarder,
        response,
        isChain,
        canFailOver,
        trackedRequest,
        isFrozen,
      };
      const result = await new DoorCall(dependencies, admitted).run().finally(admissionRequest.onSettled);
      // The next admission refuses the call, or moves it to the next link.
      if (result.failure === FROZEN_FAILURE || result === BLOCKED_BY_BREAKER) continue;

      if (target.chain && result.failure === undefined && result.httpStatus! < 300) {
        dependencies.chainAlerts.recordCall({
          chain: target.chain.name,
          agent,
          firstDoor: target.door,
          door,
          callId: admission.call.id,
          isFirstLink: link === allLinks[0],
          hasFailedOver: failedAttempt !== undefined || dependencies.circuitBreakers.isOpen(target.door),
        });
      }
      const attempt = { door: door.name, result };
      if (!canFailOver || response.headersSent || result.wasCancelled) return attempt;
      failedAttempt = attempt;
      links = links.slice(linkIndex + 1);
    }
  }

  private buildLinks(profile: RequestCostProfile): ProxiedLink[] {
    const { doors, upstream } = this.dependencies;
    const { target } = this.request;
    const links = target.chain?.links ?? [{ door: target.door, modelId: target.deployment ?? getModelId(profile) }];
    return links.map(({ door, modelId }) => {
      const settings = doors.getByName(door);
      const { provider } = upstream.getConnection(settings);
      const deployment =
        (provider.hasDeployments ?? settings.deployments) &&
        resolveDeployment(settings, target.chain ? findDeploymentName(settings, modelId) : modelId);
      const pricedModelId = deployment?.modelId ?? modelId;
      const traits = getBillingTraits(provider, pricedModelId, profile);
      return { door, modelId: pricedModelId, providerModelId: deployment?.name ?? modelId, traits };
    });
  }

  private isFrozen(link: ProxiedLink, spender: Omit<TaggedSpender, "keyRef">): boolean {
    const { doors, doorAccess } = this.dependencies;
    return doorAccess.checkAuthority(doors.getByName(link.door), spender)?.reason === "frozen";
  }

  private async countTokens({ door, providerModelId }: ProxiedLink): Promise<number | undefined> {
    const { doors, upstream } = this.dependencies;
    const { body, decodedRoute, target, headers } = this.request;
    const countRequest = this.endpoint.buildTokenCountRequest?.(body.json, decodedRoute, providerModelId);
    return (
      countRequest && upstream.countTokens(doors.getByName(door), countRequest, { prefix: target.prefix, headers })
    );
  }

  /** Checks at no cost whether a door with an open circuit breaker is back, so that it need not wait out its backoff. */
  private checkPausedDoors(links: readonly ProxiedLink[]): void {
    const { doors, upstream, circuitBreakers } = this.dependencies;
    for (const { door } of links) {
      if (!circuitBreakers.claimFreeCheck(door)) continue;
      void upstream
        .isResponding(doors.getByName(door))
        .then((hasResponded) => circuitBreakers.recordFreeCheck(door, hasResponded));
    }
  }
}
