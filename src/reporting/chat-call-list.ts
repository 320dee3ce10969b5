import type { CallView } from "../contracts/calls";
import { formatTags } from "../contracts/tags";
import type { BudgetWindows } from "../domain/spend/budget-windows";
import type { Clock } from "../lib/clock";
import { formatUsd } from "../lib/money";
import { formatInline } from "../lib/text";
import { formatTime } from "../lib/time-zone";
import { type CallListingDependencies, listCalls } from "./call-listing";
import { formatSelectionTitle, toReportRequest } from "./chat-report";
import { parseReportWords, splitReportWords } from "./report-words";

export interface ChatCallListDependencies extends CallListingDependencies {
  clock: Clock;
  windows: BudgetWindows;
}

const USAGE =
  "Name a period, an agent, a tag (customer=acme), or `cost` for the most expensive. For example: /calls yesterday cost";
const MAX_LISTED_CALLS = 10;

function formatCall(call: CallView, timeZone: string): string {
  const { costUsd, estimated, agent, modelId, admittedAt, state, tags } = call;
  const details = [agent, formatInline(modelId, 40), formatTime(admittedAt, timeZone)];
  if (state !== "settled") details.push(state);
  const line = `• ${estimated ? "~" : ""}${formatUsd(costUsd)}: ${details.join(", ")}`;
  return Object.keys(tags).length > 0 ? `${line}\n   ${formatInline(formatTags(tags), 100)}` : line;
}

/** Builds the reply to `/calls`. Rejects with `invalid_argument` and the usage if `argumentText` is invalid. */
export async function buildChatCallList(dependencies: ChatCallListDependencies, argumentText: string): Promise<string> {
  const { clock, agents, windows } = dependencies;
  const words = parseReportWords(splitReportWords(argumentText), {
    command: "calls",
    usage: USAGE,
    extraFields: ["sort"],
    now: clock.now(),
    findAgentName: (word) => agents.findCanonicalName(word),
  });
  if (!words.from) words.period ??= words.sort ? "today" : "all";
  const calls = await listCalls(dependencies, { ...toReportRequest(words), sort: words.sort, limit: MAX_LISTED_CALLS });
  const heading = calls.length === 0 ? "no calls." : words.sort ? "the most expensive calls" : "the latest calls";
  return [
    `🧾 ${formatSelectionTitle(words)}: ${heading}`,
    ...calls.map((call) => formatCall(call, windows.timeZone)),
  ].join("\n");
}
