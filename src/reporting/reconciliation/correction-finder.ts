import pLimit from "p-limit";
import { MAX_PLAN_STEPS } from "../../contracts/plans";
import type { Correction } from "../../contracts/reconciliation";
import type { DatabaseLocation } from "../../db/open-store";
import { getDatabaseAddress } from "../../db/snapshot";
import type { Store } from "../../db/store";
import { type Calls, getReserveId } from "../../domain/spend/calls";
import { prefetchCall } from "../../domain/spend/calls-repository";
import { type Clock, DAY_MS } from "../../lib/clock";
import { maxBigInt, toNanos, toUsd } from "../../lib/money";
import type { TaskProcess, TaskRunner } from "../../lib/task-process";
import type { LookupState } from "./reconciliation-repository";
import type * as reconciliationTasks from "./reconciliation-tasks";

export interface CorrectionFinderDependencies {
  store: Store;
  clock: Clock;
  calls: Calls;
  settings: DatabaseLocation;
}

export interface LookupRequest {
  previousState: LookupState;
  doorNames: string[];
  /** Calls booked before this time are ignored. */
  since: number;
  fetchCostUsd(providerId: string): Promise<number | undefined>;
}

const MAX_LOOKUPS_PER_RUN = 100;
const LOOKUP_CONCURRENCY = 5;
const LOOKUP_RETRY_TIMEOUT_MS = 2 * DAY_MS;
// A smaller difference does not justify a PIN entry.
const MIN_DIFFERENCE_NANOS = 1_000_000n;

/** Finds calls whose booked cost differs from the cost that their provider reports. */
export class CorrectionFinder {
  private readonly runTask: TaskRunner<typeof reconciliationTasks>;

  constructor(
    private readonly dependencies: CorrectionFinderDependencies,
    taskProcess: TaskProcess,
  ) {
    this.runTask = taskProcess.createRunner("src/reporting/reconciliation/reconciliation-tasks");
  }

  /**
   * Omits calls that are already corrected, or whose booking is within `MIN_DIFFERENCE_NANOS` of `trueUsd`. Call it in
   * `store.read` or `store.write`.
   */
  listCorrections(knownCosts: LookupState["known"]): Correction[] {
    const { store, calls } = this.dependencies;
    for (const { callId } of knownCosts) prefetchCall(store, callId);
    return knownCosts.flatMap(({ callId, trueUsd }) => {
      const call = calls.findById(callId)!;
      const { kind, costNanos, estimated } = calls.listBookings(call).at(-1)!;
      const trueNanos = toNanos(trueUsd);
      if (kind === "corrected" || maxBigInt(costNanos - trueNanos, trueNanos - costNanos) < MIN_DIFFERENCE_NANOS)
        return [];
      return {
        reserveId: getReserveId(call),
        agent: call.agent,
        modelId: call.modelId,
        bookedUsd: toUsd(costNanos),
        estimated,
        trueUsd: toUsd(trueNanos),
      };
    });
  }

  /** Looks up new and pending calls. The result keeps the largest differences that fit in one plan. */
  async lookUpCosts({ previousState, doorNames, since, fetchCostUsd }: LookupRequest): Promise<LookupState> {
    const { store, clock, settings } = this.dependencies;
    const { candidates, lastBookingId } = await this.runTask("readCandidates", getDatabaseAddress(settings), {
      doors: doorNames,
      afterBookingId: previousState.afterBookingId,
      since,
      limit: MAX_LOOKUPS_PER_RUN,
    });

    const limitConcurrency = pLimit(LOOKUP_CONCURRENCY);
    const results = await Promise.all(
      [...candidates, ...previousState.pending].map((candidate) =>
        limitConcurrency(async () => ({ candidate, trueUsd: await fetchCostUsd(candidate.providerId) })),
      ),
      // After one failure, the queued lookups are not sent.
    ).finally(() => limitConcurrency.clearQueue());

    const pending: LookupState["pending"] = [];
    const knownCosts: LookupState["known"] = [];
    for (const { candidate, trueUsd } of results) {
      if (trueUsd !== undefined) knownCosts.push({ ...candidate, trueUsd });
      else if (clock.now() - candidate.bookedAt < LOOKUP_RETRY_TIMEOUT_MS) pending.push(candidate);
    }
    const recentCosts = [...knownCosts, ...previousState.known].filter(({ bookedAt }) => bookedAt >= since);
    const differences = await store.read(() => {
      for (const { callId } of recentCosts) prefetchCall(store, callId);
      return recentCosts.flatMap((call) =>
        this.listCorrections([call]).map(({ bookedUsd }) => ({
          call,
          differenceUsd: Math.abs(bookedUsd - call.trueUsd),
        })),
      );
    });
    differences.sort((a, b) => b.differenceUsd - a.differenceUsd);
    return {
      afterBookingId: lastBookingId,
      pending: pending.slice(0, MAX_LOOKUPS_PER_RUN),
      known: differences.slice(0, MAX_PLAN_STEPS).map(({ call }) => call),
    };
  }
}
