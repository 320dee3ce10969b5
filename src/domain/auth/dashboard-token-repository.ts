import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";

export type DashboardTokenRow = Tables["dashboardTokens"];

export function findDashboardToken({ tables }: Queryable, tokenHash: string): DashboardTokenRow | undefined {
  return tables.dashboardTokens.find(tokenHash);
}

export function listDashboardTokens({ tables }: Queryable): DashboardTokenRow[] {
  return tables.dashboardTokens.listLoaded();
}

export function insertDashboardToken(transaction: Transaction, row: DashboardTokenRow): void {
  transaction.put("dashboardTokens", row);
}

export function deleteDashboardToken(transaction: Transaction, { tokenHash }: DashboardTokenRow): void {
  transaction.delete("dashboardTokens", { tokenHash });
}
