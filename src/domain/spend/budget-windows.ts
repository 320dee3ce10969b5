import { DateTime } from "luxon";
import type { Store } from "../../db/store";
import { StoredValue } from "../../db/stored-value";
import type { Transaction } from "../../db/transaction";
import { type Clock, HOUR_MS, MINUTE_MS } from "../../lib/clock";
import { getNextCallId } from "./calls-repository";

export const WINDOW_NAMES = ["hourly", "daily", "weekly", "monthly", "lifetime"] as const;
export type WindowName = (typeof WINDOW_NAMES)[number];

/** Calls are assigned to a window by call id, not by timestamp, so a clock change cannot move them. */
export interface BudgetWindow {
  name: WindowName;
  /** Incremented at each reset. */
  serial: number;
  firstCallId: number;
  startsAt: number;
  /** Null for `lifetime`. */
  resetsAt: number | null;
}

/** The value stored under `CALENDAR_KEY`. */
export interface Calendar {
  zone: string;
  /** In the order of `WINDOW_NAMES`. */
  windows: readonly BudgetWindow[];
}

export const CALENDAR_KEY = "calendar";

/** Luxon's weeks start on Monday. */
const CALENDAR_UNITS = { daily: "day", weekly: "week", monthly: "month" } as const;

export function getWindowSpan(
  name: WindowName,
  now: number,
  timeZone: string,
): Pick<BudgetWindow, "startsAt" | "resetsAt"> {
  if (name === "lifetime") return { startsAt: now, resetsAt: null };
  const localTime = DateTime.fromMillis(now, { zone: timeZone });
  if (name === "hourly") {
    // Computed from the UTC offset, so that the hour repeated at the end of daylight saving time is two windows.
    const startsAt = now - ((now + localTime.offset * MINUTE_MS) % HOUR_MS);
    return { startsAt, resetsAt: startsAt + HOUR_MS };
  }
  const unit = CALENDAR_UNITS[name];
  const start = localTime.startOf(unit);
  return {
    startsAt: start.toMillis(),
    resetsAt: start
      .plus({ [unit]: 1 })
      .startOf(unit)
      .toMillis(),
  };
}

/** The hourly, daily, weekly, monthly and lifetime windows, and the time zone of their boundaries. */
export class BudgetWindows {
  private readonly calendar: StoredValue<Calendar>;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly initialTimeZone: string,
  ) {
    this.calendar = new StoredValue(store, CALENDAR_KEY);
  }

  get timeZone(): string {
    return this.calendar.get()?.zone ?? this.initialTimeZone;
  }

  /** Whether the hourly window starts more than an hour in the future, because the system clock was set back. */
  get isAheadOfClock(): boolean {
    return this.getCurrent()[0]!.startsAt > this.clock.now() + HOUR_MS;
  }

  /** Stores `initialTimeZone` in a new database. After that, only `setTimeZone` changes the time zone. */
  persistTimeZone(transaction: Transaction): void {
    if (!this.calendar.get()) this.advance(transaction);
  }

  /** The windows that the latest call was admitted in. */
  get stored(): readonly BudgetWindow[] {
    return this.calendar.get()?.windows ?? this.getCurrent();
  }

  /** The windows that a call would be admitted in now. */
  getCurrent(): readonly BudgetWindow[] {
    const now = this.clock.now();
    const storedWindows = this.calendar.get()?.windows;
    const isOpen = ({ resetsAt }: BudgetWindow): boolean => resetsAt === null || now < resetsAt;
    if (storedWindows?.every(isOpen)) return storedWindows;

    const firstCallId = getNextCallId(this.store);
    return WINDOW_NAMES.map((name, index) => {
      const previous = storedWindows?.[index];
      if (previous && isOpen(previous)) return previous;
      return { name, serial: (previous?.serial ?? 0) + 1, firstCallId, ...getWindowSpan(name, now, this.timeZone) };
    });
  }

  /** Stores and returns the current windows, so that setting the clock back cannot reopen earlier ones. */
  advance(transaction: Transaction): readonly BudgetWindow[] {
    const windows = this.getCurrent();
    if (windows !== this.calendar.get()?.windows) this.calendar.set(transaction, { zone: this.timeZone, windows });
    return windows;
  }

  /** The current windows keep their totals, and reset at the next boundary in `timeZone`. */
  setTimeZone(transaction: Transaction, timeZone: string): void {
    const now = this.clock.now();
    const windows = this.getCurrent().map((window) => ({
      ...window,
      startsAt: Math.min(window.startsAt, now),
      resetsAt: getWindowSpan(window.name, now, timeZone).resetsAt,
    }));
    this.calendar.set(transaction, { zone: timeZone, windows });
  }
}
