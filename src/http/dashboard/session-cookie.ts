import type { FastifyReply, FastifyRequest } from "fastify";
import { SECOND_MS } from "../../lib/clock";

const COOKIE_NAME = "purser_session";
const COOKIE_PATTERN = new RegExp(`(?:^|; *)${COOKIE_NAME}(?:_\\d+)?=([0-9a-f]{48})(?=;|$)`, "g");
const MAX_COOKIE_COUNT = 20;

/** Returns the session tokens in the request's cookies. Those of other workers on the same host are among them. */
export function listSessionTokens({ headers: { cookie } }: FastifyRequest): string[] {
  if (cookie === undefined) return [];
  return [...cookie.matchAll(COOKIE_PATTERN)].slice(0, MAX_COOKIE_COUNT).map(([, token]) => token!);
}

/** A `ttlMs` of 0 deletes the cookie. Its name includes the port, because the ports of one host share their cookies. */
export function setSessionCookie(reply: FastifyReply, origin: string, token: string, ttlMs: number): void {
  const { protocol, port } = new URL(origin);
  const attributes = `Max-Age=${ttlMs / SECOND_MS}; Path=/; HttpOnly; SameSite=Strict`;
  const cookie = `${COOKIE_NAME}${port && `_${port}`}=${token}; ${attributes}`;
  void reply.header("set-cookie", protocol === "https:" ? `${cookie}; Secure` : cookie);
}
