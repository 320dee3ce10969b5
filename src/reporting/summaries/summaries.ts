import { randomUUID } from "node:crypto";
import type { Settings } from "../../config/settings";
import type { CapPreview } from "../../contracts/cap-preview";
import type { ExportRequest, ReportRequest, SummaryRequest } from "../../contracts/summaries";
import type { DatabaseLocation } from "../../db/open-store";
import { type DatabaseAddress, getDatabaseAddress } from "../../db/snapshot";
import type { BudgetWindows } from "../../domain/spend/budget-windows";
import type { Clock } from "../../lib/clock";
import { createValidationError } from "../../lib/errors";
import type { TaskProcess, TaskRunner } from "../../lib/task-process";
import type { AdjustmentOptions } from "./adjustments";
import type { CallSearch } from "./call-search-repository";
import type { CapPreviewRequest } from "./cap-preview";
import type { ExportQuery } from "./csv-export";
import type * as exportTasks from "./export-tasks";
import { hasFilter, type ReportQuery } from "./query";
import type { Statement } from "./statement";
import type { Summary, SummaryQuery } from "./summary";
import type * as summaryTasks from "./summary-tasks";
import { parseTimeRange } from "./time-range";

export interface SummariesDependencies {
  settings: DatabaseLocation & Pick<Settings, "reports">;
  clock: Clock;
  windows: BudgetWindows;
  taskProcess: TaskProcess;
}

/** Summarises and exports booked spend. Each result is calculated in the task process, from one state of the ledger. */
export class Summaries {
  private readonly address: DatabaseAddress;
  private readonly runSummaryTask: TaskRunner<typeof summaryTasks>;
  private readonly runExportTask: TaskRunner<typeof exportTasks>;

  constructor(private readonly dependencies: SummariesDependencies) {
    const { settings, taskProcess } = dependencies;
    this.address = getDatabaseAddress(settings);
    this.runSummaryTask = taskProcess.createRunner("src/reporting/summaries/summary-tasks");
    this.runExportTask = taskProcess.createRunner("src/reporting/summaries/export-tasks");
  }

  /** Use it for at most a few hundred rows, since they are deserialized on this process's event loop. */
  getSummary(query: SummaryQuery): Promise<Summary> {
    return this.runSummaryTask("readSummary", this.address, query);
  }

  /** Like `getSummary`, with credits, discounts and subscriptions. */
  getAdjustedSummary(query: SummaryQuery): Promise<Summary> {
    return this.runSummaryTask("readSummary", this.address, query, this.getAdjustmentOptions(query));
  }

  /** Resolves with a `SummaryView` as UTF-8 JSON. With `controllerId`, it has only the goals of that agent's flows. */
  getJson({ top, ...request }: SummaryRequest, controllerId?: string): Promise<Buffer> {
    const query = { ...this.buildQuery(request), top, controllerId };
    return this.runSummaryTask("readSummaryJson", this.address, query, this.getAdjustmentOptions(query));
  }

  getStatement(query: ReportQuery): Promise<Statement> {
    return this.runSummaryTask("readStatement", this.address, query, this.getAdjustmentOptions(query));
  }

  searchCallIds(search: CallSearch): Promise<number[]> {
    return this.runSummaryTask("readCallIds", this.address, search);
  }

  getCapPreview(request: CapPreviewRequest): Promise<CapPreview> {
    const { clock, windows } = this.dependencies;
    return this.runSummaryTask("readCapPreview", this.address, request, {
      now: clock.now(),
      timeZone: windows.timeZone,
    });
  }

  /** Generates pages on demand. Throws synchronously if `request` is invalid. */
  streamCsv({ excel, ...request }: ExportRequest, controllerId?: string): AsyncGenerator<Uint8Array> {
    const query = { ...this.buildQuery(request), isForExcel: excel, controllerId };
    return this.iterateExportPages(query, request.grain ?? request.by ? "groups" : "calls");
  }

  private async *iterateExportPages(
    query: ExportQuery,
    rowKind: exportTasks.ExportRowKind,
  ): AsyncGenerator<Uint8Array> {
    const exportId = randomUUID();
    const release = this.dependencies.taskProcess.retain();
    try {
      await this.runExportTask("openExport", exportId, this.address, query, rowKind);
      for (let page; (page = await this.runExportTask("readExportPage", exportId)); ) yield page;
    } finally {
      await this.runExportTask("closeExport", exportId).finally(release);
    }
  }

  buildQuery({ grain = "total", by, thenBy, period, from, to, timezone, ...filter }: ReportRequest): ReportQuery {
    if (thenBy && (!by || by === thenBy))
      throw createValidationError("thenBy", `"${thenBy}" is a second grouping, so by must name a different one`);
    const { clock, windows } = this.dependencies;
    const timeZone = timezone ?? windows.timeZone;
    return { ...parseTimeRange({ period, from, to }, clock.now(), timeZone), timeZone, grain, by, thenBy, filter };
  }

  /** Adjustments apply to whole accounts, so a filtered report has none. */
  private getAdjustmentOptions({ filter }: ReportQuery): AdjustmentOptions | undefined {
    const { settings, clock, windows } = this.dependencies;
    if (hasFilter(filter)) return undefined;
    return { ...settings.reports, now: clock.now(), timeZone: windows.timeZone };
  }
}
