import type { Store } from "../db/store";
import type { Agents } from "../domain/auth/agents";
import type { StoredItemReference } from "../domain/pricing/request-cost-profile";
import type { DoorAccess } from "../domain/spend/door-access";
import type { Door } from "../domain/spend/doors";
import { isRefusal, type Refusal } from "../domain/spend/refusal";
import type { StoredItems } from "../domain/spend/stored-items";
import type { FreeEndpoint } from "../providers/endpoints/endpoint";
import { buildRequestProfile } from "../providers/endpoints/request-profile";
import { resolveProvider } from "../providers/registry";
import type { AuthenticatedRequest, DoorAttempt } from "./metered-request";
import { forwardModelRequest, MODELS_ROUTE_PATTERN } from "./model-list";
import { createUnmeteredError } from "./target";

export interface FreeRequestDependencies {
  store: Store;
  agents: Agents;
  doorAccess: DoorAccess;
  storedItems: StoredItems;
}

function findUsableDoor(doorAccess: DoorAccess, name: string): Door | Refusal {
  const door = doorAccess.findLiveDoor(name);
  return isRefusal(door) ? door : doorAccess.checkProviderKey(door) ?? door;
}

async function listReferences(endpoint: FreeEndpoint, request: AuthenticatedRequest): Promise<StoredItemReference[]> {
  const { decodedRoute: route, body, incoming } = request;
  const id = endpoint.routePattern.exec(route)![1];
  if (id !== undefined) return [{ id, description: "a stored response" }];
  if (!endpoint.bodyEndpoint) return [];
  const profile = await buildRequestProfile(endpoint.bodyEndpoint, {
    body: body.json,
    route,
    headers: incoming.headers,
  });
  return profile.storedReferences;
}

/** Forwards a request that costs nothing to its door, or to a chain's first usable door, regardless of caps and freezes. */
export async function forwardFreeRequest(
  { store, agents, doorAccess, storedItems }: FreeRequestDependencies,
  request: AuthenticatedRequest,
  endpoint: FreeEndpoint,
): Promise<DoorAttempt | Refusal> {
  const { agent, target, forwarder } = request;
  const link = target.chain?.links.find(({ door }) => !isRefusal(findUsableDoor(doorAccess, door)));
  const door = findUsableDoor(doorAccess, link?.door ?? target.door);
  if (isRefusal(door)) return door;
  if (!door.free && endpoint.isFreeAt?.(resolveProvider(door)) === false)
    throw createUnmeteredError(endpoint.method, target);

  const references = await listReferences(endpoint, request);
  if (references.length > 0) {
    await store.synchronize();
    const { unknownContent } = await store.read(() => storedItems.resolveReferences(agent, references));
    // A response that has no recorded owner can be read only where the operator has allowed background mode.
    if (unknownContent !== undefined && endpoint.method === "GET" && door.toolAllowanceUsd === null)
      throw createUnmeteredError(endpoint.method, target);
  }
  const options = { door, modelId: link?.modelId };
  const isModelRequest = endpoint.method === "GET" && MODELS_ROUTE_PATTERN.test(request.decodedRoute);
  const patterns = isModelRequest && agents.find(agent)?.allowedModels;
  const result = await (patterns ? forwardModelRequest(request, options, patterns) : forwarder.forward(options));
  return { door: door.name, result };
}
