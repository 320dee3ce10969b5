import { waitUntil } from "../../support/helpers";
import { startPurser } from "../../support/purser";

/** `job-recovered` has a single free-text field, so tests use it to put arbitrary text in an alert. */
export const buildAlert = (job) => ({ kind: "job-recovered", fields: { job } }) as const;

export async function startWithWebhooks(webhooks, options = {}) {
  const purser = await startPurser({ bare: true, settings: { alerts: { webhooks } }, ...options });
  return Object.assign(purser, {
    raiseAlerts: (alerts) =>
      purser.worker.store.write((transaction) => {
        for (const alert of alerts) purser.worker.outbox.raise(transaction, alert);
      }),
    advanceClockUntil: (condition, stepMs) =>
      waitUntil(async () => (await condition()) || void purser.clock.advance(stepMs)),
    isOutboxEmpty: async () => (await purser.worker.outbox.countPending()) === 0,
  });
}
