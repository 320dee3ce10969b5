import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";
import { type FlowTimer, LIVE_STATES } from "./flow-timers";

export interface FlowRow {
  rowId: number;
  controllerId: string;
  ownerKey: string;
  idempotencyKey: string;
  state: string;
  timer: FlowTimer | null;
  timerAt: number | null;
  address: string | null;
  json: string;
}

/** The outcome of a callback wait that has ended. */
export interface UsedCorrelation {
  flowId: string;
  /** False if the flow ended without being resumed. */
  wasResumed: boolean;
}

const COUNT_LIVE_FLOWS_SQL = `SELECT count(*) FROM flows
  WHERE controller_id = ? AND state IN (${LIVE_STATES.map((state) => `'${state}'`).join()})`;

export function insertFlowRow(transaction: Transaction, row: FlowRow): void {
  const { rowId, controllerId, ownerKey, idempotencyKey, state, timer, timerAt, address, json } = row;
  transaction
    .prepare("INSERT INTO flows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")
    .run(rowId, controllerId, ownerKey, idempotencyKey, state, timer, timerAt, address, json);
}

export function updateFlowRow(transaction: Transaction, row: FlowRow): void {
  transaction
    .prepare("UPDATE flows SET state = ?, timer = ?, timer_at = ?, address = ?, json = ? WHERE id = ?")
    .run(row.state, row.timer, row.timerAt, row.address, row.json, row.rowId);
}

export function getNextFlowRowId(database: Queryable): number {
  return database.prepare<number>("SELECT coalesce(max(id), 0) + 1 FROM flows").pluck().get()!;
}

export function findFlowJson(database: Queryable, rowId: number): string | undefined {
  return database.prepare<string>("SELECT json FROM flows WHERE id = ?").pluck().get(rowId);
}

export function findFlowIdByIdempotencyKey(
  database: Queryable,
  controllerId: string,
  ownerKey: string,
  idempotencyKey: string,
): string | undefined {
  return database
    .prepare<string>(
      "SELECT json ->> 'flowId' FROM flows WHERE controller_id = ? AND owner_key = ? AND idempotency_key = ?",
    )
    .pluck()
    .get(controllerId, ownerKey, idempotencyKey);
}

export function countLiveFlows(database: Queryable, controllerId: string): number {
  return database.prepare<number>(COUNT_LIVE_FLOWS_SQL).pluck().get(controllerId)!;
}

export function countFlowsByTimer(database: Queryable, timer: FlowTimer): number {
  return database.prepare<number>("SELECT count(*) FROM flows WHERE timer = ?").pluck().get(timer)!;
}

export function findEarliestTimerAt(database: Queryable, timer: FlowTimer): number | undefined {
  const sql = "SELECT timer_at FROM flows WHERE timer = ? ORDER BY timer_at LIMIT 1";
  return database.prepare<number>(sql).pluck().get(timer);
}

/** Yields in ascending order of `timer_at`. */
export function iterateFlowJsonByTimer(
  database: Queryable,
  timer: FlowTimer,
  maxTimerAt: number,
  limit: number,
): IterableIterator<string> {
  const sql = "SELECT json FROM flows WHERE timer = ? AND timer_at <= ? ORDER BY timer_at LIMIT ?";
  return database.prepare<string>(sql).pluck().iterate(timer, maxTimerAt, limit);
}

export function hasFlowWithAddress(database: Queryable, address: string): boolean {
  return database.prepare("SELECT 1 FROM flows WHERE address = ? LIMIT 1").get(address) !== undefined;
}

/** Oldest first. A controller has at most one flow per address. */
export function listFlowJsonByAddress(database: Queryable, address: string, controllerId?: string): string[] {
  // The unary plus makes SQLite use the index on `address`.
  if (controllerId === undefined)
    return database.prepare<string>("SELECT json FROM flows WHERE address = ? ORDER BY +id").pluck().all(address);
  const sql = "SELECT json FROM flows WHERE address = ? AND +controller_id = ?";
  return database.prepare<string>(sql).pluck().all(address, controllerId);
}

/** Newest first. It reads only the end of one index range per state, so its cost is independent of the row count. */
export function listFlowRowIdsByState(
  database: Queryable,
  states: readonly string[],
  parameters: { controllerId: string | undefined; beforeRowId: number; limit: number },
): number[] {
  if (states.length === 0) return [];
  const controllerCondition = parameters.controllerId === undefined ? "" : "AND controller_id = @controllerId";
  const select = `SELECT id FROM flows WHERE state = ? ${controllerCondition} AND id < @beforeRowId`;
  return database
    .prepare<number>(`${states.map(() => select).join(" UNION ALL ")} ORDER BY id DESC LIMIT @limit`)
    .pluck()
    .all(...states, parameters);
}

/** Yields newest first. */
export function iterateFlowKeysByOwner(
  database: Queryable,
  ownerKey: string,
  beforeRowId: number,
): IterableIterator<[rowId: number, state: string, controllerId: string]> {
  const sql = "SELECT id, state, controller_id FROM flows WHERE owner_key = ? AND id < ? ORDER BY id DESC";
  return database.prepare<[number, string, string]>(sql).raw().iterate(ownerKey, beforeRowId);
}

export function insertUsedCorrelation(
  transaction: Transaction,
  controllerId: string,
  address: string,
  { flowId, wasResumed }: UsedCorrelation,
): void {
  transaction
    .prepare("INSERT INTO spent_correlations VALUES (?, ?, ?, ?)")
    .run(controllerId, address, flowId, Number(wasResumed));
}

export function findUsedCorrelation(
  database: Queryable,
  controllerId: string,
  address: string,
): UsedCorrelation | undefined {
  const sql = "SELECT flow_id AS flowId, consumed FROM spent_correlations WHERE controller_id = ? AND address = ?";
  const row = database.prepare<{ flowId: string; consumed: number }>(sql).get(controllerId, address);
  return row && { flowId: row.flowId, wasResumed: row.consumed === 1 };
}

export interface StorageUsage {
  controllerId: string;
  byteCount: number;
}

export function getStoredByteCount(database: Queryable, controllerId: string): number {
  const sql = "SELECT byte_count FROM flow_storage WHERE controller_id = ?";
  return database.prepare<number>(sql).pluck().get(controllerId) ?? 0;
}

export function saveStorageUsage(transaction: Transaction, { controllerId, byteCount }: StorageUsage): void {
  transaction
    .prepare(
      `INSERT INTO flow_storage (controller_id, byte_count) VALUES (?, ?)
       ON CONFLICT (controller_id) DO UPDATE SET byte_count = excluded.byte_count`,
    )
    .run(controllerId, byteCount);
}

/** A stored flow that has not been parsed. */
export interface SerializedFlow {
  flowId: string;
  json: string;
}

export function findSerializedFlow(database: Queryable, rowId: number): SerializedFlow | undefined {
  const sql = `SELECT json ->> 'flowId' AS "flowId", json FROM flows WHERE id = ?`;
  return database.prepare<SerializedFlow>(sql).get(rowId);
}
