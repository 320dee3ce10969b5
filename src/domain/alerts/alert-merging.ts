import { type Clock, MINUTE_MS } from "../../lib/clock";
import { sanitizeText } from "../../lib/text";
import { formatTime } from "../../lib/time-zone";
import type { QueuedAlert } from "./alert";
import type { AlertBatch } from "./alert-channel";

export interface AlertMergingDependencies {
  clock: Clock;
  windows: { readonly timeZone: string };
}

const LATE_AFTER_MS = 5 * MINUTE_MS;
const MAX_FALLBACK_LENGTH = 1000;
const MAX_HEADING_LENGTH = 20;
const SEPARATOR = "\n\n";

/** The sanitised, truncated text to retry with after a receiver has rejected `text`. */
export function toFallbackText(text: string): string {
  return sanitizeText(text, MAX_FALLBACK_LENGTH);
}

/** Appends `raisedAt` to the text of a late alert, because the condition that it reports may have ended. */
function formatAlertText({ text, raisedAt }: QueuedAlert, { clock, windows }: AlertMergingDependencies): string {
  return clock.now() - raisedAt < LATE_AFTER_MS ? text : `${text}\n(Raised ${formatTime(raisedAt, windows.timeZone)})`;
}

/** Joins the text of the first alert with as many of the following ones as fit in `maxLength`. */
export function mergeAlerts(
  alerts: AlertBatch,
  maxLength: number,
  dependencies: AlertMergingDependencies,
): { text: string; count: number } {
  const texts: string[] = [];
  let totalLength = MAX_HEADING_LENGTH;
  for (const alert of alerts) {
    const text = formatAlertText(alert, dependencies);
    totalLength += text.length + SEPARATOR.length;
    if (texts.length > 0 && totalLength > maxLength) break;
    texts.push(text);
  }
  const heading = texts.length > 1 ? [`📬 ${texts.length} alerts`] : [];
  return { text: [...heading, ...texts].join(SEPARATOR), count: texts.length };
}
