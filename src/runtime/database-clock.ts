import { readServerTime } from "../db/server-time";
import { isWriteUnavailableError, type Store } from "../db/store";
import { type Cancel, SECOND_MS, type SystemClock } from "../lib/clock";

const CALIBRATION_INTERVAL_MS = 5 * SECOND_MS;

/**
 * The PostgreSQL server's time, extrapolated with the monotonic clock. Every worker reads this one clock under the write
 * lock, at no round trip, so a worker's wrong system clock resets no window and expires nothing.
 */
export class DatabaseClock implements SystemClock {
  /** The server's time minus the monotonic time. */
  private offsetMs: number;
  private cancelCalibration?: Cancel;

  constructor(
    private readonly store: Store,
    private readonly source: SystemClock,
  ) {
    this.offsetMs = source.now() - source.monotonicNow();
  }

  /** How far the system clock is ahead of the server's. */
  get skewMs(): number {
    return this.source.now() - this.now();
  }

  now(): number {
    return Math.round(this.source.monotonicNow() + this.offsetMs);
  }

  monotonicNow(): number {
    return this.source.monotonicNow();
  }

  getUptimeMs(): number {
    return this.source.getUptimeMs();
  }

  setTimer(delayMs: number, callback: () => void): Cancel {
    return this.source.setTimer(delayMs, callback);
  }

  /** Rejects if the server's time cannot be read. After that, the clock keeps running through an outage. */
  async start(): Promise<void> {
    await this.calibrate();
    this.scheduleCalibration();
  }

  stop(): void {
    this.cancelCalibration?.();
  }

  private scheduleCalibration(): void {
    const { store } = this;
    this.cancelCalibration = this.setTimer(CALIBRATION_INTERVAL_MS, () => {
      this.scheduleCalibration();
      if (store.isUnreachable || store.isClosed) return;
      this.calibrate().catch((error: unknown) => {
        if (!isWriteUnavailableError(error)) store.onUnexpectedError.emit(error);
      });
    });
  }

  /** The server read its clock during the round trip, so the offset is changed only if that contradicts it. */
  private async calibrate(): Promise<void> {
    const startedAt = this.monotonicNow();
    const serverTime = await readServerTime(this.store.database);
    this.offsetMs = Math.min(Math.max(this.offsetMs, serverTime - this.monotonicNow()), serverTime - startedAt);
  }
}
