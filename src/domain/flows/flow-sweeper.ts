import { Duration } from "luxon";
import type { Settings } from "../../config/settings";
import type { Store } from "../../db/store";
import { type Clock, MINUTE_MS } from "../../lib/clock";
import type { Outbox } from "../alerts/outbox";
import { createLostAlerts } from "./flow-alerts";
import type { FlowStateMachine } from "./flow-state-machine";
import type { DueBatch, FlowStore } from "./flow-store";
import type { FlowTimer } from "./flow-timers";

// A larger change in the offset between the wall clock and the monotonic clock is a jump, not drift.
const MAX_CLOCK_DRIFT_MS = MINUTE_MS;

type TimeoutRule = [
  timer: FlowTimer,
  thresholdName: keyof Settings["flows"]["thresholds"],
  formatReason: (duration: string) => string,
];

const TIMEOUT_RULES: TimeoutRule[] = [
  ["queued", "queuedLostMs", (duration) => `It was not started within ${duration}.`],
  ["running", "runningLostMs", (duration) => `Its controller sent no heartbeat for ${duration}.`],
  ["woken", "queuedLostMs", (duration) => `Its controller did not return within ${duration} after it was woken.`],
  ["human-review", "humanReviewLostMs", (duration) => `Its review was not answered within ${duration}.`],
  ["reply", "replyLostMs", (duration) => `No reply was received within ${duration}.`],
  ["external-call", "externalCallLostMs", (duration) => `No callback was received within ${duration}.`],
  ["deadline", "externalCallGraceMs", (duration) => `No callback was received within ${duration} after its deadline.`],
  [
    "cross-agent-callback",
    "crossAgentCallbackLostMs",
    (duration) => `The other agent did not call back within ${duration}.`,
  ],
];

/** Such as "1 day, 6 hours". */
function formatDuration(durationMs: number): string {
  const duration = Duration.fromMillis(durationMs, { locale: "en" }).shiftTo("days", "hours", "minutes", "seconds");
  const nonZeroUnits = Object.entries(duration.toObject()).filter(([, amount]) => amount !== 0);
  return Duration.fromObject(Object.fromEntries(nonZeroUnits), { locale: "en" }).toHuman();
}

export interface FlowSweeperDependencies {
  settings: Pick<Settings, "flows">;
  store: Store;
  clock: Clock;
  outbox: Outbox;
  flowStore: FlowStore;
  flowStateMachine: FlowStateMachine;
}

/** Marks a flow as lost when it exceeds the timeout of its state. */
export class FlowSweeper {
  private clockOffsetMs = 0;
  private gracePeriodEndsAt = 0;

  constructor(private readonly dependencies: FlowSweeperDependencies) {}

  /** Suspends sweeping for `flows.sweepGraceMs`, because missed heartbeats may be due to this worker's downtime. */
  startGracePeriod(): void {
    const { clock, settings } = this.dependencies;
    this.gracePeriodEndsAt = clock.monotonicNow() + settings.flows.sweepGraceMs;
    this.clockOffsetMs = clock.now() - clock.monotonicNow();
  }

  /** Restarts the grace period first if the wall clock has jumped since the last call. */
  getRemainingGraceMs(): number {
    const { clock } = this.dependencies;
    const offsetMs = clock.now() - clock.monotonicNow();
    if (Math.abs(offsetMs - this.clockOffsetMs) > MAX_CLOCK_DRIFT_MS) this.startGracePeriod();
    this.clockOffsetMs = offsetMs;
    return Math.max(0, this.gracePeriodEndsAt - clock.monotonicNow());
  }

  /** Marks one batch of at most `limit` flows, and resolves with its size. 0 means that no flow is overdue. */
  async markLost({ limit }: { limit: number }): Promise<number> {
    const { store, outbox, flowStore, flowStateMachine } = this.dependencies;
    for (let overdue; (overdue = await this.findOverdueBatch(limit)); ) {
      const { batch, failureReason } = overdue;
      const lostCount = await store.writeAsLeaseHolder((transaction) => {
        // Checked again, because a heartbeat or a clock jump may have preceded this operation.
        const flows = this.getRemainingGraceMs() > 0 ? [] : flowStore.listStillDue(batch);
        for (const flow of flows) flowStateMachine.applyTransition(transaction, "mark-lost", flow, { failureReason });
        for (const alert of createLostAlerts(flows, failureReason)) outbox.raise(transaction, alert);
        return flows.length;
      });
      if (lostCount > 0) return lostCount;
    }
    return 0;
  }

  private async findOverdueBatch(limit: number): Promise<{ batch: DueBatch; failureReason: string } | undefined> {
    const { clock, settings, flowStore } = this.dependencies;
    if (this.getRemainingGraceMs() > 0) return undefined;
    for (const [timer, thresholdName, formatReason] of TIMEOUT_RULES) {
      const timeoutMs = settings.flows.thresholds[thresholdName];
      const batch = await flowStore.findDueBatch(timer, Math.max(0, clock.now() - timeoutMs), limit);
      if (batch) return { batch, failureReason: formatReason(formatDuration(timeoutMs)) };
    }
    return undefined;
  }
}
