import type * as Luxon from "luxon";

let luxon: typeof Luxon | undefined;

/** Loads luxon on first use: `purser freeze` imports the alert templates, but formats no time and must start quickly. */
export function toZonedDateTime(timestamp: number, timeZone: string): Luxon.DateTime {
  luxon ??= require("luxon") as typeof Luxon; // eslint-disable-line @typescript-eslint/no-var-requires
  return luxon.DateTime.fromMillis(timestamp, { zone: timeZone, locale: "en-US" });
}

/** Such as "2 Jul 00:00". */
export function formatTime(timestamp: number, timeZone: string): string {
  return toZonedDateTime(timestamp, timeZone).toFormat("d LLL HH:mm");
}

/** Such as "2024-07-02". */
export function formatDate(timestamp: number, timeZone: string): string {
  return toZonedDateTime(timestamp, timeZone).toISODate()!;
}
