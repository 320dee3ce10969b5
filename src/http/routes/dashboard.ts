import type { FastifyReply } from "fastify";
import {
  linkRequestSchema,
  linkSchema,
  sessionSchema,
  signInRequestSchema,
  signOutSchema,
} from "../../contracts/dashboard";
import { getActorName } from "../../domain/auth/agents";
import { SESSION_TTL_MS } from "../../domain/auth/dashboard-sessions";
import { PurserError } from "../../lib/errors";
import { findSession, type SessionDependencies } from "../access";
import type { App } from "../app";
import { getRequestUrl, verifyBrowserOrigin } from "../dashboard/browser-origin";
import { listSessionTokens, setSessionCookie } from "../dashboard/session-cookie";

export type DashboardRouteDependencies = SessionDependencies;

const MAX_SIGN_IN_BYTES = 1024;

function registerPageRoutes(app: App): void {
  const options = { config: { access: "public" }, schema: { hide: true } } as const;
  // Loaded on the first request, so that a worker whose dashboard is never opened has none of it in memory.
  const sendFile = async (reply: FastifyReply, name: string): Promise<FastifyReply> =>
    (await import("../dashboard/static-files")).sendStaticFile(reply, name);

  for (const url of ["/", "/dashboard"]) {
    // The location is relative, so that it also works under a reverse proxy's path prefix.
    app.get(url, options, (_request, reply) => reply.redirect("dashboard/"));
  }
  app.get<{ Params: { "*": string } }>("/dashboard/*", options, ({ params }, reply) =>
    sendFile(reply, params["*"] || "index.html"),
  );
}

export function registerDashboardRoutes(app: App, dependencies: DashboardRouteDependencies): void {
  const { dashboardSessions, settings } = dependencies;
  const config = { access: "optional" } as const;
  registerPageRoutes(app);

  app.post(
    "/dashboard/links",
    {
      config: { requiresToken: true },
      schema: { summary: "Create a sign-in link", body: linkRequestSchema, response: { 201: linkSchema } },
    },
    async (request, reply) => {
      const { body, caller } = request;
      const defaultUrl = getRequestUrl(request).origin;
      return reply.code(201).send(await dashboardSessions.createLink(body.role, getActorName(caller), defaultUrl));
    },
  );

  app.post(
    "/dashboard/session",
    {
      config,
      bodyLimit: MAX_SIGN_IN_BYTES,
      schema: {
        summary: "Exchange the token of a sign-in link for a session cookie",
        body: signInRequestSchema,
        response: { 200: sessionSchema },
      },
    },
    async (request, reply) => {
      const origin = verifyBrowserOrigin(request, settings.publicUrl);
      const { token, ...session } = await dashboardSessions.signIn(request.body.token);
      await Promise.all(listSessionTokens(request).map((replacedToken) => dashboardSessions.signOut(replacedToken)));
      setSessionCookie(reply, origin, token, SESSION_TTL_MS);
      return session;
    },
  );

  app.get(
    "/dashboard/session",
    { config, schema: { summary: "Get the session of the cookie", response: { 200: sessionSchema } } },
    (request) => {
      const session = findSession(request, dependencies);
      if (session) return session;
      throw new PurserError("unauthorized", "You are not signed in. `purser dashboard` prints a sign-in link.");
    },
  );

  app.delete(
    "/dashboard/session",
    { config, schema: { summary: "End the session of the cookie", response: { 200: signOutSchema } } },
    async (request, reply) => {
      const origin = verifyBrowserOrigin(request, settings.publicUrl);
      const counts = await Promise.all(listSessionTokens(request).map((token) => dashboardSessions.signOut(token)));
      setSessionCookie(reply, origin, "", 0);
      return { endedCount: counts.reduce((sum, count) => sum + count, 0) };
    },
  );

  app.delete(
    "/dashboard/sessions",
    { schema: { summary: "End every session and unused link", response: { 200: signOutSchema } } },
    async ({ caller }) => ({ endedCount: await dashboardSessions.signOutAll(getActorName(caller)) }),
  );
}
