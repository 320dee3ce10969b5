import type { Command } from "commander";
import type { BudgetList, CapsLogPage } from "../../contracts/budgets";
import { joinArguments, parseCapArguments } from "../../domain/plans/argument-parsers";
import { createValidationError } from "../../lib/errors";
import { formatBudgetTable } from "../budget-table";
import { addExamples, addJsonOption, colour, formatUtcTime, type JsonOption, printResult } from "../output";
import { runPlan } from "../run-plan";
import { connectToWorker } from "../worker-connection";

const WINDOWS = ["hourly", "daily", "weekly", "monthly", "lifetime"] as const;

type CapOptions = JsonOption & { log?: boolean; scope?: string } & Partial<Record<(typeof WINDOWS)[number], string>>;

const renderCapsLog = ({ entries }: CapsLogPage): string =>
  entries
    .map(({ at, actor, action, text }) => `${colour.bold(`${formatUtcTime(at)} UTC ${actor} ${action}`)}\n${text}`)
    .join("\n\n");

export function defineCommand(command: Command): void {
  for (const window of WINDOWS) command.option(`--${window} <usd>`, `the ${window} cap, or none`);
  addExamples(addJsonOption(command), [
    "cap",
    "cap daily 10",
    "cap scout daily 2.50 monthly 40",
    "cap key:openai --hourly none",
    "cap weekly 50",
    "cap 'tag:customer=*' monthly 20",
    "cap --scope tag:customer=acme",
    "cap --log",
  ])
    .argument("[words...]", "a scope (all, unless named), and an amount for each window to change")
    .option("--scope <scope>", "all, key:NAME, agent:NAME, tag:KEY=VALUE, tag:KEY=*, flow:ID or token:ID")
    .option("--log", "show who changed caps, prices and freezes, newest first")
    .action(async (words: string[], options: CapOptions) => {
      const flags = WINDOWS.flatMap((window) => (options[window] === undefined ? [] : [window, options[window]]));
      const input = joinArguments([...words, ...flags]).trim();
      if (input) {
        const request = parseCapArguments(input);
        if (options.scope !== undefined && request.scope !== "all")
          throw createValidationError("--scope", "the scope is also given as an argument");
        return void (await runPlan({ ...request, scope: options.scope ?? request.scope }));
      }

      const connection = await connectToWorker();
      if (options.log)
        return printResult(await connection.get<CapsLogPage>("/routing-spend/caps/log"), options, renderCapsLog);
      printResult(
        await connection.get<BudgetList>("/routing-spend/caps", { scope: options.scope }),
        options,
        ({ budgets }) => formatBudgetTable(budgets),
      );
    });
}
