import type { Reconciliation } from "../src/reporting/reconciliation/reconciliation";
import type { Job } from "./job";

export interface ReconcileJobDependencies {
  reconciliation: Reconciliation;
}

export function createReconcileJob({ reconciliation }: ReconcileJobDependencies): Job | undefined {
  if (!reconciliation.hasKeys) return undefined;
  return {
    name: "reconcile",
    // Minute 20 is never midnight UTC in any time zone, and gives providers time to publish the previous day's costs.
    defaultSchedule: "20 */6 * * *",
    async run() {
      const failures = await reconciliation.run();
      if (failures.length > 0) throw new Error(`Not reconciled: ${failures.join("; ")}.`);
    },
  };
}
