import { parseExpression } from "cron-parser";
import { listSecrets, type Settings } from "../src/config/settings";
import type { JobName } from "../src/config/settings-schema";
import type { LeaseState } from "../src/db/lease-state";
import { isWriteUnavailableError, type Store } from "../src/db/store";
import type { Transaction } from "../src/db/transaction";
import type { AlertDeduplicator } from "../src/domain/alerts/alert-deduplicator";
import type { Outbox } from "../src/domain/alerts/outbox";
import type { BudgetWindows } from "../src/domain/spend/budget-windows";
import { type Cancel, type Clock, MINUTE_MS, SECOND_MS } from "../src/lib/clock";
import { getErrorMessage } from "../src/lib/errors";
import { type Logger, redactSecrets } from "../src/lib/logger";
import { TypedEvent } from "../src/lib/typed-event";
import type { Job, JobResult } from "./job";
import { findJobRun, type JobRun, listJobRuns, saveJobRun } from "./job-run-repository";
import type { TickSource } from "./ticks";

export type { JobRun };

export interface SchedulerDependencies {
  store: Store;
  clock: Clock;
  log: Logger;
  settings: Settings;
  lease: LeaseState;
  windows: BudgetWindows;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  subscribeToTicks: TickSource;
}

interface ScheduledJob {
  job: Job;
  state: JobRun;
  /** The earliest requested time for a run outside the schedule, or `Infinity`. */
  requestedRunAt: number;
  activeRun?: Promise<void>;
  cancelTimer?: Cancel;
}

const FAILURES_BEFORE_ALERT = 3;
// Matches a cron expression that restricts only the second and the minute.
const INTERVAL_EXPRESSION = /^(\S+\s+){1,2}\*\s+\*\s+\*\s+\*$/;

async function waitUntilIdle(scheduledJobs: ScheduledJob[]): Promise<void> {
  while (scheduledJobs.some(({ activeRun }) => activeRun))
    await Promise.all(scheduledJobs.map(({ activeRun }) => activeRun));
}

/**
 * Runs jobs on the lease holder, with at most one active run per job. A tick only triggers `runDueJobs`. Due times
 * are stored in `job_runs.due_at`.
 */
export class Scheduler {
  readonly onRun = new TypedEvent<[name: JobName, outcome: "ok" | "failed"]>();

  private scheduledJobs: ScheduledJob[] = [];
  private subscriptions: Cancel[] = [];
  private abortController = new AbortController();
  private lastTickAt = 0;

  constructor(
    private readonly dependencies: SchedulerDependencies,
    /** Called at each start, because the settings decide which jobs exist. */
    private readonly createJobs: () => readonly Job[],
  ) {}

  /** A follower runs no job, so it returns the state that the lease holder has stored. */
  listRuns(): JobRun[] {
    const { store, lease } = this.dependencies;
    if (lease.role === "follower") return listJobRuns(store);
    return this.scheduledJobs.map(({ state }) => ({ ...state }));
  }

  start(): void {
    this.abortController = new AbortController();
    this.scheduledJobs = this.createJobs().map((job) => this.loadJob(job));
    this.subscriptions = [
      this.dependencies.subscribeToTicks(() => void this.runDueJobs()),
      ...this.scheduledJobs.flatMap(
        (scheduled) => scheduled.job.registerTriggers?.((at) => this.requestRun(scheduled, at)) ?? [],
      ),
    ];
    // Forces the first tick to recalculate due times, because the clock may have been set back during downtime.
    this.lastTickAt = Infinity;
    void this.runDueJobs();
  }

  async stop(): Promise<void> {
    this.abortController.abort();
    for (const unsubscribe of this.subscriptions.splice(0)) unsubscribe();
    for (const { cancelTimer } of this.scheduledJobs) cancelTimer?.();
    await waitUntilIdle(this.scheduledJobs);
  }

  /** Starts every due job, and resolves when no job is running. */
  async runDueJobs(): Promise<void> {
    const now = this.dependencies.clock.now();
    const wasClockSetBack = now < this.lastTickAt;
    this.lastTickAt = now;
    for (const scheduled of this.scheduledJobs) {
      const { job, state } = scheduled;
      const schedule = this.formatSchedule(job);
      if (wasClockSetBack || schedule !== state.schedule) {
        state.schedule = schedule;
        state.dueAt = Math.min(state.dueAt, this.calculateNextDueAt(job));
      }
      this.startIfDue(scheduled);
    }
    await waitUntilIdle(this.scheduledJobs);
  }

  /** Runs the job `name` even if it is not due, after its active run ends. */
  async runNow(name: JobName): Promise<void> {
    const matches = this.scheduledJobs.filter(({ job }) => job.name === name);
    for (const scheduled of matches) {
      scheduled.requestedRunAt = -Infinity;
      this.startIfDue(scheduled);
    }
    await waitUntilIdle(matches);
  }

  private getCronExpression(job: Job): string {
    return this.dependencies.settings.jobs[job.name] ?? job.defaultSchedule;
  }

