import { getTelegramStatus, startTelegramPairing } from "../../bot/telegram-setup";
import { createJobs } from "../../jobs/jobs";
import { Scheduler } from "../../jobs/scheduler";
import type { TickSource } from "../../jobs/ticks";
import type { StatusQuery } from "../contracts/status";
import { getDatabaseAddress } from "../db/snapshot";
import { createFlows } from "../domain/flows/flows";
import { Initiatives } from "../domain/initiatives/initiatives";
import { Plans } from "../domain/plans/plans";
import { TagCounters } from "../domain/spend/tag-counters";
import { getStatus } from "../operations/status";
import { sendTestAlert } from "../operations/test-alert";
import { createReporting } from "../reporting/reporting";
import type { MetricsRenderer } from "./metrics";
import { createSpendComponents, type Infrastructure } from "./spend-components";

export type WorkerComponents = ReturnType<typeof createWorkerComponents>;

/**
 * The composition root. Each component declares the few dependencies that it uses, and is given the components that
 * were constructed before it. It starts nothing.
 */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type
export function createWorkerComponents(infrastructure: Infrastructure, subscribeToTicks: TickSource) {
  const spend = createSpendComponents(infrastructure);
  const { settings, clock } = spend;
  const flows = { ...spend, ...createFlows(spend) };
  const reporting = createReporting(spend);
  const tagCounters = new TagCounters({ ...spend, databaseAddress: getDatabaseAddress(settings) });
  const domain = {
    ...flows,
    ...reporting,
    initiatives: new Initiatives(flows),
    tagCounters,
    plans: new Plans({
      ...spend,
      tagCounters,
      observedPriceSource: reporting.observedPriceSource,
      get machineId() {
        return settings.machineId;
      },
    }),
    startedAt: clock.now(),
  };
  const scheduler = new Scheduler({ ...spend, subscribeToTicks }, () => createJobs(domain));

  const jobRunCounts = new Map<string, { ok: number; failed: number }>();
  scheduler.onRun.subscribe((name, outcome) => {
    const counts = jobRunCounts.get(name) ?? { ok: 0, failed: 0 };
    counts[outcome]++;
    jobRunCounts.set(name, counts);
  });
  let metricsRenderer: Promise<MetricsRenderer> | undefined;
  const loadMetrics = async (): Promise<MetricsRenderer> =>
    (await import("./metrics")).createMetricsRenderer({ ...domain, scheduler, jobRunCounts });

  return {
    ...domain,
    scheduler,
    getStatus: (query?: StatusQuery) =>
      getStatus(
        {
          ...domain,
          getFlowOverview: () => flows.flowReader.getOverview(),
          listJobRuns: () => scheduler.listRuns(),
        },
        query,
      ),
    sendTestAlert: () => sendTestAlert(spend),
    getTelegramStatus: () => getTelegramStatus({ ...spend, telegramSettings: settings.telegram }),
    startTelegramPairing: () => startTelegramPairing({ ...spend, telegramSettings: settings.telegram }),
    renderMetrics: async () => (await (metricsRenderer ??= loadMetrics()))(),
  };
}
