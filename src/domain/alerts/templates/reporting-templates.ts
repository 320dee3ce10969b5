import type {
  DigestFields,
  REPORTING_ALERT_SCHEMAS,
  SpendOverview,
  StatementFields,
} from "../../../contracts/alerts/reporting-alerts";
import { formatUsd, toNanos } from "../../../lib/money";
import { formatBulletList, formatCount, formatInline, quoteInline } from "../../../lib/text";
import { formatTime, toZonedDateTime } from "../../../lib/time-zone";
import type { AlertContent, AlertTemplates } from "./alert-template";

/** Such as "$4.20 in 31 calls, 42% of the $10.00 cap". */
export function formatSpendTotal({ costUsd, callCount, capUsd }: SpendOverview): string {
  const capText = capUsd ? `, ${(toNanos(costUsd) * 100n) / toNanos(capUsd)}% of the ${formatUsd(capUsd)} cap` : "";
  return `${formatUsd(costUsd)} in ${formatCount(callCount, "call")}${capText}`;
}

const formatRows = (rows: SpendOverview["rows"]): string[] =>
  rows.map(({ name, costUsd }) => `• ${formatInline(name, 60)}: ${formatUsd(costUsd)}`);

/** Returns a line for each row, then lines for the estimated spend, cache savings and adjustments that are not zero. */
export function formatSpendDetails({ rows, estimatedUsd, cacheSavingUsd, adjustments }: SpendOverview): string[] {
  const lines = formatRows(rows);
  if (estimatedUsd > 0) lines.push(`${formatUsd(estimatedUsd)} of it is estimated.`);
  if (cacheSavingUsd > 0) lines.push(`Caching saved ${formatUsd(cacheSavingUsd)}.`);
  if (!adjustments) return lines;

  const { discountsUsd, creditsUsd, subscriptionsUsd, netUsd } = adjustments;
  const adjustmentTexts = [
    discountsUsd !== 0 && `discounts −${formatUsd(discountsUsd)}`,
    creditsUsd !== 0 && `credits −${formatUsd(creditsUsd)}`,
    subscriptionsUsd !== 0 && `subscriptions +${formatUsd(subscriptionsUsd)}`,
  ].filter(Boolean);
  if (adjustmentTexts.length > 0) lines.push(`Net ${formatUsd(netUsd)} (${adjustmentTexts.join(", ")}).`);
  return lines;
}

function formatMonthLines({ at, timezone, month }: DigestFields): string[] {
  const { costUsd, dailyAverageUsd, projectedUsd, capUsd, previousMonthUsd } = month;
  const date = toZonedDateTime(at, timezone);
  const lines: string[] = [];
  if (previousMonthUsd) lines.push(`${date.minus({ months: 1 }).monthLong} ended at ${formatUsd(previousMonthUsd)}.`);
  if (projectedUsd === 0) return lines;

  const spentText = `${date.monthLong}: ${formatUsd(costUsd)} so far`;
  if (capUsd !== null && costUsd >= capUsd)
    return [...lines, `${spentText}, which has used the ${formatUsd(capUsd)} cap.`];
  const projectionText =
    capUsd !== null && projectedUsd >= capUsd
      ? `the ${formatUsd(capUsd)} cap`
      : `${formatUsd(projectedUsd)}${capUsd === null ? "" : `, within the ${formatUsd(capUsd)} cap`}`;
  return [...lines, `${spentText}. At ${formatUsd(dailyAverageUsd)} a day it is projected to reach ${projectionText}.`];
}

function formatUnusualLines({ unusual }: DigestFields): string[] {
  if (!unusual) return [];
  const { agent, extraUsd, message } = unusual.mainCause;
  return [
    `⚠️ Unusual day: ${agent} spent ${formatUsd(unusual.totalUsd)}, against ${formatUsd(unusual.baselineUsd)} usually (/why yesterday).`,
    `The main cause added ${formatUsd(extraUsd)}: ${message}`,
  ];
}

