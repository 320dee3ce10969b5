import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";

export type RunnerRow = Tables["flowRunners"];

export function prefetchRunner({ tables }: Queryable, flowRowId: number): void {
  tables.flowRunners.prefetch(flowRowId);
}

export function findRunner({ tables }: Queryable, flowRowId: number): RunnerRow | undefined {
  return tables.flowRunners.find(flowRowId);
}

export function saveRunner(transaction: Transaction, row: RunnerRow): void {
  transaction.put("flowRunners", row);
}

export function deleteRunner(transaction: Transaction, flowRowId: number): void {
  transaction.delete("flowRunners", { flowRowId });
}
