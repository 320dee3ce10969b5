import type { Command } from "commander";
import { joinArguments, parseTopUpArguments } from "../../domain/plans/argument-parsers";
import { addExamples } from "../output";
import { runPlan } from "../run-plan";

export function defineCommand(command: Command): void {
  addExamples(command, ["topup 5", "topup 2.50 scout", "topup 5 tag:customer=acme"])
    .argument("<words...>", "the remaining budget to provide, in dollars, and optionally one scope")
    .action(async (words: string[]) => void (await runPlan(parseTopUpArguments(joinArguments(words)))));
}
