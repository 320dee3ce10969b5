import type { STALE_MODES } from "../../contracts/common";
import type { ConservativeMax } from "../../contracts/price-point";
import type { Queryable } from "../../db/queryable";
import { parseJsonColumn } from "../../db/stored-value";
import type { Transaction } from "../../db/transaction";

/** The properties of a door that only a plan can change. They are stored as JSON under these keys. */
export interface DoorState {
  live: boolean;
  free: boolean;
  keyRef: string;
  /** The only machine that may spend through the door. */
  machineId: string | null;
  toolAllowanceUsd: number | null;
  freshnessSlaDays: number;
  staleMode: (typeof STALE_MODES)[number];
  conservativeMax: ConservativeMax | null;
}

/** Returns the same object until the state changes. */
export function findDoorState({ tables }: Queryable, name: string): DoorState | undefined {
  const row = tables.doors.find(name);
  return row && (parseJsonColumn(row) as DoorState);
}

export function listStoredDoorNames({ tables }: Queryable): string[] {
  return tables.doors.listLoaded().map(({ name }) => name);
}

export function replaceDoorState(transaction: Transaction, name: string, state: DoorState): void {
  transaction.put("doors", { name, json: JSON.stringify(state) });
}
