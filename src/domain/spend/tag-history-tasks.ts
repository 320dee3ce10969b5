// Runs in a task process. The sums stay here, since receiving a million of them at once would stall the worker.
import { type DatabaseAddress, readSnapshot } from "../../db/snapshot";
import { sumLedgerByTagValue, type TagLedgerRange } from "./tag-ledger-repository";

let pendingSums: [value: string, bookedNanos: bigint][] = [];

export async function sumHistory(address: DatabaseAddress, range: TagLedgerRange): Promise<void> {
  const amountsByValue = await readSnapshot(address, (database) => sumLedgerByTagValue(database, range));
  pendingSums = [];
  for (const [value, { bookedNanos }] of amountsByValue) if (bookedNanos !== 0n) pendingSums.push([value, bookedNanos]);
}

/** Removes and returns up to `count` results of `sumHistory`. */
export function takeSums(count: number): typeof pendingSums {
  return pendingSums.splice(-count);
}
