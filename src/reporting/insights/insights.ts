import type { UnusualSpend } from "../../contracts/alerts/reporting-alerts";
import type { InsightsRequest, InsightsView } from "../../contracts/insights";
import type { DatabaseLocation } from "../../db/open-store";
import { type DatabaseAddress, getDatabaseAddress } from "../../db/snapshot";
import type { Agents } from "../../domain/auth/agents";
import type { BudgetWindows } from "../../domain/spend/budget-windows";
import type { Clock } from "../../lib/clock";
import { createValidationError, PurserError } from "../../lib/errors";
import type { TaskProcess, TaskRunner } from "../../lib/task-process";
import { quoteInline } from "../../lib/text";
import type { TimeRange } from "../summaries/query";
import { parseTimeRange } from "../summaries/time-range";
import { alignPeriod } from "./comparison-ranges";
import type * as insightTasks from "./insight-tasks";

export interface InsightsDependencies {
  settings: DatabaseLocation;
  clock: Clock;
  windows: BudgetWindows;
  agents: Agents;
  taskProcess: TaskProcess;
}

/** Explains a period's spend against each agent's previous seven days. It is calculated in the task process. */
export class Insights {
  private readonly address: DatabaseAddress;
  private readonly runTask: TaskRunner<typeof insightTasks>;

  constructor(private readonly dependencies: InsightsDependencies) {
    this.address = getDatabaseAddress(dependencies.settings);
    this.runTask = dependencies.taskProcess.createRunner("src/reporting/insights/insight-tasks");
  }

  /** Without a period or a range, it explains today. */
  async explainSpend({ period, from, to, timezone, agent }: InsightsRequest): Promise<InsightsView> {
    const { clock, windows, agents } = this.dependencies;
    const [now, timeZone] = [clock.now(), timezone ?? windows.timeZone];
    const range = parseTimeRange({ period: period ?? (from || to ? undefined : "today"), from, to }, now, timeZone);
    if (to && !from) throw createValidationError("from", `is required, since to is ${quoteInline(to)}`);

    const view = await this.runTask("readInsights", this.address, { ...alignPeriod(range, now), timeZone, agent });
    if (agent !== undefined && view.totalUsd + view.baselineUsd === 0 && !agents.findCanonicalName(agent))
      throw new PurserError("not_found", `agent: no agent is named ${quoteInline(agent, 64)}.`);
    return view;
  }

  /** Resolves with undefined if no agent spent much more than usual on `day`. */
  findUnusualSpend(day: TimeRange, timeZone: string): Promise<UnusualSpend | undefined> {
    return this.runTask("readUnusualSpend", this.address, { ...day, timeZone });
  }
}
