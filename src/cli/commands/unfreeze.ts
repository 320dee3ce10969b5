import type { Command } from "commander";
import { addExamples, printLine } from "../output";
import { runPlan } from "../run-plan";

export function defineCommand(command: Command): void {
  addExamples(command, ["unfreeze", "unfreeze scout", "unfreeze key:openai"])
    .argument(
      "[scope]",
      "all, key:NAME, agent:NAME, tag:KEY=VALUE, flow:ID, token:ID, or a name without a prefix",
      "all",
    )
    .action(async (scope: string) => {
      const { stillFrozen } = await runPlan({ action: "unfreeze", scope });
      printLine(stillFrozen.length > 0 ? `Still frozen: ${stillFrozen.join(", ")}` : "Nothing is frozen.");
    });
}
