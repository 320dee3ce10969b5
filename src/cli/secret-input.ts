import { createValidationError, PurserError } from "../lib/errors";

let pipedLines: AsyncIterator<string> | undefined;

/** Closes stdin. Otherwise a pipe that its writer keeps open prevents the process from exiting. */
export function stopReadingSecrets(): void {
  if (pipedLines) process.stdin.destroy();
}

export const hasTerminal = (): boolean => Boolean(process.stdin.isTTY);

/** Throws if `answer` is the symbol that @clack/prompts returns for Ctrl-C. */
export function requireAnswer<Answer>(answer: Answer | symbol): Answer {
  if (typeof answer === "symbol") throw new PurserError("conflict", "Cancelled. Nothing more was changed.");
  return answer;
}

/** Prompts without echo on a terminal, and otherwise reads the next non-empty line of stdin. */
export async function promptForSecret(message: string): Promise<string> {
  if (hasTerminal()) {
    const { password } = await import("@clack/prompts");
    return (requireAnswer(await password({ message })) ?? "").trim();
  }
  const { createInterface } = await import("node:readline");
  pipedLines ??= createInterface(process.stdin)[Symbol.asyncIterator]();
  const { done, value } = await pipedLines.next();
  if (done)
    throw createValidationError("pin", `standard input is not a terminal, and has no line for the prompt "${message}"`);
  return value.trim() || promptForSecret(message);
}

/** Requires a terminal. */
export async function promptForConfirmation(message: string, initialValue: boolean): Promise<boolean> {
  const { confirm } = await import("@clack/prompts");
  return requireAnswer(await confirm({ message, initialValue }));
}
