import type { Command } from "commander";
import { buildPath } from "../../client/connection";
import { PurserError as ClientError } from "../../client/errors";
import { pruneFlows } from "../../client/flow-pruning";
import { listFlowSteps } from "../../client/flows";
import { RETRYABLE_STATUSES } from "../../contracts/flows/constants";
import type { Flow, FlowPage, FlowRecord, Verdict } from "../../contracts/flows/flow";
import type { FlowStep } from "../../contracts/flows/steps";
import { formatElapsed } from "../../lib/duration";
import { createValidationError } from "../../lib/errors";
import { formatUsd } from "../../lib/money";
import { formatByteCount, formatCount, sanitizeLine, sanitizeText } from "../../lib/text";
import {
  addExamples,
  addJsonOption,
  formatUtcTime,
  type JsonOption,
  printLine,
  printResult,
  withProgress,
} from "../output";
import { runPlan } from "../run-plan";
import { formatTable } from "../table";
import { connectToWorker } from "../worker-connection";

interface ListOptions extends JsonOption {
  status?: string;
  wait?: string;
  controller?: string;
  owner?: string;
  all?: boolean;
  limit: string;
  before?: string;
}

const GOAL_WIDTH = 50;
const COMMENT_OPTION = ["--comment <text>", "a comment that the flow receives with the verdict"] as const;

function buildFlowPath(input: string): string {
  const flowId = input
    .trim()
    .toLowerCase()
    .replace(/^flow:/, "");
  return buildPath`/flows/${flowId}`;
}

function formatStatus({ status, waitJson, budgetRequest, cancelRequestedAt, endedAt }: Flow): string {
  const notes = [
    budgetRequest
      ? budgetRequest.scope
        ? `at the cap of ${sanitizeLine(budgetRequest.scope)}`
        : "at its budget"
      : waitJson?.kind,
    cancelRequestedAt !== null && endedAt === null && "asked to cancel",
  ];
  return notes.some(Boolean) ? `${status} (${notes.filter(Boolean).join(", ")})` : status;
}

const formatCost = ({ costUsd, budgetUsd }: FlowRecord): string =>
  formatUsd(costUsd) + (budgetUsd === null ? "" : ` of ${formatUsd(budgetUsd)}`);

function renderFlowList({ flows, next }: FlowPage, emptyMessage: string): string {
  const rows = flows.map((flow) => [
    flow.flowId,
    flow.controllerId,
    formatStatus(flow),
    sanitizeLine(flow.currentStep ?? ""),
    formatCost(flow),
    formatUtcTime(flow.updatedAt),
    sanitizeLine(flow.goal, GOAL_WIDTH),
  ]);
  const list =
    rows.length === 0
      ? emptyMessage
      : formatTable(["Flow", "Controller", "Status", "Step", ">Cost", "Changed (UTC)", "Goal"], rows);
  return next === null ? list : `${list}\nFor more, add: --before ${next}`;
}

function renderFlow(flow: FlowRecord): string {
  const { flowId, waitJson, wake, endedAt, successorId, prunedAt } = flow;
  const formatJson = (value: unknown): string | null => (value === null ? null : JSON.stringify(value));
  const isReview = waitJson?.kind === "human-review";
  const fields: Record<string, string | null> = {
    Flow: `${flowId}, revision ${flow.revision}`,
    Goal: flow.goal,
    Controller: flow.controllerId,
    Owner: flow.ownerKey,
    Status: formatStatus(flow),
    Step: flow.currentStep,
    Cost: formatCost(flow) + (flow.heldUsd > 0 ? `, and ${formatUsd(flow.heldUsd)} held` : ""),
    Created: `${formatUtcTime(flow.createdAt)} UTC`,
    Heartbeat: flow.status === "running" ? `${formatUtcTime(flow.heartbeatAt)} UTC` : null,
    Ended: endedAt === null ? null : `${formatUtcTime(endedAt)} UTC`,
    Due: waitJson?.kind === "scheduled-tick" ? `${formatUtcTime(waitJson.dueAt)} UTC` : null,
    Question: isReview ? waitJson.question : null,
    Wait: isReview || waitJson?.kind === "scheduled-tick" ? null : formatJson(waitJson),
    Woken:
      wake &&
      `${formatUtcTime(wake.at)} UTC, by ${wake.by}: ${wake.verdict ?? wake.text ?? formatJson(wake.payload ?? null) ?? wake.kind}`,
    Comment: wake?.comment ?? null,
    Reason: flow.failureReason,
    Result: formatJson(flow.result),
    State: prunedAt === undefined ? formatJson(flow.stateJson) : `pruned at ${formatUtcTime(prunedAt)} UTC`,
    "Retry of": flow.retryOf === undefined ? null : `${flow.retryOf}, by ${flow.retriedBy}`,
    Successor: successorId ?? null,
    Retry:
      RETRYABLE_STATUSES.includes(flow.status) && !successorId && !prunedAt ? `purser flows retry ${flowId}` : null,
    Answer: isReview ? `purser flows approve ${flowId} ${flow.waitInstanceId} (or reject)` : null,
  };
  return Object.entries(fields)
    .flatMap(([label, value]) => (value === null ? [] : `${label.padEnd(12)}${sanitizeLine(value)}`))
    .join("\n");
}

