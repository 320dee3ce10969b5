// The entry point of a `TaskProcess`. Its command-line arguments are the signals to ignore.
import { resolveBuiltModule } from "./built-module";
import { getErrorMessage, PurserError } from "./errors";
import { setNetworkSettings } from "./network-settings";
import type { SerializedError, TaskRequest, TaskResponse } from "./task-process";

function serializeError(error: unknown): SerializedError {
  return {
    message: getErrorMessage(error),
    stack: error instanceof Error ? error.stack : undefined,
    ...(error instanceof PurserError && { code: error.code, details: error.details }),
  };
}

async function runTask({ id, moduleName, taskName, args, network }: TaskRequest): Promise<TaskResponse> {
  setNetworkSettings(network);
  try {
    const tasks = (await import(resolveBuiltModule(moduleName))) as Record<string, (...args: unknown[]) => unknown>;
    return { id, result: await tasks[taskName]!(...args) };
  } catch (error) {
    return { id, error: serializeError(error) };
  }
}

process.on("message", async (request: TaskRequest) => process.send!(await runTask(request)));
// Either event means that the parent process has exited.
process.on("disconnect", () => process.exit());
process.on("error", () => process.exit());
for (const signal of process.argv.slice(2)) process.on(signal, () => {});
