import { LRUCache } from "lru-cache";
import { type Flow, isLive } from "../../contracts/flows/flow";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { getFlowAddress } from "./addresses";
import { createFlowNotFoundError } from "./flow-errors";
import {
  addToFlowCount,
  countFlowsByTimer,
  countLiveFlows,
  type FlowRow,
  limitRowIdsBySize,
  listRowIdsByTimer,
} from "./flow-repository";
import { FlowStorageMeter } from "./flow-storage-meter";
import { type FlowTimer, getFlowState, getTimer, getTimerTimestamp } from "./flow-timers";
import { parseRowId } from "./ids";
import { findReviewDetails } from "./review-details-repository";

// A record can be 200 KB, so the cache is bounded by size as well as by entry count.
const MAX_CACHED_BYTES = 16 * 1024 * 1024;
// Bounds the data that a job rewrites in one transaction, and with it the latency of queued admissions.
const MAX_BATCH_BYTES = 512 * 1024;

export const parseFlow = (json: string): Flow => JSON.parse(json) as Flow;

export function toFlowRow(flow: Flow): FlowRow {
  const timer = getTimer(flow);
  return {
    id: parseRowId(flow.flowId),
    controllerId: flow.controllerId,
    ownerKey: flow.ownerKey,
    // A successor has the keys of its predecessor, whose row keeps them in the unique index.
    idempotencyKey: flow.retryOf === undefined ? flow.idempotencyKey : `\u0001${flow.flowId}`,
    state: getFlowState(flow),
    timer,
    timerAt: timer && getTimerTimestamp(flow),
    address: getFlowAddress(flow),
    json: JSON.stringify(flow),
  };
}

/** The key under which `flow_counts` counts `flow`, or undefined if it has ended. */
const getCountedTimer = (flow: Flow): string | undefined => (isLive(flow) ? getTimer(flow) ?? "" : undefined);

interface SizedFlow {
  flow: Flow;
  /** The size of its JSON. */
  byteCount: number;
}

/** Flows whose timer had expired when they were queried. */
export interface DueBatch {
  timer: FlowTimer;
  maxTimerAt: number;
  rowIds: number[];
}

/**
 * Loads and saves flows, with a read cache that contains only committed data. Unless stated otherwise, a synchronous
 * method that returns flows must be called within `store.read` or `store.write`.
 */
export class FlowStore {
  evictionCount = 0;
  readonly storageMeter: FlowStorageMeter;

  /** By row id, which is how other workers report their changes. */
  private cache?: LRUCache<number, SizedFlow>;
  private readonly uncommittedFlows = new Map<number, SizedFlow>();

  constructor(
    private readonly store: Store,
    maxCacheEntries: number,
  ) {
    this.resizeCache(maxCacheEntries);
    this.storageMeter = new FlowStorageMeter(store);
    store.tables.flows.onExternalChange.subscribe((changes) => {
      if (!changes) this.cache?.clear();
      else for (const { row } of changes) this.cache?.delete((row as FlowRow).id);
    });
  }

  get cachedCount(): number {
    return this.cache?.size ?? 0;
  }

  /** Replaces the read cache with an empty one. A `maxEntries` of 0 disables it. */
  resizeCache(maxEntries: number): void {
    this.cache =
      maxEntries === 0
        ? undefined
        : new LRUCache({
            max: maxEntries,
            maxSize: MAX_CACHED_BYTES,
            sizeCalculation: ({ byteCount }) => byteCount,
            dispose: (_flow, _rowId, reason) => {
              if (reason === "evict") this.evictionCount++;
            },
          });
  }

  countLive(controllerId: string): number {
    return countLiveFlows(this.store, controllerId);
  }

  countByTimer(timer: FlowTimer): number {
    return countFlowsByTimer(this.store, timer);
  }

  /** Adds the flow to the next load, unless it is in memory. */
  prefetch(flowId: string): void {
    this.prefetchRow(parseRowId(flowId));
  }

  /** Adds what `findByIdempotencyKey` reads to the next load. */
  prefetchIdempotencyKey(controllerId: string, ownerKey: string, idempotencyKey: string): void {
    this.store.tables.flows.indexes.byIdempotencyKey.prefetch(controllerId, ownerKey, idempotencyKey);
  }

  /** Adds what a wait with `address` is checked against to the next load. */
  prefetchAddress(address: string): void {
    const { flows, spentCorrelations } = this.store.tables;
    flows.indexes.byAddress.prefetch(address);
    spentCorrelations.prefetch(address);
  }

  find(flowId: string, { bypassCache = false } = {}): Flow | undefined {
    const flow = this.findByRowId(parseRowId(flowId), bypassCache);
    return flow?.flowId === flowId ? flow : undefined;
  }

  /** May be called outside an operation. Returns undefined if the flow is not in the read cache. */
  findCached(flowId: string): Flow | undefined {
    const flow = this.cache?.get(parseRowId(flowId))?.flow;
    return flow?.flowId === flowId ? flow : undefined;
  }