function renderSteps(steps: FlowStep[]): string {
  const rows = steps.map(({ name, kind, status, attempts, durationMs, costUsd }) => [
    sanitizeLine(name),
    kind,
    status,
    String(attempts),
    formatElapsed(durationMs),
    formatUsd(costUsd!),
  ]);
  return formatTable(["Step", "Kind", "Status", ">Attempts", ">Duration", ">Cost"], rows);
}

async function showFlow(flowId: string, options: JsonOption): Promise<void> {
  const connection = await connectToWorker();
  const flow = await connection.get<FlowRecord>(buildFlowPath(flowId));
  const steps = await listFlowSteps(connection, flow.flowId);
  const details = flow.waitJson?.kind === "human-review" && flow.waitJson.details;
  const sections = [
    renderFlow(flow),
    steps.length > 0 && renderSteps(steps),
    details && `Details\n${sanitizeText(details.replaceAll("\t", "    "))}`,
  ];
  printResult({ ...flow, steps }, options, () => sections.filter(Boolean).join("\n\n"));
}

async function retryFlow(flowId: string, options: JsonOption): Promise<void> {
  const successor = await (await connectToWorker()).post<FlowRecord>(`${buildFlowPath(flowId)}/retry`);
  const budget = successor.budgetUsd === null ? "" : `, with a budget of ${formatUsd(successor.budgetUsd)}`;
  const advice = successor.status === "queued" ? "\nIt continues when its program next runs with the same keys." : "";
  printResult(
    successor,
    options,
    () =>
      `Flow ${successor.retryOf} has the successor ${successor.flowId}, which is ${successor.status}${budget}.${advice}`,
  );
}

async function pruneEndedFlows(options: JsonOption & { before: string; dryRun?: boolean }): Promise<void> {
  const { before, dryRun } = options;
  const totals = await withProgress("Pruning", pruneFlows(await connectToWorker(), { before, dryRun }));
  printResult(totals, options, ({ flowCount, stepCount, freedBytes }) => {
    const time = `${formatUtcTime(totals.before)} UTC`;
    if (flowCount + stepCount === 0)
      return `Nothing to prune: no flow that ended before ${time} has payloads or steps.`;
    const counts = `${formatCount(flowCount, "flow")} that ended before ${time}, with ${formatCount(stepCount, "step")}`;
    if (dryRun) return `Would prune ${counts}, and free ${formatByteCount(freedBytes)}. Nothing was deleted.`;
    return `Pruned ${counts}, and freed ${formatByteCount(freedBytes)}. Their keys, costs and audit events are kept.`;
  });
}

async function cancelFlow(flowId: string, { requestOnly }: { requestOnly?: boolean }): Promise<void> {
  const connection = await connectToWorker();
  let flow = await connection.post<FlowRecord>(`${buildFlowPath(flowId)}/cancel-request`);
  if (requestOnly)
    return printLine(`Flow ${flow.flowId} can no longer start a step, wait or spend. Its controller should end it.`);
  // The controller may change or end the flow concurrently, so a conflict is retried with the current revision.
  while (flow.endedAt === null) {
    flow = await connection
      .post<FlowRecord>(`${buildFlowPath(flowId)}/cancel`, { expectedRevision: flow.revision })
      .catch((error: unknown) => {
        if (error instanceof ClientError && error.details.current) return error.details.current as FlowRecord;
        throw error;
      });
  }
  printLine(`Flow ${flow.flowId} has ended: it is ${flow.status}.`);
}

