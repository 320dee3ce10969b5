import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "../../lib/time-units";

const CENTS_FORMAT = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });
const FRACTIONAL_CENTS_FORMAT = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 2,
});
const COUNT_FORMAT = new Intl.NumberFormat("en-US");
const COMPACT_FORMAT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });
const PERCENT_FORMAT = new Intl.NumberFormat("en-US", { style: "percent" });
const RELATIVE_TIME_FORMAT = new Intl.RelativeTimeFormat("en-US");

const RELATIVE_TIME_UNITS = [
  ["day", DAY_MS],
  ["hour", HOUR_MS],
  ["minute", MINUTE_MS],
] as const;

/** Rounds to cents, so that a column's digits align. An amount below one cent keeps two significant digits. */
export const formatAmount = (usd: number): string =>
  (usd !== 0 && Math.abs(usd) < 0.01 ? FRACTIONAL_CENTS_FORMAT : CENTS_FORMAT).format(usd);

export const formatCount = (count: number): string => COUNT_FORMAT.format(count);
export const formatCompactCount = (count: number): string => COMPACT_FORMAT.format(count);
export const formatPercent = (ratio: number): string => PERCENT_FORMAT.format(ratio);
export const formatCountedNoun = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export const capitalizeText = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** Converts an identifier such as `human-review` to "Human review". */
export const formatLabel = (identifier: string): string => capitalizeText(identifier.replaceAll("-", " "));

export function formatElapsedTime(durationMs: number): string {
  if (durationMs < SECOND_MS) return `${Math.round(durationMs)} ms`;
  if (durationMs < MINUTE_MS) return `${(durationMs / SECOND_MS).toFixed(1)} s`;
  return durationMs < HOUR_MS ? `${Math.round(durationMs / MINUTE_MS)} min` : `${(durationMs / HOUR_MS).toFixed(1)} h`;
}

/** Such as "3 hours ago" or "in 2 days". */
export function formatRelativeTime(at: number, now: number): string {
  const [unit, unitMs] = RELATIVE_TIME_UNITS.find(([, durationMs]) => Math.abs(at - now) >= durationMs) ?? [];
  if (unit) return RELATIVE_TIME_FORMAT.format(Math.round((at - now) / unitMs), unit);
  return at - now > 10 * SECOND_MS ? "within a minute" : "just now";
}

const formatsByTimeZone = new Map<string, Intl.DateTimeFormat>();

/** Such as "2024-07-02 14:05:00". */
export function formatLocalTime(at: number, timeZone: string): string {
  // Swedish dates have the order and separators of ISO 8601.
  if (!formatsByTimeZone.has(timeZone))
    formatsByTimeZone.set(
      timeZone,
      new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium", timeZone }),
    );
  return formatsByTimeZone.get(timeZone)!.format(at);
}

/** Such as "2024-07-02". */
export const formatLocalDate = (at: number, timeZone: string): string => formatLocalTime(at, timeZone).slice(0, 10);

/** Both the argument and the result are dates such as "2024-07-02". */
export const addDays = (date: string, dayCount: number): string =>
  new Date(Date.parse(date) + dayCount * DAY_MS).toISOString().slice(0, 10);

const MONTH_FORMAT = new Intl.DateTimeFormat("en-US", { month: "short", timeZone: "UTC" });

/** Converts "2024-07-02" to "2 Jul", and "2024-07" to "Jul 2024". */
export function formatShortDate(date: string): string {
  const month = MONTH_FORMAT.format(Date.parse(date));
  return date.length > 7 ? `${Number(date.slice(8))} ${month}` : `${month} ${date.slice(0, 4)}`;
}

/** Such as "2 Jul 14:05". The year is included unless it is that of `now`. */
export function formatDateTime(at: number, now: number, timeZone: string): string {
  const [date, time] = formatLocalTime(at, timeZone).split(" ") as [string, string];
  const year = date.slice(0, 4);
  return `${formatShortDate(date)} ${formatLocalDate(now, timeZone).startsWith(year) ? "" : `${year} `}${time.slice(0, 5)}`;
}
