import { PurserError } from "../lib/errors";

/** Limits each agent's open requests, each of which occupies one of the server's connections. */
export class OpenRequestLimiter {
  private readonly countsByAgent = new Map<string, number>();

  constructor(private readonly maxCountPerAgent: number) {}

  /** Throws if `agent` is at the limit. Otherwise, call `release` when the request has ended. */
  acquire(agent: string): void {
    const count = this.countsByAgent.get(agent) ?? 0;
    if (count >= this.maxCountPerAgent)
      throw new PurserError("unavailable", `Agent ${agent} already has ${count} calls open. Try again shortly.`);
    this.countsByAgent.set(agent, count + 1);
  }

  release(agent: string): void {
    this.countsByAgent.set(agent, this.countsByAgent.get(agent)! - 1);
  }
}
