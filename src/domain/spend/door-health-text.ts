import type { DoorHealthReport } from "../../contracts/status";
import { formatCount, formatLatency } from "../../lib/text";

const STATE_LABELS = { ok: "ok", failing: "failing", unavailable: "paused" };

/** Returns, for example, "failing, 75% errors in 4 calls, median 1.2 s; it last answered with status 503". */
export function formatDoorHealth({ state, callCount, errorRate, medianDurationMs, problem }: DoorHealthReport): string {
  const statistics =
    medianDurationMs === null
      ? "no recent calls"
      : `${Math.round(100 * errorRate)}% errors in ${formatCount(callCount, "call")}, median ${formatLatency(medianDurationMs)}`;
  if (state === "ok" && callCount === 0) return statistics;
  return `${STATE_LABELS[state]}, ${statistics}${problem === null ? "" : `; it last ${problem}`}`;
}
