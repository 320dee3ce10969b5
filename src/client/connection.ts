import http from "node:http";
import https from "node:https";
import { setTimeout as delay } from "node:timers/promises";
import {
  type ApiRequest,
  BaseConnection,
  createResponseError,
  isSuccessStatus,
  parseResponse,
  type Payload,
  serializeBody,
} from "./base-connection";
import { isOutageError, PurserError, RefusedError } from "./errors";

export { type ApiRequest, buildPath } from "./base-connection";

export interface ClientOptions {
  /** Default: `http://127.0.0.1:4042`. */
  url?: string;
  /** An agent's token, or the admin token. */
  token: string;
  /** How long a request is retried while the worker is unavailable. Default: 90 s, which covers a restart. */
  retryForMs?: number;
  /** The timeout of one attempt. Default: 30 s. */
  timeoutMs?: number;
}

export interface ConnectionOptions extends ClientOptions {
  /** Additional headers for every request. */
  headers?: Record<string, string>;
  /** Opens the connections, for example through a proxy. */
  agent?: http.Agent;
}

const INITIAL_BACKOFF_MS = 50;
const MAX_BACKOFF_MS = 2000;

const hadNoEffect = (error: PurserError): boolean =>
  error.details.cause === "ECONNREFUSED" ||
  (error.status === 503 && error.code !== "unreachable") ||
  (error.code === "quota_exceeded" && error.details.retryAfterMs !== undefined) ||
  (error instanceof RefusedError && error.retryable);

/** `text` of node:stream/consumers would create an async iterator and a `TextDecoder` for each response. */
function readText(response: http.IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    response.on("data", (chunk: Buffer) => chunks.push(chunk));
    response.on("end", () => resolve(Buffer.concat(chunks).toString())).on("error", reject);
  });
}

/** Sends requests to any route. It uses node:http, because loading `fetch` would slow down every CLI command. */
export class Connection extends BaseConnection {
  /** How many attempts have found the worker unreachable or unable to serve. */
  outageCount = 0;
  // An ECMAScript private field, so that `console.log` and `JSON.stringify` cannot reveal the token.
  readonly #headers: Record<string, string>;
  private readonly retryForMs: number;
  private readonly timeoutMs: number;
  private readonly agent?: http.Agent;

  constructor(options: ConnectionOptions) {
    const { url = "http://127.0.0.1:4042", token, retryForMs = 90_000, timeoutMs = 30_000, headers } = options;
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
      throw new TypeError("url: must be the worker's HTTP or HTTPS URL, such as http://127.0.0.1:4042");
    if (typeof token !== "string" || !/^[!-~]+$/.test(token.trim()))
      throw new TypeError("token: must be a Purser token. `purser agents add NAME` creates one.");
    super(url);
    this.#headers = { ...headers, authorization: `Bearer ${token.trim()}`, "content-type": "application/json" };
    this.retryForMs = retryForMs;
    this.timeoutMs = timeoutMs;
    this.agent = options.agent;
  }

  /** Returns the parsed JSON response. Failures that are safe to retry are retried for `retryForMs`. */
  async send<ResponseBody>(request: ApiRequest): Promise<ResponseBody> {
    const { isIdempotent = true, longPollMs, signal } = request;
    const deadline = longPollMs === undefined ? performance.now() + this.retryForMs : Infinity;
    const payload = serializeBody(request.body);
    for (let backoffMs = INITIAL_BACKOFF_MS; ; backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS)) {
      try {
        return await this.sendOnce(request, payload);
      } catch (error) {
        if (!(error instanceof PurserError)) throw error;
        if (isOutageError(error)) this.outageCount++;
        const isRetryable = hadNoEffect(error) || (error.code === "unreachable" && isIdempotent);
        // Jitter prevents many clients from retrying simultaneously.
        const delayMs = Number(error.details.retryAfterMs ?? 0) + backoffMs * (0.5 + Math.random() / 2);
        if (!isRetryable || performance.now() + delayMs > deadline) throw error;
        await delay(delayMs, undefined, { signal });
      }
    }
  }

  /** Returns a successful response's body as a stream, without retries. `timeoutMs` is an idle timeout here. */
  async openStream(request: ApiRequest): Promise<AsyncIterable<Uint8Array>> {
    const { outgoing, response: pendingResponse } = this.startRequest(request, serializeBody(request.body));
    outgoing.setTimeout(this.timeoutMs, () => outgoing.destroy(new Error(`no data for ${this.timeoutMs} ms`)));
    const throwNetworkError = (error: Error): never => this.throwNetworkError(error, request);
    const response = await pendingResponse.catch(throwNetworkError);
    if (isSuccessStatus(response.statusCode!)) return response;
    throw createResponseError(response.statusCode!, await readText(response).catch(throwNetworkError));
  }

  private async sendOnce<ResponseBody>(request: ApiRequest, payload: Payload): Promise<ResponseBody> {
    const { outgoing, response: pendingResponse } = this.startRequest(request, payload);
    const timeoutMs = (request.timeoutMs ?? this.timeoutMs) + (request.longPollMs ?? 0);
    const timer = setTimeout(() => outgoing.destroy(new Error(`timed out after ${timeoutMs} ms`)), timeoutMs);
    let response: http.IncomingMessage, text: string;
    try {
      response = await pendingResponse;
      text = await readText(response);
    } catch (error) {
      this.throwNetworkError(error as Error, request);
    } finally {
      clearTimeout(timer);
    }
    return parseResponse(response.statusCode!, response.headers["content-type"], text);
  }

  private startRequest(
    request: ApiRequest,
    payload: Payload,
  ): { outgoing: http.ClientRequest; response: Promise<http.IncomingMessage> } {
    const { method, headers, signal } = request;
    signal?.throwIfAborted();
    const url = new URL(this.buildUrl(request));
    // `request` is much slower with a `URL`, whose fields it copies twice into dictionary-mode objects.
    const outgoing = (url.protocol === "https:" ? https : http).request({
      hostname: url.hostname.replace(/^\[|\]$/g, ""),
      port: url.port,
      path: url.pathname + url.search,
      method,
      headers: headers ? { ...headers, ...this.#headers } : this.#headers,
      agent: this.agent,
      signal,
    });
    const response = new Promise<http.IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("error", reject).end(payload);
    });
    return { outgoing, response };
  }
}
