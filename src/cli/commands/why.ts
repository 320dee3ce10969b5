import type { Command } from "commander";
import { SpendClient } from "../../client/spend";
import { INSIGHT_PERIODS, type InsightsRequest } from "../../contracts/insights";
import { formatInsights, parseWhyArguments } from "../../reporting/insights/why-command";
import { addExamples, addJsonOption, type JsonOption, printResult } from "../output";
import { connectToWorker } from "../worker-connection";

interface WhyOptions extends JsonOption, Pick<InsightsRequest, "from" | "to" | "agent"> {
  utc?: boolean;
}

const MAX_FINDINGS_SHOWN = 10;

async function printInsights(words: string[], { json, utc, ...options }: WhyOptions): Promise<void> {
  const request = { ...parseWhyArguments(words.join(" ")), ...options, timezone: utc ? "UTC" : undefined };
  const view = await new SpendClient(await connectToWorker()).insights(request);
  printResult(view, { json }, () => formatInsights(view, request, MAX_FINDINGS_SHOWN));
}

export function defineCommand(command: Command): void {
  addExamples(addJsonOption(command), ["why", "why yesterday", "why week scout", "why 2024-07-31"])
    .argument("[words...]", `a period (${INSIGHT_PERIODS.join(", ")} or a date; today, unless given) and an agent`)
    .option("--from <time>", "such as 2024-07-01 or 2024-07-01T14:00")
    .option("--to <time>", "a date includes its whole day")
    .option("--agent <name>", "only this agent's calls")
    .option("--utc", "use UTC instead of your time zone")
    .action(printInsights);
}