async function reviewFlow(
  verdict: Verdict,
  flowId: string,
  waitInstanceId: string | undefined,
  comment?: string,
): Promise<void> {
  const connection = await connectToWorker();
  const flow = await connection.get<FlowRecord>(buildFlowPath(flowId));
  if (flow.waitJson?.kind !== "human-review")
    throw createValidationError(
      "flowId",
      `flow ${flow.flowId} is not waiting for a review: it is ${formatStatus(flow)}.`,
    );
  const { plan } = await connection.post<{ plan?: object }>(`${buildFlowPath(flowId)}/review`, {
    waitInstanceId: waitInstanceId ?? flow.waitInstanceId,
    verdict,
    comment,
  });
  printLine(sanitizeLine(flow.waitJson.question));
  if (plan)
    await runPlan(
      {
        action: "top-up",
        scope: flow.budgetRequest!.scope ?? `flow:${flow.flowId}`,
        amountUsd: flow.budgetRequest!.amountUsd,
      },
      connection,
    );
  printLine(`Flow ${flow.flowId} is ${plan ? "topped up" : verdict}, and runs again.`);
}

export function defineCommand(command: Command): void {
  addExamples(command, [
    "flows",
    "flows --wait human-review",
    "flows --status lost --json",
    "flows show FLOW_ID",
    "flows approve FLOW_ID",
    'flows reject FLOW_ID --comment "Too long"',
    "flows retry FLOW_ID",
    "flows prune --before 2024-06-01 --dry-run",
    "flows cancel FLOW_ID",
  ]);
  addJsonOption(command.command("list", { isDefault: true }))
    .description("List live flows, newest first")
    .allowExcessArguments(false)
    .option("--all", "include ended flows")
    .option("--status <status>", "queued, running, waiting, succeeded, failed, cancelled or lost")
    .option("--wait <kind>", "scheduled-tick, human-review, reply, external-call or cross-agent-callback")
    .option("--controller <name>", "only flows of this controller")
    .option("--owner <ownerKey>", "only flows of this owner")
    .option("--limit <count>", "the maximum number of flows", "50")
    .option("--before <flowId>", "list only flows older than this one")
    .action(async (options: ListOptions) => {
      const { all, limit, before, controller: controllerId, owner: ownerKey } = options;
      const status = options.status?.toLowerCase() ?? (all ? undefined : "live");
      const query = { status, waitKind: options.wait?.toLowerCase(), controllerId, ownerKey, limit, before };
      const emptyMessage = status === "live" ? "No live flows. Add --all for those that have ended." : "No flows.";
      printResult(await (await connectToWorker()).get<FlowPage>("/flows", query), options, (page) =>
        renderFlowList(page, emptyMessage),
      );
    });
  addJsonOption(command.command("show <flowId>"))
    .description("Show one flow, with its state, its steps and what they have cost")
    .action(showFlow);
  command
    .command("approve <flowId> [waitInstanceId]")
    .description("Approve a human-review. For a flow at its budget, this tops it up (PIN).")
    .option(...COMMENT_OPTION)
    .action((flowId, waitInstanceId, { comment }) => reviewFlow("approved", flowId, waitInstanceId, comment));
  command
    .command("reject <flowId> [waitInstanceId]")
    .description("Reject a human-review")
    .option(...COMMENT_OPTION)
    .action((flowId, waitInstanceId, { comment }) => reviewFlow("rejected", flowId, waitInstanceId, comment));
  addJsonOption(command.command("retry <flowId>"))
    .description("Retry a lost or failed flow, with its state, steps and remaining budget")
    .action(retryFlow);
  addJsonOption(command.command("prune"))
    .description("Delete the state, results and steps of ended flows for good, keeping their keys")
    .requiredOption("--before <date>", "only flows that ended before this date or time, such as 2024-06-01")
    .option("--dry-run", "count them, and delete nothing")
    .action(pruneEndedFlows);
  command
    .command("cancel <flowId>")
    .description("End a flow as cancelled")
    .option("--request-only", "stop its steps, waits and spending, and leave its controller to end it")
    .action(cancelFlow);
}
