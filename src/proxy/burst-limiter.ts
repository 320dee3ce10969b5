import { type BreakerOutcome, type CircuitBreakers, FAILURE_THRESHOLD } from "../domain/spend/circuit-breakers";
import { type Cancel, type Clock, SECOND_MS } from "../lib/clock";

/** A door that resets every connection does so within this time. It is also the longest delay of a call. */
const WINDOW_MS = SECOND_MS;
/** After a window that the door has passed, no call is delayed for this long, unless one fails. */
const TRUST_MS = 10 * SECOND_MS;
/** A window takes more than `FAILURE_THRESHOLD` calls while their holds are within this fraction of the remaining budget. */
const BUDGET_DIVISOR = 10n;

/** The calls that have been sent to a door since one last ended without a billable failure, for up to `WINDOW_MS`. */
interface BurstWindow {
  endsAt: number;
  callCount: number;
  holdNanos: bigint;
  delay?: { ended: Promise<void>; end(): void; cancelTimer: Cancel };
}

/**
 * Delays the rest of a burst of expensive calls until its first calls show whether the door works. Otherwise concurrent
 * callers would all be sent, and all be booked at their holds, before the circuit breaker had seen one failure.
 */
export class BurstLimiter {
  private readonly windowsByDoor = new Map<string, BurstWindow>();
  private readonly trustedUntilByDoor = new Map<string, number>();

  constructor(
    private readonly clock: Clock,
    private readonly circuitBreakers: CircuitBreakers,
  ) {}

  /** Returns undefined if the call may be sent at once, and otherwise a promise for the end of its delay. */
  requestSlot(door: string, holdNanos: bigint, remainingNanos: bigint): Promise<void> | undefined {
    const now = this.clock.monotonicNow();
    if (this.circuitBreakers.isOpen(door) || now < (this.trustedUntilByDoor.get(door) ?? -Infinity)) return undefined;
    let window = this.windowsByDoor.get(door);
    if (!window || (now >= window.endsAt && !window.delay))
      this.windowsByDoor.set(door, (window = { endsAt: now + WINDOW_MS, callCount: 0, holdNanos: 0n }));
    window.holdNanos += holdNanos;
    if (++window.callCount <= FAILURE_THRESHOLD || window.holdNanos * BUDGET_DIVISOR <= remainingNanos)
      return undefined;
    return (window.delay ??= this.startDelay(door, window.endsAt - now)).ended;
  }

  /** Call it after the circuit breaker has recorded the same outcome. */
  recordOutcome(door: string, outcome: BreakerOutcome): void {
    if (outcome === "billable-failure") this.trustedUntilByDoor.delete(door);
    if (outcome !== "billable-failure" || this.circuitBreakers.isOpen(door)) this.endWindow(door);
  }

  private startDelay(door: string, delayMs: number): NonNullable<BurstWindow["delay"]> {
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    const cancelTimer = this.clock.setTimer(delayMs, () => {
      this.trustedUntilByDoor.set(door, this.clock.monotonicNow() + TRUST_MS);
      this.endWindow(door);
    });
    return { ended, end, cancelTimer };
  }

  private endWindow(door: string): void {
    const delay = this.windowsByDoor.get(door)?.delay;
    this.windowsByDoor.delete(door);
    delay?.cancelTimer();
    delay?.end();
  }
}
