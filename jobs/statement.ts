import type { MonthlyStatement } from "../src/reporting/monthly-statement";
import type { Job } from "./job";

export interface StatementJobDependencies {
  monthlyStatement: MonthlyStatement;
}

/** It runs daily, so that a statement that failed on the first of the month is sent on the second. */
export function createStatementJob({ monthlyStatement }: StatementJobDependencies): Job {
  return { name: "statement", defaultSchedule: "0 9 * * *", run: () => monthlyStatement.sendDue() };
}
