import type { Command } from "commander";
import { printLine } from "../output";
import { connectToWorker } from "../worker-connection";

/** Resolves once the worker has applied the saved settings. */
export async function reloadWorker(): Promise<void> {
  await (await connectToWorker()).post("/reload");
}

export function defineCommand(command: Command): void {
  command.action(async () => {
    await reloadWorker();
    printLine("The worker now runs with the saved settings.");
  });
}
