import { type Clock, MINUTE_MS } from "./clock";
import type { Logger } from "./logger";

// A programming error has no recovery event, so it degrades health until it has not recurred for this long.
const UNEXPECTED_ERROR_TTL_MS = 10 * MINUTE_MS;

/** The worker's current problems, by the component that reported each. */
export class Health {
  private readonly problemsByComponent = new Map<string, string>();
  private lastUnexpectedError?: { message: string; expiresAt: number };

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  get problems(): string[] {
    const problems = [...this.problemsByComponent.values()];
    const error = this.lastUnexpectedError;
    return error && this.clock.monotonicNow() < error.expiresAt ? [...problems, error.message] : problems;
  }

  get status(): "ok" | "degraded" {
    return this.problems.length === 0 ? "ok" : "degraded";
  }

  /** Returns whether `component` was healthy until now. */
  reportFailure(component: string, problem: string): boolean {
    const wasHealthy = !this.problemsByComponent.has(component);
    this.problemsByComponent.set(component, problem);
    return wasHealthy;
  }

  /** Returns whether `component` was failing until now. */
  reportRecovery(component: string): boolean {
    return this.problemsByComponent.delete(component);
  }

  /** Logs a programming error with its stack, and degrades health. `summary` is such as "A proxied call failed". */
  reportUnexpectedError(error: unknown, summary: string): void {
    this.log.error({ err: error }, summary);
    this.lastUnexpectedError = {
      message: `${summary} because of an internal error. The log has its stack trace.`,
      expiresAt: this.clock.monotonicNow() + UNEXPECTED_ERROR_TTL_MS,
    };
  }
}
