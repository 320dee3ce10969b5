import type { Store } from "../db/store";
import type { CapsLog } from "../domain/spend/caps-log";
import type { Doors } from "../domain/spend/doors";

export interface RetireDependencies {
  store: Store;
  doors: Doors;
  capsLog: CapsLog;
}

/** Disables every door before a move to another machine. It needs no lease, so the worker may be running or not. */
export function retireMachine({ store, doors, capsLog }: RetireDependencies, actor: string): Promise<void> {
  return store.writeWithoutLease((transaction) => {
    doors.disableAll(transaction);
    capsLog.recordAndRaise(transaction, actor, { kind: "retire", fields: { actor } });
  });
}
