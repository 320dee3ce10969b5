// Limits the memory, the event-loop time and the share of the write queue that one caller's API requests can take.
import type { Socket } from "node:net";
import type { FastifyContextConfig, FastifyReply, FastifyRequest } from "fastify";
import type { Flow } from "../contracts/flows/flow";
import type { FlowStore } from "../domain/flows/flow-store";
import { type Cancel, SECOND_MS } from "../lib/clock";
import { PurserError } from "../lib/errors";
import { FairScheduler } from "../lib/fair-scheduler";
import { SlotSet } from "../lib/slot-set";
import type { App } from "./app";
import { ADMIN_JSON_LIMITS, AGENT_JSON_LIMITS, parseJsonBody } from "./json-body";

export interface RequestSchedulerDependencies {
  flowStore: FlowStore;
}

/** A body up to this size arrives with its headers, so delaying its read would save no memory. */
const SMALL_BODY_BYTES = 16 * 1024;
const MAX_UPLOAD_BYTES_PER_CALLER = 8 * 1024 * 1024;
const MAX_WAITING_PER_CALLER = 1000;
/** The total weight of one caller's requests that are being handled. A small request has a weight of 1. */
const MAX_WEIGHT_PER_CALLER = 128;
/** Two requests of this weight cannot run concurrently, but small requests can run beside one. */
export const MAX_REQUEST_WEIGHT = 96;
const TIME_SHARE_PER_CALLER = 0.1;
const BYTES_PER_WEIGHT = 2048;
/** Estimates the time that the write of a large POST takes after its handler has returned. */
const DEFERRED_MS_PER_WEIGHT = 0.1;
/** Estimates the time to load and serialize a response, which also follows the handler's return. */
const DEFERRED_MS_PER_RESPONSE_BYTE = DEFERRED_MS_PER_WEIGHT / BYTES_PER_WEIGHT;

/** A chunked body has no declared size, so its route's limit is assumed. */
function getMaxBodyBytes(request: FastifyRequest): number {
  const { "content-length": contentLength = 0, "transfer-encoding": transferEncoding } = request.headers;
  if (transferEncoding !== undefined) return request.routeOptions.bodyLimit;
  // Fastify rejects a body that is declared too large without reading it.
  const byteCount = Number(contentLength);
  return byteCount > SMALL_BODY_BYTES && byteCount > request.routeOptions.bodyLimit ? 0 : byteCount;
}

function parseBody(request: FastifyRequest, { maxAgentValueCount, hasRawBody }: FastifyContextConfig): void {
  if (hasRawBody) return;
  const agentLimits = maxAgentValueCount
    ? { ...AGENT_JSON_LIMITS, maxValueCount: maxAgentValueCount }
    : AGENT_JSON_LIMITS;
  const limits = request.caller?.isAdmin ? ADMIN_JSON_LIMITS : agentLimits;
  request.body = Buffer.isBuffer(request.body) ? parseJsonBody(request.body, limits) : {};
}

/** Adds the hooks that delay reading and handling each request until its caller is within its limits, and parse its body. */
export function registerRequestScheduler(app: App, { flowStore }: RequestSchedulerDependencies): void {
  const uploadScheduler = new FairScheduler({ capacity: MAX_UPLOAD_BYTES_PER_CALLER });
  const handlerLimits = { capacity: MAX_WEIGHT_PER_CALLER, timeShare: TIME_SHARE_PER_CALLER };
  const handlerScheduler = new FairScheduler(handlerLimits);
  const urgentScheduler = new FairScheduler(handlerLimits);
  const releasesBySocket = new WeakMap<Socket, SlotSet<Cancel>>();

  /** The response to a pipelined request emits no event if its connection closes before that response starts. */
  function getPendingReleases(socket: Socket): SlotSet<Cancel> {
    const existingReleases = releasesBySocket.get(socket);
    if (existingReleases) return existingReleases;
    const releases = new SlotSet<Cancel>();
    releasesBySocket.set(socket, releases);
    socket.once("close", () => releases.listItems().forEach((release) => release()));
    return releases;
  }

  /** Calls `callback` with the flow that the request's path names, synchronously unless that flow must be loaded. */
  function resolveTargetFlow(
    request: FastifyRequest,
    onError: (error: Error) => void,
    callback: (flow?: Flow) => void,
  ): void {
    if (!request.config.url?.startsWith("/flows/:id")) return callback();
    const { id } = request.params as { id: string };
    const cachedFlow = flowStore.findCached(id);
    if (cachedFlow) callback(cachedFlow);
    else flowStore.read(id).then(callback).catch(onError);
  }

  /** A callback without a token is queued with the other callbacks for the same controller. */
  function getQueueKey(request: FastifyRequest, flow: Flow | undefined): string {
    return request.caller?.name ?? `anonymous ${flow?.controllerId}`;
  }

  /** Any change of a flow rewrites its whole record, so that counts like a body of the same size. */
  function getWeight(request: FastifyRequest, flow: Flow | undefined): number {
    const byteCount = ((request.body as Buffer | undefined)?.length ?? 0) + (flow ? flowStore.getRecordBytes(flow) : 0);
    return Math.min(Math.floor(byteCount / BYTES_PER_WEIGHT) + 1, MAX_REQUEST_WEIGHT);
  }

  function scheduleRequest(
    scheduler: FairScheduler,
    key: string,
    weight: number,
    reply: FastifyReply,
    start: () => void,
    deferredMs = 0,
  ): void {
    if (scheduler.getWaitingCount(key) >= MAX_WAITING_PER_CALLER) {
      throw new PurserError("quota_exceeded", `This token already has ${MAX_WAITING_PER_CALLER} requests waiting.`, {
        code: "max_requests",
        retryAfterMs: SECOND_MS,
      });
    }
    const { socket } = reply.request.raw;
    if (socket.destroyed) return;
    const releases = getPendingReleases(socket);
    const release = scheduler.schedule(key, weight, start, deferredMs);
    const removeRelease = releases.add(release);
    reply.raw.on("close", () => {
      removeRelease();
      scheduler.charge(key, Number(reply.getHeader("content-length") ?? 0) * DEFERRED_MS_PER_RESPONSE_BYTE);
      release();
    });
  }

  app.addHook("preParsing", (request, reply, payload, done) => {
    const byteCount = getMaxBodyBytes(request);
    if (byteCount <= SMALL_BODY_BYTES) return done(null, payload);
    resolveTargetFlow(request, done, (flow) => {
      const key = getQueueKey(request, flow);
      scheduleRequest(uploadScheduler, key, Math.min(byteCount, MAX_UPLOAD_BYTES_PER_CALLER), reply, () =>
        done(null, payload),
      );
    });
  });

  app.addHook("preValidation", (request, reply, done) => {
    const { config } = request;
    if (config.access === "public") return done();
    const handleRequest = (): void => {
      try {
        parseBody(request, config);
      } catch (error) {
        return done(error as Error);
      }
      // This runs validation and the synchronous part of the handler, so they are timed too.
      done();
    };
    resolveTargetFlow(request, done, (flow) => {
      const weight = config.schedulingWeight ?? getWeight(request, flow);
      const deferredMs = request.method === "GET" ? 0 : (weight - 1) * DEFERRED_MS_PER_WEIGHT;
      const scheduler = config.isUrgent ? urgentScheduler : handlerScheduler;
      scheduleRequest(scheduler, getQueueKey(request, flow), weight, reply, handleRequest, deferredMs);
    });
  });
}
