import type { Alert } from "../../contracts/alerts";
import { INITIATIVE_TRACKER } from "../../contracts/common";
import { SharedRateLimiter } from "../../db/shared-rate-limiter";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, MINUTE_MS } from "../../lib/clock";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import type { BudgetWindows } from "../spend/budget-windows";
import { createEndedAlert, createReviewAlert, createWaitingAlert } from "./flow-alerts";
import type { FlowStateMachine } from "./flow-state-machine";

// Half of Telegram's rate limit for a bot in a group, and twice the default `maxActivePerController`.
const MAX_REVIEW_ALERTS = 100;
const REVIEW_WINDOW_MS = 10 * MINUTE_MS;

export interface FlowNotifierDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  windows: BudgetWindows;
  flowStateMachine: FlowStateMachine;
}

/** Raises the alerts for waits and terminal statuses, each in the transaction of its change. */
export function subscribeToFlowChanges(dependencies: FlowNotifierDependencies): void {
  const { store, clock, outbox, alertDeduplicator, windows, flowStateMachine } = dependencies;
  const reviewLimiter = new SharedRateLimiter(store, clock, {
    name: "review-alerts",
    windowMs: REVIEW_WINDOW_MS,
    getLimit: () => MAX_REVIEW_ALERTS,
  });

  // Alerts with buttons cannot be merged, so without a rate limit a looping controller would flood the chat.
  function raiseReviewAlert(transaction: Transaction, alert: Alert<"flow-review" | "flow-budget">): void {
    const { controllerId } = alert.fields;
    if (reviewLimiter.tryConsume(transaction, controllerId) === 0) {
      outbox.raise(transaction, alert);
    } else if (alertDeduplicator.claim(transaction, `flow-questions ${controllerId}`, "", REVIEW_WINDOW_MS)) {
      const fields = { controllerId, maxReviewCount: MAX_REVIEW_ALERTS, windowMs: REVIEW_WINDOW_MS };
      outbox.raise(transaction, { kind: "flow-review-flood", fields });
    }
  }

  flowStateMachine.onWait.subscribe((transaction, flow) => {
    if (flow.controllerId === INITIATIVE_TRACKER) return;
    const reviewAlert = createReviewAlert(flow);
    if (reviewAlert) return raiseReviewAlert(transaction, reviewAlert);
    const waitingAlert = createWaitingAlert(flow, windows.timeZone);
    if (waitingAlert) outbox.raise(transaction, waitingAlert);
  });
  flowStateMachine.onEnd.subscribe((transaction, flow) => {
    const endedAlert = createEndedAlert(flow);
    if (endedAlert) outbox.raise(transaction, endedAlert);
  });
}
