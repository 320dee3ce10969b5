import type { Command } from "commander";
import { addExamples } from "../output";
import { runPlan } from "../run-plan";

export function defineCommand(command: Command): void {
  addExamples(command, ["timezone Europe/Berlin"])
    .argument("<zone>", "an IANA time zone")
    .action(async (timezone: string) => void (await runPlan({ action: "timezone", timezone })));
}
