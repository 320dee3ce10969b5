import type { FastifyReply, FastifyRequest, onRequestHookHandler } from "fastify";
import type { DashboardRole, DashboardSession } from "../contracts/dashboard";
import type { LeaseState } from "../db/lease-state";
import type { Store } from "../db/store";
import { ADMIN_CALLER, type Agents, type Caller } from "../domain/auth/agents";
import type { DashboardSessions } from "../domain/auth/dashboard-sessions";
import { createStandbyError, PurserError } from "../lib/errors";
import { parseBearerToken } from "../lib/secrets";
import type { App } from "./app";
import { verifyBrowserOrigin } from "./dashboard/browser-origin";
import { listSessionTokens } from "./dashboard/session-cookie";
import { isViewerRoute } from "./dashboard/viewer-access";

export interface SessionDependencies {
  store: Store;
  dashboardSessions: DashboardSessions;
  settings: { publicUrl?: string };
}

export interface AccessDependencies extends SessionDependencies {
  agents: Agents;
  lease: LeaseState;
}

const CALLERS_BY_ROLE: Record<DashboardRole, Caller> = {
  operator: { ...ADMIN_CALLER, dashboardRole: "operator" },
  // A viewer reads every agent's data, on few routes. Its name gives it a request queue apart from the admin's.
  viewer: { ...ADMIN_CALLER, name: "dashboard viewer", dashboardRole: "viewer" },
};

const SESSION_RESPONSE_HEADERS = {
  "cache-control": "no-store",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
};

/** Returns the caller if it can be found in memory that may lack queued writes and other processes' commits. */
function findCallerWithoutSynchronizing(request: FastifyRequest, { agents }: AccessDependencies): Caller | undefined {
  const token = request.config.checksTokenInWrite && parseBearerToken(request.headers.authorization);
  return token ? agents.authenticate(token) : undefined;
}

/** Returns the session of the request's cookie. Throws `forbidden` if a page other than the dashboard has sent it. */
export function findSession(
  request: FastifyRequest,
  { store, dashboardSessions, settings }: SessionDependencies,
): DashboardSession | undefined {
  const tokens = listSessionTokens(request);
  if (tokens.length === 0) return undefined;
  verifyBrowserOrigin(request, settings.publicUrl);
  const session = tokens.map((token) => dashboardSessions.find(token)).find(Boolean);
  // Another worker may have started the session.
  if (!session) store.assertReachable();
  return session;
}

function authorizeSession(request: FastifyRequest, reply: FastifyReply, { role }: DashboardSession): void {
  void reply.headers(SESSION_RESPONSE_HEADERS);
  if (role === "viewer" && !request.is404 && !isViewerRoute(request))
    throw new PurserError("forbidden", `${request.method} ${request.routeOptions.url} requires the operator role.`);
  if (request.config.requiresToken)
    throw new PurserError(
      "forbidden",
      `${request.method} ${request.config.url} requires a token, not a dashboard session.`,
    );
  request.caller = CALLERS_BY_ROLE[role];
}

/** Sets `request.caller`. Throws if this process is a standby, or if the token or session may not call the route. */
function authorizeRequest(
  request: FastifyRequest,
  reply: FastifyReply,
  dependencies: AccessDependencies,
  knownCaller: Caller | undefined,
): void {
  const { agents, lease } = dependencies;
  const { access = "admin", isAdminToken } = request.config;
  if (access === "public") return;
  if (lease.role === "standby") throw createStandbyError();

  const { authorization } = request.headers;
  const token = parseBearerToken(authorization);
  // A reverse proxy with basic authentication forwards that header together with the cookie.
  const session = token ? undefined : findSession(request, dependencies);
  if (session) return authorizeSession(request, reply, session);
  if (access === "optional" && (authorization === undefined || /^Basic /i.test(authorization))) return;
  if (!token) throw new PurserError("unauthorized", "Send a Purser token in the header Authorization: Bearer TOKEN.");
  const caller = knownCaller ?? agents.authenticate(token) ?? (isAdminToken?.(token) ? ADMIN_CALLER : undefined);
  if (!caller) {
    agents.reportRejectedToken(token);
    throw new PurserError("unauthorized", "The bearer token is unknown or has been revoked.");
  }
  if (access === "admin" && !caller.isAdmin)
    throw new PurserError("forbidden", `${request.method} ${request.routeOptions.url} requires the admin token.`);
  request.caller = caller;
}

/** Sets `request.config` and `request.caller` before the body is read, so an unauthorized request is never buffered. */
export function registerAuthorization(app: App, dependencies: AccessDependencies): void {
  const createHook =
    (config: FastifyRequest["config"]): onRequestHookHandler =>
    (request, reply, done) => {
      request.config = config;
      const knownCaller = findCallerWithoutSynchronizing(request, dependencies);
      const authorize = (): void => {
        authorizeRequest(request, reply, dependencies, knownCaller);
        done();
      };
      if (knownCaller) authorize();
      else dependencies.store.synchronize().then(authorize).catch(done);
    };
  app.decorateRequest("caller", null);
  app.decorateRequest("config", null);
  app.addHook("onRoute", (route) => {
    route.onRequest = [createHook({ ...route.config, url: route.url }), route.onRequest ?? []].flat();
  });
  const authorizeUnknownRoute = createHook({ access: "optional" });
  app.addHook("onRequest", (request, reply, done) =>
    request.is404 ? authorizeUnknownRoute.call(app, request, reply, done) : done(),
  );
}
