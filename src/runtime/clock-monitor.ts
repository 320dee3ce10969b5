import { TELEGRAM_API_ROOT } from "../config/environment";
import { type Cancel, HOUR_MS } from "../lib/clock";
import type { JumpGuardedClock } from "../lib/jump-guarded-clock";
import { subscribeToResponseDates } from "../lib/response-dates";
import type { SpendComponents } from "./spend-components";

type ClockMonitorDependencies = Pick<
  SpendComponents,
  "settings" | "store" | "health" | "log" | "outbox" | "alertDeduplicator" | "doors" | "windows"
>;

/** A system clock that keeps jumping raises at most one alert in this interval. */
const MIN_ALERT_INTERVAL_MS = HOUR_MS;

/** Reports a jump that `clock` ignores, and lets the `Date` header of a provider or of Telegram confirm it. */
export function watchClock(clock: JumpGuardedClock, dependencies: ClockMonitorDependencies): Cancel {
  const { store, health, log, outbox, alertDeduplicator, windows } = dependencies;
  let unsubscribeFromDates: Cancel | undefined;

  // A free door or a webhook is often on this machine, and would then repeat its wrong time.
  const isTimeSource = (host: string): boolean =>
    [
      dependencies.settings.telegram?.apiRoot ?? TELEGRAM_API_ROOT,
      ...dependencies.doors.listPaid().map(({ baseUrl }) => baseUrl),
    ].some((url) => new URL(url).host === host);

  const subscriptions = [
    clock.onJumpStart.subscribe((jumpMs) => {
      const problem = `The system clock jumped ${(jumpMs / HOUR_MS).toFixed(1)} hours ahead. Purser ignores the jump until a provider or Telegram confirms it.`;
      health.reportFailure("clock", problem);
      log.warn(problem);
      unsubscribeFromDates = subscribeToResponseDates((host, serverTime) => {
        if (isTimeSource(host)) clock.confirmSystemTime(serverTime);
      });
      const expectedAt = clock.now();
      void store.tryWrite((transaction) => {
        if (!alertDeduplicator.claim(transaction, "clock-jump", "", MIN_ALERT_INTERVAL_MS)) return;
        const fields = { expectedAt, systemTime: expectedAt + jumpMs, timezone: windows.timeZone };
        outbox.raise(transaction, { kind: "clock-jump", fields });
      });
    }),
    clock.onJumpEnd.subscribe(() => {
      unsubscribeFromDates?.();
      health.reportRecovery("clock");
      log.info("Purser follows the system clock again.");
    }),
    () => unsubscribeFromDates?.(),
  ];
  return () => subscriptions.forEach((unsubscribe) => unsubscribe());
}
