import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";

export interface NewPlan {
  id: string;
  nonceHash: string;
  renderedBy: string;
  expiresAt: number;
  json: string;
}

export interface StoredPlan {
  expiresAt: number;
  isUsed: boolean;
  json: string;
}

export function insertPlan(transaction: Transaction, plan: NewPlan): void {
  transaction.put("plans", { ...plan, used: 0, serial: transaction.allocateId("plans") });
}

export function findPlan({ tables }: Queryable, id: string, nonceHash: string): StoredPlan | undefined {
  const row = tables.plans.find(id);
  return row?.nonceHash === nonceHash
    ? { expiresAt: row.expiresAt, isUsed: Boolean(row.used), json: row.json }
    : undefined;
}

export function markPlanUsed(transaction: Transaction, id: string): void {
  transaction.put("plans", { ...transaction.tables.plans.find(id)!, used: 1 });
}

export function deletePlansExpiredBefore(transaction: Transaction, cutoffAt: number): void {
  transaction.execute("plans", { sql: "DELETE FROM plans WHERE expires_at < ?", parameters: [cutoffAt] });
}

/** Deletes all but the newest `retainedCount` plans of the actor `renderedBy`. */
export function deleteOldestPlans(transaction: Transaction, renderedBy: string, retainedCount: number): void {
  transaction.execute("plans", {
    sql: `DELETE FROM plans WHERE rendered_by = ?
          AND serial <= (SELECT serial FROM plans WHERE rendered_by = ? ORDER BY serial DESC LIMIT 1 OFFSET ?)`,
    parameters: [renderedBy, renderedBy, retainedCount],
  });
}

/** Returns the new revision of `subject`, starting at 1. */
export function incrementSubjectRevision(transaction: Transaction, subject: string): number {
  const revision = (transaction.tables.planSubjects.find(subject)?.revision ?? 0) + 1;
  transaction.put("planSubjects", { subject, revision });
  return revision;
}
