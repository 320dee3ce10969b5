import { type ChildProcess, fork } from "node:child_process";
import { resolveBuiltModule } from "./built-module";
import { SECOND_MS } from "./clock";
import { type ErrorCode, PurserError } from "./errors";
import { getNetworkSettings, type NetworkSettings } from "./network-settings";

export interface TaskRequest {
  id: number;
  moduleName: string;
  taskName: string;
  args: unknown[];
  network: NetworkSettings;
}

/** `code` and `details` are set for a `PurserError`. */
export interface SerializedError {
  message: string;
  stack?: string;
  code?: ErrorCode;
  details?: Record<string, unknown>;
}

export type TaskResponse = { id: number } & ({ result: unknown } | { error: SerializedError });

type TaskModule<Tasks> = { [Name in keyof Tasks]: (...args: never[]) => unknown };

/** Calls an exported function of one module in the child process. Arguments and results are structured clones. */
export type TaskRunner<Tasks extends TaskModule<Tasks>> = <Name extends keyof Tasks & string>(
  taskName: Name,
  ...args: Parameters<Tasks[Name]>
) => Promise<Awaited<ReturnType<Tasks[Name]>>>;

// Lets consecutive tasks share one process start.
const IDLE_TIMEOUT_MS = 5 * SECOND_MS;

function deserializeError({ message, stack, code, details }: SerializedError): Error {
  return Object.assign(code ? new PurserError(code, message, details) : new Error(message), { stack });
}

/**
 * A child process for work that would block the event loop. It starts on demand and exits when idle. Unlike a worker
 * thread, it returns all its memory to the system on exit, and a crash in it cannot terminate this process.
 */
export class TaskProcess {
  private child?: ChildProcess;
  private readonly pendingTasks = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
  private lastTaskId = 0;
  private referenceCount = 0;
  private idleTimer?: NodeJS.Timeout;

  /**
   * SIGINT and SIGTERM are often sent to the whole process group. Set `ignoresStopSignals` if this process keeps
   * running after them, and calls `stop` itself.
   */
  constructor(private readonly options: { ignoresStopSignals: boolean }) {}

  /** `Tasks` is the type of the module `moduleName`, which the child process loads on first use. */
  createRunner<Tasks extends TaskModule<Tasks>>(moduleName: string): TaskRunner<Tasks> {
    return ((taskName: string, ...args: unknown[]) =>
      this.runTask({
        id: ++this.lastTaskId,
        moduleName,
        taskName,
        args,
        network: getNetworkSettings(),
      })) as TaskRunner<Tasks>;
  }

  /** Keeps the child process, and its module state, alive until the returned function is called. */
  retain(): () => void {
    this.referenceCount += 1;
    clearTimeout(this.idleTimer);
    return () => {
      if (--this.referenceCount === 0) this.idleTimer = setTimeout(() => this.stop(), IDLE_TIMEOUT_MS).unref();
    };
  }

  /** Kills the child process, and rejects pending tasks with `cause`. A later task starts a new process. */
  stop(cause: Error = new PurserError("unavailable", "The worker is stopping.")): void {
    this.child?.kill("SIGKILL");
    this.child = undefined;
    for (const { reject } of this.pendingTasks.values()) reject(cause);
  }

  private async runTask(request: TaskRequest): Promise<unknown> {
    const release = this.retain();
    try {
      return await new Promise((resolve, reject) => {
        this.pendingTasks.set(request.id, { resolve, reject });
        this.child ??= this.spawnChild();
        this.child.ref();
        this.child.send(request);
      });
    } finally {
      this.pendingTasks.delete(request.id);
      // An idle child must not keep this process's event loop alive.
      if (this.pendingTasks.size === 0) this.child?.unref();
      release();
    }
  }

  private spawnChild(): ChildProcess {
    const ignoredSignals = this.options.ignoresStopSignals ? ["SIGINT", "SIGTERM"] : [];
    const child = fork(resolveBuiltModule("src/lib/task-process-main"), ignoredSignals, {
      // Bounds the memory of a streamed export, whose rows are all short-lived.
      execArgv: ["--max-semi-space-size=4"],
      env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("PURSER_"))),
      serialization: "advanced",
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    const handleFailure = (problem: string): void => {
      if (child === this.child) this.stop(new PurserError("internal", `The background task process ${problem}.`));
    };
    child.on("error", (error) => handleFailure(`failed (${error.message})`));
    child.on("exit", (code, signal) => handleFailure(`exited unexpectedly (${signal ?? `exit code ${code}`})`));
    child.on("message", (response: TaskResponse) => {
      const task = this.pendingTasks.get(response.id);
      if ("error" in response) task?.reject(deserializeError(response.error));
      else task?.resolve(response.result);
    });
    child.channel?.unref();
    return child;
  }
}
