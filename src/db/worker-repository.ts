import { readLease } from "./lease-repository";
import type { Queryable } from "./queryable";
import { parseJsonColumn } from "./stored-value";
import type { Transaction } from "./transaction";

/** `binding`: it should listen, but another process has its port. `idle`: it has no reason to listen. */
export type WorkerState = "idle" | "binding" | "listening" | "stopping";

/** Stored in `workers.json`. */
export interface WorkerDetails {
  /** The epoch of the lease that it held at its last heartbeat, if any. */
  leaseEpoch: number | null;
  /** Whether it has started the leader tasks, and so has handled the chat commands that were queued before. */
  isLeading: boolean;
  /** How far its system clock is ahead of the database server's. */
  clockSkewMs: number;
  /** A short hash of each setting on which workers must agree, by the setting's name. */
  fingerprints: Record<string, string>;
}

export interface WorkerRow {
  id: string;
  pid: number;
  pidNamespace: string;
  hostName: string;
  version: string;
  state: WorkerState;
  url: string | null;
  heartbeatCount: number;
  heartbeatAt: number;
  details: WorkerDetails;
}

export function listWorkers({ tables }: Queryable): WorkerRow[] {
  return tables.workers
    .listLoaded()
    .map((row) => {
      const { pidSpace, state, json, ...columns } = row;
      const details = parseJsonColumn(row) as WorkerDetails;
      return { ...columns, pidNamespace: pidSpace, state: state as WorkerState, details };
    })
    .sort((first, second) => first.id.localeCompare(second.id));
}

export const countWorkers = ({ tables }: Queryable): number => tables.workers.groupCount;

export function findLeaseHolder(queryable: Queryable): WorkerRow | undefined {
  const { epoch, pid } = readLease(queryable);
  return pid === null ? undefined : listWorkers(queryable).find(({ details }) => details.leaseEpoch === epoch);
}

export function upsertWorker(transaction: Transaction, { pidNamespace, details, ...worker }: WorkerRow): void {
  transaction.put("workers", { ...worker, pidSpace: pidNamespace, json: JSON.stringify(details) });
}

export function deleteWorker(transaction: Transaction, id: string): void {
  transaction.delete("workers", { id });
}
