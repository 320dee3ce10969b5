import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "./clock";
import { createValidationError } from "./errors";

const MS_PER_UNIT = { d: DAY_MS, h: HOUR_MS, min: MINUTE_MS, s: SECOND_MS };
const DURATION_PART_PATTERN =
  /(\d+(?:[.,]\d+)?) ?(?:(d)(?:ays?)?|(h)(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|(s)(?:ec(?:ond)?s?)?) ?/g;

type DurationUnit = keyof typeof MS_PER_UNIT;

/** Parses, for example, `90s`, `30m`, `1,5 hours` or `1h 30min`. Returns undefined if `text` is not a duration. */
export function parseDurationMs(text: string, defaultUnit: DurationUnit): number | undefined {
  const input = text
    .trim()
    .toLowerCase()
    .replace(/^[\d.,]+$/, `$&${defaultUnit}`);
  if (input === "" || input.replace(DURATION_PART_PATTERN, "") !== "") return undefined;
  let totalMs = 0;
  for (const [, count, d, h, s] of input.matchAll(DURATION_PART_PATTERN))
    totalMs += Number(count!.replace(",", ".")) * MS_PER_UNIT[(d ?? h ?? s ?? "min") as DurationUnit];
  return Math.round(totalMs);
}

/** A number without a unit is in seconds. Throws `invalid_argument` for `field` unless it is from `min` to `max`. */
export function parseDurationSeconds(text: string, field: string, { min, max }: { min: number; max: number }): number {
  const seconds = Math.round((parseDurationMs(text, "s") ?? NaN) / SECOND_MS);
  if (seconds >= min && seconds <= max) return seconds;
  const range = `from ${min} s to ${formatDuration(max * SECOND_MS)}`;
  throw createValidationError(field, `expected a duration ${range}, such as 90s, 30m or 2h, got "${text}"`);
}

/** In the largest unit that divides `durationMs`, such as "90 min" or "2 h". */
export function formatDuration(durationMs: number): string {
  const [unit, unitMs] = Object.entries(MS_PER_UNIT).find(([, ms]) => durationMs % ms === 0) ?? ["s", SECOND_MS];
  return `${durationMs / unitMs} ${unit}`;
}

/** Rounded, in the largest unit that `durationMs` reaches, such as "340 ms", "1.2 s" or "7.5 h". */
export function formatElapsed(durationMs: number): string {
  const [unit, unitMs] = Object.entries(MS_PER_UNIT).find(([, ms]) => durationMs >= ms) ?? ["ms", 1];
  return `${Number((durationMs / unitMs).toFixed(1))} ${unit}`;
}
