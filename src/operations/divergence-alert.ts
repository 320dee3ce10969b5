import type { DatabaseLocation } from "../db/open-store";
import { getDatabaseAddress } from "../db/snapshot";
import type { Store } from "../db/store";
import type { AlertDeduplicator } from "../domain/alerts/alert-deduplicator";
import type { Outbox } from "../domain/alerts/outbox";
import { verifyStoredFlows } from "./backup";

const ALERT_KIND = "flow-divergence";

export interface DivergenceAlertDependencies {
  store: Store;
  settings: DatabaseLocation;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
}

/** Runs `verifyFlows` in a child process, and raises an alert once for each set of divergent flows. */
export async function reportDivergence(dependencies: DivergenceAlertDependencies, signal: AbortSignal): Promise<void> {
  const { store, settings, outbox, alertDeduplicator } = dependencies;
  if (store.tables.flowEvents.lastId === 0 && store.tables.flows.lastId === 0) return;
  const { divergenceCount, divergences, fingerprint } = await verifyStoredFlows(getDatabaseAddress(settings), signal);
  await store.write((transaction) => {
    if (divergenceCount === 0) alertDeduplicator.reset(transaction, ALERT_KIND);
    else if (alertDeduplicator.claim(transaction, ALERT_KIND, fingerprint))
      outbox.raise(transaction, { kind: ALERT_KIND, fields: { divergenceCount, divergences } });
  });
}
