import { INITIATIVE_TRACKER } from "../../src/contracts/common";
import { type FlowPage, RETRYABLE_STATUSES } from "../../src/contracts/flows/flow";
import type { FlowStep } from "../../src/contracts/flows/steps";
import { renderAlert } from "../../src/domain/alerts/alert-renderer";
import { describeWait } from "../../src/domain/alerts/templates/flow-templates";
import { createReviewAlert } from "../../src/domain/flows/flow-alerts";
import type { FlowReader } from "../../src/domain/flows/flow-reader";
import type { FlowSteps } from "../../src/domain/flows/flow-steps";
import type { FlowStore } from "../../src/domain/flows/flow-store";
import type { BudgetWindows } from "../../src/domain/spend/budget-windows";
import { formatElapsed } from "../../src/lib/duration";
import { formatUsd } from "../../src/lib/money";
import { formatCount, formatInline, quoteInline } from "../../src/lib/text";
import { joinLines } from "../telegram/formatting";
import type { Command, CommandReply, CommandResult } from "./command";

const MAX_LISTED_FLOWS = 10;
const MAX_LISTED_REVIEWS = 3;
const MAX_LISTED_STEPS = 20;
// Larger than `MAX_LISTED_FLOWS`, because initiatives are stored as flows and are filtered out of the result.
const FLOW_QUERY_LIMIT = 100;

export interface FlowsCommandDependencies {
  windows: BudgetWindows;
  flowStore: FlowStore;
  flowReader: FlowReader;
  flowSteps: FlowSteps;
}

function formatFlow(flow: FlowPage["flows"][number], timeZone: string): string {
  const { flowId, controllerId, goal, status, currentStep, waitJson, costUsd, budgetUsd } = flow;
  const details = [
    waitJson ? `waits ${formatInline(describeWait(waitJson, timeZone), 60)}` : status,
    flow.budgetRequest?.scope && `at the cap of ${formatInline(flow.budgetRequest.scope, 60)}`,
    currentStep && `step ${formatInline(currentStep, 30)}`,
    budgetUsd === null ? costUsd > 0 && formatUsd(costUsd) : `${formatUsd(costUsd)} of ${formatUsd(budgetUsd)}`,
  ];
  return `• ${controllerId}: ${quoteInline(goal, 60)}\n   ${details.filter(Boolean).join(" · ")}\n   ${flowId}`;
}

/** The flow's review alert with its buttons, or undefined if the flow is not in a `human-review` wait. */
async function renderReview(
  flowId: string,
  { flowStore }: FlowsCommandDependencies,
): Promise<CommandReply | undefined> {
  const flow = await flowStore.read(flowId);
  const alert = flow && createReviewAlert(flow);
  return alert && renderAlert(alert);
}

function formatStep({ name, status, attempts, durationMs, costUsd }: FlowStep): string {
  const details = [formatElapsed(durationMs), formatUsd(costUsd!), attempts > 1 && `${attempts} attempts`];
  return `${status === "failed" ? "❌" : "✅"} ${formatInline(name, 40)}: ${details.filter(Boolean).join(" · ")}`;
}

/** The flow's steps, and then its review if it has one. */
async function renderFlow(flowId: string, dependencies: FlowsCommandDependencies): Promise<CommandResult> {
  const { windows, flowReader, flowSteps } = dependencies;
  const flow = await flowReader.findRecord(flowId);
  if (!flow) return `No flow found with id "${formatInline(flowId, 40)}".`;
  const { steps } = await flowSteps.listPage(flowId);
  const review = await renderReview(flowId, dependencies);
  if (review && steps.length === 0) return review;
  const text = joinLines(
    formatFlow(flow, windows.timeZone),
    ...steps.slice(0, MAX_LISTED_STEPS).map(formatStep),
    flow.successorId && `Retried as ${flow.successorId}.`,
    steps.length > MAX_LISTED_STEPS && `…and more. \`purser flows show ${flowId}\` lists them all.`,
  );
  if (RETRYABLE_STATUSES.includes(flow.status) && !flow.successorId && !flow.prunedAt)
    return { text, actions: [{ kind: "retry", flowId }] };
  return review ? [{ text }, review] : text;
}

async function renderFlowList(dependencies: FlowsCommandDependencies): Promise<CommandResult> {
  const { windows, flowReader } = dependencies;
  const { live: liveCount, needSomeone: reviews, needSomeoneCount: reviewCount } = await flowReader.getOverview();
  if (liveCount === 0) return "No flow is live.";

  const { flows } = await flowReader.listFlows({ status: "live", limit: FLOW_QUERY_LIMIT });
  const listedFlows = flows
    .filter(({ controllerId }) => controllerId !== INITIATIVE_TRACKER)
    .slice(0, MAX_LISTED_FLOWS);
  const summary = joinLines(
    `${formatCount(liveCount, "live flow")}, ${reviewCount} waiting for a person`,
    ...listedFlows.map((flow) => formatFlow(flow, windows.timeZone)),
    liveCount > listedFlows.length && `…and ${liveCount - listedFlows.length} more. \`purser flows\` lists them all.`,
    reviewCount > MAX_LISTED_REVIEWS && `The ${MAX_LISTED_REVIEWS} oldest questions follow. /flows ID shows any other.`,
  );
  const reviewReplies = await Promise.all(
    reviews.slice(0, MAX_LISTED_REVIEWS).map(({ flowId }) => renderReview(flowId, dependencies)),
  );
  return [{ text: summary }, ...reviewReplies.flatMap((reply) => reply ?? [])];
}

export function createFlowsCommand(dependencies: FlowsCommandDependencies): Command {
  return {
    name: "flows",
    usage: "[flow id]",
    description: "Live flows, and the questions that wait for you",
    run: (flowId) => (flowId ? renderFlow(flowId.toLowerCase(), dependencies) : renderFlowList(dependencies)),
  };
}
