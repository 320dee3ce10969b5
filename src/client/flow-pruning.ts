import type { PruneRequest, PruneResult } from "../contracts/flows/flow";
import type { BaseConnection } from "./base-connection";

export type PruneOptions = Omit<PruneRequest, "after">;
export type PruneTotals = Omit<PruneResult, "next">;

/** Repeats `POST /flows/prune` until every flow has been examined, and sums the results. */
export async function pruneFlows(connection: BaseConnection, options: PruneOptions): Promise<PruneTotals> {
  const { next, ...totals } = await connection.post<PruneResult>("/flows/prune", options);
  for (let after = next; after !== null; ) {
    const page = await connection.post<PruneResult>("/flows/prune", { ...options, after });
    for (const field of ["flowCount", "stepCount", "freedBytes"] as const) totals[field] += page[field];
    after = page.next;
  }
  return totals;
}
