import { getAlertQueue } from "../../src/domain/alerts/alert";
import { PIN } from "../support/api";
import { createFakeClock } from "../support/clock";
import { startFakeTelegram } from "../support/fake-telegram";
import { waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";

/**
 * Starts a worker whose bot uses a fake Telegram. `beforeStart` runs before the worker starts, and may return
 * environment variables for it. Without it, the alert of the fixture's own plan has been delivered on return.
 */
export async function startChat({ beforeStart = undefined, env = {}, paired = true, ...options } = {}) {
  const clock = createFakeClock();
  const telegram = await startFakeTelegram({ clock });
  const extraEnv = beforeStart?.(telegram);
  const purser = await startPurser({
    ...options,
    clock,
    env: { ...(paired ? telegram.env : telegram.botEnv), ...extraEnv, ...env },
  });

  /** Queues rendered alerts in one transaction, and wakes the dispatcher. A string is a non-urgent alert's text. */
  function queueAlerts(...alerts) {
    const { store, outbox } = purser.worker;
    return store.write((transaction) => {
      for (const alert of alerts) {
        const renderedAlert = { kind: "example", urgent: false, ...(alert.text ? alert : { text: alert }) };
        const { priority: lane, agent } = getAlertQueue(renderedAlert);
        const id = transaction.allocateId("alerts");
        transaction.put("alerts", { id, raisedAt: clock.now(), lane, agent, json: JSON.stringify(renderedAlert) });
        transaction.afterCommit(() => outbox.onRaised.emit(renderedAlert));
      }
    });
  }

  const waitForEmptyOutbox = (stepMs?) =>
    telegram.waitUntil(async () => (await purser.worker.outbox.countPending()) === 0, stepMs);

  /** Resets the recorded messages and the rate limit, queues `alerts`, and lets `messageCount` send within a minute. */
  async function createBacklog(alerts, messageCount) {
    await waitForEmptyOutbox();
    clock.advance({ minutes: 1 });
    telegram.messages.length = telegram.calls.length = 0;
    await queueAlerts(...alerts);
    for (let count = 1; count <= messageCount; count++) {
      await waitUntil(() => telegram.messages.length >= count);
      clock.advance({ seconds: 1 });
    }
  }

  /** Enters `pin`, and resolves with the text of the keypad's message after it has been edited. */
  async function submitPin(keypad, pin = PIN) {
    const { editCount } = keypad;
    telegram.enterPin(keypad, pin);
    await telegram.waitUntil(() => keypad.editCount > editCount);
    return keypad.text;
  }

  if (paired && !beforeStart) await waitForEmptyOutbox();

  const isFrozen = async (scope = "all") => (await purser.getBudget(scope)).frozen;
  return { clock, telegram, purser, queueAlerts, waitForEmptyOutbox, createBacklog, submitPin, isFrozen };
}

export const hasKeypad = ({ buttons }) => buttons.some(({ text }) => text === "OK");
export const getButtonLabels = ({ buttons }) => buttons.map(({ text }) => text);
