import { reconciliationSchema } from "../../contracts/reconciliation";
import type { Reconciliation } from "../../reporting/reconciliation/reconciliation";
import type { App } from "../app";

export interface ReconciliationRouteDependencies {
  reconciliation: Reconciliation;
}

export function registerReconciliationRoutes(app: App, { reconciliation }: ReconciliationRouteDependencies): void {
  const response = { 200: reconciliationSchema };

  app.get(
    "/routing-spend/reconciliation",
    { schema: { summary: "Compare each door's bookings with its provider's last cost report", response } },
    async () => ({ doors: await reconciliation.getView() }),
  );

  app.post(
    "/routing-spend/reconciliation",
    { schema: { summary: "Fetch the providers' cost reports and compare them", response } },
    async () => {
      await reconciliation.run();
      return { doors: await reconciliation.getView() };
    },
  );
}
