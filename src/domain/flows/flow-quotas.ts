import type { Settings } from "../../config/settings";
import { SharedRateLimiter } from "../../db/shared-rate-limiter";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, MINUTE_MS, SECOND_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import type { FlowStore } from "./flow-store";

type QuotaCode = keyof FlowQuotas["rejectionCounts"];

const MEGABYTE = 1024 * 1024;
const STORAGE_WARNING_RATIO = 0.8;
// Live flows may pass the quota by this much, so that they can finish their work.
const LIVE_FLOW_STORAGE_RATIO = 1.1;

const getStorageAlertKey = (level: "warning" | "full", controllerId: string): string =>
  `flow-storage ${level} ${controllerId}`;

export interface FlowQuotasDependencies {
  store: Store;
  clock: Clock;
  flowStore: FlowStore;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
}

/** Enforces `flows.rateLimits` over all workers. A rolled-back operation consumes no quota. */
export class FlowQuotas {
  readonly rejectionCounts = { rate_limit: 0, max_active: 0, rate_limited: 0, max_storage: 0 };

  private readonly createLimiter: SharedRateLimiter;
  private readonly pingLimiter: SharedRateLimiter;

  constructor(
    private readonly dependencies: FlowQuotasDependencies,
    private readonly rateLimits: Settings["flows"]["rateLimits"],
  ) {
    const { store, clock } = dependencies;
    this.createLimiter = new SharedRateLimiter(store, clock, {
      name: "flow-creates",
      windowMs: SECOND_MS,
      getLimit: () => rateLimits.createPerSecPerController,
    });
    this.pingLimiter = new SharedRateLimiter(store, clock, {
      name: "flow:pings",
      windowMs: MINUTE_MS,
      getLimit: () => rateLimits.pingPerMinPerFlow,
    });
  }

  /** Throws `quota_exceeded` if `controllerId` has too many live flows, is at its storage quota, or creates them too quickly. */
  admitCreate(transaction: Transaction, controllerId: string): void {
    const { createLimiter, rateLimits } = this;
    const maxLiveFlows = rateLimits.maxActivePerController;
    this.assertStorageBelow(controllerId, 1);
    if (maxLiveFlows !== Infinity && this.dependencies.flowStore.countLive(controllerId) >= maxLiveFlows) {
      throw this.recordRejection(
        "max_active",
        `${controllerId} is at its limit of ${maxLiveFlows} live flows. End one, or raise flows.rateLimits.maxActivePerController.`,
      );
    }
    const retryAfterMs = createLimiter.tryConsume(transaction, controllerId);
    this.assertNoDelay(
      retryAfterMs,
      "rate_limit",
      rateLimits.createPerSecPerController,
      "creates per second per controller",
    );
  }

  /** Adds what `admitPing` reads to the next load. */
  prefetchPings(flowId: string): void {
    this.pingLimiter.prefetch(flowId);
  }

  /** Throws `quota_exceeded` if the flow sends heartbeats too quickly. */
  admitPing(transaction: Transaction, flowId: string): void {
    const retryAfterMs = this.pingLimiter.tryConsume(transaction, flowId);
    this.assertNoDelay(retryAfterMs, "rate_limited", this.rateLimits.pingPerMinPerFlow, "pings per minute per flow");
  }

  /** For a flow that has ended. */
  deletePings(transaction: Transaction, flowId: string): void {
    this.pingLimiter.deleteKey(transaction, flowId);
  }

  /** Throws `quota_exceeded` for a change that a live flow could repeat, and so grow its history without limit. */
  admitRepeatableChange(controllerId: string): void {
    this.assertStorageBelow(controllerId, LIVE_FLOW_STORAGE_RATIO);
  }

  /** Raises one alert at `STORAGE_WARNING_RATIO` of the quota and one at the quota, for each value of the quota. */
  reportStorageUsage(transaction: Transaction, controllerId: string): void {
    const { outbox, alertDeduplicator } = this.dependencies;
    const limitMb = this.rateLimits.maxStorageMbPerController;
    const usedMb = this.getUsedMb(controllerId);
    if (usedMb < STORAGE_WARNING_RATIO * limitMb) return;
    const key = getStorageAlertKey(usedMb < limitMb ? "warning" : "full", controllerId);
    if (!alertDeduplicator.claim(transaction, key, String(limitMb))) return;
    const fields = { controllerId, usedMb: Math.floor(usedMb * 10) / 10, limitMb };
    outbox.raise(transaction, { kind: "flow-storage", fields });
  }

  /** Lets each alert of `reportStorageUsage` be raised again, if the usage has fallen below its level. */
  resetStorageAlerts(transaction: Transaction, controllerId: string): void {
    const { alertDeduplicator } = this.dependencies;
    const usedRatio = this.getUsedMb(controllerId) / this.rateLimits.maxStorageMbPerController;
    if (usedRatio < 1) alertDeduplicator.reset(transaction, getStorageAlertKey("full", controllerId));
    if (usedRatio < STORAGE_WARNING_RATIO)
      alertDeduplicator.reset(transaction, getStorageAlertKey("warning", controllerId));
  }

  private getUsedMb(controllerId: string): number {
    return this.dependencies.flowStore.storageMeter.getUsedBytes(controllerId) / MEGABYTE;
  }

  private assertStorageBelow(controllerId: string, quotaRatio: number): void {
    const limitMb = this.rateLimits.maxStorageMbPerController;
    if (this.getUsedMb(controllerId) < quotaRatio * limitMb) return;
    throw this.recordRejection(
      "max_storage",
      `The flows of ${controllerId} are at their storage quota of ${limitMb} MB. Run \`purser flows prune\`, or raise flows.rateLimits.maxStorageMbPerController.`,
    );
  }

  private assertNoDelay(retryAfterMs: number, code: QuotaCode, limit: number, rateUnit: string): void {
    if (retryAfterMs > 0)
      throw this.recordRejection(code, `The limit is ${limit} ${rateUnit}. Retry in ${retryAfterMs} ms.`, retryAfterMs);
  }

  /** Counts the rejection, and returns the error to throw. */
  private recordRejection(code: QuotaCode, message: string, retryAfterMs?: number): PurserError {
    this.rejectionCounts[code]++;
    return new PurserError("quota_exceeded", message, { code, retryAfterMs });
  }
}
