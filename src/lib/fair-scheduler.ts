import type { Cancel } from "./clock";

export interface FairSchedulerOptions {
  /** The limit on the total weight of one key's active tasks. */
  capacity?: number;
  /** The fraction of the event loop's time that one key's slow tasks may take. */
  timeShare?: number;
}

interface Task {
  weight: number;
  deferredMs: number;
  run(): void;
}

interface Queue {
  /** Oldest first. */
  tasks: Set<Task>;
  activeWeight: number;
  /** The time that its tasks have taken in the current iteration of the event loop. */
  sliceMs: number;
  /** When the event-loop time that it has been charged will have been paid off. */
  debtEndsAt: number;
  isDrainScheduled: boolean;
}

/** The event-loop time that one key may take in one iteration. */
const TIME_SLICE_MS = 3;
/** A task that is faster than this is never charged, so that only the time slice limits ordinary requests. */
const FREE_TASK_MS = 0.5;
/** Bounds the earlier work that is counted as a preempted task's own. */
const MAX_CPU_SAMPLE_AGE_MS = 0.4;
/** Debt up to this causes no delay, which absorbs garbage collection and the first run of a code path. */
const DEBT_ALLOWANCE_MS = 200;
const MAX_DEBT_MS = 1000;
/** Debt delays a key only if another has been active within this time. */
const CONTENTION_PERIOD_MS = 2000;

// A process has one event loop, so all schedulers share this.
const activity = { lastKey: "", keyChangedAt: -Infinity };

/** Records that `key` uses the event loop. Scheduling a task does so too. */
export function recordActivity(key: string): void {
  if (key === activity.lastKey) return;
  if (activity.lastKey !== "") activity.keyChangedAt = performance.now();
  activity.lastKey = key;
}

/**
 * Shares the event loop among keys. The tasks of one key start in order, while their total weight is within `capacity`
 * and the key has event-loop time left. It measures real time, so it takes no `Clock`.
 */
export class FairScheduler {
  private readonly queuesByKey = new Map<string, Queue>();
  private readonly capacity: number;
  private readonly timeShare: number;
  private cpuSample = { takenAt: performance.now(), usage: process.cpuUsage() };

  constructor({ capacity = Infinity, timeShare = 1 }: FairSchedulerOptions) {
    this.capacity = capacity;
    this.timeShare = timeShare;
  }

  getWaitingCount(key: string): number {
    return this.queuesByKey.get(key)?.tasks.size ?? 0;
  }

  /**
   * Calls `start`, synchronously if `key` is within its limits. The returned function releases `weight`, or
   * removes a task that is still waiting. It is idempotent. `deferredMs` estimates the work that `start` causes
   * after it returns, which cannot be measured.
   */
  schedule(key: string, weight: number, start: () => void, deferredMs = 0): Cancel {
    recordActivity(key);
    const queue = this.getQueue(key);
    let isActive = false;
    const release = (): void => {
      queue.tasks.delete(task);
      if (isActive) queue.activeWeight -= weight;
      isActive = false;
      if (queue.tasks.size > 0) this.scheduleDrain(queue, 0);
    };
    const task = {
      weight,
      deferredMs,
      run() {
        isActive = true;
        queue.activeWeight += weight;
        start();
      },
    };
    if (queue.tasks.size > 0 || !this.tryStart(queue, task)) queue.tasks.add(task);
    return release;
  }

  /** Resolves with the result of `operation`, which runs once `key` has event-loop time left. */
  run<Result>(key: string, operation: () => Result): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.schedule(key, 0, () => {
        try {
          resolve(operation());
        } catch (error) {
          reject(error);
        }
      });
    });
  }

  /** Counts event-loop time that `key` has caused outside its tasks. */
  charge(key: string, elapsedMs: number): void {
    this.addDebt(this.getQueue(key), elapsedMs);
  }

  private getQueue(key: string): Queue {
    let queue = this.queuesByKey.get(key);
    if (!queue) {
      queue = { tasks: new Set(), activeWeight: 0, sliceMs: 0, debtEndsAt: 0, isDrainScheduled: false };
      this.queuesByKey.set(key, queue);
    }
    return queue;
  }

  private addDebt(queue: Queue, elapsedMs: number): void {
    if (elapsedMs <= FREE_TASK_MS) return;
    const now = performance.now();
    const debtMs = Math.max(queue.debtEndsAt - now, 0) + (elapsedMs - FREE_TASK_MS) / this.timeShare;
    queue.debtEndsAt = now + Math.min(debtMs, MAX_DEBT_MS);
  }

  private drain(queue: Queue): void {
    for (const task of queue.tasks) if (!this.tryStart(queue, task)) return;
  }

  /** If it returns false, the queue is drained again once that may succeed. */
  private tryStart(queue: Queue, task: Task): boolean {
    if (queue.activeWeight + task.weight > this.capacity) return false;
    const startedAt = performance.now();
    const isContended = startedAt - activity.keyChangedAt < CONTENTION_PERIOD_MS;
    const delayMs = isContended ? Math.max(queue.debtEndsAt - DEBT_ALLOWANCE_MS - startedAt, 0) : 0;
    this.scheduleDrain(queue, delayMs);
    if (delayMs > 0 || queue.sliceMs >= TIME_SLICE_MS) return false;

    queue.tasks.delete(task);
    const elapsedMs = this.runTimed(task, startedAt) + task.deferredMs;
    queue.sliceMs += elapsedMs;
    this.addDebt(queue, elapsedMs);
    return true;
  }

  /** Runs `task` and returns its duration. Reading the CPU time is a system call, so fast tasks share one sample. */
  private runTimed(task: Task, startedAt: number): number {
    if (startedAt - this.cpuSample.takenAt > MAX_CPU_SAMPLE_AGE_MS)
      this.cpuSample = { takenAt: startedAt, usage: process.cpuUsage() };
    const { usage } = this.cpuSample;
    task.run();
    const realMs = performance.now() - startedAt;
    if (realMs <= FREE_TASK_MS) return realMs;
    // Real time includes preemption by other processes, and CPU time includes other threads. Neither is the task's.
    const { user, system } = process.cpuUsage(usage);
    return Math.min(realMs, (user + system) / 1000);
  }

  /** Also starts the queue's next time slice. */
  private scheduleDrain(queue: Queue, delayMs: number): void {
    if (queue.isDrainScheduled) return;
    queue.isDrainScheduled = true;
    const resume = (): void => {
      queue.isDrainScheduled = false;
      queue.sliceMs = 0;
      this.drain(queue);
    };
    if (delayMs > 0) setTimeout(resume, delayMs);
    else setImmediate(resume);
  }
}
