import type { Command } from "commander";
import { COMMIT_TIMEOUT_MS } from "../client/base-connection";
import type { Connection } from "../client/connection";
import { CLI_PROOF_HEADER, createCliProof } from "../config/cli-proof";
import { resolveHome } from "../config/home";
import type { CommitResult, PlanInput, RenderedPlan } from "../contracts/plans";
import { colour, printLine } from "./output";
import { hasTerminal, promptForConfirmation, promptForSecret } from "./secret-input";
import { connectToWorker } from "./worker-connection";

export interface PlanOptions {
  /** Prints every price, instead of a summary of a long list. */
  full?: boolean;
  promptForPin?: () => Promise<string>;
}

export const addFullOption = (command: Command): Command =>
  command.option("--full", "list every price in the plan, instead of a summary");

async function printPlan({ renderedText, summaryText }: RenderedPlan, isFull: boolean): Promise<void> {
  if (isFull || summaryText === undefined) return printLine(renderedText);
  printLine(summaryText);
  if (!hasTerminal()) return printLine("With --full, the plan lists every price.");
  if (await promptForConfirmation("List every price first?", false)) printLine(renderedText);
}

/** Prints the rendered plan, prompts for the PIN, and commits the plan. */
export async function runPlan(
  request: PlanInput,
  connection?: Connection,
  { full = false, promptForPin = () => promptForSecret("PIN, to commit this plan") }: PlanOptions = {},
): Promise<CommitResult> {
  connection ??= await connectToWorker();
  const plan = await connection.post<RenderedPlan>("/routing-spend/plan", request);
  const { planId, nonce } = plan;
  await printPlan(plan, full);
  const pin = await promptForPin();
  const proof = createCliProof(resolveHome(process.env), planId);
  const committed = await connection.send<CommitResult>({
    method: "POST",
    path: "/routing-spend/commit",
    body: { planId, nonce, pin },
    timeoutMs: COMMIT_TIMEOUT_MS,
    headers: proof === undefined ? {} : { [CLI_PROOF_HEADER]: proof },
  });
  printLine(colour.green("Committed."));
  return committed;
}
