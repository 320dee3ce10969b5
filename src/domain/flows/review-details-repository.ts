import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";

/** They are stored as JSON, because PostgreSQL's text cannot contain U+0000. */
export function saveReviewDetails(transaction: Transaction, flowRowId: number, details: string): void {
  transaction.put("reviewDetails", { flowRowId, json: JSON.stringify(details) });
}

export function findReviewDetails({ tables }: Queryable, flowRowId: number): string | undefined {
  const row = tables.reviewDetails.find(flowRowId);
  return row && (JSON.parse(row.json) as string);
}

export function deleteReviewDetails(transaction: Transaction, flowRowId: number): void {
  transaction.delete("reviewDetails", { flowRowId });
}
