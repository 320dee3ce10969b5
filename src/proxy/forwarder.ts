import type { ServerResponse } from "node:http";
import type { Settings } from "../config/settings";
import type { Door } from "../domain/spend/doors";
import type { Clock } from "../lib/clock";
import type { Health } from "../lib/health";
import { JsonEdits } from "../lib/json/json-edits";
import type { UsageMeter } from "../providers/endpoints/usage-meter";
import { createMemoryLease, type MemoryBudget } from "./memory-budget";
import { FROZEN_FAILURE, Relay, type RelayResult } from "./relay";
import type { RequestBody } from "./request-body";
import type { Target } from "./target";
import type { Upstream, UpstreamRequest } from "./upstream";

export interface ForwarderDependencies {
  clock: Clock;
  health: Health;
  settings: Pick<Settings, "proxy">;
  upstream: Upstream;
  memoryBudget: MemoryBudget;
}

/** What stays the same for every attempt to forward one client request. */
export interface ClientRequest {
  agent: string;
  target: Target;
  method: "GET" | "POST";
  /** The headers to forward. */
  headers: string[];
  body: RequestBody;
  response: ServerResponse;
}

export interface ForwardOptions {
  door: Door;
  /** Replaces the request's model. */
  modelId?: string;
  meter?: UsageMeter;
  /** Applies further edits to the body, and returns the headers to add to the response. */
  editBody?(edits: JsonEdits): string[];
  /** Makes a stream of this model report its usage, and returns whether that took an edit. */
  streamUsage?: { modelId: string; request(edits: JsonEdits): boolean };
  /** Whether another door can take the request if this one fails. */
  canFailOver?: boolean;
  isFrozen?: () => boolean;
  onProgress?(): void;
}

/** Whether to ask a stream for its usage. `try` asks, and retries without if the server rejects the request. */
type UsageMode = "request" | "try" | "omit";

const isFailoverStatus = (status: number): boolean => status === 408 || status === 429 || status >= 500;

/** The statuses with which servers reject an unknown field. */
const isValidationStatus = (status: number): boolean => status === 400 || status === 422;

/**
 * Sends a client's request to a door and relays the response. Until a door has answered successfully, a rejection that
 * Purser's own choice of path or of `stream_options` may have caused is retried with the alternative.
 */
export class Forwarder {
  private relay?: Relay;

  constructor(
    private readonly dependencies: ForwarderDependencies,
    private readonly request: ClientRequest,
  ) {}

  /** Aborts the open attempt. Returns false if there is none. */
  cancel(failure: string): boolean {
    const { relay } = this;
    relay?.cancel(failure);
    return relay !== undefined;
  }

  async forward(options: ForwardOptions): Promise<RelayResult> {
    const connection = this.dependencies.upstream.getConnection(options.door);
    let pathIndex = 0;
    const { streamUsage } = options;
    const knownSupport = streamUsage && connection.acceptsStreamOptions.get(streamUsage.modelId);
    let usageMode: UsageMode = knownSupport === undefined ? "try" : knownSupport ? "request" : "omit";
    for (;;) {
      const { result, hasAlternativePath, hidesUsage } = this.sendAttempt(options, pathIndex, usageMode);
      const { httpStatus = 0, capturedResponse } = await result;
      if (httpStatus >= 200 && httpStatus < 300) {
        if (hasAlternativePath || pathIndex > 0) connection.pathIndex ??= pathIndex;
        if (streamUsage && knownSupport === undefined && (hidesUsage || usageMode === "omit"))
          connection.acceptsStreamOptions.set(streamUsage.modelId, hidesUsage);
      }
      if (!capturedResponse || isFailoverStatus(httpStatus)) return result;
      if (httpStatus === 404) pathIndex++;
      else usageMode = "omit";
    }
  }

  /** It is synchronous, so that no suspended function keeps a reference to the body. */
  private sendAttempt(
    options: ForwardOptions,
    pathIndex: number,
    usageMode: UsageMode,
  ): { result: Promise<RelayResult>; hasAlternativePath: boolean; hidesUsage: boolean } {
    const { upstream } = this.dependencies;
    const { target, method, body } = this.request;
    const { door, modelId, canFailOver = false } = options;
    const edits = method === "POST" ? new JsonEdits(body.json) : undefined;
    const route =
      edits && modelId !== undefined ? target.protocol.setModel(edits, target.route, modelId) : target.route;
    const hidesUsage = (edits && usageMode !== "omit" && options.streamUsage?.request(edits)) ?? false;
    const addedHeaders = (edits && options.editBody?.(edits)) ?? [];

    const paths = upstream.listPaths(door, target.prefix, route);
    const hasAlternativePath = pathIndex + 1 < paths.length;
    const mayRejectUsage = hidesUsage && usageMode === "try";
    const shouldCapture = (status: number): boolean =>
      (hasAlternativePath && status === 404) ||
      (mayRejectUsage && isValidationStatus(status)) ||
      (canFailOver && isFailoverStatus(status));
    const mayResend = hasAlternativePath || mayRejectUsage || canFailOver;

    const result = this.startRelay(options, hidesUsage, addedHeaders, mayResend ? shouldCapture : undefined);
    const path = (paths[pathIndex] ?? paths[0]!) + target.query;
    // After an abort inside `dispatch`, undici's pool can queue later requests behind an open call.
    if (options.isFrozen?.()) this.cancel(FROZEN_FAILURE);
    else upstream.dispatch(door, this.buildUpstreamRequest(path, edits), this.relay!);
    return { result, hasAlternativePath, hidesUsage };
  }

  private buildUpstreamRequest(path: string, edits: JsonEdits | undefined): UpstreamRequest {
    const { method, headers, body } = this.request;
    if (!edits) return { method, path, headers, body: [] };
    if (!edits.isEmpty) return { method, path, headers, body: edits.apply() };
    if (!body.compressed) return { method, path, headers, body: [body.json.bytes] };
    const { encoding, bytes } = body.compressed;
    return { method, path, headers: [...headers, "content-encoding", encoding], body: [bytes] };
  }

  private async startRelay(
    { door, meter, isFrozen, onProgress, canFailOver = false }: ForwardOptions,
    hidesUsage: boolean,
    addedHeaders: string[],
    shouldCapture: ((status: number) => boolean) | undefined,
  ): Promise<RelayResult> {
    const { clock, health, settings, upstream, memoryBudget } = this.dependencies;
    const { agent, body, response } = this.request;
    const lease = createMemoryLease(agent, "response");
    this.relay = new Relay({
      response,
      clock,
      idleTimeoutMs: settings.proxy.idleTimeoutMs,
      key: upstream.getConnection(door).key,
      meter,
      hidesUsage,
      addedHeaders,
      defersHeaders: canFailOver,
      shouldCapture,
      isFrozen,
      onBodyReleasable: () => body.release(),
      onProgress(bufferedBytes) {
        memoryBudget.charge(lease, bufferedBytes - lease.bytes);
        onProgress?.();
        return memoryBudget.acquire(lease, 0);
      },
      onUnexpectedError: (error) => health.reportUnexpectedError(error, "Reading a provider's response failed"),
    });
    const result = await this.relay.result;
    this.relay = undefined;
    memoryBudget.release(lease);
    return result;
  }
}
