import fs from "node:fs";
import os from "node:os";
import { normalizeHostName } from "../lib/host-name";
import type { Queryable } from "./queryable";
import type { Tables } from "./schema";
import type { Transaction } from "./transaction";

export interface LeaseRow {
  epoch: number;
  /** Counts renewals. A standby watches it change, so the clocks of two processes are never compared. */
  renewalCount: number;
  /** Null once the holder has released the lease. */
  pid: number | null;
  pidNamespace: string | null;
  url: string | null;
}

const PID_NAMESPACE_LINK = "/proc/self/ns/pid";

/** Identifies where this process's id is valid. Containers can share a home directory and even a host name. */
export const PID_NAMESPACE = `${normalizeHostName(os.hostname())} ${fs.existsSync(PID_NAMESPACE_LINK) ? fs.readlinkSync(PID_NAMESPACE_LINK) : ""}`;

const getLeaseRow = ({ tables }: Queryable): Tables["lease"] => tables.lease.find(1)!;

function updateLease(transaction: Transaction, changes: Partial<Tables["lease"]>): void {
  transaction.put("lease", { ...getLeaseRow(transaction), ...changes });
}

export function readLease(queryable: Queryable): LeaseRow {
  const { epoch, beat, pid, pidSpace, url } = getLeaseRow(queryable);
  return { epoch, renewalCount: beat, pid, pidNamespace: pidSpace, url };
}

export const readLeaseEpoch = (queryable: Queryable): number => getLeaseRow(queryable).epoch;

/** Makes this process the holder, and returns the new epoch. */
export function acquireLease(transaction: Transaction, url: string): number {
  const epoch = readLeaseEpoch(transaction) + 1;
  updateLease(transaction, { epoch, pid: process.pid, pidSpace: PID_NAMESPACE, url });
  return epoch;
}

export function renewLease(transaction: Transaction): void {
  updateLease(transaction, { beat: getLeaseRow(transaction).beat + 1 });
}

export function updateLeaseUrl(transaction: Transaction, url: string): void {
  updateLease(transaction, { url });
}

/** With `epoch`, does nothing if another process has acquired the lease since. */
export function releaseLease(transaction: Transaction, epoch?: number): void {
  if (epoch === undefined || epoch === readLeaseEpoch(transaction)) updateLease(transaction, { pid: null });
}

/** True only when it is certain that no process holds the lease: it was released, or its process has exited. */
export function isLeaseVacant({ pid, pidNamespace }: LeaseRow): boolean {
  return pid === null || hasProcessExited({ pid, pidNamespace });
}

/** False when it cannot be known, because `pid` is valid only on another host or in another container. */
export function hasProcessExited({ pid, pidNamespace }: { pid: number; pidNamespace: string | null }): boolean {
  if (pidNamespace !== PID_NAMESPACE) return false;
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}
