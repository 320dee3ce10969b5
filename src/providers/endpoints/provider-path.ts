import { buildDeploymentPath } from "../deployments";
import type { Provider } from "../registry";
import { PROTOCOLS } from "./protocols";

const VERSION_SEGMENT = /^v\d\w*$/;
/** The segments at the end of a base URL that a client may also send as a prefix. */
const TRAILING_PREFIX = /(?:\/(?:openai|api|v\d\w*))*$/;

const isVersion = (segment: string): boolean => VERSION_SEGMENT.test(segment);

const splitSegments = (path: string): string[] => path.split("/").filter((segment) => segment !== "");

/**
 * Returns the provider's path for `route`, with one version prefix, whether the client, the door's `basePath`, both or
 * neither has it. A second path is the alternative for a server whose use of a prefix is unknown.
 */
export function buildProviderPaths(
  provider: Provider,
  basePath: string,
  clientPrefix: string,
  route: string,
  deployment?: string,
): string[] {
  if (provider.hasDeployments) return [buildDeploymentPath(basePath, clientPrefix, route, deployment)];
  const { defaultVersion, isVersionOptional } = PROTOCOLS[provider.wire];
  const baseSegments = splitSegments(TRAILING_PREFIX.exec(basePath)![0]);
  const omitsVersion = baseSegments.some(isVersion) || (provider.unversionedRoutes?.test(route) ?? false);
  const segments = [...new Set(splitSegments((provider.pathPrefix ?? "") + clientPrefix))].filter((segment) =>
    isVersion(segment) ? !omitsVersion : !baseSegments.includes(segment),
  );
  const lastVersion = segments.findLast(isVersion);
  const prefix = segments
    .map((segment) => (isVersion(segment) && segment !== lastVersion ? "" : `/${segment}`))
    .join("");
  const path = basePath + prefix + route;
  if (omitsVersion || lastVersion !== undefined) return [path];

  const versionedPath = `${basePath}${prefix}/${defaultVersion}${route}`;
  if (!isVersionOptional) return [versionedPath];
  return provider.isGeneric && basePath !== "" ? [path, versionedPath] : [versionedPath, path];
}