  /** The size of the flow's JSON. The flow is serialized only if it is not in memory. */
  getRecordBytes(flow: Flow): number {
    const rowId = parseRowId(flow.flowId);
    const sizedFlow = this.uncommittedFlows.get(rowId) ?? this.cache?.peek(rowId);
    return sizedFlow?.flow === flow ? sizedFlow.byteCount : Buffer.byteLength(JSON.stringify(flow));
  }

  /** Like `find`, for use outside an operation. */
  read(flowId: string): Promise<Flow | undefined> {
    return this.store.read(() => this.find(flowId));
  }

  /** Like `find`, but throws `not_found`. */
  get(flowId: string, options?: { bypassCache?: boolean }): Flow {
    const flow = this.find(flowId, options);
    if (!flow) throw createFlowNotFoundError(flowId);
    return flow;
  }

  /** Returns the `details` of the review `waitInstanceId`, unless it has none or has ended. */
  findReviewDetails(flow: Flow | undefined, waitInstanceId: string | null): string | undefined {
    if (!flow?.detailsBytes || flow.waitInstanceId !== waitInstanceId) return undefined;
    return findReviewDetails(this.store, parseRowId(flow.flowId));
  }

  /** Like `findReviewDetails`, for use outside an operation. */
  readReviewDetails(flowId: string, waitInstanceId: string): Promise<string | undefined> {
    return this.store.read(() => this.findReviewDetails(this.find(flowId), waitInstanceId));
  }

  /** Returns the first flow with these keys, even if it has been retried. */
  findByIdempotencyKey(controllerId: string, ownerKey: string, idempotencyKey: string): Flow | undefined {
    const row = this.store.tables.flows.indexes.byIdempotencyKey.find(controllerId, ownerKey, idempotencyKey);
    return row && parseFlow(row.json);
  }

  /** Oldest first. A controller has at most one flow per reply or callback address. */
  listByAddress(address: string, controllerId?: string): Flow[] {
    return this.store.tables.flows.indexes.byAddress
      .list(address)
      .filter((row) => (controllerId ?? row.controllerId) === row.controllerId)
      .sort((left, right) => left.id - right.id)
      .map((row) => this.uncommittedFlows.get(row.id)?.flow ?? parseFlow(row.json))
      .filter((flow) => getFlowAddress(flow) === address);
  }

  /** Earliest `timer_at` first. Stops before `limit` once the flows total `MAX_BATCH_BYTES`. It takes no lock. */
  async findDueBatch(timer: FlowTimer, maxTimerAt: number, limit: number): Promise<DueBatch | undefined> {
    const { database } = this.store;
    const rowIds = await listRowIdsByTimer(database, timer, { maxTimerAt, limit });
    if (rowIds.length === 0) return undefined;
    return { timer, maxTimerAt, rowIds: await limitRowIdsBySize(database, rowIds, MAX_BATCH_BYTES) };
  }

  /** Returns the flows of a batch that are still due. Any of them may have been changed since `findDueBatch`. */
  listStillDue({ timer, maxTimerAt, rowIds }: DueBatch): Flow[] {
    for (const rowId of rowIds) this.prefetchRow(rowId);
    return rowIds
      .flatMap((rowId) => this.findByRowId(rowId) ?? [])
      .filter((flow) => getTimer(flow) === timer && getTimerTimestamp(flow) <= maxTimerAt);
  }

  /** `previous` is undefined for a new flow. */
  save(transaction: Transaction, flow: Flow, previous: Flow | undefined): void {
    const { uncommittedFlows } = this;
    const row = toFlowRow(flow);
    transaction.put("flows", row);
    const sizedFlow = { flow, byteCount: Buffer.byteLength(row.json) };
    const addedBytes = sizedFlow.byteCount - (previous ? this.getRecordBytes(previous) : 0);
    this.storageMeter.recordSave(transaction, flow, row, previous, addedBytes);
    const [previousTimer, timer] = [previous && getCountedTimer(previous), getCountedTimer(flow)];
    if (timer !== previousTimer) {
      if (previousTimer !== undefined) addToFlowCount(transaction, flow.controllerId, previousTimer, -1);
      if (timer !== undefined) addToFlowCount(transaction, flow.controllerId, timer, 1);
    }

    const replacedFlow = uncommittedFlows.get(row.id);
    uncommittedFlows.set(row.id, sizedFlow);
    transaction.onRollback(() =>
      replacedFlow ? uncommittedFlows.set(row.id, replacedFlow) : uncommittedFlows.delete(row.id),
    );
    transaction.afterCommit(() => {
      uncommittedFlows.delete(row.id);
      this.cache?.set(row.id, sizedFlow);
    });
  }

  private prefetchRow(rowId: number): void {
    if (!this.uncommittedFlows.has(rowId) && !this.cache?.has(rowId)) this.store.tables.flows.prefetch(rowId);
  }

  private findByRowId(rowId: number, bypassCache = false): Flow | undefined {
    const cachedFlow = this.uncommittedFlows.get(rowId) ?? (bypassCache ? undefined : this.cache?.get(rowId));
    if (cachedFlow) return cachedFlow.flow;
    const row = this.store.tables.flows.find(rowId);
    if (!row) return undefined;
    const flow = parseFlow(row.json);
    this.cache?.set(rowId, { flow, byteCount: Buffer.byteLength(row.json) });
    return flow;
  }
}
