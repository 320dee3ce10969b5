import { DateTime } from "luxon";
import type { DigestItem, Initiative } from "../../contracts/initiatives/initiative";
import { DAY_MS } from "../../lib/clock";
import { formatTime } from "../../lib/time-zone";
import { getOpenQuestion } from "./edits";

const STALE_AFTER_MS = 7 * DAY_MS;

/** Returns Unix ms. An ISO 8601 `time` without an offset is interpreted in `timeZone`. */
export const parseTimestamp = (time: string, timeZone: string): number =>
  DateTime.fromISO(time, { zone: timeZone, setZone: true }).toMillis();

/** Returns the highest-priority reason that an active initiative requires attention, if there is one. */
export function findAttentionReason(
  initiative: Initiative,
  now: number,
  timeZone: string,
): Pick<DigestItem, "reason" | "detail"> | undefined {
  const { needsUser, nextCheckAt, phases, currentPhaseIndex, lastTouchedAt } = initiative;
  if (needsUser) return { reason: "needs-user", detail: getOpenQuestion(initiative)! };
  const checkAt = nextCheckAt === undefined ? Infinity : parseTimestamp(nextCheckAt, timeZone);
  if (checkAt <= now)
    return { reason: "next-check-due", detail: `A check was due on ${formatTime(checkAt, timeZone)}.` };

  const [previous, current] = [phases[currentPhaseIndex - 1], phases[currentPhaseIndex]!];
  if (previous && current.status === "pending")
    return { reason: "ready-to-advance", detail: `"${previous.name}" is done, and "${current.name}" can start.` };

  const untouchedMs = now - parseTimestamp(lastTouchedAt, timeZone);
  if (untouchedMs < STALE_AFTER_MS) return undefined;
  return { reason: "stale", detail: `Untouched for ${Math.floor(untouchedMs / DAY_MS)} days.` };
}
