import diagnostics from "node:diagnostics_channel";
import { createApiClient } from "../../support/api";
import { registerCleanup } from "../../support/helpers";
import { startPurser } from "../../support/purser";

export const getLinkToken = (url) => url.split("#token=")[1];

export const createLinkToken = async (purser, role = "operator") =>
  getLinkToken((await purser.post("/dashboard/links", { role })).body.url);

/** A client that sends `cookie` and the headers of the dashboard's page. `headers` replaces some of those. */
export function createBrowser(purser, cookie?, headers = {}) {
  const api = createApiClient(() => purser.worker.url, null);
  const call = (method, path, body?) =>
    api.call(method, path, body, { cookie, origin: method === "GET" ? undefined : purser.worker.url, ...headers });
  return { cookie, call, get: (path) => call("GET", path), post: (path, body = {}) => call("POST", path, body) };
}

export async function signIn(purser, role = "operator") {
  const token = await createLinkToken(purser, role);
  const { headers } = await createBrowser(purser).post("/dashboard/session", { token });
  return createBrowser(purser, headers["set-cookie"].split(";")[0]);
}

/** Makes the loopback connections that this process accepts from now on report the address of another machine. */
export function simulateRemoteClients() {
  const replaceAddress = ({ socket }) => Object.defineProperty(socket, "remoteAddress", { value: "192.0.2.7" });
  diagnostics.subscribe("net.server.socket", replaceAddress);
  registerCleanup(() => diagnostics.unsubscribe("net.server.socket", replaceAddress));
}

export async function startPurserAndListRoutes(options = {}) {
  const routes = [];
  const addRouteHook = ({ fastify }) =>
    fastify.addHook("onRoute", ({ method, url }) => method !== "HEAD" && routes.push(`${method} ${url}`));
  diagnostics.subscribe("fastify.initialization", addRouteHook);
  const purser = await startPurser(options).finally(() =>
    diagnostics.unsubscribe("fastify.initialization", addRouteHook),
  );
  return { purser, routes };
}
