import { SECOND_MS } from "./clock";

/** Runs `operation` with a signal that aborts after `timeoutMs`, or when `parentSignal` aborts. */
export async function withTimeout<T>(
  timeoutMs: number,
  parentSignal: AbortSignal | undefined,
  operation: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parentSignal?.throwIfAborted();
  // On Node 20, AbortSignal.any retains each derived signal for the lifetime of its longest-lived source.
  const controller = new AbortController();
  const abortOperation = (): void => controller.abort();
  const timer = setTimeout(() => controller.abort(new Error(`timed out after ${timeoutMs / SECOND_MS} s`)), timeoutMs);
  parentSignal?.addEventListener("abort", abortOperation);
  try {
    return await operation(controller.signal);
  } catch (error) {
    throw controller.signal.aborted ? controller.signal.reason : error;
  } finally {
    clearTimeout(timer);
    parentSignal?.removeEventListener("abort", abortOperation);
  }
}

/** Resolves when `promise` does, or after `timeoutMs`. The work behind `promise` is not cancelled. */
export async function waitAtMost(timeoutMs: number, promise: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise((resolve) => (timer = setTimeout(resolve, timeoutMs)));
  await Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}
