import type { AlertFields } from "../../../contracts/alerts";
import type { FLOW_ALERT_SCHEMAS, FlowSummary, WaitSummary } from "../../../contracts/alerts/flow-alerts";
import { parseTelegramUser } from "../../../contracts/flows/telegram-address";
import { MINUTE_MS } from "../../../lib/clock";
import { formatBulletList, formatByteCount, formatInline, quoteBlock, quoteInline, truncate } from "../../../lib/text";
import { formatTime } from "../../../lib/time-zone";
import type { AlertContent, AlertTemplates } from "./alert-template";

const MAX_REASON_LENGTH = 800;
const MAX_LISTED_DIVERGENCES = 5;

const END_HEADLINES = {
  succeeded: (flowName: string) => `✅ ${flowName} has succeeded.`,
  failed: (flowName: string) => `❌ ${flowName} has failed.`,
  cancelled: (flowName: string) => `🚫 ${flowName} was cancelled.`,
};

const formatFlowName = ({ flowId, controllerId }: FlowSummary): string => `${controllerId}'s flow ${flowId}`;

const quoteAgentText = (text: string | number): string => quoteInline(String(text));

/** A stack trace has its message first in some languages and last in others, so the middle is omitted. */
function formatFailureLines({ flowId, failureReason }: AlertFields<"flow-ended">): string[] {
  if (failureReason === null) return [];
  const shownReason = truncate(failureReason, MAX_REASON_LENGTH, MAX_REASON_LENGTH / 2);
  const hintLines = shownReason === failureReason ? [] : [`For the full text: purser flows show ${flowId}`];
  return ["Reason:", quoteBlock(shownReason), ...hintLines];
}

/** Completes the sentence "It waits …". */
export function describeWait(wait: WaitSummary, timeZone: string): string {
  switch (wait.kind) {
    case "scheduled-tick":
      return `until ${formatTime(wait.dueAt, timeZone)}`;
    case "human-review":
      return "for a review";
    case "reply":
      return `for a reply from ${quoteAgentText(wait.peer)} on ${quoteAgentText(wait.channel)}`;
    case "external-call":
      return `for a callback from ${quoteAgentText(wait.serviceId)}`;
    case "cross-agent-callback":
      return `for a callback from ${wait.expectedAgentId}`;
  }
}

/** Only `headline` is logged, because the goal and `detailLines` contain the flow's private fields. */
function renderFlowAlert(
  flow: FlowSummary & { topicId?: number },
  headline: string,
  detailLines: string[],
): AlertContent {
  const text = [headline, `Goal: ${quoteAgentText(flow.goal)}`, ...detailLines].join("\n");
  return { urgent: false, text, logText: headline, topicId: flow.topicId };
}

function formatReviewerLines({ flowId, reviewerId }: AlertFields<"flow-review">): string[] {
  if (reviewerId === undefined) return [];
  const reviewerLine = `Reviewer: ${quoteAgentText(reviewerId)}`;
  if (parseTelegramUser(reviewerId)) return [reviewerLine];
  return [reviewerLine, `That is not a Telegram user, so answer with: purser flows approve ${flowId} (or reject)`];
}

function renderReviewAlert(review: AlertFields<"flow-review">, headline: string, questionText: string): AlertContent {
  const { flowId, waitInstanceId, detailsBytes } = review;
  const detailLines = detailsBytes ? [`Details (${formatByteCount(detailsBytes)}): purser flows show ${flowId}`] : [];
  return {
    ...renderFlowAlert(review, headline, [...formatReviewerLines(review), ...detailLines, "", questionText]),
    logText: `${headline} See: purser flows show ${flowId}`,
    actions: [{ kind: "review", flowId, waitInstanceId, hasDetails: detailsBytes ? true : undefined }],
  };
}

function formatImportProblem({ entry, message }: AlertFields<"initiatives-import">["problems"][number]): string {
  if (!entry) return formatInline(message);
  return `${entry.id === undefined ? `Entry ${entry.index + 1}` : quoteInline(entry.id)}: ${formatInline(message)}`;
}

export const FLOW_ALERT_TEMPLATES: AlertTemplates<typeof FLOW_ALERT_SCHEMAS> = {
  "flow-waiting": (fields) =>
    renderFlowAlert(fields, `⏸ ${formatFlowName(fields)} is waiting.`, [
      `It waits ${describeWait(fields.wait, fields.timezone)}.`,
    ]),
  "flow-review": (fields) =>
    renderReviewAlert(fields, `🙋 ${formatFlowName(fields)} waits for a review.`, quoteBlock(fields.question)),
  // Purser writes this question, so it is not quoted.
  "flow-budget": (fields) =>
    renderReviewAlert(
      fields,
      `⛔ ${formatFlowName(fields)} is at its budget, and waits for a top-up.`,
      fields.question,
    ),
  "flow-review-flood": ({ controllerId, maxReviewCount, windowMs }) => ({
    urgent: false,
    text:
      `⚠️ ${controllerId} has requested more than ${maxReviewCount} reviews in ${windowMs / MINUTE_MS} minutes, so the rest are not posted.\n` +
      "Those flows are still waiting. Answer them with /flows, or with: purser flows --wait human-review",
  }),
  "flow-ended": (fields) => ({
    ...renderFlowAlert(fields, END_HEADLINES[fields.status](formatFlowName(fields)), formatFailureLines(fields)),
    actions: fields.status === "failed" ? [{ kind: "retry", flowId: fields.flowId }] : undefined,
  }),
  "flow-divergence": ({ divergenceCount, divergences }) => ({
    urgent: false,
    text: [
      "⚠️ The daily check found stored flows that disagree with their own records, so the database may be damaged or edited.",
      ...formatBulletList(divergences, MAX_LISTED_DIVERGENCES, (text) => formatInline(text), divergenceCount),
      "To list them: purser verify",
    ].join("\n"),
  }),
  "flow-storage": ({ controllerId, usedMb, limitMb }) => ({
    urgent: false,
    text:
      `💾 ${controllerId}'s flows take ${usedMb} MB of their ${limitMb} MB storage quota. ` +
      `${usedMb < limitMb ? "At the quota, it cannot" : "It can no longer"} create flows.\n` +
      "Check that it is not in a loop. To free space: purser flows prune --before DATE. To allow more, raise flows.rateLimits.maxStorageMbPerController in purser.yaml.",
  }),
  "flow-lost": ({ lostCount, flows, failureReason }) => {
    const flowLines = flows.map((flow) => `${formatFlowName(flow)} is lost. ${failureReason}`);
    if (lostCount === 1) {
      const advice = "It has ended, and can spend no more. A retry keeps its state, steps and remaining budget.";
      const alert = renderFlowAlert(flows[0]!, `🕳 ${flowLines[0]}`, [advice]);
      return { ...alert, actions: [{ kind: "retry", flowId: flows[0]!.flowId }] };
    }
    const headline = `🕳 ${lostCount} flows are lost. They have ended, and can spend no more.`;
    return {
      urgent: false,
      text: [
        headline,
        ...flowLines,
        "To see them all: purser flows --status lost. To retry one: /flows ID, or purser flows retry ID",
      ].join("\n"),
    };
  },
  "initiatives-import": ({ fileName, problemCount, problems }) => ({
    urgent: false,
    text: [
      `⚠️ Not all of ${fileName} could be imported.`,
      ...problems.map(formatImportProblem),
      ...(problemCount > problems.length ? [`…and ${problemCount - problems.length} more.`] : []),
      "Fix the file and run `purser reload`. What was imported is kept.",
    ].join("\n"),
  }),
};
