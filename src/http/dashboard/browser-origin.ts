// A browser attaches a cookie to requests from other ports of the same host, and DNS rebinding can point a foreign
// name at the worker. A request that uses or obtains the session cookie must therefore pass these checks.
import type { TLSSocket } from "node:tls";
import type { FastifyRequest } from "fastify";
import { PurserError } from "../../lib/errors";
import { isLoopbackAddress, isLoopbackHost } from "../../lib/network-settings";
import { sanitizeLine } from "../../lib/text";

const SAFE_METHODS = ["GET", "HEAD"];
/** `none` is a request that the user started, such as from the address bar. */
const TRUSTED_FETCH_SITES = ["same-origin", "none"];
const MAX_QUOTED_LENGTH = 100;

/** The origin that the request's connection and `Host` header name. Throws if that header is invalid. */
export function getRequestUrl({ headers, socket }: FastifyRequest): URL {
  const url = `${(socket as TLSSocket).encrypted ? "https" : "http"}://${headers.host ?? ""}`;
  if (URL.canParse(url)) return new URL(url);
  throw new PurserError("bad_request", "Host: must be a host name or address, with an optional port");
}

/** The origins from which a page may send `request`. */
function listTrustedOrigins(request: FastifyRequest, publicUrl: string | undefined): string[] {
  const requestUrl = getRequestUrl(request);
  const isLoopback = isLoopbackAddress(request.socket.remoteAddress) && isLoopbackHost(requestUrl.hostname);
  // Over HTTPS, the browser has verified the host name against the certificate.
  const origins = requestUrl.protocol === "https:" || isLoopback ? [requestUrl.origin] : [];
  const { protocol, host, hostname, origin } = new URL(publicUrl ?? requestUrl);
  // A reverse proxy forwards the public host name, or replaces it with the address of the worker.
  const isForwarded = origins.length > 0 || [host, hostname].includes(requestUrl.host) || isAddress(requestUrl);
  return protocol === "https:" && isForwarded ? [...origins, origin] : origins;
}

/** An address cannot be rebound, and a name without a dot, such as a container's, is not in the public DNS. */
const isAddress = ({ hostname }: URL): boolean => /^[\d.]+$|^[^.]+$/.test(hostname);

/** Returns the origin of the page that sent `request`. Throws `forbidden` unless that page can be the dashboard. */
export function verifyBrowserOrigin(request: FastifyRequest, publicUrl: string | undefined): string {
  const { origin, host = "", "sec-fetch-site": fetchSite = "same-origin" } = request.headers;
  const trustedOrigins = listTrustedOrigins(request, publicUrl);
  if (trustedOrigins.length === 0) {
    throw new PurserError(
      "forbidden",
      `Host: the dashboard is not available at http://${sanitizeLine(host, MAX_QUOTED_LENGTH)}. Plain HTTP works only ` +
        "on localhost. Use an SSH tunnel, set PURSER_TLS_CERT and PURSER_TLS_KEY, or set publicUrl to the https " +
        "address of a reverse proxy.",
    );
  }
  // A browser omits `Origin` from a same-origin GET.
  const isTrusted = origin === undefined ? SAFE_METHODS.includes(request.method) : trustedOrigins.includes(origin);
  if (isTrusted && TRUSTED_FETCH_SITES.includes(fetchSite as string)) return origin ?? trustedOrigins[0]!;
  const received = origin === undefined ? "another page or none" : sanitizeLine(origin, MAX_QUOTED_LENGTH);
  throw new PurserError("forbidden", `Origin: expected ${trustedOrigins.join(" or ")}, got ${received}`);
}
