import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import type { Dispatcher } from "undici";
import { SECOND_MS } from "./clock";
import { getErrorMessage, PurserError } from "./errors";
import { withTimeout } from "./timeout";

export interface HttpRequestOptions {
  signal?: AbortSignal;
  /** Covers the whole exchange, including the response body. Default: 10 s. */
  timeoutMs?: number;
  headers?: Record<string, string>;
  /** Makes the request a JSON POST. Without it, the request is a GET. */
  jsonBody?: object;
  /** Default: 0, so that credentials reach no other URL. */
  maxRedirects?: number;
  /** The size limit of a 2xx response's decompressed body. Without it, the body is discarded. */
  maxBodyBytes?: number;
}

export interface HttpResponse {
  status: number;
  retryAfterMs: number;
  /** Empty unless `status` is 2xx and `maxBodyBytes` is set. */
  body: Buffer;
}

/** A network error, a timeout or an oversized body. Its message never contains the URL, which may hold a token. */
export class HttpRequestError extends PurserError {
  constructor(readonly reason: string) {
    super("upstream_failed", `The request failed (${reason}).`);
  }
}

const DEFAULT_TIMEOUT_MS = 10 * SECOND_MS;

let dispatcher: Dispatcher | undefined;

async function readBody({ body, headers }: Dispatcher.ResponseData, maxBodyBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  let limitError: Error | undefined;
  async function collectChunks(source: AsyncIterable<Buffer>): Promise<void> {
    for await (const chunk of source) {
      byteCount += chunk.length;
      if (byteCount > maxBodyBytes)
        throw (limitError = new Error(`the response is larger than the limit of ${maxBodyBytes / 1024 / 1024} MB`));
      chunks.push(chunk);
    }
  }
  try {
    await (headers["content-encoding"] === "gzip"
      ? pipeline(body, createGunzip(), collectChunks)
      : collectChunks(body));
  } catch (error) {
    // Leaving the loop destroys the stream, and `pipeline` may report that abort instead of its cause.
    throw limitError ?? error;
  }
  return Buffer.concat(chunks);
}

/**
 * The worker's HTTP client for everything but proxied calls and Telegram. Credentials in `url` are sent as Basic
 * authentication. Resolves for any status, and otherwise rejects with `HttpRequestError`.
 */
export async function sendHttpRequest(url: string, options: HttpRequestOptions = {}): Promise<HttpResponse> {
  const { timeoutMs = DEFAULT_TIMEOUT_MS, jsonBody, maxRedirects = 0, maxBodyBytes } = options;
  const { Agent, request } = await import("undici");
  const { buildBasicAuthorization, connectOutbound } = await import("./outbound-connector");
  const authorization = buildBasicAuthorization(new URL(url));
  const headers = {
    "user-agent": "purser",
    ...(maxBodyBytes !== undefined && { "accept-encoding": "gzip" }),
    ...(jsonBody && { "content-type": "application/json" }),
    ...(authorization && { authorization }),
    ...options.headers,
  };
  try {
    return await withTimeout(timeoutMs, options.signal, async (signal) => {
      const response = await request(url, {
        method: jsonBody ? "POST" : "GET",
        headers,
        body: jsonBody && JSON.stringify(jsonBody),
        maxRedirections: maxRedirects,
        dispatcher: (dispatcher ??= new Agent({ connect: connectOutbound })),
        signal,
      });
      const status = response.statusCode;
      const retryAfterMs = (Number(response.headers["retry-after"]) || 0) * SECOND_MS;
      if (maxBodyBytes !== undefined && status < 300)
        return { status, retryAfterMs, body: await readBody(response, maxBodyBytes) };
      await response.body.dump();
      return { status, retryAfterMs, body: Buffer.alloc(0) };
    });
  } catch (error) {
    // A connection that fails on several addresses throws an AggregateError, which has a code but no message.
    throw new HttpRequestError(getErrorMessage(error) || String((error as NodeJS.ErrnoException).code));
  }
}
