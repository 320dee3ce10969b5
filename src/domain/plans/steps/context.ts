import type { Transaction } from "../../../db/transaction";
import type { Agents } from "../../auth/agents";
import type { Scopes } from "../../auth/scopes";
import type { Prices } from "../../pricing/prices";
import type { BudgetWindows } from "../../spend/budget-windows";
import type { Budgets } from "../../spend/budgets";
import type { Calls } from "../../spend/calls";
import type { CapAlerts } from "../../spend/cap-alerts";
import type { DoorAccess } from "../../spend/door-access";
import type { Doors } from "../../spend/doors";
import type { Freezes } from "../../spend/freezes";
import type { Ledger } from "../../spend/ledger";

/** The state that a plan can read or change. */
export interface StepDependencies {
  agents: Agents;
  scopes: Scopes;
  budgets: Budgets;
  windows: BudgetWindows;
  capAlerts: CapAlerts;
  freezes: Freezes;
  doors: Doors;
  doorAccess: DoorAccess;
  prices: Prices;
  calls: Calls;
  ledger: Ledger;
  machineId: string;
}

/** Each step runs twice: to render the plan, in a savepoint that is rolled back, and to commit it. */
export interface StepContext extends StepDependencies {
  transaction: Transaction;
  now: number;
  /** If set, a step can refer only to this agent's calls. */
  restrictToAgent?: string;
  /** Collects the tokens of added and rotated agents, by name. */
  tokens: Record<string, string>;
  /** Appends `line` to the rendered plan. */
  addLine(line: string): void;
  /** Appends `lines` to the rendered plan, and `summaryLines` in their place to its summary. */
  addSummarizedLines(lines: string[], summaryLines: string[]): void;
  /** Increments the revision of `subject`. The plan is void if another plan modifies `subject` before its commit. */
  markModified(subject: string): void;
  /** The plan is void if `value` differs between its rendering and its commit. */
  addPrecondition(value: string): void;
}
