import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import os from "node:os";
import tty from "node:tty";
import type { Launch } from "./launch";

const FORWARDED_SIGNALS = ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"] as const;
/** A terminal sends these to the whole process group, and many programs skip their cleanup on a second one. */
const KEYBOARD_SIGNALS = ["SIGINT", "SIGQUIT"];

/** The exit codes of a shell. */
const SPAWN_FAILURES: Partial<Record<string, { exitCode: number; problem: string }>> = {
  ENOENT: { exitCode: 127, problem: "command not found" },
  EACCES: { exitCode: 126, problem: "permission denied" },
};

export interface ProgramResult {
  exitCode: number;
  /** Set if the program did not start. */
  spawnProblem?: string;
}

/** The handlers stay after the program has ended, so that a late signal cannot prevent the token's revocation. */
function forwardSignals(child: ChildProcess): void {
  const hasTerminal = [0, 1, 2].some((descriptor) => tty.isatty(descriptor));
  for (const signal of FORWARDED_SIGNALS)
    process.on(signal, () => void ((hasTerminal && KEYBOARD_SIGNALS.includes(signal)) || child.kill(signal)));
}

/** Runs the program on this process's terminal. If a signal ends it, its exit code is 128 plus the signal's number. */
export async function runProgram({ argv: [file, ...args], env }: Launch, umask: number): Promise<ProgramResult> {
  const ownUmask = process.umask(umask);
  try {
    const child = spawn(file!, args, { env, stdio: "inherit" });
    process.umask(ownUmask);
    forwardSignals(child);
    const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
    return { exitCode: code ?? 128 + os.constants.signals[signal] };
  } catch (error) {
    const failure = SPAWN_FAILURES[(error as NodeJS.ErrnoException).code ?? ""];
    if (!failure) throw error;
    return { exitCode: failure.exitCode, spawnProblem: `${file}: ${failure.problem}` };
  }
}
