import type { Command } from "commander";
import type { Status } from "../../contracts/status";
import { formatWorker, formatWorkerProblem } from "../../domain/alerts/templates/worker-text";
import { formatDoorHealth } from "../../domain/spend/door-health-text";
import { formatUsd } from "../../lib/money";
import { sanitizeLine } from "../../lib/text";
import { formatTime } from "../../lib/time-zone";
import { formatBudgetTable } from "../budget-table";
import { addExamples, addJsonOption, colour, type JsonOption, printResult } from "../output";
import { connectToWorker } from "../worker-connection";

const GOAL_WIDTH = 80;

function renderDoor({ door, free, health }: Status["doors"][number]): string {
  const line = `  ${door}${free ? " (free)" : ""}: ${formatDoorHealth(health)}`;
  return health.state === "ok" ? line : colour.red(line);
}

function renderStatus(status: Status): string {
  const { burn, flows, timezone } = status;
  const formatLocalTime = (at: number): string => formatTime(at, timezone);
  const lines = [
    `Purser is ${status.status === "ok" ? colour.green("ok") : colour.red("degraded")} on ${status.machineId}. Times are in ${timezone}.`,
    ...status.problems.map((problem) => colour.red(`! ${sanitizeLine(problem)}`)),
    ...status.workerProblems.map((problem) => colour.yellow(`! ${formatWorkerProblem(problem)}`)),
    ...status.freezes.map(({ scope, actor, frozenAt, reason }) =>
      colour.cyan(
        `Frozen: ${scope}, by ${actor} on ${formatLocalTime(frozenAt)}${reason ? ` (${sanitizeLine(reason)})` : ""}`,
      ),
    ),
    "",
    formatBudgetTable(status.budgets),
    "",
    `Last hour: ${formatUsd(burn.usdPerHour)}` + (burn.byAgent[0] ? `, most of it by ${burn.byAgent[0].agent}` : ""),
    burn.dayRunsOutAt !== null && `At that rate the daily cap is reached ${formatLocalTime(burn.dayRunsOutAt)}`,
    burn.monthRunsOutAt !== null && `At that rate the monthly cap is reached ${formatLocalTime(burn.monthRunsOutAt)}`,
    status.doors.length > 0 ? "Live doors, over the last 15 minutes:" : "Live doors: none.",
    ...status.doors.map(renderDoor),
    `Open holds: ${status.openHolds}. Alerts not yet delivered: ${status.outboxDepth}.`,
    `Flows: ${flows.live} live, ${flows.needSomeoneCount} waiting for someone`,
    ...flows.needSomeone.map(({ flowId, goal }) => `  ${flowId}  ${sanitizeLine(goal, GOAL_WIDTH)}`),
    "Workers:",
    ...status.workers.map((worker) => `  ${formatWorker(worker, status.now)}`),
    ...status.jobs.map(
      ({ name, lastError }) =>
        lastError !== null && colour.yellow(`The job ${name} last failed: ${sanitizeLine(lastError)}`),
    ),
    ...status.nextSteps.map((step) => `Next: ${step}`),
  ];
  return lines.filter((line) => line !== false).join("\n");
}

export function defineCommand(command: Command): void {
  addExamples(addJsonOption(command), ["status", "status --json"]).action(async (options: JsonOption) =>
    printResult(await (await connectToWorker()).get<Status>("/status"), options, renderStatus),
  );
}
