import { text } from "node:stream/consumers";
import { LRUCache } from "lru-cache";
import { type Dispatcher, Pool } from "undici";
import type { DoorAccess } from "../domain/spend/door-access";
import type { Door } from "../domain/spend/doors";
import { SECOND_MS } from "../lib/clock";
import { asObject, tryParseJson } from "../lib/json/json-value";
import { connectOutbound } from "../lib/outbound-connector";
import type { TokenCountRequest } from "../providers/endpoints/endpoint";
import { type Protocol, PROTOCOLS } from "../providers/endpoints/protocols";
import { buildProviderPaths } from "../providers/endpoints/provider-path";
import { asCount } from "../providers/endpoints/usage-meter";
import { buildAuthHeader, type Provider, resolveProvider } from "../providers/registry";
import { concatBuffers } from "./response/response-reader";

/** A request to a door, without its credential. */
export interface UpstreamRequest {
  method: "GET" | "POST";
  /** From the root of the door's origin, with the query. */
  path: string;
  /** Alternating names and values. */
  headers: string[];
  body: Buffer[];
}

/** How to reach one door, and what its server has been seen to accept. */
export interface DoorConnection {
  readonly provider: Provider;
  readonly pool: Pool;
  readonly basePath: string;
  readonly key: Buffer | undefined;
  readonly authHeader: string[];
  /** The same for a request in OpenAI's format, which a door of another format takes with a bearer key. */
  readonly openAiAuthHeader: string[];
  /** Which of two candidate paths the server has. */
  pathIndex?: number;
  /** By model, because a gateway passes the field on to different servers. */
  readonly acceptsStreamOptions: LRUCache<string, boolean>;
}

const MAX_REMEMBERED_MODELS = 256;
const SMALL_BODY_BYTES = 16 * 1024;
const FREE_REQUEST_TIMEOUT_MS = 10 * SECOND_MS;
// Providers describe their counts as estimates.
const COUNT_MARGIN_RATIO = 0.02;
const COUNT_MARGIN_TOKENS = 256;

/** Undici references a request's body until the response ends. This iterator drops each piece once it is sent. */
function* drainPieces(pieces: Buffer[]): Generator<Buffer> {
  while (pieces.length > 0) yield pieces.shift()!;
}

function buildDispatchOptions(authHeader: string[], request: UpstreamRequest): Dispatcher.DispatchOptions {
  const { method, path, headers, body } = request;
  const byteCount = body.reduce((sum, piece) => sum + piece.length, 0);
  const isSmall = byteCount <= SMALL_BODY_BYTES;
  return {
    method,
    path,
    headers: headers.concat(authHeader, isSmall ? [] : ["content-length", String(byteCount)]),
    // Undici accepts any iterable as a body, although its types do not say so.
    body: isSmall ? concatBuffers(body) : (drainPieces(body) as unknown as Buffer),
  };
}

/** The connections to the doors. It follows no redirect, and calls no origin but a door's own. */
export class Upstream {
  private readonly poolsByOrigin = new Map<string, Pool>();
  // `Doors` returns a new object when a door changes.
  private readonly connections = new WeakMap<Door, DoorConnection>();

  constructor(private readonly doorAccess: DoorAccess) {}

  getConnection(door: Door): DoorConnection {
    let connection = this.connections.get(door);
    if (!connection) this.connections.set(door, (connection = this.createConnection(door)));
    return connection;
  }

  /** The paths to try for `route`, in order. There is one once the server's has been found. */
  listPaths(door: Door, clientPrefix: string, route: string, deployment?: string): string[] {
    const { provider, basePath, pathIndex } = this.getConnection(door);
    const paths = buildProviderPaths(provider, basePath, clientPrefix, route, deployment);
    return paths.length > 1 && pathIndex !== undefined ? [paths[pathIndex]!] : paths;
  }

  dispatch(door: Door, request: UpstreamRequest, protocol: Protocol, handler: Dispatcher.DispatchHandlers): void {
    const { pool, authHeader, openAiAuthHeader } = this.getConnection(door);
    pool.dispatch(
      buildDispatchOptions(protocol === PROTOCOLS.openai ? openAiAuthHeader : authHeader, request),
      handler,
    );
  }

  /** Resolves with an upper bound on a call's input, or undefined unless the door promptly returns a count. */
  async countTokens(
    door: Door,
    { route, body, countField }: TokenCountRequest,
    { prefix, headers }: { prefix: string; headers: string[] },
  ): Promise<number | undefined> {
    const path = this.listPaths(door, prefix, route)[0]!;
    const response = await this.sendFreeRequest(door, { method: "POST", path, headers, body });
    const tokenCount = response?.status === 200 ? asCount(asObject(tryParseJson(response.text))[countField]) : 0;
    return tokenCount > 0 ? Math.ceil(tokenCount * (1 + COUNT_MARGIN_RATIO)) + COUNT_MARGIN_TOKENS : undefined;
  }

  /** Resolves with whether the door answers a request for its model list without a server error. */
  async isResponding(door: Door): Promise<boolean> {
    const path = this.listPaths(door, "", "/models")[0]!;
    const response = await this.sendFreeRequest(door, { method: "GET", path, headers: [], body: [] });
    return response !== undefined && response.status < 500;
  }

  /** Aborts every open request. */
  async close(): Promise<void> {
    await Promise.all([...this.poolsByOrigin.values()].map((pool) => pool.destroy()));
  }

  /** Resolves with undefined after a network error or a timeout. */
  private async sendFreeRequest(
    door: Door,
    request: UpstreamRequest,
  ): Promise<{ status: number; text: string } | undefined> {
    const connection = this.getConnection(door);
    const options = buildDispatchOptions(connection.authHeader, request);
    try {
      const response = await connection.pool.request({
        ...options,
        signal: AbortSignal.timeout(FREE_REQUEST_TIMEOUT_MS),
      });
      return { status: response.statusCode, text: await text(response.body) };
    } catch (error) {
      if (error instanceof TypeError) throw error;
      return undefined;
    }
  }

  private createConnection(door: Door): DoorConnection {
    const { origin, pathname } = new URL(door.baseUrl);
    // `Relay` applies the timeouts, on the worker's clock.
    const pool =
      this.poolsByOrigin.get(origin) ??
      new Pool(origin, { connect: connectOutbound, headersTimeout: 0, bodyTimeout: 0 });
    this.poolsByOrigin.set(origin, pool);
    const provider = resolveProvider(door);
    const key = this.doorAccess.findProviderKey(door);
    const openAiAuth = door.wire === "openai" ? provider.auth : door.auth ?? "bearer";
    return {
      provider,
      pool,
      basePath: pathname.replace(/\/+$/, ""),
      key: key === undefined ? undefined : Buffer.from(key),
      authHeader: key === undefined ? [] : buildAuthHeader(provider, key),
      openAiAuthHeader: key === undefined ? [] : buildAuthHeader({ auth: openAiAuth }, key),
      acceptsStreamOptions: new LRUCache({ max: MAX_REMEMBERED_MODELS }),
    };
  }
}
