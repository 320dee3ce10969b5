import type { DoorReconciliation } from "../contracts/reconciliation";
import { DIMENSIONS, getGroupingName, type Grouping, type RowView, type SummaryView } from "../contracts/summaries";
import { formatUsd } from "../lib/money";
import { formatCount, sanitizeLine } from "../lib/text";
import type { SelectionOptions } from "./call-selection";
import { capitalise, colour } from "./output";
import { formatTable } from "./table";

const formatInteger = (number: number): string => number.toLocaleString("en-US");
const formatNonZeroUsd = (usd: number): string => (usd === 0 ? "" : formatUsd(usd));

/** Such as "2024-07-01 to 2024-07-31". Whole days are shown as dates, with the last one included. */
function formatRange({ from, to, timezone: timeZone }: SummaryView): string {
  // The `sv-SE` locale formats dates as ISO 8601.
  const formatLocalTime = (at: number): string => new Date(at).toLocaleString("sv-SE", { timeZone });
  const formatBoundary = (at: number, includedAt: number): string =>
    formatLocalTime(at).endsWith(" 00:00:00") ? formatLocalTime(includedAt).slice(0, 10) : formatLocalTime(at);
  const [first, last] = [from !== null && formatBoundary(from, from), to !== null && formatBoundary(to, to - 1)];
  if (first && last) return first === last ? first : `${first} to ${last}`;
  return first ? `Since ${first}` : last ? `Up to ${last}` : "All time";
}

export function formatSpendHeading(summary: SummaryView, filter: SelectionOptions): string {
  const { totalUsd, calls, timezone } = summary;
  const filters = [
    ...DIMENSIONS.flatMap((name) =>
      filter[name] === undefined ? [] : filter[name] ? `${name} ${filter[name]}` : `no ${name}`,
    ),
    ...(filter.tag ?? []).map((tag) => tag.replace(/^([^=]*)=\s*$/, "no $1")),
  ].map((text) => `, ${sanitizeLine(text)}`);
  const totalText = calls === 0 ? "no calls" : `${formatUsd(totalUsd)} in ${formatCount(calls, "call")}`;
  return colour.bold(`${formatRange(summary)} (${timezone})${filters.join("")}: ${totalText}`);
}

/** Release 0.1.0 did not record cache writes, so its calls make the count a lower bound. */
function formatCacheWrites({ calls, cacheWriteTokens, unitemizedCalls }: RowView): string {
  return unitemizedCalls === calls ? "?" : `${formatInteger(cacheWriteTokens)}${unitemizedCalls ? "+" : ""}`;
}

export function formatUnitemizedNote({ unitemizedCalls }: SummaryView): string | undefined {
  if (!unitemizedCalls) return undefined;
  return `Cache writes are unknown for ${formatCount(unitemizedCalls, "call")} that release 0.1.0 booked.`;
}

function formatGroupName(grouping: Grouping, name: string | null | undefined, goal: string | undefined): string {
  if (!name) return `(no ${getGroupingName(grouping)})`;
  return grouping === "flow" && goal ? `${sanitizeLine(goal, 40)} (${name})` : sanitizeLine(name);
}

export function formatSpendTable({ grain, by, thenBy, rows }: SummaryView): string {
  const groupings = [by, thenBy].filter((grouping) => !!grouping);
  const hasPeriods = grain !== "total";
  return formatTable(
    [
      ...[...(hasPeriods ? [grain] : []), ...groupings.map((grouping) => getGroupingName(grouping!))].map(capitalise),
      ...[">Cost", ">Estimated", ">Calls", ">In", ">Cached", ">Cache writes", ">Out", ">Cache saved"],
    ],
    rows.map((row) => [
      ...(hasPeriods ? [row.period] : []),
      ...(by ? [row.others ? "(others)" : formatGroupName(by, row.name, row.goal)] : []),
      ...(thenBy ? [formatGroupName(thenBy, row.thenName, row.goal)] : []),
      formatUsd(row.costUsd),
      formatNonZeroUsd(row.estimatedUsd),
      ...[row.calls, row.inputTokens, row.cachedInputTokens].map(formatInteger),
      formatCacheWrites(row),
      formatInteger(row.outputTokens),
      formatNonZeroUsd(row.cacheSavingUsd),
    ]),
  );
}

/** The adjustments from gross to net spend. Undefined if there is no discount, credit or subscription. */
export function formatBillTable(summary: SummaryView): string | undefined {
  const { totalUsd, netUsd = totalUsd, discounts = [], credits = [], subscriptions = [] } = summary;
  const lines = [
    ...discounts.map(({ door, percent, amountUsd }) => [`${percent}% discount on ${door}`, `−${formatUsd(amountUsd)}`]),
    ...credits.map(({ door, expires, amountUsd, leftUsd }) => [
      `Credit on ${door} (${formatUsd(leftUsd)} left${expires ? `, last day ${expires}` : ""})`,
      `−${formatUsd(amountUsd)}`,
    ]),
    ...subscriptions.map(({ name, amountUsd }) => [`${name}, amortised`, `+${formatUsd(amountUsd)}`]),
  ];
  if (lines.length === 0) return undefined;
  return formatTable(["Gross", `>${formatUsd(totalUsd)}`], [...lines, ["Net", formatUsd(netUsd)].map(colour.bold)]);
}

export function formatReconciliation({
  door,
  status,
  reason,
  sharedWith = [],
  days,
  corrections,
}: DoorReconciliation): string {
  const applyColour = { reconciled: colour.green, "over-billed": colour.red, "not reconciled": colour.yellow }[status];
  const nonZeroDays = days.filter(({ billedUsd, bookedUsd }) => billedUsd !== 0 || bookedUsd !== 0);
  const sections = [
    `${colour.bold(door)}${sharedWith.length > 0 ? ` (one bill with ${sharedWith.join(", ")})` : ""}: ${applyColour(status)}${reason ? `: ${reason}` : ""}`,
    nonZeroDays.length > 0 &&
      formatTable(
        ["Day (UTC)", ">Billed", ">Booked", ""],
        nonZeroDays.map(({ day, billedUsd, bookedUsd, overBilled }) => [
          day,
          formatUsd(billedUsd),
          formatUsd(bookedUsd),
          overBilled ? colour.red("billed more") : "",
        ]),
      ),
    corrections.length > 0 &&
      `The true cost of ${formatCount(corrections.length, "call")} differs from what was booked. Book it with \`purser spend reconcile --correct\`.`,
  ];
  return sections.filter(Boolean).join("\n");
}
