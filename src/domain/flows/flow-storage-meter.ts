import type { Flow } from "../../contracts/flows/flow";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type FlowRow, getStoredByteCount, saveStoredByteCount } from "./flow-repository";

/** The fixed columns and index entries of a flow, a step or an audit event. */
export const ROW_OVERHEAD_BYTES = 200;

/** Keeps a running estimate of the disk space that each controller's flows take, with their history. */
export class FlowStorageMeter {
  constructor(private readonly store: Store) {}

  getUsedBytes(controllerId: string): number {
    return getStoredByteCount(this.store, controllerId);
  }

  /** `previous` is undefined for a new flow. `addedRecordBytes` is how much the flow's JSON has grown. */
  recordSave(
    transaction: Transaction,
    flow: Flow,
    row: FlowRow,
    previous: Flow | undefined,
    addedRecordBytes: number,
  ): void {
    const { controllerId, ownerKey, idempotencyKey } = flow;
    let addedBytes = addedRecordBytes + (flow.detailsBytes ?? 0) - (previous?.detailsBytes ?? 0);
    // The keys are also stored in a column and in up to two indexes.
    if (!previous) addedBytes += ROW_OVERHEAD_BYTES + 3 * Buffer.byteLength(ownerKey + idempotencyKey);
    // Each revision has an audit event, and the address of a callback wait is retained after the wait.
    if (flow.revision !== previous?.revision)
      addedBytes += ROW_OVERHEAD_BYTES + Buffer.byteLength((flow.currentStep ?? "") + (row.address ?? ""));
    this.addBytes(transaction, controllerId, addedBytes);
  }

  /** `addedBytes` is negative for a deletion. */
  addBytes(transaction: Transaction, controllerId: string, addedBytes: number): void {
    if (addedBytes !== 0) saveStoredByteCount(transaction, controllerId, this.getUsedBytes(controllerId) + addedBytes);
  }
}
