// The part of a connection that Node.js and browsers share. It imports no Node.js module.
import { PurserError, RefusedError } from "./errors";

export interface ApiRequest {
  method: "GET" | "POST" | "PATCH" | "DELETE";
  path: string;
  /** Parameters whose value is undefined are omitted. An array repeats its parameter. */
  query?: object;
  /** A `Uint8Array` is sent unchanged. Any other object is sent as JSON. */
  body?: object;
  /** Additional headers for this request. */
  headers?: Record<string, string>;
  /** If false, the request is retried only after a failure that certainly had no effect. Default: true. */
  isIdempotent?: boolean;
  /** Replaces the connection's timeout of one attempt. */
  timeoutMs?: number;
  /** How long the worker may delay its response. If set, the request is retried until `signal` aborts. */
  longPollMs?: number;
  signal?: AbortSignal;
}

export type Payload = string | Uint8Array | undefined;

/** The commit of the first cap on a tag sums the ledger. A plan expires after this long. */
export const COMMIT_TIMEOUT_MS = 10 * 60_000;

const GATEWAY_ERROR_STATUSES = [502, 504];

/** A template tag that percent-encodes each value, so that it stays one path segment. */
export function buildPath(literals: TemplateStringsArray, ...segments: string[]): string {
  return String.raw(literals, ...segments.map(encodeURIComponent));
}

function buildQueryString(query: object = {}): string {
  const parameters = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value): [string, string][] => (value === undefined ? [] : [[name, String(value)]])),
  );
  return parameters.length > 0 ? `?${new URLSearchParams(parameters)}` : "";
}

export const serializeBody = (body: object | undefined): Payload =>
  body instanceof Uint8Array ? body : body && JSON.stringify(body);

export const isSuccessStatus = (status: number): boolean => status >= 200 && status < 300;

function parseErrorBody(text: string): Record<string, unknown> {
  try {
    return (JSON.parse(text) as Record<string, unknown> | null) ?? {};
  } catch (error) {
    // A reverse proxy responds with HTML while the worker behind it is down.
    if (error instanceof SyntaxError) return {};
    throw error;
  }
}

export function createResponseError(status: number, text: string): PurserError {
  const { error, message, ...details } = parseErrorBody(text);
  if (error === "refused") return new RefusedError(String(message), details);
  if (typeof error === "string" && !GATEWAY_ERROR_STATUSES.includes(status))
    return new PurserError(error, String(message), status, details);
  const code = status >= 500 ? "unreachable" : "not_purser";
  return new PurserError(code, `The response with status ${status} is not from Purser.`, status);
}

/** Returns the body of a successful JSON response. Throws `PurserError` for any other response. */
export function parseResponse<ResponseBody>(
  status: number,
  contentType: string | null | undefined,
  text: string,
): ResponseBody {
  if (isSuccessStatus(status) && contentType?.includes("json")) return JSON.parse(text) as ResponseBody;
  throw createResponseError(status, text);
}

export abstract class BaseConnection {
  readonly url: string;

  constructor(url: string) {
    this.url = url.replace(/\/+$/, "");
  }

  /** Returns the parsed JSON response. */
  abstract send<ResponseBody>(request: ApiRequest): Promise<ResponseBody>;

  get<ResponseBody>(path: string, query?: object): Promise<ResponseBody> {
    return this.send({ method: "GET", path, query });
  }

  post<ResponseBody>(path: string, body: object = {}): Promise<ResponseBody> {
    return this.send({ method: "POST", path, body });
  }

  buildUrl({ path, query }: Pick<ApiRequest, "path" | "query">): string {
    return this.url + path + buildQueryString(query);
  }

  protected throwNetworkError({ code, message }: Error & { code?: string }, { signal }: ApiRequest): never {
    signal?.throwIfAborted();
    throw new PurserError("unreachable", `Cannot reach Purser at ${this.url} (${message || code}).`, 0, {
      cause: code,
    });
  }
}
