import type { Home } from "../config/home";
import type { Store } from "../db/store";
import { Outbox } from "../domain/alerts/outbox";
import { CapsLog } from "../domain/spend/caps-log";
import { type FreezeRequest, type FreezeResult, Freezes } from "../domain/spend/freezes";
import { PendingFreezes } from "../domain/spend/pending-freezes";
import type { Clock } from "../lib/clock";

/** Commits all of `requests` or none, without the lease or the settings. A running worker reads them from the database. */
export function freezeDirectly(
  store: Store,
  home: Home,
  clock: Clock,
  requests: FreezeRequest[],
): Promise<FreezeResult[]> {
  const capsLog = new CapsLog(store, clock, new Outbox(store, clock));
  const freezes = new Freezes(store, clock, capsLog, new PendingFreezes(home.directory));
  return store.writeWithoutLease((transaction) => requests.map((request) => freezes.set(transaction, request)));
}
