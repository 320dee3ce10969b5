import type { Command } from "commander";
import type { CallPage } from "../../contracts/calls";
import { formatTags } from "../../contracts/tags";
import { formatUsd } from "../../lib/money";
import { formatLatency, sanitizeLine } from "../../lib/text";
import { parseUsdInput } from "../../lib/usd-input";
import { addSelectionOptions, parseSelection, PERIOD_HELP, type SelectionOptions } from "../call-selection";
import { addExamples, addJsonOption, formatUtcTime, type JsonOption, printResult } from "../output";
import { runPlan } from "../run-plan";
import { formatTable } from "../table";
import { connectToWorker } from "../worker-connection";

const WORDS_SYNTAX = {
  command: "calls",
  usage: `Give ${PERIOD_HELP}, or the subcommand list or correct.`,
  extraFields: ["sort"],
} as const;

function renderCalls({ calls }: CallPage): string {
  if (calls.length === 0) return "No calls found.";
  const hasTags = calls.some(({ tags }) => Object.keys(tags).length > 0);
  return formatTable(
    [
      "Admitted (UTC)",
      "Agent",
      "Door",
      "Model",
      "State",
      ">HTTP",
      ">Time",
      ">In",
      ">Cache writes",
      ">Out",
      ">Cost",
      "Id",
      ...(hasTags ? ["Tags"] : []),
    ],
    calls.map((call) => [
      formatUtcTime(call.admittedAt),
      call.agent,
      call.door,
      sanitizeLine(call.modelId),
      call.state,
      String(call.httpStatus ?? "-"),
      call.durationMs === null ? "-" : formatLatency(call.durationMs),
      String(call.inputTokens),
      String(call.cacheWriteTokens ?? "?"),
      String(call.outputTokens),
      (call.estimated ? "~" : "") + formatUsd(call.costUsd),
      sanitizeLine(call.reserveId),
      ...(hasTags ? [sanitizeLine(formatTags(call.tags), 80)] : []),
    ]),
  );
}

export function defineCommand(command: Command): void {
  addExamples(command, [
    "calls",
    "calls --agent scout --sort cost",
    "calls yesterday --tag customer=acme",
    "calls --limit 100 --json",
    'calls correct RESERVE_ID 0.02 --reason "as invoiced"',
  ]);
  addSelectionOptions(addJsonOption(command.command("list", { isDefault: true })))
    .description("List calls, newest first. A ~ marks an estimate.")
    .argument("[words...]", PERIOD_HELP)
    .option("--sort <order>", "time, or cost for the most expensive first")
    .option("--limit <count>", "the maximum number of calls", "20")
    .option("--before <reserveId>", "list only the calls that follow this one")
    .action(async (words: string[], options: JsonOption & SelectionOptions) => {
      const { json, ...query } = parseSelection(words, options, WORDS_SYNTAX);
      printResult(await (await connectToWorker()).get<CallPage>("/routing-spend/calls", query), { json }, renderCalls);
    });
  command
    .command("correct <reserveId> <usd>")
    .description("Book a call at its true cost (PIN)")
    .requiredOption("--reason <text>", "the reason, recorded in the caps log")
    .option("--agent <name>", "the call's agent, if several agents used the same id")
    .action(async (reserveId: string, usd: string, options: { reason: string; agent?: string }) => {
      await runPlan({ action: "correct", reserveId, costUsd: parseUsdInput(usd), ...options });
    });
}
