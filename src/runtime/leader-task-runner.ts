import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import type { Health } from "../lib/health";

/** Work that only the lease holder does. It is started when the lease is acquired, and stopped when it is lost. */
export interface LeaderTask {
  start(): void | Promise<void>;
  stop?(): void | Promise<void>;
  /** The settings that `start` reads only once. A reload that changes them restarts the task. */
  getStartSettings?(): unknown;
}

/** Starts and stops the leader tasks, one transition at a time. A task's failure degrades health, and never rejects. */
export class LeaderTaskRunner {
  private readonly runSerially = pLimit(1);
  /** Each running task, with a copy of the settings that it started with. */
  private readonly runningTasks = new Map<LeaderTask, unknown>();

  constructor(
    private readonly tasks: readonly LeaderTask[],
    private readonly health: Health,
  ) {}

  start(): Promise<void> {
    return this.runSerially(() => this.startTasks(this.tasks.filter((task) => !this.runningTasks.has(task))));
  }

  stop(): Promise<void> {
    return this.runSerially(() => this.stopTasks([...this.runningTasks.keys()]));
  }

  /** Restarts each running task whose settings have changed. */
  restartOutdated(): Promise<void> {
    return this.runSerially(async () => {
      const outdatedTasks = [...this.runningTasks].flatMap(([task, startSettings]) =>
        isDeepStrictEqual(task.getStartSettings?.(), startSettings) ? [] : [task],
      );
      await this.stopTasks(outdatedTasks);
      await this.startTasks(outdatedTasks);
    });
  }

  private startTasks(tasks: LeaderTask[]): Promise<void> {
    return this.runForEach(tasks, (task) => {
      this.runningTasks.set(task, structuredClone(task.getStartSettings?.()));
      return task.start();
    });
  }

  private stopTasks(tasks: LeaderTask[]): Promise<void> {
    return this.runForEach(tasks, (task) => {
      this.runningTasks.delete(task);
      return task.stop?.();
    });
  }

  private async runForEach(tasks: LeaderTask[], operation: (task: LeaderTask) => void | Promise<void>): Promise<void> {
    for (const result of await Promise.allSettled(tasks.map(async (task) => operation(task))))
      if (result.status === "rejected")
        this.health.reportUnexpectedError(result.reason, "A task of the lease holder failed");
  }
}
