import type { DoorHealthReport } from "../../contracts/status";
import { type Clock, MINUTE_MS } from "../../lib/clock";
import type { Logger } from "../../lib/logger";
import type { ConditionAlerts } from "../alerts/condition-alerts";
import type { CircuitBreakers } from "./circuit-breakers";

/** The result of one request to a door. */
export interface DoorResult {
  /** Undefined if no response arrived. */
  httpStatus: number | undefined;
  /** Why there was no complete response, as the end of a sentence about the door. */
  failure: string | undefined;
  /** Whether the provider rejected the key, which some do with status 400. */
  isKeyRejected: boolean;
  durationMs: number;
}

/** Counted since the worker started. */
export interface DoorTotals {
  okCount: number;
  errorCount: number;
  durationMs: number;
}

interface DoorHistory {
  samples: { at: number; isError: boolean; durationMs: number }[];
  nextSampleIndex: number;
  consecutiveErrorCount: number;
  /** On the monotonic clock. */
  lastErrorAt: number;
  problem: string | null;
  totals: DoorTotals;
}

export interface DoorHealthDependencies {
  clock: Clock;
  log: Logger;
  conditionAlerts: ConditionAlerts;
  circuitBreakers: CircuitBreakers;
}

const SAMPLE_COUNT = 200;
const SAMPLE_WINDOW_MS = 15 * MINUTE_MS;
const FAILING_THRESHOLD = 3;
// A few rate-limit errors in a row are normal for parallel callers.
const RATE_LIMIT_THRESHOLD = 10;

/** Statuses that the provider or the key causes, rather than the request. */
const isDoorErrorStatus = (status: number): boolean => status >= 500 || [401, 402, 403, 408, 429].includes(status);

/** Tracks each door's recent errors and latency, and raises an alert when it starts and stops failing. */
export class DoorHealth {
  private readonly histories = new Map<string, DoorHistory>();

  constructor(private readonly dependencies: DoorHealthDependencies) {}

  recordResult(door: string, result: DoorResult): void {
    const { clock, log, conditionAlerts, circuitBreakers } = this.dependencies;
    const { httpStatus = null, failure, isKeyRejected, durationMs } = result;
    const now = clock.monotonicNow();
    const isError = failure !== undefined || isKeyRejected || (httpStatus !== null && isDoorErrorStatus(httpStatus));
    const history = this.getHistory(door);
    history.samples[history.nextSampleIndex] = { at: now, isError, durationMs };
    history.nextSampleIndex = (history.nextSampleIndex + 1) % SAMPLE_COUNT;
    history.totals[isError ? "errorCount" : "okCount"]++;
    history.totals.durationMs += durationMs;

    const key = `door ${door}`;
    if (!isError) {
      // A rejected request, such as a 400, shows nothing about the door.
      if (httpStatus === null || httpStatus >= 400) return;
      // A long call that started before the outage does not show that it has ended.
      if (history.problem !== null && now - durationMs < history.lastErrorAt) return;
      history.consecutiveErrorCount = 0;
      history.problem = null;
      return conditionAlerts.resolve(key, { kind: "door-recovered", fields: { door } });
    }

    history.lastErrorAt = now;
    const errorCount = ++history.consecutiveErrorCount;
    const paused = circuitBreakers.isOpen(door);
    if (!paused && errorCount < (httpStatus === 429 ? RATE_LIMIT_THRESHOLD : FAILING_THRESHOLD)) return;
    const wasFailing = history.problem !== null;
    history.problem = failure ?? `answered with status ${httpStatus}`;
    if (!wasFailing) log.warn(`Door ${door} failed ${errorCount} calls in a row. It last ${history.problem}.`);
    const fields = { door, errorCount, httpStatus, failure: failure ?? null, keyRejected: isKeyRejected, paused };
    conditionAlerts.raise(key, { kind: "door-failing", fields });
  }

  getReport(door: string): DoorHealthReport {
    const { clock, circuitBreakers } = this.dependencies;
    const { samples, problem } = this.getHistory(door);
    const recentSamples = samples.filter(({ at }) => clock.monotonicNow() - at < SAMPLE_WINDOW_MS);
    const durations = recentSamples.map(({ durationMs }) => durationMs).sort((first, second) => first - second);
    const errorCount = recentSamples.filter(({ isError }) => isError).length;
    return {
      state: circuitBreakers.isOpen(door) ? "unavailable" : problem === null ? "ok" : "failing",
      callCount: recentSamples.length,
      errorRate: errorCount / Math.max(1, recentSamples.length),
      medianDurationMs: durations[Math.floor(durations.length / 2)] ?? null,
      problem,
    };
  }

  getTotals(door: string): Readonly<DoorTotals> {
    return this.getHistory(door).totals;
  }

  private getHistory(door: string): DoorHistory {
    let history = this.histories.get(door);
    if (!history) {
      history = {
        samples: [],
        nextSampleIndex: 0,
        consecutiveErrorCount: 0,
        lastErrorAt: -Infinity,
        problem: null,
        totals: { okCount: 0, errorCount: 0, durationMs: 0 },
      };
      this.histories.set(door, history);
    }
    return history;
  }
}
