import type { DoorSettings, FileSettings } from "../config/settings-schema";
import type { ChainLink } from "../contracts/common";
import { PurserError } from "../lib/errors";
import { truncate } from "../lib/text";
import { splitDeploymentRoute } from "../providers/deployments";
import type { Endpoint, FreeEndpoint } from "../providers/endpoints/endpoint";
import { type Protocol, PROTOCOLS } from "../providers/endpoints/protocols";
import { resolveProvider } from "../providers/registry";

/** The door or chain that a request addresses, and the parts of its URL. */
export interface Target {
  /** The door, or the first door of the chain. */
  door: string;
  chain: { name: string; links: readonly ChainLink[] } | undefined;
  protocol: Protocol;
  /** The version prefix of the path, which may be empty. */
  prefix: string;
  /** The Azure deployment that the path names. */
  deployment: string | undefined;
  /** The rest of the path, not decoded. */
  route: string;
  /** Includes the `?`, and excludes the `key` parameter. */
  query: string;
  /** The value of `?key=`, where Gemini clients may send their token. */
  queryKey: string | undefined;
}

export type EndpointMatch = { decodedRoute: string } & ({ endpoint: Endpoint } | { freeEndpoint: FreeEndpoint });

const URL_PATTERN = /^\/(doors|chains)\/([^/?]*)([^?]*)(\?.*)?$/s;
// Servers differ on the meaning of a dot segment, a backslash, a semicolon and a second layer of escapes.
const PLAIN_PATH_PATTERN = /^(?:\/(?!\.\.?(?:\/|$))[\w.:@~+-]+)*\/?$/;
// At Google's front end, these change the method of a call or remove the usage from its response.
const OVERRIDE_PARAMETER_PATTERN = /^(fields|_method|httpMethod|\$(?!alt$).*)$/i;
const OPENAI_PATH_PATTERN = /^\/openai(?:\/v1)?(?=\/)/;
const MAX_QUOTED_LENGTH = 200;

export const isProxyUrl = (url: string): boolean => url.startsWith("/doors/") || url.startsWith("/chains/");

function splitQuery(search: string | undefined): Pick<Target, "query" | "queryKey"> {
  if (search === undefined) return { query: "", queryKey: undefined };
  const pairs = search.slice(1).split("&");
  const otherPairs = pairs.filter((pair) => !new URLSearchParams(pair).has("key"));
  return {
    query: otherPairs.length > 0 ? `?${otherPairs.join("&")}` : "",
    queryKey: new URLSearchParams(search).get("key") ?? undefined,
  };
}

/** Splits `path` into the parts of a target at a door whose settings are `door`. */
function splitPath(
  path: string,
  name: string,
  door: DoorSettings,
): Pick<Target, "protocol" | "prefix" | "deployment" | "route"> {
  const protocol = PROTOCOLS[door.wire];
  const prefix = protocol.prefixPattern.exec(path)![0];
  const route = path.slice(prefix.length);
  const openAiPrefix = protocol.hasOpenAiPath && OPENAI_PATH_PATTERN.exec(route)?.[0];
  if (openAiPrefix) {
    const fullPrefix = `${prefix || `/${protocol.defaultVersion}`}/openai`;
    return {
      protocol: PROTOCOLS.openai,
      prefix: fullPrefix,
      deployment: undefined,
      route: route.slice(openAiPrefix.length),
    };
  }
  const deploymentRoute = splitDeploymentRoute(route);
  if (deploymentRoute && resolveProvider({ ...door, name }).hasDeployments)
    return { protocol, prefix: "", ...deploymentRoute };
  return { protocol, prefix, deployment: undefined, route };
}

/** Returns undefined if `url` names no door or chain. */
export function parseTarget(
  url: string,
  { doors, chains }: Pick<FileSettings, "doors" | "chains">,
): Target | undefined {
  const [, kind, rawName, path, search] = URL_PATTERN.exec(url)!;
  const name = rawName!.toLowerCase();
  const links = kind === "chains" ? chains.get(name) : undefined;
  const door = kind === "chains" ? links?.[0]!.door : name;
  const settings = door === undefined ? undefined : doors.get(door);
  if (!settings) return undefined;

  const { protocol, prefix, deployment, route } = splitPath(path!, door!, settings);
  const { query, queryKey } = splitQuery(search);
  const chain = links && { name, links };
  return { door: door!, chain, protocol, prefix, deployment, route, query, queryKey };
}

export function createUnknownTargetError(url: string): PurserError {
  const [, kind, name] = URL_PATTERN.exec(url)!;
  return new PurserError("not_found", `There is no ${kind!.slice(0, -1)} named ${truncate(name!, MAX_QUOTED_LENGTH)}.`);
}

export function createUnmeteredError(method: string, { prefix, route }: Target): PurserError {
  const path = truncate(prefix + route, MAX_QUOTED_LENGTH) || "/";
  return new PurserError("not_found", `The proxy cannot meter ${method} ${path}, so it does not forward it.`);
}

function decodeRoute({ prefix, route }: Target): string {
  const decoded = !route.includes("%")
    ? route
    : route.replace(/%([0-9a-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  if (PLAIN_PATH_PATTERN.test(decoded)) return decoded;
  const path = truncate(prefix + route, MAX_QUOTED_LENGTH);
  throw new PurserError("bad_request", `The path ${path} is not a plain path below its door.`);
}

/** Throws unless the request is for an endpoint that is metered or known to be free. */
export function matchEndpoint(method: string, target: Target): EndpointMatch {
  const decodedRoute = decodeRoute(target);
  const { endpoints, freeEndpoints } = target.protocol;
  const endpoint = method === "POST" && endpoints.find(({ routePattern }) => routePattern.test(decodedRoute));
  for (const name of target.query ? new URLSearchParams(target.query).keys() : []) {
    // Some servers merge the query into the fields of a form.
    const isFormField = endpoint && endpoint.fileFields && endpoint.knownFields.has(name.toLowerCase());
    if (!isFormField && !OVERRIDE_PARAMETER_PATTERN.test(name)) continue;
    const message = `The query parameter ${truncate(name, MAX_QUOTED_LENGTH)} could hide what a call costs.`;
    throw new PurserError("bad_request", message);
  }
  if (endpoint) return { decodedRoute, endpoint };
  const freeEndpoint = freeEndpoints.find((free) => free.method === method && free.routePattern.test(decodedRoute));
  if (freeEndpoint) return { decodedRoute, freeEndpoint };
  throw createUnmeteredError(method, target);
}
