import type { DoorSettings } from "../../config/settings-schema";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { createValidationError } from "../../lib/errors";
import { type DoorState, findDoorState, listStoredDoorNames, replaceDoorState } from "./doors-repository";

export type { DoorState };

export interface Door extends DoorSettings, DoorState {
  name: string;
}

const DEFAULT_DOOR_STATE: Omit<DoorState, "keyRef"> = {
  live: false,
  free: false,
  machineId: null,
  toolAllowanceUsd: null,
  freshnessSlaDays: 45,
  staleMode: "book-conservative",
  conservativeMax: null,
};

/** Combines the `DoorSettings` of each door, from purser.yaml, with its `DoorState`, from the database. */
export class Doors {
  private readonly doors = new WeakMap<DoorSettings, { state: DoorState | undefined; door: Door }>();

  constructor(
    private readonly store: Store,
    private readonly settingsByName: ReadonlyMap<string, DoorSettings>,
  ) {}

  /** `name` must be in lower case. Returns the same object until the door's state changes or the settings are reloaded. */
  find(name: string): Door | undefined {
    const settings = this.settingsByName.get(name);
    if (!settings) return undefined;
    const state = findDoorState(this.store, name);
    let entry = this.doors.get(settings);
    if (!entry || entry.state !== state)
      this.doors.set(settings, (entry = { state, door: { name, ...settings, ...this.readState(name) } }));
    return entry.door;
  }

  /** Throws `invalid_argument`, listing the known doors, if no door has that `name`. */
  getByName(name: string): Door {
    const door = this.find(name);
    if (door) return door;
    const knownNames = [...this.settingsByName.keys()].join(", ");
    throw createValidationError(
      "door",
      `there is no door named ${name}. Known: ${knownNames}. Add others under doors in purser.yaml.`,
    );
  }

  list(): Door[] {
    return [...this.settingsByName.keys()].map((name) => this.find(name)!);
  }

  /** The doors that are live and not free. */
  listPaid(): Door[] {
    return this.list().filter((door) => door.live && !door.free);
  }

  update(transaction: Transaction, name: string, changes: Partial<DoorState>): void {
    replaceDoorState(transaction, name, { ...this.readState(name), ...changes });
  }

  /** Includes doors that have been removed from purser.yaml. */
  disableAll(transaction: Transaction): void {
    for (const name of listStoredDoorNames(transaction)) this.update(transaction, name, { live: false });
  }

  private readState(name: string): DoorState {
    return findDoorState(this.store, name) ?? { ...DEFAULT_DOOR_STATE, keyRef: name };
  }
}
