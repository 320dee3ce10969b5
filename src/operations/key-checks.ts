import { getKeyVariableName } from "../config/environment";
import type { KeyCheck, KeyChecks } from "../contracts/status";
import type { DoorAccess } from "../domain/spend/door-access";
import type { Door, Doors } from "../domain/spend/doors";
import { HttpRequestError, sendHttpRequest } from "../lib/http-client";
import { buildProviderPaths } from "../providers/endpoints/provider-path";
import { buildAuthHeader, resolveProvider } from "../providers/registry";

export interface KeyCheckDependencies {
  doors: Doors;
  doorAccess: DoorAccess;
}

type KeyCheckResult = Pick<KeyCheck, "outcome" | "detail">;

// Gemini and xAI reject a wrong key with 400. A 403 may only mean that the key has no permission to list models.
const KEY_REJECTION_STATUSES = [400, 401];

async function fetchKeyCheckStatus(door: Door, key: string): Promise<number> {
  const provider = resolveProvider(door);
  const { origin, pathname } = new URL(door.baseUrl);
  const [authName, authValue] = buildAuthHeader(provider, key);
  const headers = { [authName]: authValue, ...(door.wire === "anthropic" && { "anthropic-version": "2023-06-01" }) };
  let status = 404;
  for (const path of buildProviderPaths(
    provider,
    pathname.replace(/\/+$/, ""),
    "",
    provider.keyCheckRoute ?? "/models",
  ))
    if (status === 404) ({ status } = await sendHttpRequest(origin + path, { headers }));
  return status;
}

async function checkKey(door: Door, key: string): Promise<KeyCheckResult> {
  try {
    const status = await fetchKeyCheckStatus(door, key);
    const outcome = status < 300 ? "accepted" : KEY_REJECTION_STATUSES.includes(status) ? "rejected" : "inconclusive";
    return { outcome, detail: `status ${status}` };
  } catch (error) {
    if (!(error instanceof HttpRequestError)) throw error;
    return { outcome: "unreachable", detail: error.reason };
  }
}

/** Sends a free request with the key of each live door that has one. */
export async function checkProviderKeys({ doors, doorAccess }: KeyCheckDependencies): Promise<KeyChecks> {
  const checks = doors.list().flatMap((door) => {
    const key = door.live ? doorAccess.findProviderKey(door) : undefined;
    if (key === undefined) return [];
    return checkKey(door, key).then((result) => ({
      door: door.name,
      keyVariable: getKeyVariableName(door.keyRef),
      ...result,
    }));
  });
  return { checks: await Promise.all(checks) };
}
