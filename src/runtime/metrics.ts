import { setImmediate } from "node:timers/promises";
import { Counter, Gauge, Registry } from "prom-client";
import type { Scheduler } from "../../jobs/scheduler";
import type { BudgetView } from "../contracts/budgets";
import type { DoorHealthReport } from "../contracts/status";
import type { FlowComponents } from "../domain/flows/flows";
import { FLOW_TIMERS } from "../domain/flows/flow-timers";
import { buildBudgetViews } from "../domain/spend/views";
import { SECOND_MS } from "../lib/clock";
import { iterateWithYield } from "../lib/iterate-with-yield";
import type { SpendComponents } from "./spend-components";

const STATES_BY_TIMER: Record<string, string> = { deadline: "external-call", woken: "running" };

type Sample = [value: number, ...labelValues: string[]];

type MetricsDependencies = Pick<
  SpendComponents,
  "store" | "health" | "outbox" | "ledger" | "scopes" | "budgets" | "freezes" | "windows" | "doors" | "doorHealth"
> &
  Pick<FlowComponents, "flowStore" | "flowEventLog" | "flowQuotas"> & {
    scheduler: Scheduler;
    /** The runs of each job since the worker started, by outcome. */
    jobRunCounts: ReadonlyMap<string, { ok: number; failed: number }>;
  };

export type MetricsRenderer = () => Promise<{ contentType: string; text: string }>;

/** Every value is read when it is scraped, so metrics add no work to an admission. */
export function createMetricsRenderer(dependencies: MetricsDependencies): MetricsRenderer {
  const { store, ledger, scopes, outbox, scheduler, health, jobRunCounts, doors, doorHealth } = dependencies;
  const { flowStore, flowEventLog, flowQuotas } = dependencies;
  const registry = new Registry();
  const define =
    (Kind: typeof Counter<string> | typeof Gauge<string>) =>
    (name: string, help: string, labelNames: string[], read: () => Sample[] | Promise<Sample[]>): void => {
      const collect = async (): Promise<void> => {
        const samples = await read();
        metric.reset();
        for (const [value, ...labelValues] of samples) metric.labels(...labelValues).inc(value);
      };
      const metric: Counter | Gauge = new Kind({ name, help, labelNames, registers: [registry], collect });
    };
  const [counter, gauge] = [define(Counter), define(Gauge)];
  let budgetViews: BudgetView[] = [];
  const perWindow = (field: "committedUsd" | "capUsd") => (): Sample[] =>
    budgetViews.flatMap(({ scope, windows }) =>
      Object.entries(windows).flatMap(([name, { [field]: usd, untracked }]): Sample[] =>
        usd === null || (field === "committedUsd" && untracked) ? [] : [[usd, scope, name]],
      ),
    );

  gauge("purser_healthy", "1 while health is ok", [], () => [[Number(health.status === "ok")]]);
  gauge("purser_spend_committed_usd", "Booked spend plus open holds", ["scope", "window"], perWindow("committedUsd"));
  gauge("purser_spend_cap_usd", "Each cap, with any top-up", ["scope", "window"], perWindow("capUsd"));
  gauge("purser_spend_held_usd", "Open holds", ["scope"], () =>
    budgetViews.map(({ heldUsd, scope }) => [heldUsd, scope]),
  );
  gauge("purser_frozen", "1 while frozen", ["scope"], () =>
    budgetViews.map(({ frozen, scope }) => [Number(frozen), scope]),
  );
  gauge("purser_open_holds", "Calls that are admitted and not yet booked", [], () => [[ledger.openHoldCount]]);
  gauge("purser_outbox_depth", "Alerts that are not yet delivered", [], async () => [[await outbox.countPending()]]);
  counter("purser_commits_total", "Transactions committed", [], () => [[store.commitCount]]);

  const listLiveDoors = (): string[] => doors.list().flatMap(({ name, live }) => (live ? [name] : []));
  const doorGauge = (name: string, help: string, readValue: (report: DoorHealthReport) => number | null): void =>
    gauge(name, help, ["door"], () =>
      listLiveDoors().flatMap((door): Sample[] => {
        const value = readValue(doorHealth.getReport(door));
        return value === null ? [] : [[value, door]];
      }),
    );
  doorGauge("purser_door_healthy", "1 unless the door is failing or paused", ({ state }) => Number(state === "ok"));
  doorGauge("purser_door_paused", "1 while the circuit breaker is open", ({ state }) =>
    Number(state === "unavailable"),
  );
  doorGauge("purser_door_error_ratio", "The share of recent calls that failed", ({ errorRate }) => errorRate);
  doorGauge("purser_door_median_duration_seconds", "The median duration of recent calls", ({ medianDurationMs }) =>
    medianDurationMs === null ? null : medianDurationMs / SECOND_MS,
  );
  counter("purser_door_calls_total", "Calls sent to each door", ["door", "outcome"], () =>
    listLiveDoors().flatMap((door): Sample[] => {
      const { okCount, errorCount } = doorHealth.getTotals(door);
      return [
        [okCount, door, "ok"],
        [errorCount, door, "error"],
      ];
    }),
  );
  counter("purser_door_duration_seconds_total", "The total duration of those calls", ["door"], () =>
    listLiveDoors().map((door) => [doorHealth.getTotals(door).durationMs / SECOND_MS, door]),
  );

  counter("purser_job_runs_total", "Runs of each job", ["job_name", "outcome"], () =>
    scheduler
      .listRuns()
      .flatMap(({ name }) =>
        (["ok", "failed"] as const).map((outcome): Sample => [jobRunCounts.get(name)?.[outcome] ?? 0, name, outcome]),
      ),
  );
  gauge("purser_job_last_run_timestamp_seconds", "When each job last ran", ["job_name"], () =>
    scheduler
      .listRuns()
      .flatMap(({ name, lastRunAt }): Sample[] => (lastRunAt === null ? [] : [[lastRunAt / SECOND_MS, name]])),
  );

  // Samples that share labels are added up, which counts a wait with a deadline as the external-call that it is.
  gauge("taskflow_live_flows", "Live flows, without initiatives", ["state"], () =>
    FLOW_TIMERS.map((timer) => [flowStore.countByTimer(timer), STATES_BY_TIMER[timer] ?? timer]),
  );
  gauge("taskflow_long_polls", "Open long polls of the audit feed", [], () => [[flowEventLog.pollCount]]);
  gauge("taskflow_cache_entries", "Flows in the read cache", [], () => [[flowStore.cachedCount]]);
  counter("taskflow_cache_evictions_total", "Flows pushed out of the read cache", [], () => [
    [flowStore.evictionCount],
  ]);
  counter("taskflow_quota_rejections_total", "Requests that a quota turned away", ["code"], () =>
    Object.entries(flowQuotas.rejectionCounts).map(([code, count]) => [count, code]),
  );

  gauge("process_resident_memory_bytes", "Resident memory", [], () => [[process.memoryUsage.rss()]]);

  // `registry.metrics` would render all of them at once, which blocks the event loop if there are many scopes.
  return async () => {
    // The first call follows the loading of prom-client.
    await setImmediate();
    budgetViews = await store.read(() => buildBudgetViews(dependencies, scopes.listActive()));
    const sections: string[] = [];
    for await (const { name } of iterateWithYield(registry.getMetricsAsArray()))
      sections.push(await registry.getSingleMetricAsString(name));
    return { contentType: registry.contentType, text: `${sections.join("\n\n")}\n` };
  };
}
