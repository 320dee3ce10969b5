import type { IncomingHttpHeaders } from "node:http";
import { PurserError } from "../lib/errors";
import { parseBearerToken } from "../lib/secrets";

const HOP_BY_HOP_HEADERS = [
  "connection",
  "keep-alive",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
  "proxy-connection",
];
const KEY_HEADERS = ["x-api-key", "x-goog-api-key", "api-key"];

const DROPPED_REQUEST_HEADERS = new Set([
  ...HOP_BY_HOP_HEADERS,
  ...KEY_HEADERS,
  ...["authorization", "proxy-authorization", "host", "expect", "accept-encoding"],
  ...["content-length", "content-type", "content-encoding"],
]);
const DROPPED_RESPONSE_HEADERS = new Set(HOP_BY_HOP_HEADERS);
// These could change the endpoint of a call, or remove the usage from its response.
const OVERRIDE_HEADERS = new Set([
  ...["x-http-method-override", "x-http-method", "x-method-override"],
  ...["x-original-url", "x-rewrite-url", "x-goog-fieldmask"],
]);
const UTF8_JSON_PATTERN = /^application\/json(; *charset="?utf-8"?)?$/i;

/** Returns the value of every header and query parameter that can carry an API key. */
export function extractTokens(headers: IncomingHttpHeaders, queryKey: string | undefined): string[] {
  const values = [parseBearerToken(headers.authorization), ...KEY_HEADERS.map((name) => headers[name]), queryKey];
  return values.filter((token): token is string => typeof token === "string");
}

/** Returns the client's headers that are forwarded, as alternating names and values. */
export function getForwardedHeaders(headers: IncomingHttpHeaders, body: "none" | "json" | "form"): string[] {
  const forwarded = ["accept-encoding", "identity"];
  for (const name in headers) {
    if (OVERRIDE_HEADERS.has(name))
      throw new PurserError("bad_request", `The header ${name} could hide what a call costs.`);
    if (!DROPPED_REQUEST_HEADERS.has(name) && !name.startsWith("x-purser-"))
      forwarded.push(name, String(headers[name]));
  }
  // The hold is calculated from the body as UTF-8 JSON, so the provider must not read it in another format.
  const type = headers["content-type"] ?? "";
  if (body === "json") forwarded.push("content-type", UTF8_JSON_PATTERN.test(type) ? type : "application/json");
  else if (body === "form") forwarded.push("content-type", type);
  return forwarded;
}

/** Whether the response header `name`, in lower case, is forwarded to the client. */
export const isReturnedHeader = (name: string): boolean => !DROPPED_RESPONSE_HEADERS.has(name);
