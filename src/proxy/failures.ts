import type { IncomingMessage, ServerResponse } from "node:http";
import type { Refusal } from "../domain/spend/refusal";
import { SECOND_MS } from "../lib/clock";
import { ERROR_STATUS, type PurserError } from "../lib/errors";
import type { ProxyFailure } from "../providers/descriptor";
import { PROTOCOLS } from "../providers/endpoints/protocols";
import type { Provider } from "../providers/registry";

/** These clients retry a final 429 for minutes or replace its message. They stop on this status and show the message. */
const FINAL_STATUS_BY_USER_AGENT: [pattern: RegExp, status: number][] = [
  [/^(GeminiCLI|opencode\/)/, 402],
  [/^codex[ _/-]/i, 400],
];

/** Returns the shortest wait if every door that refused has an open circuit breaker. */
function findUnavailableMs(refusal: Refusal): number | undefined {
  const refusals = refusal.refusals ?? [refusal];
  if (!refusals.every(({ reason }) => reason === "door-unavailable")) return undefined;
  return Math.min(...refusals.map(({ retryAfterMs }) => retryAfterMs!));
}

function getRefusalStatus(refusal: Refusal, { headers }: IncomingMessage): number {
  if (findUnavailableMs(refusal) !== undefined) return 503;
  if (refusal.retryable) return 429;
  return FINAL_STATUS_BY_USER_AGENT.find(([pattern]) => pattern.test(headers["user-agent"] ?? ""))?.[1] ?? 429;
}

/** Sends a refusal or an error of Purser's own, in the error format that the clients of `provider` expect. */
export function sendFailure(
  response: ServerResponse,
  cause: Refusal | PurserError,
  provider: Provider | undefined,
): void {
  const isError = cause instanceof Error;
  const status = isError ? ERROR_STATUS[cause.code] : getRefusalStatus(cause, response.req);
  const retryable = isError ? status > 500 : cause.retryable;
  const code = isError ? cause.code : cause.reason;
  const failure: ProxyFailure = { status, retryable, code, message: `Purser: ${cause.message}` };
  const createErrorBody = provider?.createErrorBody ?? PROTOCOLS[provider?.wire ?? "openai"].createErrorBody;
  const body = JSON.stringify(createErrorBody(failure));
  const retryAfterMs = (isError ? undefined : findUnavailableMs(cause)) ?? SECOND_MS;

  response.writeHead(status, {
    "content-type": "application/json",
    "content-length": Buffer.byteLength(body),
    "x-should-retry": String(retryable),
    ...(retryable && { "retry-after": String(Math.ceil(retryAfterMs / SECOND_MS)) }),
    ...(!isError && { "x-purser-refusal": cause.reason }),
  });
  response.end(body);
}
