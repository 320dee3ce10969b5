import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { Readable } from "node:stream";
import type { FastifyBaseLogger, FastifyInstance, FastifyReply } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import type { Caller } from "../domain/auth/agents";

export type App = FastifyInstance<Server, IncomingMessage, ServerResponse, FastifyBaseLogger, ZodTypeProvider>;

/** The token that a route requires. `optional` accepts no token or a valid one. The default is `admin`. */
export type AccessLevel = "public" | "optional" | "agent" | "admin";

declare module "fastify" {
  interface FastifyContextConfig {
    access?: AccessLevel;
    /** Accepts an otherwise unknown token as the admin's, for this route only. */
    isAdminToken?: (token: string) => boolean;
    /** It creates a credential, which a dashboard session must not: browsers send its cookie to every port of a host. */
    requiresToken?: boolean;
    /** The handler is one write that checks the token again, so a known token needs no `store.synchronize` before it. */
    checksTokenInWrite?: boolean;
    /** The media type of a successful response, if it is not JSON. */
    responseMediaType?: string;
    /** A request's share of its caller's concurrency limit, until the response. The default depends on its size. */
    schedulingWeight?: number;
    /** Whether requests are scheduled separately from the other requests of their caller. */
    isUrgent?: boolean;
    /** Whether the handler receives the body as a `Buffer`. */
    hasRawBody?: boolean;
    /** Overrides the limit on the JSON values of an agent's body. */
    maxAgentValueCount?: number;
  }
  interface FastifyRequest {
    /** Null only on a `public` route, or on an `optional` route that was called without a token. */
    caller: Caller;
    /** Equal to `routeOptions.config`, for which Fastify builds and freezes a new object on every access. */
    config: FastifyContextConfig & { url?: string };
  }
}

export const AGENT_ACCESS = { access: "agent" } as const;
export const SINGLE_WRITE_CONFIG = { ...AGENT_ACCESS, checksTokenInWrite: true } as const;

/** Sends a body that is already serialized, with the route's `responseMediaType`. */
export function sendSerialized(reply: FastifyReply, body: Uint8Array | Readable): FastifyReply {
  const { responseMediaType = "application/json" } = reply.request.config;
  return reply.type(`${responseMediaType}; charset=utf-8`).send(body);
}
