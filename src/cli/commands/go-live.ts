import type { Command } from "commander";
import type { Status } from "../../contracts/status";
import { parseUsdInput } from "../../lib/usd-input";
import { BUILT_IN_DOORS } from "../../providers/registry";
import { addExamples, printLine } from "../output";
import { runPlan } from "../run-plan";
import { connectToWorker } from "../worker-connection";

interface GoLiveOptions {
  off?: boolean;
  free?: boolean;
  key?: string;
  toolAllowance?: string;
}

export function defineCommand(command: Command): void {
  addExamples(command, [
    "go-live openai anthropic",
    "go-live local --free",
    "go-live openai --tool-allowance 0.50",
    "go-live groq --off",
  ])
    .argument("<doors...>", `${[...BUILT_IN_DOORS.keys()].join(", ")}, or a door in purser.yaml`)
    .option("--off", "take the doors out of service instead")
    .option("--free", "the doors cost nothing, so no cap applies, and a freeze only if they have a key")
    .option("--no-free", "the doors cost money (the default for a new door)")
    .option("--key <keyRef>", "spend with PURSER_KEY_<KEYREF> (default: the door's name)")
    .option("--tool-allowance <usd>", "admit provider-side tools such as web search, holding this much more; or none")
    .action(async (doors: string[], { off, free, key, toolAllowance }: GoLiveOptions) => {
      const toolAllowanceUsd =
        toolAllowance === undefined
          ? undefined
          : /^none$/i.test(toolAllowance)
            ? null
            : parseUsdInput(toolAllowance, "--tool-allowance");
      const steps = doors.map((door) => ({
        action: "go-live" as const,
        door,
        enabled: !off,
        free,
        keyRef: key,
        toolAllowanceUsd,
      }));
      const connection = await connectToWorker();
      await runPlan(steps.length === 1 ? steps[0]! : { action: "batch", steps }, connection);
      if (!off) for (const step of (await connection.get<Status>("/status")).nextSteps) printLine(`Next: ${step}`);
    });
}
