import type { WorkerProblem, WorkerView } from "../../../contracts/workers";
import { MINUTE_MS, SECOND_MS } from "../../../lib/clock";
import { formatCount, formatInline } from "../../../lib/text";

const MAX_NAME_LENGTH = 80;

export function formatWorker({ hostName, pid, version, role, stopping, heartbeatAt }: WorkerView, now: number): string {
  const ageSeconds = Math.max(0, Math.round((now - heartbeatAt) / SECOND_MS));
  const state = stopping ? `${role}, stopping` : role;
  return `${formatInline(hostName, MAX_NAME_LENGTH)} (pid ${pid}): ${state}, version ${version}, last heartbeat ${ageSeconds} s ago`;
}

export function formatWorkerProblem(problem: WorkerProblem): string {
  if (problem.kind === "clock") {
    const skew = formatCount(Math.round(Math.abs(problem.skewMs) / MINUTE_MS), "minute");
    const direction = problem.skewMs > 0 ? "ahead of" : "behind";
    return `The clock of ${formatInline(problem.worker, MAX_NAME_LENGTH)} is ${skew} ${direction} the database server's, which Purser follows.`;
  }
  const values = problem.values.map(
    ({ worker, fingerprint }) => `${fingerprint} on ${formatInline(worker, MAX_NAME_LENGTH)}`,
  );
  return `The setting ${problem.setting} differs between workers. Its fingerprint is ${values.join(", ")}.`;
}
