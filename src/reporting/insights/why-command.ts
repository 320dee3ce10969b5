// The arguments and the reply that `purser why` and `/why` share.
import { type FindingView, INSIGHT_PERIODS, type InsightsRequest, type InsightsView } from "../../contracts/insights";
import { createValidationError } from "../../lib/errors";
import { formatUsd } from "../../lib/money";
import { formatCount, quoteInline } from "../../lib/text";
import { formatTime } from "../../lib/time-zone";

const STOP_WORD_PATTERN = /^(for|of|on|this|the)?$/;
const DATE_PATTERN = /^\d{4}[-/.]\d/;
const PERIOD_ALIASES = new Map([
  ["day", "today"],
  ["last-week", "week"],
  ["7d", "week"],
]);
const USAGE = `Give one period (${INSIGHT_PERIODS.join(", ")}, or a date such as 2024-07-31), and one agent if you like.`;

function parseWord(word: string): InsightsRequest {
  const period = INSIGHT_PERIODS.find((name) => name === (PERIOD_ALIASES.get(word) ?? word));
  if (period) return { period };
  if (word === "all") throw createValidationError("period", `"all" has no previous seven days. ${USAGE}`);
  return DATE_PATTERN.test(word) ? { from: word, to: word } : { agent: word.replace(/^agent:/, "") };
}

/** Parses a period or a date, and an agent's name, in any order and letter case. */
export function parseWhyArguments(argumentText: string): InsightsRequest {
  const words = argumentText
    .toLowerCase()
    .replace(/\blast\s+/, "last-")
    .split(/[\s,?]+/)
    .filter((word) => !STOP_WORD_PATTERN.test(word));
  const requests = words.map(parseWord);
  const agentCount = requests.filter((request) => "agent" in request).length;
  if (agentCount > 1 || requests.length - agentCount > 1)
    throw createValidationError("why", `${quoteInline(argumentText, 80)} is not a period and an agent. ${USAGE}`);
  return requests.reduce((merged, request) => ({ ...merged, ...request }), {});
}

const formatSignedUsd = (usd: number): string => `${usd < 0 ? "−" : "+"}${formatUsd(Math.abs(usd))}`;

function formatHeading({ from, to, timezone, totalUsd, baselineUsd }: InsightsView, request: InsightsRequest): string {
  const { period = "today", agent } = request;
  const timeText = request.from
    ? `from ${formatTime(from, timezone)} to ${formatTime(to, timezone)} (${timezone})`
    : {
        today: "so far today",
        yesterday: "yesterday",
        week: "in the last 7 days",
        month: "so far this month",
        "last-month": "last month",
        year: "so far this year",
      }[period];
  const spendText = `${formatUsd(totalUsd)} was spent${agent ? ` by ${agent}` : ""} ${timeText}`;
  if (totalUsd === baselineUsd) return `${spendText}, as usual.`;
  if (baselineUsd === 0) return `${spendText}, against nothing in the same hours of the seven days before.`;
  const differenceText = `${formatUsd(Math.abs(totalUsd - baselineUsd))} ${totalUsd > baselineUsd ? "more" : "less"}`;
  return `${spendText}: ${differenceText} than the usual ${formatUsd(baselineUsd)} for those hours, based on the seven days before.`;
}

/** Lists the `maxShown` findings with the largest amounts, savings included, and sums the others. */
export function formatInsights(view: InsightsView, request: InsightsRequest, maxShown: number): string {
  const getMagnitude = ({ extraUsd }: FindingView): number => Math.abs(extraUsd);
  const findings = [...view.findings].sort((first, second) => getMagnitude(second) - getMagnitude(first));
  const paragraphs = findings
    .slice(0, maxShown)
    .map(({ extraUsd, message }) => `${formatSignedUsd(extraUsd)}: ${message}`);
  const others = findings.slice(maxShown);
  if (others.length > 0) {
    const othersUsd = others.reduce((sum, { extraUsd }) => sum + extraUsd, 0);
    paragraphs.push(`${formatSignedUsd(othersUsd)}: ${formatCount(others.length, "smaller cause")}.`);
  }
  return [formatHeading(view, request), ...paragraphs].join("\n\n");
}
