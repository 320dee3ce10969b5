import type { BudgetView, WindowView } from "../../src/contracts/budgets";
import type { Status } from "../../src/contracts/status";
import { formatWorker, formatWorkerProblem } from "../../src/domain/alerts/templates/worker-text";
import { formatScope } from "../../src/domain/alerts/templates/operator-terms";
import { formatDoorHealth } from "../../src/domain/spend/door-health-text";
import { formatUsd } from "../../src/lib/money";
import { formatCount, formatInline, formatInlineList, quoteInline } from "../../src/lib/text";
import { formatTime } from "../../src/lib/time-zone";
import type { ChatState } from "../state/chat-state";
import { joinLines } from "../telegram/formatting";
import type { Command } from "./command";

const MAX_LISTED_ITEMS = 3;
const MAX_LISTED_WORKERS = 8;

export interface StatusCommandDependencies {
  getStatus: () => Promise<Status>;
  chatState: ChatState;
}

const getUsageRatio = ({ committedUsd, capUsd }: WindowView): number => (capUsd ? committedUsd / capUsd : 1);

/** Returns, for example, "$3.20 of $10.00 (32%)". */
export function formatWindowUsage(window: WindowView): string {
  if (window.capUsd === null) return `${formatUsd(window.committedUsd)}, no cap`;
  if (window.untracked) return `${formatUsd(window.capUsd)} for each value`;
  // The epsilon keeps a floating-point error from rounding an exact percentage down.
  const percent = Math.floor(getUsageRatio(window) * 100 + 1e-9);
  return `${formatUsd(window.committedUsd)} of ${formatUsd(window.capUsd)} (${percent}%)`;
}

/** Excludes the overall daily and monthly caps, which have their own lines. */
function formatMostUsedCaps(budgets: BudgetView[]): string[] {
  return budgets
    .flatMap(({ scope, windows }) => Object.entries(windows).map(([name, window]) => ({ scope, name, window })))
    .filter(
      ({ scope, name, window }) =>
        window.capUsd !== null && !window.untracked && (scope !== "all" || !/daily|monthly/.test(name)),
    )
    .sort((a, b) => getUsageRatio(b.window) - getUsageRatio(a.window))
    .slice(0, MAX_LISTED_ITEMS)
    .map(({ scope, name, window }) => `${formatInline(formatScope(scope), 40)} ${name}: ${formatWindowUsage(window)}`);
}

function formatBurnRate({ burn, timezone, now }: Status): (string | false)[] {
  const agentRates = burn.byAgent.map(({ agent, usdPerHour }) => `${formatInline(agent, 20)} ${formatUsd(usdPerHour)}`);
  const formatForecast = (windowName: string, runsOutAt: number | null): string | false =>
    runsOutAt !== null &&
    `The ${windowName} budget ${runsOutAt <= now ? "has run out" : `runs out about ${formatTime(runsOutAt, timezone)}`}.`;
  return [
    `Burn: ${formatUsd(burn.usdPerHour)} an hour${agentRates.length > 0 ? ` (${formatInlineList(agentRates, MAX_LISTED_ITEMS)})` : ""}`,
    formatForecast("daily", burn.dayRunsOutAt),
    formatForecast("monthly", burn.monthRunsOutAt),
    burn.usdPerHour > 0 &&
      burn.dayRunsOutAt === null &&
      burn.monthRunsOutAt === null &&
      "At that rate no overall cap is reached.",
  ];
}

/** Lists the doors that have problems, and then those with the most recent calls. */
function formatDoors({ doors }: Status): string[] {
  const failingDoors = doors.filter(({ health }) => health.state !== "ok");
  const activeDoors = doors
    .filter(({ health }) => health.state === "ok" && health.callCount > 0)
    .sort((a, b) => b.health.callCount - a.health.callCount);
  return [...failingDoors, ...activeDoors]
    .slice(0, Math.max(MAX_LISTED_ITEMS, failingDoors.length))
    .map(
      ({ door, health }) =>
        `${health.state === "ok" ? "" : "⚠️ "}Door ${formatInline(door, 20)}: ${formatInline(formatDoorHealth(health), 140)}`,
    );
}

/** A single worker is the one that is replying, so it gets no line. */
function formatWorkers({ workers, workerProblems, now }: Status): string[] {
  const workerLines = workers.slice(0, MAX_LISTED_WORKERS).map((worker) => formatWorker(worker, now));
  return [
    ...(workers.length > 1 ? [`Workers: ${workers.length}`, ...workerLines] : []),
    ...workerProblems
      .slice(0, MAX_LISTED_ITEMS)
      .map((problem) => `⚠️ ${formatInline(formatWorkerProblem(problem), 240)}`),
  ];
}

function formatHeadline({ freezes, doors }: Status): string {
  const frozenScopes = freezes
    .map(({ scope }) => formatInline(formatScope(scope), 40))
    .sort((a, b) => Number(b === "all") - Number(a === "all"));
  if (frozenScopes.length > 0) return `🧊 Frozen: ${formatInlineList(frozenScopes, MAX_LISTED_ITEMS)}`;
  return doors.length > 0 ? "🟢 Spending is open" : "⚪ No door is live";
}

function formatStatus(status: Status, remainingMuteMs: number): string {
  const { budgets, openHolds, flows, problems, nextSteps, outboxDepth, now, timezone } = status;
  const { windows, heldUsd } = budgets.find(({ scope }) => scope === "all")!;
  return joinLines(
    formatHeadline(status),
    ...problems.slice(0, 2).map((problem) => `⚠️ ${formatInline(problem, 120)}`),
    `Today: ${formatWindowUsage(windows.daily)}`,
    `Month: ${formatWindowUsage(windows.monthly)}`,
    heldUsd > 0 && `Of that, ${formatUsd(heldUsd)} is held for ${formatCount(openHolds, "open call")}.`,
    ...formatMostUsedCaps(budgets),
    ...formatBurnRate(status),
    ...formatDoors(status),
    ...formatWorkers(status),
    flows.live > 0 && `Flows: ${flows.live} live, ${flows.needSomeoneCount} waiting for a person`,
    ...flows.needSomeone.slice(0, 2).map(({ goal }) => `🙋 ${quoteInline(goal, 40)}`),
    flows.needSomeoneCount > 0 && "Answer them with /flows",
    remainingMuteMs > 0 && `🔕 Muted until ${formatTime(now + remainingMuteMs, timezone)}; ${outboxDepth} waiting`,
    nextSteps[0] && `Next: ${formatInline(nextSteps[0], 120)}`,
  );
}

export function createStatusCommand({ getStatus, chatState }: StatusCommandDependencies): Command {
  return {
    name: "status",
    description: "Spend, burn rate, freezes and pending reviews",
    run: async () => formatStatus(await getStatus(), chatState.remainingMuteMs),
  };
}