  private formatSchedule(job: Job): string {
    return `${this.getCronExpression(job)} ${this.dependencies.windows.timeZone}`;
  }

  private calculateNextDueAt(job: Job): number {
    const { clock, windows } = this.dependencies;
    const expression = this.getCronExpression(job);
    // An interval is evaluated in UTC, so that a daylight saving transition skips no run.
    const timeZone = INTERVAL_EXPRESSION.test(expression) ? "UTC" : windows.timeZone;
    return parseExpression(expression, { currentDate: new Date(clock.now()), tz: timeZone })
      .next()
      .getTime();
  }

  private loadJob(job: Job): ScheduledJob {
    const { store } = this.dependencies;
    const storedState = findJobRun(store, job.name);
    const state = storedState ?? {
      name: job.name,
      schedule: this.formatSchedule(job),
      dueAt: this.calculateNextDueAt(job),
      lastRunAt: null,
      lastError: null,
      failuresInARow: 0,
    };
    // Saving `dueAt` before the first run lets that run be caught up after downtime.
    if (!storedState) void store.tryWriteAsLeaseHolder((transaction) => saveJobRun(transaction, state));
    return { job, state: { ...state }, requestedRunAt: job.runsAtStart ? -Infinity : Infinity };
  }

  private requestRun(scheduled: ScheduledJob, at: number): void {
    if (at >= scheduled.requestedRunAt || this.abortController.signal.aborted) return;
    scheduled.requestedRunAt = at;
    this.startIfDue(scheduled);
  }

  private startIfDue(scheduled: ScheduledJob): void {
    if (scheduled.activeRun || this.abortController.signal.aborted) return;
    const { clock } = this.dependencies;
    const { job, state } = scheduled;
    scheduled.cancelTimer?.();
    const now = clock.now();
    if (now < Math.min(state.dueAt, scheduled.requestedRunAt)) {
      // Ticks have a resolution of one second, so an imminent requested run gets its own timer.
      const delayMs = scheduled.requestedRunAt - now;
      if (delayMs < MINUTE_MS) scheduled.cancelTimer = clock.setTimer(delayMs, () => this.startIfDue(scheduled));
      return;
    }
    scheduled.requestedRunAt = Infinity;
    if (now >= state.dueAt) state.dueAt = this.calculateNextDueAt(job);
    scheduled.activeRun = this.runJob(scheduled).finally(() => {
      scheduled.activeRun = undefined;
      this.startIfDue(scheduled);
    });
  }

  private async runJob(scheduled: ScheduledJob): Promise<void> {
    const { clock, store, lease, log, settings } = this.dependencies;
    const { job, state } = scheduled;
    const { signal } = this.abortController;
    const startedAt = clock.now();
    try {
      // An empty write checks the lease epoch, in case another process took the lease while this one was stalled.
      // The `await` is unconditional, so that `activeRun` is assigned before the job can call `requestRun`.
      await (lease.isConfirmed ? undefined : store.writeAsLeaseHolder(() => {}));
      if (store.isShared) await store.synchronize();
      let result: JobResult | void;
      do result = await job.run(signal);
      while (result?.hasMore && !signal.aborted);
      scheduled.requestedRunAt = Math.min(scheduled.requestedRunAt, result?.runAgainAt ?? Infinity);
      state.lastError = null;
      state.failuresInARow = 0;
    } catch (error) {
      if (signal.aborted) return;
      // The storage monitor reports an outage of PostgreSQL, and a due wake must not wait for a backoff after it.
      if (store.isShared && isWriteUnavailableError(error)) return this.requestRun(scheduled, clock.now() + SECOND_MS);
      log.error({ err: error }, `The job ${job.name} failed`);
      state.lastError = redactSecrets(getErrorMessage(error), listSecrets(settings));
      state.failuresInARow += 1;
      const backoffMs = MINUTE_MS * 2 ** (state.failuresInARow - 1);
      state.dueAt = Math.min(state.dueAt, clock.now() + backoffMs);
    }
    state.lastRunAt = startedAt;
    if (signal.aborted) return;
    this.onRun.emit(job.name, state.lastError === null ? "ok" : "failed");
    // If this write fails, the run is repeated after a restart, which is safe because jobs are idempotent.
    await store.tryWriteAsLeaseHolder((transaction) => this.recordRun(transaction, state));
  }

  private recordRun(transaction: Transaction, state: JobRun): void {
    const { alertDeduplicator, outbox } = this.dependencies;
    const { name: job, lastError: error, failuresInARow: failureCount } = state;
    const alertKey = `job ${job}`;
    saveJobRun(transaction, state);
    if (error === null) {
      if (alertDeduplicator.reset(transaction, alertKey))
        outbox.raise(transaction, { kind: "job-recovered", fields: { job } });
    } else if (failureCount >= FAILURES_BEFORE_ALERT && alertDeduplicator.claim(transaction, alertKey)) {
      outbox.raise(transaction, { kind: "job-failed", fields: { job, failureCount, error } });
    }
  }
}