function renderDigest(fields: DigestFields): AlertContent {
  const { yesterday, waitingFlows, waitingFlowCount, initiatives, initiativeCount } = fields;
  const yesterdayLines =
    yesterday.costUsd > 0
      ? [`☀️ Yesterday: ${formatSpendTotal(yesterday)}.`, ...formatSpendDetails(yesterday)]
      : ["☀️ Yesterday: nothing spent."];
  const spendText = [...yesterdayLines, ...formatUnusualLines(fields), ...formatMonthLines(fields)].join("\n");
  const sections = [
    {
      heading: `🙋 ${formatCount(waitingFlowCount, "flow")} waiting for a person (/flows)`,
      itemLines: formatBulletList(
        waitingFlows,
        Infinity,
        ({ controllerId, goal, question }) =>
          `${formatInline(controllerId, 30)}, ${quoteInline(goal, 60)}: ${quoteInline(question, 120)}`,
        waitingFlowCount,
      ),
    },
    {
      heading: `🧭 ${formatCount(initiativeCount, "initiative")} to look at (/initiatives)`,
      itemLines: formatBulletList(
        initiatives,
        Infinity,
        ({ title, reason, detail }) => `${quoteInline(title, 60)} (${reason}): ${quoteInline(detail, 120)}`,
        initiativeCount,
      ),
    },
  ].filter(({ itemLines }) => itemLines.length > 0);
  return {
    urgent: false,
    text: [spendText, ...sections.map(({ heading, itemLines }) => [heading, ...itemLines].join("\n"))].join("\n\n"),
    // The items quote private fields of flows and initiatives, which must not be logged.
    logText: [spendText, ...sections.map(({ heading }) => heading)].join("\n"),
  };
}

function renderStatement({ month, from, timezone, spend, breakdowns }: StatementFields): AlertContent {
  const heading = `🧾 Statement for ${toZonedDateTime(from, timezone).toFormat("LLLL yyyy")}: ${formatSpendTotal(spend)}.`;
  const sections = [
    [heading, ...formatSpendDetails({ ...spend, rows: [] })],
    ...[{ by: "agent", rows: spend.rows }, ...breakdowns].map(({ by, rows }) => [
      `By ${by.replace(/^tag:/, "")}`,
      ...formatRows(rows),
    ]),
    [`For every call: purser spend ${month} --csv`],
  ];
  // Tag values may identify customers, so they are not logged.
  return { urgent: false, text: sections.map((lines) => lines.join("\n")).join("\n\n"), logText: heading };
}

export const REPORTING_ALERT_TEMPLATES: AlertTemplates<typeof REPORTING_ALERT_SCHEMAS> = {
  digest: renderDigest,
  statement: renderStatement,
  restore: ({
    backupCreatedAt,
    restoredAt,
    timezone,
    carriedOverUsd,
    lostUsd,
    hasLostChanges,
    agentsWithLostToken,
  }) => ({
    urgent: true,
    text: [
      ...(hasLostChanges
        ? [
            `♻️ A backup was restored. These changes from ${formatTime(backupCreatedAt, timezone)} to ${formatTime(restoredAt, timezone)} (${timezone}) are lost: ${carriedOverUsd === null ? "calls, " : ""}flows, new agents, caps, prices and the PIN.`,
            lostUsd === null
              ? "Freezes and token revocations from that period are also lost, and the caps no longer count its spend."
              : `The database that was replaced had ${formatUsd(carriedOverUsd ?? lostUsd)} more spend, which ${carriedOverUsd === null ? "could not be copied, so the caps no longer count it" : "was copied, so the caps still count it"}. Its freezes and revoked tokens are kept.`,
          ]
        : [
            `♻️ A backup from ${formatTime(backupCreatedAt, timezone)} (${timezone}) was restored. This database had nothing that the backup lacks.`,
            "If another database was in use after that time, repeat its freezes and token revocations here, and lower the caps by what it spent.",
          ]),
      ...(agentsWithLostToken.length > 0
        ? [
            `The backup lacks the current token of these agents: ${agentsWithLostToken.join(", ")}. Give each a new one, and its options, with: purser agents add NAME`,
          ]
        : []),
      "All spending is frozen until you unfreeze it.",
    ].join("\n"),
  }),
};
