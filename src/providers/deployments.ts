// Azure OpenAI serves a model under a name that the operator chose, and that name alone selects the model.
import type { DoorSettings } from "../config/settings-schema";

/** The deployment that a request is sent to, and the model whose price applies. */
export interface Deployment {
  name: string;
  modelId: string;
}

/** The routes that a deployment's own path serves. Other routes take the deployment from the body. */
const DEPLOYMENT_ROUTE =
  /^\/deployments\/(\w[\w.-]{0,255})(\/(?:(?:chat\/)?completions|embeddings|(?:audio|images)\/\w+))$/;
const BASE_PATH_DEPLOYMENT = /\/deployments\/([^/]+)\/*$/;
const BASE_PATH_PREFIX = /(?:\/openai(?:\/v1)?)?$/;

/** Splits `/deployments/NAME/ROUTE`. */
export function splitDeploymentRoute(path: string): { deployment: string; route: string } | undefined {
  const [, deployment, route] = DEPLOYMENT_ROUTE.exec(path) ?? [];
  return deployment === undefined ? undefined : { deployment, route: route! };
}

/** A `baseUrl` that ends in a deployment overrides `requestedName`. Azure ignores the letter case of a name. */
export function resolveDeployment({ baseUrl, deployments = {} }: DoorSettings, requestedName: string): Deployment {
  const name = BASE_PATH_DEPLOYMENT.exec(baseUrl)?.[1] ?? requestedName;
  const [, modelId = name] =
    Object.entries(deployments).find(([key]) => key.toLowerCase() === name.toLowerCase()) ?? [];
  return { name, modelId };
}

/** A chain's link may name a deployment, or the model that one serves. */
export function findDeploymentName({ deployments = {} }: DoorSettings, nameOrModelId: string): string {
  if (Object.hasOwn(deployments, nameOrModelId)) return nameOrModelId;
  return Object.keys(deployments).find((name) => deployments[name] === nameOrModelId) ?? nameOrModelId;
}

/** Keeps the client's URL style. `/openai/ROUTE` and `/openai/deployments/NAME/ROUTE` take a dated `api-version`. */
export function buildDeploymentPath(
  basePath: string,
  clientPrefix: string,
  route: string,
  deployment?: string,
): string {
  if (BASE_PATH_DEPLOYMENT.test(basePath)) return basePath + route;
  const root = `${basePath.replace(BASE_PATH_PREFIX, "")}/openai`;
  if (deployment !== undefined) return `${root}/deployments/${encodeURIComponent(deployment)}${route}`;
  return clientPrefix === "/openai" ? root + route : `${root}/v1${route}`;
}
