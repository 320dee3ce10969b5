import { type Cancel, type Clock, HOUR_MS, MINUTE_MS, SECOND_MS, type SystemClock } from "./clock";
import { TypedEvent } from "./typed-event";

const MAX_ACCEPTED_JUMP_MS = HOUR_MS;
/** How far a server's time may be from the system time, and still confirm it. */
const CONFIRMATION_TOLERANCE_MS = 10 * MINUTE_MS;
/** Reading the uptime is a system call, so it waits until the wall and monotonic clocks diverge by this much. */
const MIN_STEP_MS = SECOND_MS;

/**
 * Follows the system clock, except for a forward jump of over `MAX_ACCEPTED_JUMP_MS` that uptime does not explain.
 * After one, `now` continues from the time before it, until the system clock returns or `confirmSystemTime` accepts it.
 */
export class JumpGuardedClock implements Clock {
  /** `jumpMs` is how far the system clock is ahead of `now`. */
  readonly onJumpStart = new TypedEvent<[jumpMs: number]>();
  readonly onJumpEnd = new TypedEvent();

  /** The latest accepted value of wall time minus uptime. It never decreases, so undoing a backward step is no jump. */
  private bootTime: number;
  /** Wall time minus monotonic time, at the last step. */
  private monotonicOffsetMs: number;
  private ignoredJumpMs = 0;
  private lastSystemTime = 0;

  constructor(private readonly source: SystemClock) {
    this.bootTime = source.now() - source.getUptimeMs();
    this.monotonicOffsetMs = source.now() - source.monotonicNow();
  }

  now(): number {
    const systemTime = this.source.now();
    if (systemTime === this.lastSystemTime) return systemTime - this.ignoredJumpMs;
    this.lastSystemTime = systemTime;
    const monotonicOffsetMs = systemTime - this.source.monotonicNow();
    if (Math.abs(monotonicOffsetMs - this.monotonicOffsetMs) >= MIN_STEP_MS) {
      this.monotonicOffsetMs = monotonicOffsetMs;
      const jumpMs = Math.round(systemTime - this.source.getUptimeMs() - this.bootTime);
      if (jumpMs > MAX_ACCEPTED_JUMP_MS) this.ignoreJump(jumpMs);
      else this.acceptJump(jumpMs);
    }
    return systemTime - this.ignoredJumpMs;
  }

  monotonicNow(): number {
    return this.source.monotonicNow();
  }

  setTimer(delayMs: number, callback: () => void): Cancel {
    return this.source.setTimer(delayMs, callback);
  }

  /** Accepts the current jump if `serverTime`, from another machine, agrees with the system clock. */
  confirmSystemTime(serverTime: number): void {
    const systemTime = this.now() + this.ignoredJumpMs;
    if (Math.abs(serverTime - systemTime) <= CONFIRMATION_TOLERANCE_MS) this.acceptJump(this.ignoredJumpMs);
  }

  private ignoreJump(jumpMs: number): void {
    const isNewJump = this.ignoredJumpMs === 0;
    this.ignoredJumpMs = jumpMs;
    if (isNewJump) this.onJumpStart.emit(jumpMs);
  }

  private acceptJump(jumpMs: number): void {
    this.bootTime += Math.max(0, jumpMs);
    if (this.ignoredJumpMs === 0) return;
    this.ignoredJumpMs = 0;
    this.onJumpEnd.emit();
  }
}
